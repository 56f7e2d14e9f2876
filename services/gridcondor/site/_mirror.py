"""A copy of the real collector's ads, renewed at the container's own pace.

So no client adds to the collector's load, and no client's expression is ever evaluated there.
"""

import asyncio
import json
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import NamedTuple

from gridcondor.bindings import pool
from gridcondor.bindings.pool import AdKey
from gridcondor.classad import ERROR, ClassAd, ClassAdSyntaxError, PackedAd, from_json_object
from gridcondor.site._workers import Site
from gridcontainer.hosting import Container, Pulse, sliced
from gridcontainer.soap import Fault, Unavailable

MAX_MIRRORED_ADS = 250_000
_BATCH = 1000
_ADS_LISTED_PER_SECOND = 5000  # A large pool is read less often.
# The collector withholds these too, unless it is old and trusts the container.
_SECRETS = ("Capability", "ChildClaimIds", "ClaimId", "ClaimIdList", "ClaimIds", "TransferKey")
_SECRET_PREFIX = "_condor_priv"

log = logging.getLogger(__name__)


class MirroredAd(NamedTuple):
    """The same object for as long as the ad is unchanged."""

    packed: PackedAd
    heard: int
    checksum: int


Version = Mapping[AdKey, MirroredAd]  # Replaced, never changed.


def read_ad(text: str) -> ClassAd:
    """From the library's JSON. An attribute that we cannot read is `error`, and a secret is left out."""
    try:
        attributes = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return ClassAd()
    try:
        ad = from_json_object(attributes)
    except ClassAdSyntaxError:
        ad = ClassAd()
        for name in filter(None, attributes):
            try:
                ad.update(from_json_object({name: attributes[name]}))
            except ClassAdSyntaxError:
                ad[name] = ERROR
    prefixed = [name for name in attributes if name[:1] == "_" and name.lower().startswith(_SECRET_PREFIX)]
    for name in (*_SECRETS, *prefixed):
        if name in ad:
            del ad[name]
    return ad


def _windows(counts: Mapping[int, int], wanted: Collection[int]) -> Iterator[tuple[int, int | None]]:
    """Spans of time that cover the wanted seconds, with about a batch of ads in each.

    The last is open, for the ads that have been renewed since they were counted.
    """
    first, count = None, 0
    for second in sorted(counts):
        if first is None and second in wanted:
            first, count = second, 0
        count += counts[second]
        if first is not None and count >= _BATCH:
            yield first, second
            first = None
    yield max(counts, default=0) + 1 if first is None else first, None


class Mirror:
    """Get it with `container.shared(Mirror)`."""

    def __init__(self, container: Container) -> None:
        self._site = container.shared(Site)
        self.lane = self._site.own_lane()
        self.ads: Version | None = None
        self._newest = 0
        self._outage: str | None = None
        self._read_at = self._wanted_at = -math.inf
        self._pulse = Pulse()
        self._reader: asyncio.Task[None] | None = None

    async def versions(self) -> AsyncIterator[Version]:
        """The ads once they have been read, and then whenever they have changed."""
        self._begin()
        seen: Version | None = None

        def has_news() -> bool:
            return self.ads is not seen

        while True:
            await self._pulse.until(has_news)
            seen = self.ads
            yield seen or {}

    async def require(self, *, read_anew: bool = False) -> None:
        """Wait for a reading. Raises Unavailable if the last one failed."""
        self._begin()
        since, patience = time.monotonic() if read_anew else -math.inf, self._site.settings.patience
        self._wanted_at = max(self._wanted_at, since)
        self._pulse.fire()
        if not await self._pulse.until(lambda: self._read_at > since, patience):
            raise Unavailable(f"the pool's ads have not been read in {patience:g} seconds")
        if self._outage is not None:
            raise Unavailable(f"the collector cannot be read: {self._outage}")

    def _begin(self) -> None:
        if self._reader is None or self._reader.done():
            self._reader = self._site.container.spawn(self._keep_reading(), shared=True)

    async def _keep_reading(self) -> None:
        while True:
            began, rest = time.monotonic(), 0.0
            try:
                listed = await self.lane.call(pool.times_heard)
                rest = len(listed) / _ADS_LISTED_PER_SECOND
                await self._catch_up(listed)
                self._outage = None
            except Fault as fault:
                if not self._outage:
                    log.warning("cannot read the collector: %s", fault)
                self._outage = fault.description
            self._read_at = began
            self._pulse.fire()
            await self._pulse.until(
                lambda: self._wanted_at >= self._read_at, max(self._site.settings.poll, rest)
            )

    async def _catch_up(self, listed: Mapping[AdKey, int]) -> None:
        if len(listed) > MAX_MIRRORED_ADS:
            raise Unavailable(f"it has {len(listed):,} ads, past the limit of {MAX_MIRRORED_ADS:,}")
        ads: dict[AdKey, MirroredAd] = {}
        before, wanted = self.ads or {}, set()
        async for key, heard in sliced(listed.items()):
            if known := before.get(key):
                ads[key] = known
            # An ad may be sent twice in the second in which we read it.
            if not known or known.heard != heard or heard >= self._newest:
                wanted.add(heard)
        changed = len(ads) != len(before)
        for window in _windows(Counter(listed.values()), wanted):
            async for key, text in sliced(await self.lane.call(pool.ads_heard, *window)):
                known = ads.get(key)
                if key in listed and not (known and known.checksum == hash(text)):
                    ad, changed = read_ad(text), True
                    ads[key] = MirroredAd(PackedAd(ad), ad.get_int("LastHeardFrom", listed[key]), hash(text))
        self._newest = max(listed.values(), default=0)
        if changed or self.ads is None:
            self.ads = ads
