import json
import time
import uuid
from collections.abc import Mapping

from gridcondor.classad import ClassAd
from gridcondor.collector._slot_events import TOPICS, SlotEvents
from gridcondor.common.advertising import wake
from gridcondor.common.listed_ads import ListedAd
from gridcondor.common.pages import page_of, parse_constraint
from gridcondor.messages import matchmaking
from gridcondor.messages.common import CONDOR, Ad, AdPage
from gridcontainer.hosting import (
    Container,
    GroupEntry,
    Lifetime,
    Pulse,
    ServiceGroup,
    bounded_wait,
    operation,
    refuse_large_service_data,
    service_data,
    sliced,
)
from gridcontainer.messages.ogsi import AddRefused, ContentCreationFailed, Locator, MembershipContentRule
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, AnyElement, InvalidRequest, LimitExceeded, element_name

DEFAULT_AD_SECONDS = 900
MAX_ADS = 100_000

Key = tuple[str, str]  # MyType and Name, in lower case.


def _key_of(ad: ClassAd) -> Key:
    key = ad.get_str("MyType").lower(), ad.get_str("Name").lower()
    if not all(key):
        raise InvalidRequest("an ad needs the string attributes MyType and Name")
    return key


class CollectorEntry(GroupEntry):
    longest_lease = 86_400
    survives_restart = False
    trusts = (Level.DAEMON,)

    def __init__(self, collector: "Collector", key: Key) -> None:
        self.id = uuid.uuid4().hex
        super().__init__(collector, f"CollectorEntry/{self.id}")
        self.key, self.ad, self.locator = key, ClassAd(), Locator()
        self._collector = collector

    def member(self, caller: Caller) -> Locator:
        return self.locator

    def content(self, caller: Caller) -> tuple[AnyElement, ...]:
        return (ListedAd(element_name(Ad), self.ad),)

    async def destroy(self) -> None:
        self._collector.drop(self)


class Collector(ServiceGroup):
    interface = CONDOR["Collector"]
    rules = (MembershipContentRule(OGSI["GridService"], (element_name(Ad),)),)
    entry_type = CollectorEntry
    content_types = (Ad,)
    paged_operation = "queryAds"
    topics = TOPICS
    registration_level = Level.DAEMON

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._by_id: dict[str, CollectorEntry] = {}
        self._by_key: dict[Key, CollectorEntry] = {}
        self._generation = time.time_ns() // 1000  # So that a waiter from before a restart sees a change.
        self._changed = Pulse()
        self._slot_events = SlotEvents(container, path)
        container.host(CollectorEntry, self._by_id)

    def entries(self) -> Mapping[str, GroupEntry]:
        return self._by_id

    def add(self, member: Locator, content: AnyElement, caller: Caller) -> GroupEntry:
        try:
            ad = content.decode(Ad).parsed()
            self._check_room([ad])
        except InvalidRequest as error:
            raise ContentCreationFailed(error.description) from None
        except LimitExceeded as error:
            raise AddRefused(error.description) from None
        return self._put(ad, member, time.time() + DEFAULT_AD_SECONDS)

    def _check_room(self, ads: list[ClassAd]) -> None:
        if len(self._by_key) + sum(key not in self._by_key for key in set(map(_key_of, ads))) > MAX_ADS:
            raise LimitExceeded(f"the collector is at its limit of {MAX_ADS:,} ads")

    def _put(self, ad: ClassAd, member: Locator, expires: float) -> CollectorEntry:
        key = _key_of(ad)
        known = self._by_key.get(key)
        entry = known or CollectorEntry(self, key)
        self._by_key[key] = self._by_id[entry.id] = entry
        ad["LastHeardFrom"] = int(time.time())
        self._slot_events.note(known.ad if known else None, ad)
        entry.ad, entry.locator = ad, member
        self.container.grant(entry, Lifetime(expires, expires))
        if known:
            entry.changed(OGSI["content"])
        else:
            self.container.began(entry)
        self._note_change()
        wake(self.container, "Negotiator")  # It only ever asks, so no call would bring it back.
        return entry

    def drop(self, entry: CollectorEntry) -> None:
        if self._by_id.pop(entry.id, None):
            del self._by_key[entry.key]
            self._slot_events.note(entry.ad, None)
            self.container.ended(entry)
            self._note_change()

    def _note_change(self) -> None:
        self._generation += 1
        self._changed.fire()
        self.changed(CONDOR["ad"])

    @operation(Level.DAEMON)
    async def advertise(self, request: matchmaking.Advertise, caller: Caller) -> matchmaking.Advertised:
        if request.lifetime is not None and request.lifetime < 1:
            raise InvalidRequest("lifetime must be at least 1 second")
        ads = [ad.parsed() for ad in request.ads]
        self._check_room(ads)
        expires = time.time() + min(request.lifetime or DEFAULT_AD_SECONDS, CollectorEntry.longest_lease)
        for ad in ads:
            address = ad.get_str("MyAddress")
            self._put(ad, Locator((address,) if address.startswith("gsh://") else ()), expires)
        return matchmaking.Advertised(expires)

    @operation(Level.DAEMON)
    async def invalidate_ads(
        self, request: matchmaking.InvalidateAds, caller: Caller
    ) -> matchmaking.Invalidated:
        constraint, ad_type = parse_constraint(request.constraint), request.ad_type.lower()
        if not request.names and not constraint:
            raise InvalidRequest("give a name or a constraint; the constraint `true` selects every ad")
        keys = [(ad_type, name.lower()) for name in request.names] or self._keys(ad_type)
        count = 0
        async for key in sliced(keys):
            if (entry := self._by_key.get(key)) and (not constraint or constraint.is_true(entry.ad)):
                self.drop(entry)
                count += 1
        return matchmaking.Invalidated(count)

    def _keys(self, ad_type: str | None) -> list[Key]:
        return sorted(key for key in self._by_key if not ad_type or key[0] == ad_type.lower())

    @operation(Level.READ)
    async def query_ads(self, request: matchmaking.QueryAds, caller: Caller) -> AdPage:
        after = _read_cursor(request.cursor)
        ads = [(key, self._by_key[key].ad) for key in self._keys(request.ad_type) if key > after]
        return await page_of(request, ((json.dumps(key), ad) for key, ad in ads))

    @operation(Level.READ)
    async def wait_for_ads(self, request: matchmaking.WaitForAds, caller: Caller) -> matchmaking.Generation:
        await self._changed.until(lambda: self._generation != request.generation, bounded_wait(request.wait))
        return matchmaking.Generation(self._generation)

    @service_data
    def ads(self, caller: Caller) -> tuple[AnyElement, ...]:
        refuse_large_service_data(len(self._by_key), self.paged_operation)
        return tuple(ListedAd(CONDOR["ad"], self._by_key[key].ad) for key in self._keys(None))


def _read_cursor(cursor: str | None) -> Key:
    try:
        ad_type, name = json.loads(cursor) if cursor else ("", "")
    except (ValueError, TypeError, RecursionError):
        raise InvalidRequest("the cursor is not one that queryAds gave") from None
    return str(ad_type), str(name)
