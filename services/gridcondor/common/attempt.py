"""What a Shadow and a Starter have in common: the JobAttempt interface."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.unsupported import EngineService
from gridcondor.messages.common import Ad, WrongState, job_id_of
from gridcondor.messages.execution import AttemptStatus, GetStatus, Outcome, Phase, Vacate
from gridcontainer.hosting import (
    FOREVER,
    Lifetime,
    Operation,
    Pulse,
    Service,
    bounded_wait,
    operation,
    service_data,
)
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

TAIL_BYTES = 65_536
IDLE_SECONDS = 600  # How long an instance waits for its job, unless asked for another lifetime.


class WatchedAttempt(EngineService):
    """What can be asked of an attempt, whoever runs it."""

    survives_restart = False
    trusts = (Level.DAEMON,)

    def __init__(self, factory: Service, instance_id: str) -> None:
        super().__init__(factory.container, f"{type(self).__name__}/{instance_id}", factory)
        self.id = instance_id
        self._phase = Phase.IDLE
        self._job: ClassAd | None = None
        self._started: ClassAd | None = None
        self._outcome: Outcome | None = None
        self._changed = Pulse()

    @property
    def owner(self) -> str | None:
        return (self._job.get_str("User") or None) if self._job is not None else None

    def authorize(self, operation: Operation, caller: Caller) -> None:
        # A machine's owner may see that a job is on it, and send it away.
        on_their_machine = Level.OWNER in caller.levels and self.interface.local == "Starter"
        if not (on_their_machine and operation.contract.name in ("getStatus", "vacate")):
            super().authorize(operation, caller)

    def _enter(self, phase: Phase) -> None:
        self._phase = phase
        self._changed.fire()
        self.changed()

    @operation(Level.READ)
    async def get_status(self, request: GetStatus, caller: Caller) -> AttemptStatus:
        await self._changed.until(lambda: self._phase is not request.known_phase, bounded_wait(request.wait))
        return self._status_for(caller)

    def _status_for(self, caller: Caller) -> AttemptStatus:
        job_id = job_id_of(self._job) if self._job is not None else ""
        outcome = self._outcome
        if outcome and not self.access.admits(caller):  # The machine's owner. Small files are inline.
            outcome = replace(outcome, outputs=())
        return AttemptStatus(self._phase, job_id or None, self._started, outcome)

    @service_data
    def phase(self, caller: Caller) -> Phase:
        return self._phase

    @service_data
    def job_ad(self, caller: Caller) -> Ad | None:
        return None if self._job is None else Ad.typed(self._job)


class JobAttempt(WatchedAttempt, ABC):
    """An attempt that the container runs itself."""

    def __init__(self, factory: Service, instance_id: str) -> None:
        super().__init__(factory, instance_id)
        self._stop_reason: str | None = None
        self._default_lifetime: Lifetime | None = None

    def await_job(self) -> None:
        self._live_until(time.time() + IDLE_SECONDS)

    def _live_until(self, moment: float) -> None:
        """Set the lifetime, unless a client has chosen one."""
        if self.lifetime.before == math.inf or self.lifetime == self._default_lifetime:
            self._default_lifetime = self.container.grant(self, Lifetime(moment, moment))

    def _take(self, job: ClassAd) -> None:
        self._job = job
        if self._default_lifetime:
            self._live_until(FOREVER.before)
        self._enter(Phase.STAGING_IN)

    def _end(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._enter(Phase.ENDED)

    def _require_job(self) -> ClassAd:
        if self._job is None:
            raise WrongState(f"{self.path} has no job yet")
        return self._job

    def stop_job(self, reason: str) -> None:
        if self._phase not in (Phase.IDLE, Phase.ENDED) and self._stop_reason is None:
            self._stop_reason = reason
            self._pass_on_stop()

    @abstractmethod
    def _pass_on_stop(self) -> None:
        """Act on `_stop_reason`, as far as the job has come."""

    async def evict(self, reason: str) -> None:
        self.stop_job(reason)
        await self._changed.until(lambda: self._phase in (Phase.IDLE, Phase.ENDED))

    @operation(Level.WRITE)
    async def vacate(self, request: Vacate, caller: Caller) -> Done:
        self.stop_job(request.reason or f"vacated by {caller.name}")
        return Done()
