"""The Registry: this container's services, which list themselves, and those that clients add."""

import asyncio
import time
import uuid
from collections.abc import Collection, Iterator, Mapping

from gridcontainer.core._listing_elsewhere import Listing, RegistrySettings
from gridcontainer.core._search import handle_and_url, search
from gridcontainer.events import Subscriptions
from gridcontainer.hosting import (
    Container,
    GroupEntry,
    LazyInstances,
    Lifetime,
    Observer,
    Service,
    ServiceGroup,
    operation,
    service_data,
    sliced,
)
from gridcontainer.messages import core, ogsi
from gridcontainer.messages.core import ListedService, ListServices, ServicePage, ServiceSummary
from gridcontainer.security import Caller, Level
from gridcontainer.soap import CORE, OGSI, AnyElement, InvalidRequest, decode, encode, parse_xml

DEFAULT_ENTRY_SECONDS = 3600
MAX_ADDED_ENTRIES = 10_000
MAX_ENTRY_CHARACTERS = 65_536
MAX_PAGE = 1000

_SCHEMA = [
    "CREATE TABLE registry_entries (id TEXT PRIMARY KEY, member TEXT NOT NULL, content TEXT NOT NULL)",
    # The content was one element, and is now a wrapper around any number.
    f"""UPDATE registry_entries
        SET content = '<ogsi:content xmlns:ogsi="{OGSI.uri}">' || content || '</ogsi:content>'""",
]


class RegistryEntry(GroupEntry):
    """Its id is `Type~id` or `Name` for a service of this container, and random for an added one."""


class _HostedEntry(RegistryEntry):
    def __init__(self, registry: "Registry", member: Service) -> None:
        super().__init__(registry, f"RegistryEntry/{member.path.replace('/', '~')}")
        self._member = member

    @property
    def fixed_lifetime(self) -> bool:
        return True

    @property
    def lifetime(self) -> Lifetime:
        return self._member.lifetime

    def member(self, caller: Caller) -> ogsi.Locator:
        return self.container.locator(self._member, caller)

    def content(self, caller: Caller) -> tuple[AnyElement, ...]:
        member = self._member
        description = self.container.type_of(type(member)).documentation
        summary = ServiceSummary(member.path, self.container.address(member, caller), description)
        return (AnyElement.of(summary), *member.registry_content())

    async def destroy(self) -> None:
        raise ogsi.ServiceNotDestroyed(f"{self.path} lasts as long as its member")


class _AddedEntry(RegistryEntry):
    def __init__(
        self, registry: "Registry", entry_id: str, member: ogsi.Locator, content: AnyElement
    ) -> None:
        super().__init__(registry, f"RegistryEntry/{entry_id}")
        self._registry, self._id, self._member, self._content = registry, entry_id, member, content

    def member(self, caller: Caller) -> ogsi.Locator:
        return self._member

    def content(self, caller: Caller) -> tuple[AnyElement, ...]:
        return self._content.decode(ogsi.EntryContent).values

    async def destroy(self) -> None:
        self.container.store.write("DELETE FROM registry_entries WHERE id = ?", (self._id,))
        self._registry.added.pop(self._id, None)
        self.container.ended(self)


class _EntryIds(Collection[str]):
    def __init__(self, registry: "Registry") -> None:
        self._container, self._added = registry.container, registry.added

    def __iter__(self) -> Iterator[str]:
        # Entries are services too, but listing them would never end.
        yield from (path.replace("/", "~") for path in self._container.paths(except_kind=GroupEntry))
        yield from self._added

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, entry_id: object) -> bool:
        path = str(entry_id).replace("~", "/", 1)
        if path.startswith("RegistryEntry/"):  # Finding it would ask this again, once for each `~`.
            return False
        try:
            return entry_id in self._added or not isinstance(
                self._container.find(path, resting_too=True), GroupEntry
            )
        except ogsi.NoReferencesAvailable:
            return False


class _Announcer(Observer):
    """A hosted entry begins and ends with its member."""

    def __init__(self, registry: "Registry") -> None:
        self._registry = registry

    def began(self, service: Service) -> None:
        if not isinstance(service, GroupEntry):
            service.container.began(_HostedEntry(self._registry, service))

    def ended(self, service: Service) -> None:
        if not isinstance(service, GroupEntry):
            service.container.ended(_HostedEntry(self._registry, service))


