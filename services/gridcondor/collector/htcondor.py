"""The Collector that speaks for a real one: it reads from the mirror, and passes writes on."""

import asyncio
import time
from typing import Any

from gridcondor.bindings import pool
from gridcondor.classad import ClassAd, unparse
from gridcondor.collector._ads import AdEntry, AdGroup, Key, constraint_of, key_of, lifetime_of
from gridcondor.common.startds import startd_path
from gridcondor.messages import matchmaking
from gridcondor.site import Mirror, MirroredAd, Site, Version
from gridcontainer.events import Subscriptions
from gridcontainer.hosting import Container, GroupEntry, Operation, ServiceGroup, operation, sliced
from gridcontainer.messages.ogsi import Locator, ServiceNotDestroyed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, InvalidRequest, LimitExceeded

MAX_ADS_IN_A_CALL = 1000
MAX_AD_CHARACTERS = 65_536
_NO_REGISTRATION = "use advertise and invalidateAds"


class CollectorEntry(AdEntry):
    def __init__(self, collector: ServiceGroup, key: Key, mirrored: MirroredAd) -> None:
        super().__init__(collector, key)
        self.mirrored = mirrored

    @property
    def ad(self) -> ClassAd:
        return self.mirrored.packed.unpacked()

    @property
    def fixed_lifetime(self) -> bool:
        return True

    def member(self, caller: Caller) -> Locator:
        is_slot = self.key[0] == "machine"
        return Locator((self.container.handle(startd_path(self.ad)),) if is_slot else ())

    async def destroy(self) -> None:
        raise ServiceNotDestroyed(f"{self.path} lasts as long as HTCondor's collector has its ad")


class HTCondorCollector(AdGroup[CollectorEntry]):
    entry_type = CollectorEntry
    left_out = ("add", "AddEntry", "remove")

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._mirror = container.shared(Mirror)
        self._writes = container.shared(Site).own_lane()
        self._shown: Version | None = None
        self._showing = asyncio.Lock()
        # A large pool's ads would fill the event log with gigabytes that nobody reads.
        self._slot_events.keeps_whole_ads = lambda: bool(container.shared(Subscriptions).following(path))

    async def run(self) -> None:
        async for _ in self._mirror.versions():
            await self._show_latest()

    async def _require_ads(self) -> None:
        await self._mirror.require()
        if self._shown is None:
            await self._show_latest()

    async def _read_anew(self) -> None:
        await self._mirror.require(read_anew=True)
        await self._show_latest()

    async def _show_latest(self) -> None:
        async with self._showing:
            if (ads := self._mirror.ads) is None or ads is self._shown:
                return
            async for key in sliced(sorted(self._by_key.keys() - ads.keys())):
                self._unlist(self._by_key[key])
            async for key, mirrored in sliced(ads.items()):
                known = self._by_key.get(key)
                if not known or known.mirrored is not mirrored:
                    before, entry = known.ad if known else None, known or CollectorEntry(self, key, mirrored)
                    entry.mirrored = mirrored
                    self._slot_events.note(before, entry.ad)
                    self._list(entry)
            self._shown = ads
            self._note_change()

    async def perform(self, operation: Operation, request: object, caller: Caller) -> Any:
        if operation.contract.name in self.left_out:
            raise self.not_supported(operation.contract.name, _NO_REGISTRATION)
        return await super().perform(operation, request, caller)

    def add(self, member: Locator, content: AnyElement, caller: Caller) -> GroupEntry:
        raise self.not_supported("add", _NO_REGISTRATION)

    @operation(Level.DAEMON)
    async def advertise(self, request: matchmaking.Advertise, caller: Caller) -> matchmaking.Advertised:
        lifetime, texts = lifetime_of(request), {}
        _check_count(len(request.ads))
        async for ad in sliced(one.parsed() for one in request.ads):
            ad_type, name = key_of(ad)
            ad.update(MyType=ad.get_str("MyType"), Name=ad.get_str("Name"), ClassAdLifetime=lifetime)
            texts[ad_type, name, ad.get_str("ScheddName")] = text = unparse(ad)
            if len(text) > MAX_AD_CHARACTERS:
                raise LimitExceeded(
                    f"the ad of {name[:100]} is past the limit of {MAX_AD_CHARACTERS:,} characters"
                )
        await self._writes.call(pool.advertise, list(texts.values()))
        await self._read_anew()
        return matchmaking.Advertised(time.time() + lifetime)

    @operation(Level.DAEMON)
    async def invalidate_ads(
        self, request: matchmaking.InvalidateAds, caller: Caller
    ) -> matchmaking.Invalidated:
        constraint, names = constraint_of(request), {name.lower() for name in request.names}
        if not request.ad_type:
            raise InvalidRequest("adType cannot be empty")
        await self._read_anew()
        chosen = [
            ad
            async for ad in sliced(entry.ad for entry in self._in_order(request.ad_type))
            if (not names or ad.get_str("Name").lower() in names)
            and (not constraint or constraint.is_true(ad))
        ]
        _check_count(len(chosen))
        if chosen:
            await self._writes.call(pool.invalidate, chosen[0].get_str("MyType"), _selecting(chosen))
            await self._read_anew()
        return matchmaking.Invalidated(len(chosen))


def _check_count(ads: int) -> None:
    if ads > MAX_ADS_IN_A_CALL:
        raise LimitExceeded(f"{ads:,} ads are past the limit of {MAX_ADS_IN_A_CALL:,} in one call")


def _selecting(ads: list[ClassAd]) -> str:
    """A constraint that is safe to send, as the client's own might not be."""
    identities = tuple(f"{ad.get_str('Name')} {ad.get_str('ScheddName')}" for ad in ads)
    return (
        f"MyType == {unparse(ads[0].get_str('MyType'))}"
        f' && member(strcat(Name, " ", ScheddName ?: ""), {unparse(identities)})'
    )
