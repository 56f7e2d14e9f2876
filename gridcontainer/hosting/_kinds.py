"""The kinds of service that the standard ports and the HTTP routes know how to drive."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from gridcontainer.hosting._service import Service
from gridcontainer.messages.ogsi import Locator, MembershipContentRule
from gridcontainer.security import Caller
from gridcontainer.soap import OGSI, AnyElement, LimitExceeded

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

    @abstractmethod
    async def create(self, parameters: object, caller: Caller) -> Service:
        """Make an instance from one of `creation_parameters`, or from its defaults given None."""


class GroupEntry(Service, ABC):
    interface = OGSI["ServiceGroupEntry"]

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

    @abstractmethod
    def entries(self) -> Mapping[str, GroupEntry]: ...

    @abstractmethod
    def add(self, member: Locator, content: AnyElement, caller: Caller) -> GroupEntry:
        """Make an entry, with the group's default lifetime.

        `content` is one of `content_types`. If there are none, it is an `EntryContent` with what was sent.
        """


@dataclass(frozen=True, slots=True)
class Download:
    size: int
    sha256: str | None
    read: Callable[[int, int], AsyncIterator[bytes]]  # From one offset up to another.


class FileHost(Service, ABC):
    """A service that also streams files over plain HTTP, under `<its address>/files/`."""

    @abstractmethod
    async def upload(self, name: str, chunks: AsyncIterator[bytes], caller: Caller) -> None: ...

    @abstractmethod
    async def download(self, name: str, caller: Caller) -> Download: ...
