import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import all_ads
from gridcondor.common.parallel import is_parallel
from gridcondor.common.submitters import CHARGING_ATTRIBUTES, submitter_of
from gridcondor.messages import accounting, claims, matchmaking
from gridcondor.messages.common import Ad, AdFormat, ClaimRefused
from gridcondor.negotiator._allocations import DEFAULT_SECONDS, Allocation, Allocations, Providers
from gridcondor.negotiator._cycles import CycleRecord
from gridcondor.negotiator._gangs import Gang, GangRound, in_gangs
from gridcondor.negotiator._matchmaking import Demand, Round
from gridcondor.negotiator._preemption import Preempting
from gridcondor.negotiator._private_slots import private_slots
from gridcondor.negotiator._reservation import Reservation
from gridcondor.negotiator._rules import Rules
from gridcondor.negotiator._stock import Facts, Stock, depends_on_time
from gridcondor.policy import Policy
from gridcontainer.hosting import (
    Container,
    Lifetime,
    Observer,
    Port,
    Pulse,
    operation,
    service_data,
    sliced,
    split_handle,
)
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, InvalidRequest, Request

T = TypeVar("T")

_WANTING_SCHEDULERS = matchmaking.QueryAds("Scheduler", "TotalIdleJobs > 0", ("MyAddress",), AdFormat.JSON)
_SLOTS = matchmaking.QueryAds("Machine", format=AdFormat.JSON)
# After a cycle, so that a large pool whose ads keep changing leaves the processor to its jobs.
_REST_SECONDS_PER_SLOT, _SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.0001, 0.002, 1
_CLOCK_SECONDS = 1  # No event tells when an expression over the time comes true.
_RETRY_SECONDS = 1
_ANSWER_SECONDS = 5  # One silent member must not hold up the pool.
_SHUNNED_SECONDS = 15
_MOST_OBSTACLES = 1000
_COMPLAINT_SECONDS = 60

log = logging.getLogger(__name__)


class _Returns(Observer):
    """A member that was silent is called again as soon as it is back."""

    def __init__(self, silent: dict[str, float]) -> None:
        self._silent = silent

    def linked(self, container_id: str) -> None:
        for handle in [one for one in self._silent if one.startswith(f"gsh://{container_id}/")]:
            del self._silent[handle]


def _gang_of(demand: Demand, scheduler: str) -> tuple[str, int] | None:
    return (scheduler, demand.job.get_int("ClusterId")) if is_parallel(demand.job) else None


