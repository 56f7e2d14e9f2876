"""The kinds of service that the standard ports and the HTTP routes know how to drive."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar, cast

from gridcontainer.hosting._members import Operation
from gridcontainer.hosting._peers import Peer
from gridcontainer.hosting._service import Service
from gridcontainer.messages.ogsi import Locator, MembershipContentRule
from gridcontainer.security import Caller, Level
from gridcontainer.settings import BUILT_IN_ENGINE
from gridcontainer.soap import OGSI, AnyElement, Element, LimitExceeded, NotAuthorized

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

T = TypeVar("T")
S = TypeVar("S", bound=Service)

MAX_SERVICE_DATA_VALUES = 2000


def refuse_large_service_data(count: int, paged_operation: str) -> None:
    if count > MAX_SERVICE_DATA_VALUES:
        raise LimitExceeded(
            f"this service data has {count:,} values, past the limit of {MAX_SERVICE_DATA_VALUES:,}:"
            f" page through them with {paged_operation}"
        )


class LazyInstances(Mapping[str, S]):
    """Instances that become objects only when addressed."""

    def __init__(self, ids: Collection[str], make: Callable[[str], S]) -> None:
        self._ids, self._make = ids, make

    def __getitem__(self, instance_id: str) -> S:
        if instance_id not in self._ids:
            raise KeyError(instance_id)
        return self._make(instance_id)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class Factory(Service, ABC):
    creates: ClassVar[type[Service]]
    creation_parameters: ClassVar[tuple[type, ...]] = ()
    creation_level: ClassVar[Level] = Level.WRITE

    def authorize(self, operation: Operation, caller: Caller) -> None:
        if operation.contract.interface == OGSI["Factory"]:
            caller.require(self.creation_level)
        else:
            super().authorize(operation, caller)

    def takes_on_work(self, operation: Operation) -> bool:
        creates = operation.contract.interface == OGSI["Factory"] and self.creates.survives_restart
        return creates or super().takes_on_work(operation)

    @abstractmethod
    async def create(self, parameters: object, caller: Caller) -> Service:
        """Make an instance from one of `creation_parameters`, or from its defaults given None."""

    def creation_output(self, instance: Service, caller: Caller) -> AnyElement | None:
        """What `createService` answers beside the locator."""
        return None


class GroupEntry(Service, ABC):
    interface = OGSI["ServiceGroupEntry"]
    shared = True

    def __init__(self, group: "ServiceGroup", path: str) -> None:
        super().__init__(group.container, path)
        self.group = group

    @abstractmethod
    def member(self, caller: Caller) -> Locator: ...

    @abstractmethod
    def content(self, caller: Caller) -> tuple[AnyElement, ...]: ...


class ServiceGroup(Service, ABC):
    rules: ClassVar[tuple[MembershipContentRule, ...]]
    entry_type: ClassVar[type[GroupEntry]]
    content_types: ClassVar[tuple[type, ...]] = ()  # What `add` takes as content; with none, any element.
    paged_operation: ClassVar[str]  # What to call when there are too many entries to list at once.
    registration_level: ClassVar[Level] = Level.WRITE

    def authorize(self, operation: Operation, caller: Caller) -> None:
        super().authorize(operation, caller)
        if operation.contract.interface.local == "ServiceGroupRegistration":  # In either dialect.
            caller.require(self.registration_level)

    @abstractmethod
    def entries(self) -> Mapping[str, GroupEntry]: ...

    @abstractmethod
    def add(self, member: Locator, content: AnyElement, caller: Caller) -> GroupEntry:
        """Make an entry, with the group's default lifetime.

        `content` is one of `content_types`. If there are none, it is an `EntryContent` with what was sent.
        """


class Border(Service, ABC):
    """Judges each call that passes between this pool and another. Without one, none does."""

    of_borrowers: ClassVar[tuple[str, ...]]  # The types that a lender calls. A borrower calls the others.

    @staticmethod
    async def of(container: "Container") -> "Border":
        if container.engine != BUILT_IN_ENGINE:
            raise NotAuthorized(f"the {container.engine} engine leaves flocking to the pool behind it")
        for name, deployment in container.deployments.items():
            if issubclass(deployment.cls, Border):
                return cast(Border, await container.reach(name))
        raise NotAuthorized("this container does not flock: container.services leaves Flocking out")

    @abstractmethod
    def admit(self, partner: Peer, handle: str, request: Element, caller: Caller) -> Caller:
        """Whom a partner's call is to arrive as. Raises a Fault to refuse it."""

    @abstractmethod
    def let_out(self, handle: str, request: Element, caller: Caller) -> None:
        """A member's call, which the other pool will take for this container's own."""


@dataclass(frozen=True, slots=True)
class Download:
    size: int
    sha256: str | None
    read: Callable[[int, int], AsyncIterator[bytes]]  # From one offset up to another.


class FileHost(Service, ABC):
    """A service that also streams files over plain HTTP, under `<its address>/files/`."""

    async def transfer(
        self, direction: str, work: Callable[[], Awaitable[T]], name: str, caller: Caller
    ) -> T:
        """An upload or a download from outside, authorised and recorded as an operation is."""
        guard, reading = self.container.guard, direction == "download"
        with (
            self.container.calls.timing(self.path, direction, "outside"),
            guard.recording(caller, self.path, direction, routine=reading) as record,
        ):
            record.facts["file"] = name
            caller.require(Level.READ if reading else Level.WRITE)
            await guard.consult(caller, self.path, self.owner, direction)
            return await self.container.answer(work, self)

    @abstractmethod
    async def upload(self, name: str, chunks: AsyncIterator[bytes], caller: Caller) -> None: ...

    @abstractmethod
    async def download(self, name: str, caller: Caller) -> Download: ...