class Registry(ServiceGroup):
    interface = CORE["Registry"]
    rules = (ogsi.MembershipContentRule(OGSI["GridService"]),)
    entry_type = RegistryEntry
    paged_operation = "listServices"

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        container.store.migrate("registry", _SCHEMA)
        self.added: dict[str, RegistryEntry] = {}
        self._entries = LazyInstances(_EntryIds(self), self._entry)
        container.host(RegistryEntry, self._entries)
        container.observers.append(_Announcer(self))
        joined = container.settings.table("registry", RegistrySettings).join
        self._listings = [Listing(container, url, token_file) for url, token_file in joined.items()]

    async def start(self) -> None:
        for entry_id, member, content in self.container.store.read("SELECT * FROM registry_entries"):
            self.added[entry_id] = _AddedEntry(
                self,
                entry_id,
                decode(parse_xml(member.encode()), ogsi.Locator),
                AnyElement.from_element(parse_xml(content.encode())),
            )

    async def run(self) -> None:
        await asyncio.gather(*(listing.keep(self) for listing in self._listings))

    async def drain(self) -> None:
        await asyncio.gather(*(listing.withdraw() for listing in self._listings))

    def _entry(self, entry_id: str) -> RegistryEntry:
        added = self.added.get(entry_id)
        return added or _HostedEntry(
            self, self.container.find(entry_id.replace("~", "/", 1), resting_too=True)
        )

    def entries(self) -> Mapping[str, GroupEntry]:
        return self._entries

    def add(self, member: ogsi.Locator, content: AnyElement, caller: Caller) -> GroupEntry:
        row = (uuid.uuid4().hex, encode(member), content.xml)
        if (free := MAX_ADDED_ENTRIES - len(self.added)) <= 0:
            raise ogsi.AddRefused(f"the registry is at its limit of {MAX_ADDED_ENTRIES:,} added entries")
        self.container.ownership.check_room(caller, "RegistryEntry", free=free)
        if sum(map(len, row)) > MAX_ENTRY_CHARACTERS:
            raise ogsi.AddRefused(
                f"locator and content are past the limit of {MAX_ENTRY_CHARACTERS:,} characters"
            )
        self.container.store.write("INSERT INTO registry_entries VALUES (?, ?, ?)", row)
        entry = self.added[row[0]] = _AddedEntry(self, row[0], member, content)
        expiry = time.time() + DEFAULT_ENTRY_SECONDS
        self.container.grant(entry, Lifetime(expiry, expiry))
        self.container.began(entry, caller)
        return entry

    @operation(Level.READ)
    async def list_services(self, request: ListServices, caller: Caller) -> ServicePage:
        limit = _page_size(request.limit)
        ids = self.container.persistent if request.persistent_only else self._entries
        page: list[ListedService] = []
        last = request.cursor or ""
        for entry_id in sorted(entry_id for entry_id in ids if entry_id > last):
            member = self._entry(entry_id).member(caller)
            if request.interface and request.interface not in member.interfaces:
                continue
            if len(page) == limit:
                return ServicePage(tuple(page), last)
            handle, url = handle_and_url(member)
            name = (handle or url) if entry_id in self.added else entry_id.replace("~", "/", 1)
            page.append(ListedService(name, handle, url, member.interfaces))
            last = entry_id
        return ServicePage(tuple(page))

    @operation(Level.READ)
    async def search_services(self, request: core.SearchServices, caller: Caller) -> core.FoundServices:
        return await search(self.container, self.added, request, _page_size(request.limit), caller)

    @operation(Level.READ)
    async def list_subscriptions(
        self, request: core.ListSubscriptions, caller: Caller
    ) -> core.SubscriptionPage:
        table = self.container.shared(Subscriptions)
        wanted = table.following(request.producer) if request.producer else table.every()
        own = sorted((one for one in wanted if caller.owns(one.owner)), key=lambda one: one.terms.created)
        page = own[request.offset :][: _page_size(request.limit)]
        summaries = [one.summary() async for one in sliced(page)]
        return core.SubscriptionPage(tuple(summaries), len(own), table.log.last)

    @service_data
    def join_errors(self, caller: Caller) -> tuple[str, ...]:
        return tuple(listing.problem for listing in self._listings if listing.problem)


def _page_size(limit: int | None) -> int:
    if limit is not None and limit < 1:
        raise InvalidRequest("limit must be at least 1")
    return min(limit or MAX_PAGE, MAX_PAGE)