class Negotiator(CycleRecord):
    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._rules = Rules(Policy.of(container))
        self._allocations, self._providers = Allocations(self), Providers()
        self._reservation = Reservation(self._rules)
        self._stock, self._rest = Stock(), 0.0
        self._turn = asyncio.Lock()
        self._next_cycle: float | None = None  # Seconds after the last, if no ad changes.
        self._wanted, self._woken = False, Pulse()
        self._silent: dict[str, float] = {}  # By handle: until when it is not called.
        self._complained: set[str] = set()  # Of these handles, lately.
        self._obstacles: dict[tuple[str, str], None] = {}

    @property
    def _collector(self) -> Port:
        return self.container.port(self.container.handle("Collector"))

    async def start(self) -> None:
        self._allocations.load()
        self.container.observers.append(_Returns(self._silent))

    async def run(self) -> None:
        self.container.spawn(self._watch_ads())
        while True:
            await self._woken.until(lambda: self._wanted, self._next_cycle)
            self._wanted = False
            try:
                await self._cycle()
            except Fault:  # The Collector's, which the watcher tells of.
                self._next_cycle = _RETRY_SECONDS
            if self._rest >= _SHORTEST_REST_SECONDS:
                await asyncio.sleep(self._rest)

    def _wake(self) -> None:
        self._wanted = True
        self._woken.fire()

    async def _watch_ads(self) -> None:
        generation, failing = 0, False
        while True:
            try:
                now = (await self._collector.call(matchmaking.WaitForAds(generation, 60))).generation
                if now != generation:
                    self._wake()
                generation, failing = now, False
            except Fault as fault:
                if not failing:
                    log.warning("cannot read the collector: %s", fault)
                failing = True
                await asyncio.sleep(_RETRY_SECONDS)

    @operation(Level.WRITE)
    async def negotiate(self, request: matchmaking.Negotiate, caller: Caller) -> matchmaking.Negotiated:
        return matchmaking.Negotiated(await self._cycle())

    @operation(Level.WRITE)
    async def request_allocation(
        self, request: matchmaking.RequestAllocation, caller: Caller
    ) -> matchmaking.NewAllocation:
        if not (seconds := DEFAULT_SECONDS if request.lifetime is None else request.lifetime) > 0:
            raise InvalidRequest("lifetime must be above 0")
        ends = time.time() + seconds
        allocation = self._allocations.add(request.ad.parsed(), Lifetime(ends, ends), caller)
        self._wake()
        return matchmaking.NewAllocation(allocation.handle, self.container.address(allocation, caller))

    async def _cycle(self) -> int:
        async with self._turn:
            began, waiting = time.time(), self._allocations.waiting()
            schedulers = [
                ad.get_str("MyAddress") for ad in await all_ads(self._collector, _WANTING_SCHEDULERS)
            ]
            ads = await all_ads(self._collector, _SLOTS) + await private_slots(self.container)
            facts = [one async for one in sliced(self._stock.take(ads)) if one.has_address]
            slots = [one.slot for one in facts]
            self._rest = min(len(slots) * _REST_SECONDS_PER_SLOT, _LONGEST_REST_SECONDS)
            requests = await self._requests(schedulers, facts)
            for_slots = {Demand(one.ad, 1): one for one in waiting if one.wanted_type == "machine"}
            demands = [*for_slots, *in_gangs((one, _gang_of(one, requests[one][0])) for one in requests)]
            standings = await self._standings(
                facts, [*(one.job for one in demands), *(one.ad for one in waiting)]
            )
            current = GangRound(slots, self._rules, standings, self._reservation, began, self._stock.of)
            preempting = await self._decide(current, demands)
            await asyncio.gather(
                self._offer(requests),
                *(self._reserve(one, slot) for demand, one in for_slots.items() for slot in demand.slots),
                *(
                    self._ask(
                        slot.get_str("MyAddress"), claims.PreemptClaim(slot.get_str("Name"), job, reason)
                    )
                    for slot, job, reason in (*current.yields, *preempting.evictions)
                ),
            )
            others = sorted(
                (one for one in waiting if one.wanted_type != "machine"),
                key=lambda one: standings[submitter_of(one.ad)].priority,
            )
            offered = sum(len(demand.slots) for demand in demands) + await self._match_providers(others)
            self._look_ahead(current, [one for one in demands if one.unserved], others)
            self._note_cycle(began, time.time() - began, offered)
            return offered

    async def _ads(self, ad_type: str) -> list[ClassAd]:
        query = matchmaking.QueryAds(ad_type, "isString(MyAddress)", format=AdFormat.JSON)
        return await all_ads(self._collector, query)

    async def _ask(self, handle: str, request: Request[T]) -> T | None:
        """The next cycle tries again."""
        if self._silent.get(handle, 0) > time.monotonic():
            return None
        self._silent.pop(handle, None)
        try:
            if split_handle(handle)[0] == self.container.id:
                return await self.container.port(handle).call(request)
            # Only the wait ends: a busy service would otherwise lose its work each time.
            call = self.container.spawn(self.container.port(handle).call(request), awaited=True)
            return await asyncio.wait_for(asyncio.shield(call), _ANSWER_SECONDS)
        except TimeoutError:
            self._silent[handle] = time.monotonic() + _SHUNNED_SECONDS
            call.add_done_callback(lambda _: self._heard_from(handle, call))
            log.warning("%s did not answer in %d seconds", handle, _ANSWER_SECONDS)
        except ClaimRefused as refusal:  # The slot has changed since its ad.
            log.debug("%s refused: %s", handle, refusal)
        except Fault as fault:
            self._complain(handle, fault)
        return None

    def _complain(self, handle: str, fault: Fault) -> None:
        """A busy pool has many cycles in a second."""
        if handle not in self._complained:
            self._complained.add(handle)
            log.warning("cannot negotiate with %s: %s", handle, fault)
            self.container.deadlines.set(
                (Negotiator, handle),
                time.time() + _COMPLAINT_SECONDS,
                lambda: self._complained.discard(handle),
            )

    def _heard_from(self, handle: str, call: asyncio.Task[T]) -> None:
        if not call.cancelled() and not call.exception():
            self._silent.pop(handle, None)
            self._wake()

    async def _requests(self, schedulers: list[str], slots: list[Facts]) -> dict[Demand, tuple[str, int]]:
        """Each with its Scheduler, and its id there."""
        if not (schedulers and slots):
            return {}
        forms = {one.form async for one in sliced(slots)}
        names = set(map(str.lower, CHARGING_ATTRIBUTES)).union(
            *(form.significant for form in forms),
            *(one.target_references(slots[0].slot) for one in self._rules.expressions.values()),
        )
        question = matchmaking.GetResourceRequests(tuple(sorted(names)))
        replies = await asyncio.gather(*(self._ask(scheduler, question) for scheduler in schedulers))
        return {
            Demand(request.job, request.count): (scheduler, request.request_id)
            for scheduler, reply in zip(schedulers, replies, strict=True)
            for request in (reply.requests if reply else ())
        }

    async def _standings(self, slots: list[Facts], jobs: Iterable[ClassAd]) -> dict[str, accounting.Standing]:
        """With no Accountant, all are equal."""
        counts = Counter(dict.fromkeys(map(submitter_of, jobs), 0))
        weights: dict[str, float] = defaultdict(float)
        for slot in slots:
            if slot.holder:
                counts[slot.holder] += 1
                weights[slot.holder] += slot.weight
        usages = tuple(accounting.Usage(name, count, weights[name]) for name, count in counts.items())
        standings = {name: accounting.Standing(name, 1.0, 1.0) for name in counts}
        if "Accountant" in self.container.deployments and not self.container.deployments.is_stopped(
            "Accountant"
        ):
            report = accounting.RecordUsage(sum(slot.weight for slot in slots), usages)
            if reply := await self._ask(self.container.handle("Accountant"), report):
                standings |= {one.submitter: one for one in reply.standings if one.weight > 0}
        return standings

    @staticmethod
    async def _decide(current: Round, demands: list[Demand]) -> Preempting:
        async for _ in sliced(current.match(demands)):
            pass
        preempting = Preempting(current)
        async for _ in sliced(preempting.choose(one for one in demands if not isinstance(one, Gang))):
            pass
        return preempting

    async def _offer(self, requests: dict[Demand, tuple[str, int]]) -> None:
        offers: dict[str, list[matchmaking.Match]] = defaultdict(list)
        for demand, (scheduler, request_id) in requests.items():
            for slot in demand.slots:
                offers[scheduler].append(
                    matchmaking.Match(request_id, slot.get_str("MyAddress"), slot.get_str("Name"))
                )
        await asyncio.gather(
            *(
                self._ask(scheduler, matchmaking.OfferMatches(tuple(some)))
                for scheduler, some in offers.items()
            )
        )

    async def _reserve(self, allocation: Allocation, slot: ClassAd) -> None:
        notice = claims.NotifyMatch(allocation.claim_id, slot.get_str("Name"), allocation.ad)
        if await self._ask(startd := slot.get_str("MyAddress"), notice) is None:
            return
        if allocation.waiting:
            allocation.grant(slot)
        else:  # It was destroyed meanwhile, so nobody will come for the slot.
            await self._ask(startd, claims.ReleaseClaim(allocation.claim_id))

    async def _match_providers(self, allocations: list[Allocation]) -> int:
        ads = {kind: await self._ads(kind) for kind in {one.wanted_type for one in allocations}}
        for kind, some in ads.items():
            self._providers.keep_only(kind, some)
        async for one in sliced(allocations):
            if one.waiting and (resource := self._providers.best_for(one.ad, ads[one.wanted_type])):
                one.grant(resource)
        return sum(not one.waiting for one in allocations)

    def _look_ahead(self, current: GangRound, unserved: list[Demand], others: list[Allocation]) -> None:
        found = [(one.submitter, one.obstacle) for one in unserved if one.obstacle]
        if gang := current.holder:
            cluster = gang.job.get_int("ClusterId")
            kept = f"slots are being kept for the parallel job {cluster} of {gang.submitter}"
            found += [(one.submitter, kept) for one in unserved if one is not gang]
        self._obstacles = dict.fromkeys(found[:_MOST_OBSTACLES])
        if unserved and (
            any(depends_on_time(one.job) for one in unserved)
            or any(self._stock.of(slot).form.depends_on_time for slot in current.free)
        ):
            self._next_cycle = min(_CLOCK_SECONDS, self._rules.interval)
        elif self._silent:
            for handle in [one for one, until in self._silent.items() if until <= time.monotonic()]:
                del self._silent[handle]
            self._next_cycle = min(_ANSWER_SECONDS, self._rules.interval)
        else:  # Priorities drift while slots are in use.
            self._next_cycle = self._rules.interval if current.taken or unserved or others else None

    @service_data
    def rules(self, caller: Caller) -> Ad:
        return Ad.typed(self._rules.published())

    @service_data
    def obstacles(self, caller: Caller) -> tuple[Ad, ...]:
        return tuple(Ad.typed(ClassAd({"Submitter": name, "Reason": why})) for name, why in self._obstacles)
