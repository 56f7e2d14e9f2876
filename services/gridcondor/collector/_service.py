import time
from typing import ClassVar

from gridcondor.classad import ClassAd, parse_again, unparse
from gridcondor.collector._ads import (
    DEFAULT_AD_SECONDS,
    LONGEST_AD_SECONDS,
    AdEntry,
    AdGroup,
    Key,
    constraint_of,
    key_of,
    lifetime_of,
)
from gridcondor.common.advertising import LostMembers, is_own, require_own, wake
from gridcondor.common.ownership import user_named
from gridcondor.messages import matchmaking
from gridcondor.messages.common import Ad, ad_to_text
from gridcontainer.hosting import Container, GroupEntry, Lifetime, Operation, operation, sliced
from gridcontainer.messages.ogsi import AddRefused, ContentCreationFailed, Locator
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, InvalidRequest, LimitExceeded, NotAuthorized

MAX_ADS = 100_000
MAX_ADS_OF_A_USER = 1000
MAX_SLOTS_OF_A_USER = 10_000  # Of their own workers.
MAX_CHARACTERS_FROM_A_USER = 65_536
_POOLS_OWN = (
    "accounting",
    "daemonmaster",
    "glideins",
    "machine",
    "negotiator",
    "scheduler",
    "shadowfactory",
    "submitter",
)


def reserve(slot: ClassAd, user: str) -> None:
    """A user's own worker could say anything of itself, and must never be given another user's job."""
    if slot.get_str("MyType").lower() != "machine":
        raise NotAuthorized(f"a worker of {user} may advertise only slots")
    try:
        own = unparse(slot.get("Requirements", False))
        slot["Requirements"] = parse_again(f"TARGET.User =?= {unparse(user)} && ({own})")
    except ValueError as error:
        raise InvalidRequest(f"Requirements: {error}") from None
    if "RemoteUser" in slot:
        slot["RemoteUser"] = user
    slot.pop("AccountingGroup", None)  # Nor may it charge another, or swell the pool that quotas divide.
    slot["SlotWeight"] = 0


class CollectorEntry(AdEntry):
    longest_lease = LONGEST_AD_SECONDS

    def __init__(self, collector: "Collector", key: Key) -> None:
        super().__init__(collector, key)
        self.advertised, self.locator = ClassAd(), Locator()
        self.advertiser: str | None = None  # A user, for an ad that is not a daemon's.
        self._collector = collector

    @property
    def ad(self) -> ClassAd:
        return self.advertised

    def member(self, caller: Caller) -> Locator:
        return self.locator

    def authorize(self, operation: Operation, caller: Caller) -> None:
        super().authorize(operation, caller)
        if operation.level is not Level.READ:
            require_own(caller, self.ad)

    async def destroy(self) -> None:
        self._collector.drop(self)


