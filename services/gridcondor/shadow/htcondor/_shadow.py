import time
from collections.abc import Awaitable, Callable

from gridcondor.classad import ClassAd, PackedAd, from_json_object, to_json_object
from gridcondor.common.attempt import TAIL_BYTES, WatchedAttempt
from gridcondor.common.ownership import USER
from gridcondor.messages.common import CONDOR, Ad, Chunk, ReadFile, WrongState, job_id_of
from gridcondor.messages.execution import (
    AssignJob,
    AttemptStatus,
    GetStatus,
    Outcome,
    Phase,
    Stream,
    Tail,
    Vacate,
    VacateWithSignal,
)
from gridcondor.messages.scheduler import VacateJobs
from gridcondor.shadow.htcondor._remote import REMOTE_CALLS, WithoutRemoteCalls
from gridcondor.shadow.htcondor._streams import Streams
from gridcondor.shadow.htcondor._workers import WORKER_CALLS, WithoutWorkers
from gridcondor.transfer import chunk_of
from gridcontainer.hosting import Service, bounded_wait, operation, service_data
from gridcontainer.messages.ogsi import Done, ServiceNotDestroyed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, InvalidRequest, Unavailable

_GROWTH_CHECK_SECONDS = 0.5
_YOUNG_SECONDS = 10  # A startd learns its starter's address after STARTER_INITIAL_UPDATE_INTERVAL.
_VACATING_SECONDS = 60
_START = ("RemoteHost", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "ShadowHandle")
_REAL_SHADOW = "HTCondor's own shadow runs the job and moves its files"


def _part_of(job: ClassAd, *names: str) -> ClassAd:
    return from_json_object(to_json_object(job, names))


class Shadow(WithoutRemoteCalls, WithoutWorkers, WatchedAttempt):
    interface = CONDOR["Shadow"]
    left_out = ("assignJob", "readFile", "vacateWithSignal", *REMOTE_CALLS, *WORKER_CALLS)

    def __init__(
        self, factory: Service, shadow_id: str, job: ClassAd, catch_up: Callable[[str], Awaitable[None]]
    ) -> None:
        super().__init__(factory, shadow_id)
        self.job_id, self._starts = job_id_of(job), job.get_int("NumShadowStarts")
        self._user = job.get_str(USER) or None
        self._job = _part_of(job, "ClusterId", "ProcId")
        self._whole, self._catch_up = PackedAd(job), catch_up

    @property
    def owner(self) -> str | None:
        return self._user

    @property
    def known_phase(self) -> Phase:
        return self._phase

    def show(self, job: ClassAd, phase: Phase) -> None:
        """The job's whole ad, as its attempt enters a phase."""
        self._whole, self._entered = PackedAd(job), time.monotonic()
        if phase is not Phase.STAGING_IN:
            self._started = _part_of(job, *_START)
        self._enter(phase)

    def end(self, outcome: Outcome | None) -> None:
        self._outcome = outcome
        self._enter(Phase.ENDED)

    async def _notice_start(self) -> None:
        """The caller may have had the Execute event before the factory."""
        if self._phase is Phase.STAGING_IN:
            await self._catch_up(self.job_id)

    @operation(Level.READ)
    async def get_status(self, request: GetStatus, caller: Caller) -> AttemptStatus:
        await self._notice_start()
        return await super().get_status(request, caller)

    @operation(Level.WRITE)
    async def vacate(self, request: Vacate, caller: Caller) -> Done:
        await self._vacate(request.reason or f"vacated by {caller.name}")
        return Done()

    async def _vacate(self, reason: str) -> None:
        this_attempt = f"(NumShadowStarts ?: 0) == {self._starts} && JobStatus == 2"
        scheduler = self.container.port(self.container.handle("Scheduler"))
        if refusals := (await scheduler.call(VacateJobs((self.job_id,), this_attempt, reason))).refusals:
            raise WrongState(refusals[0].reason)

    async def destroy(self) -> None:
        try:
            await self._vacate("its Shadow was destroyed")
        except Unavailable:
            raise
        except Fault as fault:
            raise ServiceNotDestroyed(fault.description) from None
        if not await self._changed.until(self._has_ended, _VACATING_SECONDS):
            raise ServiceNotDestroyed(f"job {self.job_id} has been told to vacate, and has yet to stop")

    @operation(Level.READ)
    async def tail(self, request: Tail, caller: Caller) -> Chunk:
        length = TAIL_BYTES if request.length is None else request.length
        if length < 0 or (request.offset or 0) < 0:
            raise InvalidRequest("offset and length cannot be negative")
        deadline = time.monotonic() + bounded_wait(request.wait)
        await self._notice_start()
        while True:
            chunk = await self._read(request.stream or Stream.STDOUT, request.offset, length)
            pause = min(deadline - time.monotonic(), _GROWTH_CHECK_SECONDS)
            if chunk.data or pause <= 0 or await self._changed.until(self._has_ended, pause):
                return chunk

    async def _read(self, stream: Stream, offset: int | None, length: int) -> Chunk:
        while self._phase is Phase.RUNNING:
            job, young = self._whole.unpacked(), time.monotonic() < self._entered + _YOUNG_SECONDS
            try:
                return await self.container.shared(Streams).read(job, stream, offset, length, young=young)
            except Unavailable:
                if not young:
                    raise
            await self._changed.until(self._has_ended, _GROWTH_CHECK_SECONDS)
        return chunk_of(b"", offset or 0, 0)

    def _has_ended(self) -> bool:
        return self._phase is Phase.ENDED

    @operation(Level.ADMINISTRATOR)
    async def assign_job(self, request: AssignJob, caller: Caller) -> Done:
        raise self.not_supported("assignJob", _REAL_SHADOW)

    @operation(Level.WRITE)
    async def vacate_with_signal(self, request: VacateWithSignal, caller: Caller) -> Done:
        raise self.not_supported("vacateWithSignal", "HTCondor takes the signal from the job's ad")

    @operation(Level.READ)
    async def read_file(self, request: ReadFile, caller: Caller) -> Chunk:
        raise self.not_supported("readFile", _REAL_SHADOW)

    @service_data
    def job_ad(self, caller: Caller) -> Ad | None:
        return Ad.typed(self._whole.unpacked())
