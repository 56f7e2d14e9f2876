"""Advertising and the negotiator's cycle at the `decisions` depth, around the product's matchmaking."""

import asyncio
import contextlib
from typing import NamedTuple

from gridcondor.messages import accounting, claims, matchmaking
from gridcondor.negotiator._matchmaking import Demand, Round
from gridcondor.negotiator._preemption import Preempting
from gridcontainer.hosting import Pulse
from gridcontainer.soap import Fault
from tests.simulation.plan import USERS

_REFRESH_SECONDS, _RETRY_SECONDS = 40, 5
_STANDINGS = {user: accounting.Standing(user, 1.0, 1.0) for user in USERS}
_QUESTION = matchmaking.GetResourceRequests(("owner",))


class Offer(NamedTuple):
    handle: str
    state: object  # A Startd's slots, or a Scheduler's number of idle jobs.


class BenchAdvertiser:
    def __init__(self, container, path, current):
        self._port = container.port(f"{container.head}/Negotiator")
        self._handle, self._current = container.handle(path), current
        self._is_behind, self._hurried = True, Pulse()

    def changed(self, within=0.0):
        """A change that no match waits for goes with the next one."""
        if within != 0.25:
            self._is_behind, self._delay = True, within
            self._hurried.fire()

    async def flushed(self):
        self.changed()

    async def run(self):
        while True:
            self._is_behind, self._delay, pause = False, 0, _REFRESH_SECONDS
            try:
                await self._port.call(Offer(self._handle, self._current()))
            except Fault:
                pause = _RETRY_SECONDS
            if await self._hurried.until(lambda: self._is_behind, pause) and self._delay:
                await asyncio.sleep(self._delay)


class BenchNegotiator:
    def __init__(self, container, rules):
        self._container, self._rules = container, rules
        self._slots, self._idle = {}, {}
        self._is_wanted, self._woken = False, Pulse()

    async def offer(self, request, caller):
        (self._slots if request.handle.endswith("Startd") else self._idle)[request.handle] = request.state
        self._is_wanted = any(self._idle.values())
        self._woken.fire()

    def withdraw(self, container_id):
        self._slots.pop(f"gsh://{container_id}/Startd", None)

    async def start(self):
        pass

    async def run(self):
        next_cycle = None
        while True:
            await self._woken.until(lambda: self._is_wanted, next_cycle)
            self._is_wanted, next_cycle = False, None
            try:
                for scheduler in [handle for handle, idle in self._idle.items() if idle]:
                    await self._cycle(scheduler)
            except Fault:
                next_cycle = _RETRY_SECONDS

    async def _cycle(self, scheduler):
        slots = [slot for ads in self._slots.values() for slot in ads]
        port = self._container.port(scheduler)
        demands = {Demand(one.job, one.count): one.request_id for one in await port.call(_QUESTION)}
        if not demands:
            self._idle[scheduler] = self._idle[scheduler] if self._is_wanted else 0
            return
        current = Round(slots, self._rules, _STANDINGS)
        list(current.match(demands))
        list((preempting := Preempting(current)).choose(demands))
        for slot, job, reason in preempting.evictions:
            self._container.spawn(self._preempt(slot, claims.PreemptClaim(slot["Name"], job, reason)))
        if matches := tuple(
            matchmaking.Match(request_id, slot["MyAddress"], slot["Name"])
            for demand, request_id in demands.items()
            for slot in demand.slots
        ):
            await port.call(matchmaking.OfferMatches(matches))

    async def _preempt(self, slot, request):
        with contextlib.suppress(Fault):
            await self._container.port(slot["MyAddress"]).call(request)
