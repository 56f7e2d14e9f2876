"""Keeping the Collector's copy of a service's ads fresh."""

import logging
import math
import time
from collections.abc import Callable, Iterable

from gridcondor.classad import ClassAd
from gridcondor.messages.common import Ad
from gridcondor.messages.matchmaking import Advertise, InvalidateAds
from gridcontainer.hosting import Container, Pulse
from gridcontainer.soap import Fault

_LIFETIME_SECONDS = 900
_REFRESH_SECONDS = 300
_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class Advertiser:
    def __init__(self, container: Container, ad_type: str, current: Callable[[], Iterable[ClassAd]]) -> None:
        """`current` gives the same object for as long as an ad is unchanged; only the others are sent."""
        self._container, self._ad_type, self._current = container, ad_type, current
        self._sent: dict[str, ClassAd] = {}
        self._due = math.inf
        self._hurried = Pulse()

    def changed(self, within: float = 0.0) -> None:
        """Changes that no match waits for allow a delay, so that many go in one message."""
        if (due := time.monotonic() + within) < self._due:
            self._due = due
            self._hurried.fire()

    async def run(self) -> None:
        refresh_at, failing = 0.0, False
        while True:
            self._due = math.inf
            if everything := time.monotonic() >= refresh_at:
                refresh_at = time.monotonic() + _REFRESH_SECONDS
            try:
                await self._send(everything)
                failing = False
            except Fault as fault:
                if not failing:
                    log.warning("cannot advertise %s ads: %s", self._ad_type, fault)
                refresh_at, failing = time.monotonic() + _RETRY_SECONDS, True
            await self._sleep_until(refresh_at)

    async def _sleep_until(self, latest: float) -> None:
        def hurried() -> bool:
            return self._due < wake_at

        while (wake_at := min(self._due, latest)) > time.monotonic():
            await self._hurried.until(hurried, wake_at - time.monotonic())

    async def _send(self, everything: bool) -> None:
        collector = self._container.port(self._container.handle("Collector"))
        ads = {ad.get_str("Name"): ad for ad in self._current()}
        if gone := tuple(self._sent.keys() - ads.keys()):
            await collector.call(InvalidateAds(self._ad_type, gone))
        fresh = tuple(Ad(text=ad) for name, ad in ads.items() if everything or ad is not self._sent.get(name))
        self._sent = ads
        if fresh:
            await collector.call(Advertise(fresh, _LIFETIME_SECONDS))
