"""The ShadowFactories of the pool's other containers, and which of them is to have the next attempt."""

import contextlib
import time
from collections import Counter

from gridcondor.common.advertising import all_ads
from gridcondor.messages.common import AdFormat
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault

_FRESH_SECONDS = 10
_SHUNNED_SECONDS = 60
_QUERY = QueryAds("ShadowFactory", "isString(MyAddress)", ("MyAddress",), AdFormat.JSON)


class ShadowHosts:
    """None stands for this container's own factory."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._others: list[str] = []
        self._stale_at = 0.0
        self._shunned: dict[str, float] = {}
        self._load: Counter[str | None] = Counter()

    def refresh(self) -> None:
        """No job waits for this."""
        peers = self._container.peers
        if (peers.head or peers.members) and time.monotonic() >= self._stale_at:
            self._stale_at = time.monotonic() + _FRESH_SECONDS
            self._container.spawn(self._read())

    def choose(self) -> str | None:
        """The one with the fewest of our attempts."""
        self.refresh()
        now = time.monotonic()
        usable = (one for one in self._others if self._shunned.get(one, 0) <= now)
        return min((None, *usable), key=self._load.__getitem__)

    async def _read(self) -> None:
        container = self._container
        with contextlib.suppress(Fault):
            ads = await all_ads(container.port(container.peers.head_handle("Collector")), _QUERY)
            handles = {ad.get_str("MyAddress") for ad in ads} - {container.handle("ShadowFactory")}
            self._others = sorted(one for one in handles if not container.peers.is_foreign(one))

    def count(self, factory: str | None, step: int) -> None:
        self._load[factory] += step

    def shun(self, factory: str) -> None:
        self._shunned[factory] = time.monotonic() + _SHUNNED_SECONDS
