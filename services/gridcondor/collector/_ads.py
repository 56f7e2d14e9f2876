"""What the Collector is on every engine: a group of ads that can be queried and waited for."""

import bisect
import json
import time
import uuid
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar

from gridcondor.classad import ClassAd, Expr
from gridcondor.collector._census import census
from gridcondor.collector._slot_events import TOPICS, SlotEvents
from gridcondor.common.listed_ads import ListedAd
from gridcondor.common.pages import page_of, parse_constraint, unwritten_page
from gridcondor.common.unsupported import EngineService
from gridcondor.messages import matchmaking
from gridcondor.messages.common import CONDOR, Ad, AdPage
from gridcontainer.hosting import (
    Container,
    GroupEntry,
    Metric,
    Pulse,
    ServiceGroup,
    bounded_wait,
    operation,
    refuse_large_service_data,
    service_data,
)
from gridcontainer.messages.ogsi import MembershipContentRule
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, AnyElement, InvalidRequest, element_name

DEFAULT_AD_SECONDS = 900
LONGEST_AD_SECONDS = 86_400

Key = tuple[str, str]  # MyType and Name, in lower case.


def key_of(ad: ClassAd) -> Key:
    key = ad.get_str("MyType").lower(), ad.get_str("Name").lower()
    if not all(key):
        raise InvalidRequest("an ad needs the string attributes MyType and Name")
    return key


def lifetime_of(request: matchmaking.Advertise) -> int:
    if request.lifetime is not None and request.lifetime < 1:
        raise InvalidRequest("lifetime must be at least 1 second")
    return min(request.lifetime or DEFAULT_AD_SECONDS, LONGEST_AD_SECONDS)


def constraint_of(request: matchmaking.InvalidateAds) -> Expr | None:
    if not (constraint := parse_constraint(request.constraint)) and not request.names:
        raise InvalidRequest("give a name or a constraint; the constraint `true` selects every ad")
    return constraint


class AdEntry(GroupEntry):
    survives_restart = False
    trusts: ClassVar[tuple[Level, ...]] = (Level.DAEMON,)

    def __init__(self, collector: ServiceGroup, key: Key) -> None:
        self.id = uuid.uuid4().hex
        super().__init__(collector, f"{collector.entry_type.__name__}/{self.id}")
        self.key = key

    @property
    @abstractmethod
    def ad(self) -> ClassAd: ...

    def content(self, caller: Caller) -> tuple[AnyElement, ...]:
        return (ListedAd(element_name(Ad), self.ad),)


Entry = TypeVar("Entry", bound=AdEntry)


class AdGroup(ServiceGroup, EngineService, Generic[Entry]):
    interface = CONDOR["Collector"]
    rules = (MembershipContentRule(OGSI["GridService"], (element_name(Ad),)),)
    content_types = (Ad,)
    paged_operation = "queryAds"
    topics = TOPICS
    registration_level = Level.DAEMON

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._by_id: dict[str, Entry] = {}
        self._by_key: dict[Key, Entry] = {}
        self._order: list[Key] | None = None
        self._generation = time.time_ns() // 1000  # So that a waiter from before a restart sees a change.
        self._changed = Pulse()
        self._census: tuple[int, list[Metric]] = (0, [])  # With the generation that it is of.
        self._slot_events = SlotEvents(container, path)
        if self.persistent:
            container.host(self.entry_type, self._by_id)

    def entries(self) -> Mapping[str, GroupEntry]:
        return self._by_id

    def _list(self, entry: Entry) -> None:
        """A new entry, or one with a new ad."""
        if entry.id in self._by_id:
            entry.changed(OGSI["content"])
        else:
            self._by_key[entry.key] = self._by_id[entry.id] = entry
            self._order = None
            self.container.began(entry)

    def _unlist(self, entry: Entry) -> None:
        del self._by_id[entry.id], self._by_key[entry.key]
        self._order = None
        self._slot_events.note(entry.ad, None)
        self.container.ended(entry)

    def _note_change(self) -> None:
        self._generation += 1
        self._changed.fire()
        self.changed(CONDOR["ad"])

    def _in_order(self, ad_type: str | None, after: Key = ("", "")) -> Iterator[Entry]:
        order = self._order = self._order or sorted(self._by_key)
        wanted = (ad_type or "").lower()
        for key in order[bisect.bisect(order, max(after, (wanted, ""))) :]:
            if wanted and key[0] != wanted:
                break
            if entry := self._by_key.get(key):
                yield entry

    async def _require_ads(self) -> None:
        """Raise Unavailable if the entries cannot be relied on."""

    async def metrics(self) -> list[Metric]:
        await self._require_ads()
        if self._census[0] != self._generation:
            self._census = self._generation, await census(entry.ad for entry in self._in_order("machine"))
        return self._census[1]

    @operation(Level.READ)
    async def query_ads(self, request: matchmaking.QueryAds, caller: Caller) -> AdPage:
        after = _read_cursor(request.cursor)
        await self._require_ads()
        entries = self._in_order(request.ad_type, after)
        if caller is self.container.own_caller and not (request.projections or request.limit):
            return await unwritten_page(request, (entry.ad for entry in entries))
        return await page_of(request, ((json.dumps(entry.key), entry.ad) for entry in entries))

    @operation(Level.READ)
    async def wait_for_ads(self, request: matchmaking.WaitForAds, caller: Caller) -> matchmaking.Generation:
        await self._changed.until(lambda: self._generation != request.generation, bounded_wait(request.wait))
        return matchmaking.Generation(self._generation)

    @service_data
    def ads(self, caller: Caller) -> tuple[AnyElement, ...]:
        refuse_large_service_data(len(self._by_key), self.paged_operation)
        return tuple(ListedAd(CONDOR["ad"], entry.ad) for entry in self._in_order(None))


def _read_cursor(cursor: str | None) -> Key:
    try:
        ad_type, name = json.loads(cursor) if cursor else ("", "")
    except (ValueError, TypeError, RecursionError):
        raise InvalidRequest("the cursor is not one that queryAds gave") from None
    return str(ad_type), str(name)
