"""The Starter service of a job that runs under the Grid Shell.

A batch system's nodes can seldom be dialled, so the instance is here, and answers from what the job's manager
learns of it. It goes a while after its attempt, and has the same handle after a restart.
"""

import asyncio
import contextlib
import time
from collections import deque
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.attempt import JobAttempt
from gridcondor.engines.embedded.grid._attempt import GridAttempt
from gridcondor.jobmanagers import State
from gridcondor.messages.common import CONDOR, Ad, Chunk, NotSupported, ReadFile, UnknownFile, WrongState
from gridcondor.messages.execution import (
    Ending,
    FollowJob,
    Notice,
    NoticeType,
    Outcome,
    Phase,
    Progress,
    StartJob,
    Tail,
    VacateWithSignal,
)
from gridcondor.runner import lease_clock
from gridcondor.transfer import chunk_of
from gridcontainer.hosting import Container, Operation, Service, bounded_wait, operation, service_data
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

_KEPT_SECONDS = 60  # After the attempt, for those who ask how it ended.
_KEPT_NOTICES = 100
_PHASES = {State.PENDING: Phase.STAGING_IN, State.ENDED: Phase.STAGING_OUT}


class Shells(dict[str, "GridShell"]):
    """Those of private Schedulers are hosted by the container's own."""

    def __init__(self, container: Container) -> None:
        super().__init__()


class GridShell(JobAttempt):
    interface = CONDOR["Starter"]
    left_out = ("vacateWithSignal",)

    def __init__(self, scheduler: Service, attempt: GridAttempt) -> None:
        super().__init__(scheduler, attempt.attempt)
        self.factory, self._attempt = None, attempt
        self._notices: deque[Notice] = deque(maxlen=_KEPT_NOTICES)
        self._suspended, self._destroyed = False, asyncio.Event()
        self._usage: ClassAd | None = None
        self._take(attempt.ad)

    def authorize(self, operation: Operation, caller: Caller) -> None:
        """The job is not on this machine, so it is no affair of the machine's owner."""
        Service.authorize(self, operation, caller)

    async def serve(self) -> None:
        shells = self.container.shared(Shells)
        shells[self.id] = self
        self.container.began(self)
        try:
            await self._attempt.changed.until(self._catch_up)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._destroyed.wait(), _KEPT_SECONDS)
            self._unlist()
        finally:
            shells.pop(self.id, None)

    def _catch_up(self) -> bool:
        """Whether the attempt is over."""
        attempt, status = self._attempt, self._attempt.status
        self._job = ad = attempt.ad
        if self._started is None and "RemoteHost" in ad and attempt.job:
            facts = {"ExecuteHost": f"<{ad.get_str('RemoteHost')}>"}
            self._started = ClassAd({**facts, "JobCurrentStartDate": ad.get_int("JobCurrentStartDate")})
        if attempt.job is None:
            self._end(replace(attempt.outcome or Outcome(Ending.EVICTED), outputs=()))
        elif status:
            self._usage = status.usage or self._usage
            if self._suspended != (status.state is State.SUSPENDED):
                self._suspended = not self._suspended
                kind = NoticeType.SUSPENDED if self._suspended else NoticeType.UNSUSPENDED
                self._notices.append(Notice(time.time_ns() // 1000, kind.value, time.time()))
            self._enter(_PHASES.get(status.state, Phase.RUNNING))
        return self._phase is Phase.ENDED

    def _pass_on_stop(self) -> None:
        self._attempt.vacate(self._stop_reason or "")

    @operation(Level.DAEMON)
    async def start_job(self, request: StartJob, caller: Caller) -> Done:
        raise WrongState(f"{self.path} has had its job; a Starter runs only one")

    @operation(Level.WRITE)
    async def vacate_with_signal(self, request: VacateWithSignal, caller: Caller) -> Done:
        raise NotSupported("a job manager chooses the signal that its jobs are stopped with; use vacate")

    @operation(Level.READ)
    async def follow_job(self, request: FollowJob, caller: Caller) -> Progress:
        def unseen() -> tuple[Notice, ...]:
            return tuple(notice for notice in self._notices if notice.number > request.after)

        usage = self._usage
        await self._changed.until(
            lambda: self._phase is not request.known_phase or unseen() or self._usage is not usage,
            bounded_wait(request.wait),
        )
        return Progress(self._status_for(caller), lease_clock(), self._usage, unseen())

    @operation(Level.READ)
    async def tail(self, request: Tail, caller: Caller) -> Chunk:
        if self._phase is Phase.STAGING_IN:
            await self._changed.until(lambda: self._phase is not Phase.STAGING_IN, bounded_wait(request.wait))
            request = replace(request, wait=None)
        if self._phase is Phase.ENDED:
            raise WrongState("the attempt has ended; the Scheduler's readJobFile gives the job's output")
        if self._phase is Phase.STAGING_IN:
            return chunk_of(b"", request.offset or 0, 0)
        return await self._attempt.tail(request)

    @operation(Level.READ)
    async def read_file(self, request: ReadFile, caller: Caller) -> Chunk:
        raise UnknownFile(f"{self.path} keeps no outputs; the Scheduler's readJobFile gives them")

    @service_data
    def notices(self, caller: Caller) -> tuple[Notice, ...]:
        return tuple(self._notices)

    @service_data
    def machine_ad(self, caller: Caller) -> Ad | None:
        host = self._attempt.ad.get_str("RemoteHost") if self._phase is Phase.RUNNING else ""
        return Ad.typed(ClassAd({"MyType": "Machine", "Name": host, "Machine": host})) if host else None

    async def destroy(self) -> None:
        await self.evict("its Starter was destroyed")
        self._unlist()
        self._destroyed.set()

    def _unlist(self) -> None:
        if self.container.shared(Shells).pop(self.id, None):
            self.container.ended(self)