class Collector(AdGroup[CollectorEntry]):
    entry_type: ClassVar[type[CollectorEntry]] = CollectorEntry
    serves_visitors = True
    _most_ads = MAX_ADS

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._brought: dict[str, set[tuple[str, str]]] = {}  # By user. Some may have gone.
        if self.persistent:
            container.observers.append(LostMembers(container, lambda: (path,)))

    def authorize(self, operation: Operation, caller: Caller) -> None:
        """A user may advertise too, within the bounds that the operations set."""
        if operation.contract.name == "remove":  # It would reach other members' ads.
            caller.require_role("manager")
        if not (operation.contract.name in ("advertise", "invalidateAds") and Level.WRITE in caller.levels):
            super().authorize(operation, caller)

    def add(self, member: Locator, content: AnyElement, caller: Caller) -> GroupEntry:
        try:
            ad = content.decode(Ad).parsed()
            user = self._admit([ad], caller)
        except InvalidRequest as error:
            raise ContentCreationFailed(error.description) from None
        except LimitExceeded as error:
            raise AddRefused(error.description) from None
        return self._put(ad, member, time.time() + DEFAULT_AD_SECONDS, user)

    def _admit(self, ads: list[ClassAd], caller: Caller) -> str | None:
        """Returns the user whose ads they will be, unless they are a daemon's."""
        self._check_room(ads)
        if user := self._user_in(caller):
            self._check_users_ads(ads, caller)
        if brought_by := caller.origin and caller.origin.user:
            self._count_brought(ads, brought_by)
        for ad in () if user else ads:
            require_own(caller, ad)
            if brought_by:
                reserve(ad, user_named(brought_by))
            if known := self._by_key.get(key_of(ad)):
                require_own(caller, known.ad)
        return user

    def _count_brought(self, slots: list[ClassAd], user: str) -> None:
        """A user's own workers must leave room for the pool's."""
        had, keys = self._brought.setdefault(user, set()), set(map(key_of, slots))
        if len(had) + len(keys - had) > MAX_SLOTS_OF_A_USER:
            had.intersection_update(self._by_key)
            if len(had | keys) > MAX_SLOTS_OF_A_USER:
                raise LimitExceeded(f"{user} would be past the limit of {MAX_SLOTS_OF_A_USER:,} slots")
        self._check_sizes(slots)
        had |= keys

    def _check_room(self, ads: list[ClassAd]) -> None:
        if len(self._by_key) + sum(key not in self._by_key for key in set(map(key_of, ads))) > self._most_ads:
            raise LimitExceeded(f"the collector is at its limit of {self._most_ads:,} ads")

    def _check_users_ads(self, ads: list[ClassAd], caller: Caller) -> None:
        for ad in ads:
            if (key := key_of(ad))[0] in _POOLS_OWN:
                raise NotAuthorized(f"only a daemon may advertise an ad of the type {ad.get_str('MyType')}")
            if key in self._by_key and self._by_key[key].advertiser != caller.name:
                raise NotAuthorized(f"the ad {ad.get_str('Name')} is another's")
        self._check_sizes(ads)
        if news := set(map(key_of, ads)) - self._by_key.keys():
            had = sum(entry.advertiser == caller.name for entry in self._by_key.values())
            if had + len(news) > MAX_ADS_OF_A_USER:
                raise LimitExceeded(f"{caller.name} would be past the limit of {MAX_ADS_OF_A_USER:,} ads")

    @staticmethod
    def _check_sizes(ads: list[ClassAd]) -> None:
        if any(len(ad_to_text(ad)) > MAX_CHARACTERS_FROM_A_USER for ad in ads):
            raise LimitExceeded(f"an ad is past the limit of {MAX_CHARACTERS_FROM_A_USER:,} characters")

    def _user_in(self, caller: Caller) -> str | None:
        return None if Level.DAEMON in caller.levels else caller.name

    def _put(self, ad: ClassAd, member: Locator, expires: float, user: str | None = None) -> CollectorEntry:
        key = key_of(ad)
        known = self._by_key.get(key)
        entry = known or self.entry_type(self, key)
        ad["LastHeardFrom"] = int(time.time())
        if key[0] not in _POOLS_OWN:
            ad["UpdateSequenceNumber"] = self._generation
        if user:
            ad["AuthenticatedIdentity"] = user
        self._slot_events.note(known.ad if known else None, ad)
        entry.advertised, entry.locator, entry.advertiser = ad, member, user
        self.container.grant(entry, Lifetime(expires, expires))
        self._list(entry)
        self._note_change()
        wake(self.container, "Negotiator")  # It only ever asks, so no call would bring it back.
        return entry

    def drop(self, entry: CollectorEntry) -> None:
        if entry.id in self._by_id:
            self._unlist(entry)
            self._note_change()

    @operation(Level.DAEMON)
    async def advertise(self, request: matchmaking.Advertise, caller: Caller) -> matchmaking.Advertised:
        expires = time.time() + lifetime_of(request)
        ads = [ClassAd(ad.parsed()) for ad in request.ads]  # Flat: a Startd changes their parent in place.
        user = self._admit(ads, caller)
        for ad in ads:
            address = ad.get_str("MyAddress")
            self._put(ad, Locator((address,) if address.startswith("gsh://") else ()), expires, user)
        return matchmaking.Advertised(expires)

    @operation(Level.DAEMON)
    async def invalidate_ads(
        self, request: matchmaking.InvalidateAds, caller: Caller
    ) -> matchmaking.Invalidated:
        constraint, ad_type = constraint_of(request), request.ad_type.lower()
        keys = [(ad_type, name.lower()) for name in request.names]
        count, user = 0, self._user_in(caller)
        async for key in sliced(keys or [entry.key for entry in self._in_order(ad_type)]):
            entry = self._by_key.get(key)
            if (
                entry
                and (user == entry.advertiser if user else is_own(caller, entry.ad))
                and (not constraint or constraint.is_true(entry.ad))
            ):
                self.drop(entry)
                count += 1
        return matchmaking.Invalidated(count)
