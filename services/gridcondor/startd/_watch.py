"""Taking the machine's readings: at each poll while some rule depends on them, and otherwise seldom."""

import asyncio
import time
from collections.abc import Callable

from gridcondor.classad import ClassAd
from gridcondor.startd._claims import Place
from gridcondor.startd._probes import Probe
from gridcondor.startd._readings import appeal, changes_by_itself, spread
from gridcondor.startd._rules import SHORTEST_POLL_SECONDS, Rules
from gridcondor.startd._sensors import sense
from gridcondor.startd._slots import Slots
from gridcondor.startd._states import Stage
from gridcondor.startd._warden import Warden
from gridcontainer.hosting import Container, Pulse


class Watch:
    def __init__(
        self, slots: Slots, rules: Rules, probes: list[Probe], warden: Warden, advertise: Callable[[], None]
    ) -> None:
        self._slots, self._rules, self._probes = slots, rules, probes
        self._warden, self._advertise = warden, advertise
        self._appeal: dict[Place, list[object]] = {}
        self._has_news, self._stirred = False, Pulse()
        self._read()
        self._fickle = self._is_fickle()

    def _is_fickle(self) -> bool:
        """Whether what a free slot accepts can change with no event to tell of it."""
        slot = self._slots.all[0]
        return changes_by_itself(self._rules.over(slot.ad), slot.readings, "Start", "Rank", "IS_OWNER")

    def stir(self) -> None:
        """The claims have changed, and may need polling now."""
        self._stirred.fire()

    def _needs_polling(self) -> bool:
        if self._fickle or (self._rules.judges_jobs and self._slots.claims):
            return True
        if self._rules.times_checkpoints and any(
            map(self._warden.checkpointer_on, self._slots.claims.values())
        ):
            return True
        return self._warden.inherited_suspensions and any(
            claim.stage is Stage.SUSPENDED for claim in self._slots.claims.values()
        )

    def _hear_of_probe(self) -> None:
        self._has_news = True
        self._stirred.fire()

    async def run(self, container: Container) -> None:
        for probe in self._probes:
            container.spawn(probe.run(self._hear_of_probe))
        update_at = time.monotonic() + self._rules.update_seconds
        while True:
            await self._stirred.until(
                lambda: self._has_news or self._needs_polling(), update_at - time.monotonic()
            )
            pause = min(self._rules.polling_seconds - SHORTEST_POLL_SECONDS, update_at - time.monotonic())
            await self._stirred.until(lambda: self._has_news, pause)
            if time.monotonic() >= update_at:
                self._has_news, update_at = True, time.monotonic() + self._rules.update_seconds
            self._poll()
            await asyncio.sleep(SHORTEST_POLL_SECONDS)  # However fast a probe prints.

    def _poll(self) -> None:
        self._read()
        self._warden.review_all(polled=True)
        self._fickle = self._is_fickle()
        before = self._appeal
        self._appeal = {place: appeal(place) for place in self._slots.places()} if self._fickle else {}
        if self._has_news or self._appeal != before:
            self._has_news = False
            self._advertise()

    def _read(self) -> None:
        now, loads = time.time(), dict[Place, float]()
        for claim in self._slots.claims.values():
            if claim.tenant and (starter := self._warden.starters.get(claim.tenant.starter_id)):
                claim.tenant.usage, loads[claim] = starter.usage() or ClassAd(), starter.load
        reports = [report for probe in self._probes for report in probe.reports.values()]
        sensed = sense(self._rules.console_devices, now)
        if any(probe.pending for probe in self._probes):
            sensed["ProbesPending"] = True  # So a job that needs what they will print is not given up on.
        spread(self._slots, sensed, reports, loads, now)
