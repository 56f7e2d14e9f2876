import asyncio
import logging
import time
from collections import defaultdict

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import all_ads
from gridcondor.common.references import significant_attributes
from gridcondor.messages import matchmaking
from gridcondor.messages.common import AdFormat
from gridcondor.negotiator._cycles import CycleRecord
from gridcondor.negotiator._matchmaking import Round, depends_on_time
from gridcondor.policy import Policy
from gridcontainer.hosting import Container, Port, operation, sliced
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault

_WANTING_SCHEDULERS = matchmaking.QueryAds("Scheduler", "TotalIdleJobs > 0", ("MyAddress",), AdFormat.JSON)
_FREE_SLOTS = matchmaking.QueryAds(
    "Machine", 'State == "Unclaimed" && Cpus > 0 && isString(MyAddress)', format=AdFormat.JSON
)
_CLOCK_SECONDS = 1  # No event tells when an expression over the time comes true.
_IDLE_SECONDS = 60
_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


class Negotiator(CycleRecord):
    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._policy = Policy.of(container)
        self._turn = asyncio.Lock()
        self._watching_clock = False

    @property
    def _collector(self) -> Port:
        return self.container.port(self.container.handle("Collector"))

    async def run(self) -> None:
        generation, failing = 0, False
        while True:
            try:
                wait = _CLOCK_SECONDS if self._watching_clock else _IDLE_SECONDS
                now = (await self._collector.call(matchmaking.WaitForAds(generation, wait))).generation
                if now != generation or self._watching_clock:
                    await self._cycle()
                generation, failing = now, False
            except Fault as fault:
                if not failing:
                    log.warning("cannot read the collector: %s", fault)
                failing = True
                await asyncio.sleep(_RETRY_SECONDS)

    @operation(Level.WRITE)
    async def negotiate(self, request: matchmaking.Negotiate, caller: Caller) -> matchmaking.Negotiated:
        return matchmaking.Negotiated(await self._cycle())

    async def _cycle(self) -> int:
        async with self._turn:
            began, offered = time.time(), 0
            self._watching_clock = False
            if (schedulers := await all_ads(self._collector, _WANTING_SCHEDULERS)) and (
                slots := await all_ads(self._collector, _FREE_SLOTS)
            ):
                offered = await self._match([ad.get_str("MyAddress") for ad in schedulers], slots)
            self._note_cycle(began, time.time() - began, offered)
            return offered

    async def _match(self, schedulers: list[str], slots: list[ClassAd]) -> int:
        current, significant = Round(slots), significant_attributes(slots)
        waiting = [
            (-current.welcome(request.job), scheduler, request)
            for scheduler in schedulers
            async for request in sliced(await self._requests_of(scheduler, significant))
        ]
        waiting.sort(key=lambda entry: entry[0])
        offers: dict[str, list[matchmaking.Match]] = defaultdict(list)
        async for _, scheduler, request in sliced(waiting):
            if not current.free:
                break
            matched = current.serve(request.job, request.count)
            for slot in matched:
                match = matchmaking.Match(request.request_id, slot.get_str("MyAddress"), slot.get_str("Name"))
                offers[scheduler].append(match)
            if len(matched) < request.count and not self._watching_clock:
                self._watching_clock = any(map(depends_on_time, (request.job, *current.free.values())))
        await asyncio.gather(*(self._offer(scheduler, matches) for scheduler, matches in offers.items()))
        return sum(map(len, offers.values()))

    async def _requests_of(
        self, scheduler: str, significant: tuple[str, ...]
    ) -> tuple[matchmaking.ResourceRequest, ...]:
        try:
            reply = await self.container.port(scheduler).call(matchmaking.GetResourceRequests(significant))
        except Fault as fault:
            log.warning("cannot negotiate with %s: %s", scheduler, fault)
            return ()
        return reply.requests

    async def _offer(self, scheduler: str, matches: list[matchmaking.Match]) -> None:
        try:
            await self.container.port(scheduler).call(matchmaking.OfferMatches(tuple(matches)))
        except Fault as fault:
            log.warning("cannot offer matches to %s: %s", scheduler, fault)
