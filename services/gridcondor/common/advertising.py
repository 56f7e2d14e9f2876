"""Keeping the Collector's copy of a service's ads fresh."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping

from gridcondor.classad import ClassAd
from gridcondor.common.pages import each_ad
from gridcondor.messages.common import Ad, AdFormat
from gridcondor.messages.matchmaking import Advertise, InvalidateAds, QueryAds
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.home import EXECUTE, MANAGER, SUBMIT
from gridcontainer.hosting import Container, Observer, Port, Pulse, Service
from gridcontainer.messages.core import State
from gridcontainer.security import Caller
from gridcontainer.soap import Fault, NotAuthorized

_REFRESH_SECONDS = 300
_MEMBER_REFRESH_SECONDS = 20  # It does not hear if the Collector alone restarts.
_REFRESHES_IN_A_LIFETIME = 3
_PATIENCE_SECONDS = 2
_WAKE_SECONDS = 600  # Between the two: only a service that is not running has yet to refresh its ads.
_RETRY_SECONDS = 5
_ROLE_FOR = {"machine": EXECUTE, "scheduler": SUBMIT, "shadowfactory": SUBMIT}
# What would go on being matched. A claimed slot's job may well be running still, and must still count.
_WHILE_LINKED = {"Machine": 'State =!= "Claimed"', "Scheduler": "true", "ShadowFactory": "true"}

log = logging.getLogger(__name__)


def wake(container: Container, path: str) -> None:
    """Bring a service of this container back, if it is deactivated."""
    if (deployment := container.deployment_of(path)) and deployment.state is State.DEACTIVATED:
        container.spawn(deployment.wake(), shared=True)


def is_own(caller: Caller, ad: ClassAd) -> bool:
    """Whether the caller may advertise or withdraw it. A member may only for its own services and roles."""
    if caller.origin is None or caller.has_role(MANAGER):
        return True
    role = _ROLE_FOR.get(ad.get_str("MyType").lower())
    if role == EXECUTE and not ad.get_str("Name").lower().endswith(f"@{caller.name.partition('@')[2]}"):
        return False
    return caller.is_at(ad.get_str("MyAddress")) and (role is None or caller.has_role(role))


def require_own(caller: Caller, ad: ClassAd) -> None:
    if not is_own(caller, ad):
        raise NotAuthorized(f"the ad {ad.get_str('Name')} is not for {caller.name} to advertise")


class LostMembers(Observer):
    """Withdraws what a member had on offer when its link is lost. It advertises again when that is back."""

    def __init__(self, container: Container, collectors: Callable[[], Iterable[str]]) -> None:
        self._container, self._collectors = container, collectors

    def unlinked(self, container_id: str) -> None:
        for path in self._collectors():
            self._container.spawn(self._withdraw(path, container_id))

    async def _withdraw(self, path: str, container_id: str) -> None:
        container = self._container
        for ad_type, condition in _WHILE_LINKED.items():
            if container_id not in container.peers.linked:
                constraint = f'regexp("^gsh://{container_id}/", MyAddress) && {condition}'
                with contextlib.suppress(Fault):
                    await container.port(container.handle(path)).call(InvalidateAds(ad_type, (), constraint))


class _CollectorWatch(Observer):
    """The Collector keeps its ads in memory only, so it has none when it comes back."""

    def __init__(self, collector: str, emptied: Callable[[], None]) -> None:
        self._collector, self._emptied = collector, emptied

    def resumed(self, service: Service) -> None:
        if service.handle == self._collector:
            self._emptied()

    def linked(self, container_id: str) -> None:
        if self._collector.startswith(f"gsh://{container_id}/"):
            self._emptied()


class Advertiser:
    def __init__(
        self,
        container: Container,
        path: str,
        ad_type: str,
        current: Callable[[], Iterable[ClassAd]],
        collector: str = "Collector",
    ) -> None:
        """`current` gives the same object for as long as an ad is unchanged; only the others are sent."""
        self._container, self._path, self._ad_type, self._current = container, path, ad_type, current
        self._collector = container.peers.head_handle(collector)
        self._refresh_seconds = _MEMBER_REFRESH_SECONDS if container.peers.head else _REFRESH_SECONDS
        self._sent: dict[str, ClassAd] = {}
        self._due = math.inf
        self._refresh_at = 0.0
        self._first = True
        self._hurried = Pulse()
        self._begun = self._ended = 0  # Counts of sendings.
        self._progress = Pulse()
        container.observers.append(_CollectorWatch(self._collector, self._send_all_again))

    def _send_all_again(self) -> None:
        self._refresh_at = 0.0
        self.changed()
        wake(self._container, self._path)

    def changed(self, within: float = 0.0) -> None:
        """Changes that no match waits for allow a delay, so that many go in one message."""
        if (due := time.monotonic() + within) < self._due:
            self._due = due
            self._hurried.fire()

    async def flushed(self) -> None:
        """Wait until the Collector has the ads as they are now, or has failed to take them in good time."""
        wanted = self._begun + 1
        self.changed()
        await self._progress.until(lambda: self._ended >= wanted, _PATIENCE_SECONDS)

    async def run(self) -> None:
        failing = False
        while True:
            self._due, self._begun = math.inf, self._begun + 1
            if everything := time.monotonic() >= self._refresh_at:
                self._refresh_at = time.monotonic() + self._refresh_seconds
                self._return_before_ads_expire()
            try:
                await self._send(everything)
                failing = False
            except Fault as fault:
                if not failing:
                    log.warning("cannot advertise %s ads: %s", self._ad_type, fault)
                self._refresh_at, failing = min(self._refresh_at, time.monotonic() + _RETRY_SECONDS), True
            self._ended = self._begun
            self._progress.fire()
            await self._sleep_until(self._refresh_at)

    def _return_before_ads_expire(self) -> None:
        """With its ads gone, nobody would ever make the call that brings a deactivated service back."""
        container, path = self._container, self._path
        container.deadlines.set(
            (Advertiser, path), time.time() + _WAKE_SECONDS, lambda: wake(container, path), shared=True
        )

    async def _sleep_until(self, latest: float) -> None:
        def hurried() -> bool:
            return self._due < wake_at

        while (wake_at := min(self._due, latest)) > time.monotonic():
            await self._hurried.until(hurried, wake_at - time.monotonic())

    async def _send(self, everything: bool) -> None:
        collector = self._container.port(self._collector)
        ads = {ad.get_str("Name"): ad for ad in self._current()}
        fresh = tuple(Ad(text=ad) for name, ad in ads.items() if everything or ad is not self._sent.get(name))
        self._sent |= ads  # If a call fails, these are all that the Collector may have.
        if fresh:  # First, so that the room which a slot leaves is seen before the slot is missed.
            await collector.call(Advertise(fresh, self._refresh_seconds * _REFRESHES_IN_A_LIFETIME))
        if gone := tuple(self._sent.keys() - ads.keys()):
            await collector.call(InvalidateAds(self._ad_type, gone))
        self._sent = ads
        if self._first:
            await self._withdraw_inherited(collector, ads)
            self._first = False

    async def leave(self) -> None:
        """Withdraw the ads for good, if the Collector answers soon."""
        self._current = tuple
        with contextlib.suppress(Fault, TimeoutError):
            await asyncio.wait_for(self._send(everything=False), _PATIENCE_SECONDS)

    async def _withdraw_inherited(self, collector: Port, ads: Mapping[str, ClassAd]) -> None:
        """The Collector may hold ads from before this service was last stopped, of slots that are gone."""
        for address in {ad.get_str("MyAddress") for ad in ads.values()}:
            query = QueryAds(self._ad_type, f'MyAddress == "{address}"', ("Name",), AdFormat.JSON)
            names = [ad.get_str("Name") for ad in await all_ads(collector, query)]
            if stale := tuple(name for name in names if name not in ads):
                await collector.call(InvalidateAds(self._ad_type, stale))


async def all_ads(service: Port, query: QueryAds | QueryJobs | QueryHistory) -> list[ClassAd]:
    return [ad async for ad in each_ad(service, query)]
