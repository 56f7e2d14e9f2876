"""What every hosted instance has: one identity, one lifetime and a life cycle."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

from gridcontainer.hosting._lifetimes import FOREVER, Lifetime
from gridcontainer.hosting._members import Members, Operation, members_of
from gridcontainer.hosting._metrics import Metric
from gridcontainer.hosting._observer import Observer, Topic
from gridcontainer.hosting._restores import Restoration
from gridcontainer.messages.ogsi import ServiceNotDestroyed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, NotAuthorized, QName
from gridcontainer.soap.schemas import Document

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container


class Access(NamedTuple):
    """Who counts as an instance's owner. Plain data, since a subscription can outlast the instance."""

    owner: str | None
    levels: tuple[str, ...]

    def admits(self, caller: Caller) -> bool:
        return caller.owns(self.owner) or not caller.levels.isdisjoint(map(Level, self.levels))

    def require(self, caller: Caller, path: str) -> None:
        if not self.admits(caller):
            caller.require_owner(self.owner, path)


class Service:
    """A persistent service has the path `Name`; a transient one has `Type/id`.

    A persistent service's object is started at most once. After `stop` the container makes another,
    which rests until it is wanted: so a constructor reads settings and hosts types, and begins no work.
    """

    interface: ClassVar[QName]
    contracts: ClassVar[Path | tuple[Document, ...] | None] = None  # Beside the built-in ones.
    longest_lease: ClassVar[float] = math.inf  # Seconds that one request can add to its life.
    survives_restart: ClassVar[bool] = True
    shared: ClassVar[bool] = False  # Whether a transient instance answers others than its owner.
    trusts: ClassVar[tuple[Level, ...]] = ()  # Levels that count as its owner, besides the administrator's.
    serves_visitors: ClassVar[bool] = False  # It judges for itself what a user's own worker may do here.
    routine: tuple[str, ...] = ()  # Operations that write, but are too many to audit unless refused.
    topics: ClassVar[Mapping[Topic, QName]] = {}  # What it publishes on, with each payload's element.
    aliases: ClassVar[Mapping[str, QName]] = {}  # More URL paths for it, with the interface each describes.
    relays_to: ClassVar[
        tuple[str, ...]
    ] = ()  # Called in its callers' names: their need of signatures is its.

    def __init__(self, container: "Container", path: str, factory: "Service | None" = None) -> None:
        self.container = container
        self.path = path
        self.factory = factory

    @classmethod
    def members(cls) -> Members:
        """What implements its own interfaces: the methods marked `@operation` and `@service_data`."""
        return members_of(cast(type, cls))

    @classmethod
    def stand_in(cls, container: "Container", path: str) -> "Service":
        """Has the name and type of an instance that cannot be asked for, and none of its state."""
        blank = object.__new__(cls)
        Service.__init__(blank, container, path)
        return blank

    @property
    def handle(self) -> str:
        return self.container.handle(self.path)

    @property
    def persistent(self) -> bool:
        return "/" not in self.path

    @property
    def fixed_lifetime(self) -> bool:
        return self.persistent

    @property
    def lifetime(self) -> Lifetime:
        return FOREVER if self.persistent else self.container.lifetimes.get(self.path)

    @property
    def owner(self) -> str | None:
        """None is the container itself."""
        return self.container.ownership.get(self.path)

    @property
    def access(self) -> Access:
        return Access(self.owner, tuple(level.value for level in self.trusts))

    @property
    def owner_only(self) -> bool:
        return not (self.persistent or self.shared)

    def registry_content(self) -> tuple[AnyElement, ...]:
        """More content for its entry in the Registry, which everyone may read."""
        return ()

    def authorize(self, operation: Operation, caller: Caller) -> None:
        """Above the write level are roles in the pool, which do not ask who owns an instance."""
        caller.require(operation.level)
        if operation.level not in (Level.READ, Level.WRITE):
            return
        if operation.owned or self.owner_only:
            self.access.require(caller, self.path)

    def screen(self, operation: Operation, caller: Caller) -> None:
        """A user's own worker has the daemon level, but for that user's instances alone."""
        if caller.origin is None or caller.origin.user is None or self.serves_visitors:
            return
        if self.persistent:
            admitted = operation.level is Level.READ
        else:
            admitted = (self.owner or self.container.own_caller.name) == caller.origin.user
        if not admitted:
            raise NotAuthorized(f"{caller.name} works only for {caller.origin.user}")

    def only_reads(self, operation: Operation) -> bool:
        """Such an operation is answered even while the disk takes no writes."""
        return operation.level is Level.READ

    def takes_on_work(self, operation: Operation) -> bool:
        """Such an operation is refused while the disk is nearly full."""
        return operation.contract.name in ("subscribe", "Subscribe", "CreatePullPoint")

    def changed(self, *names: QName) -> None:
        """Service data may have changed. Name only those declared `gc:notify="latest"`: the rest is compared.

        The container calls this after each operation that may write, and when a lifetime changes.
        """
        self.container.observers.tell_change(self, names)

    def publish(self, topic: Topic, payload: AnyElement) -> None:
        """Call in the same step as the change, with no `await` between, so that both commit or neither."""
        self.container.observers.tell(Observer.published, self, topic, payload)

    async def perform(self, operation: Operation, request: object, caller: Caller) -> Any:
        """Every call of an operation comes through here, the standards' too."""
        return await operation.invoke(self, request, caller)

    def reply_to_fault(self, operation: Operation, fault: Fault) -> object:
        """For a protocol that tells an outside caller of errors in an ordinary reply."""
        raise fault

    async def start(self) -> None:
        """Load stored state. No service answers yet."""

    def restored(self, restoration: Restoration) -> None:
        """Between `start` and `run`, once after a backup has been restored. What it writes is one commit."""

    async def run(self) -> None:
        """Background work, begun once every service answers and cancelled when this one stops.

        If this or `start` raises, the service is stopped and, after a pause, started again.
        """

    async def drain(self) -> None:
        """Hand back work in progress before a shutdown. Every service still answers."""

    async def calls_finished(self) -> None:
        """Wait for calls that are better not cut short. No new ones come, and the wait itself is limited."""

    async def stop(self) -> None:
        """Let go of outside resources. The store may have failed."""

    async def seek(self, path: str) -> None:
        """An instance that this service would host is asked for and not listed: a last chance to list it."""

    async def metrics(self) -> list[Metric]:
        """A running, persistent service's additions to `/metrics`, which every reader may see."""
        return []

    def instances_in_memory(self) -> int | None:
        """For a service whose instances leave memory when idle."""
        return None

    async def activate(self) -> None:
        """Bring a transient instance into memory, if it has left."""

    async def deactivate(self) -> None:
        """Have a transient instance leave memory until its next call."""
        raise InvalidRequest(f"{self.path} cannot be deactivated on its own")

    async def destroy(self) -> None:
        """End a transient instance. Its owner stops listing it and calls `container.ended`."""
        raise ServiceNotDestroyed(f"{self.path} lasts as long as its container")
