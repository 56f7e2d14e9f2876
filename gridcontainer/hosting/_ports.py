"""How a service reaches other services, and the process around its container."""

from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from gridcontainer.messages.core import Reloaded, SettingList
from gridcontainer.security import Caller, Certificates
from gridcontainer.soap import AnyElement, Request, element_name, response_type

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container
    from gridcontainer.hosting._peers import Peer

T = TypeVar("T")


class Port(Protocol):
    """Another service, wherever it is."""

    async def call(self, request: Request[T]) -> T: ...


class Process(Protocol):
    """The process around a container."""

    url: str  # For this machine to dial.
    certificates: Certificates
    always_deployed: tuple[str, ...]

    @property
    def named_url(self) -> str:
        """For others to dial, by a name in its certificate."""

    async def reload(self) -> Reloaded: ...

    async def list_settings(self) -> SettingList: ...

    def waits_for_use(self, name: str) -> str | None:
        """The service with this name, or with instances of this type, if it waits for its first use."""

    async def deploy_waiting(self, name: str) -> None: ...

    def shut_down(self, *, keep_work: bool) -> None: ...

    def stay_up(self) -> None: ...

    def soap_port(self, path: str) -> Port | None:
        """A port that goes out through the listener, when calls are not to be direct."""

    def peer_port(
        self, container_id: str, path: str, caller: Caller | None = None, through: "Peer | None" = None
    ) -> Port:
        """A port to a service in another container, by whichever way is open."""

    async def dial(self, url: str, request: Request[T]) -> T:
        """One call to the Master of a member, at this very address."""


class DirectPort:
    def __init__(self, container: "Container", path: str, caller: Caller | None = None) -> None:
        """With no caller, the calls are the container's own, and are not checked."""
        self._container, self._path, self._caller = container, path, caller

    async def call(self, request: Request[T]) -> T:
        container = self._container
        service = await container.reach(self._path)
        operation = container.operation(service, element_name(type(request)))
        as_xml = operation.request_type is AnyElement  # An authored service reads and writes XML itself.
        sent = AnyElement.of(request) if as_xml else request
        if self._caller:
            reply = await container.serve(service, operation, lambda: sent, self._caller)
        else:
            with container.calls.timing(service.path, operation.contract.name, "inside"):
                reply = await container.call(service, operation, sent, container.own_caller)
        return cast(AnyElement, reply).decode(response_type(type(request))) if as_xml else cast(T, reply)
