"""A Shadow keeps nothing durable. The Scheduler has the job and the Starter has the process, so after a
restart a new Shadow joins the two again and repeats whatever was left of the work."""

import contextlib
import logging
from dataclasses import replace

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.attempt import JobAttempt
from gridcondor.common.patience import PatientPort
from gridcondor.messages.common import CONDOR, Chunk, HoldCode, InvalidJob, ReadFile, WrongState, job_id_of
from gridcondor.messages.execution import (
    AssignJob,
    Ending,
    GetStatus,
    Outcome,
    Phase,
    ReportAttempt,
    StartJob,
    Tail,
    Vacate,
)
from gridcondor.shadow._files import Spool, SubmitSide, UserFolders
from gridcondor.transfer import TransferError, chunk_of
from gridcontainer.hosting import Port, Service, bounded_wait, operation, split_handle
from gridcontainer.messages import ogsi
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, Fault

_LONG_POLL_SECONDS = 60

log = logging.getLogger(__name__)


class Shadow(JobAttempt):
    interface = CONDOR["Shadow"]

    def __init__(self, factory: Service, shadow_id: str, shadows: dict[str, "Shadow"]) -> None:
        super().__init__(factory, shadow_id)
        self._shadows = shadows
        self._order: AssignJob | None = None
        self._files: SubmitSide | None = None
        self._starter: Port | None = None

    @operation(Level.ADMINISTRATOR)
    async def assign_job(self, request: AssignJob, caller: Caller) -> ogsi.Done:
        if self._phase is Phase.IDLE:
            self.begin(request)
        elif self._order is None or request.attempt != self._order.attempt:
            raise WrongState(f"{self.path} has a job already")
        return ogsi.Done()

    def begin(self, order: AssignJob) -> None:
        if not job_id_of(order.job):
            raise InvalidJob("the ad needs ClusterId and ProcId, to report on the job")
        scheduler = self._port(order.scheduler)
        self._files = (
            Spool(order.job, order.inputs, scheduler)
            if order.spooled
            else UserFolders(order.job, self.container.shared(Accounts))
        )
        self._order = order
        self._take(order.job)
        self.container.spawn(self._see_through(order, self._files, scheduler))

    def take_over(self, predecessor: "Shadow") -> None:
        if predecessor._order is None:
            self.await_job()
        else:
            self._stop_reason = predecessor._stop_reason
            self.begin(replace(predecessor._order, resume=True))
            self._files = predecessor._files  # The Starter may be in the middle of reading them.

    def _port(self, handle: str) -> Port:
        return PatientPort(self.container.port(handle))

    async def _see_through(self, order: AssignJob, files: SubmitSide, scheduler: Port) -> None:
        try:
            outcome = await self._run(order, files, scheduler)
        except TransferError as error:
            code = HoldCode.TRANSFER_INPUT if self._starter is None else HoldCode.TRANSFER_OUTPUT
            outcome = Outcome(Ending.FAILED, error.message, code.value, error.code)
        except (ogsi.NoSuchService, ogsi.ServiceHasTerminated):
            outcome = Outcome(Ending.EVICTED, "the job's Starter is gone")
        except Exception as error:
            if not isinstance(error, Fault):
                log.exception("%s failed", self.path)
            outcome = Outcome(Ending.NOT_STARTED, str(error) or type(error).__name__)
        try:
            if outcome.ending is Ending.NOT_STARTED:
                await self._destroy_starter()  # The job may be running, and must not meet its next attempt.
            self._end(outcome)
            await scheduler.call(ReportAttempt(job_id_of(order.job), order.attempt, self._started, outcome))
            # Only now that the result is on the scheduler's disk may the Starter forget it.
            await self._destroy_starter()
        except Fault as fault:
            log.warning("%s could not report: %s", self.path, fault)
        self._unlist()

    async def _run(self, order: AssignJob, files: SubmitSide, scheduler: Port) -> Outcome:
        # Never the handle that the Startd answers: it could name anything here, for us to destroy.
        handle = f"gsh://{split_handle(order.startd)[0]}/Starter/{order.attempt}"
        if not order.resume:
            transfer = order.job.get_str("ShouldTransferFiles").upper() != "NO"
            inputs = await files.inputs() if transfer else ()
            if self._stop_reason is not None:
                return Outcome(Ending.EVICTED, self._stop_reason)
            start = StartJob(order.job, order.attempt, order.claim_id, self.handle, transfer, inputs)
            creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(start)))
            await self._port(order.startd).call(creation)
        self._starter = starter = self._port(handle)
        self._pass_on_stop()
        outcome = await self._follow(order, starter, scheduler)
        if not outcome.outputs:
            return outcome
        self._enter(Phase.STAGING_OUT)
        saved, problem = await files.save(outcome.outputs, starter)
        if problem and outcome.ending is Ending.EXITED:
            code = HoldCode.TRANSFER_OUTPUT.value
            return Outcome(Ending.FAILED, problem.message, code, problem.code, outcome.update, saved)
        return replace(outcome, outputs=saved)

    async def _follow(self, order: AssignJob, starter: Port, scheduler: Port) -> Outcome:
        phase = Phase.STAGING_IN
        while True:
            status = await starter.call(GetStatus(phase, _LONG_POLL_SECONDS))
            phase, news = status.phase, self._started is None and status.started is not None
            if news:
                self._started = ClassAd(status.started)
                self._started["ShadowHandle"] = self.handle
                self._enter(Phase.RUNNING)
            if status.outcome:  # A short job's start is reported with its end.
                return status.outcome
            if news:
                await scheduler.call(ReportAttempt(job_id_of(order.job), order.attempt, self._started))

    def _pass_on_stop(self) -> None:
        if self._starter and self._stop_reason is not None:
            self.container.spawn(_tell(self._starter, Vacate(self._stop_reason)))

    async def _destroy_starter(self) -> None:
        if self._starter:
            await _tell(self._starter, ogsi.Destroy())

    @operation(Level.READ)
    async def tail(self, request: Tail, caller: Caller) -> Chunk:
        self._require_job()
        if self._phase is Phase.STAGING_IN:
            await self._changed.until(lambda: self._phase is not Phase.STAGING_IN, bounded_wait(request.wait))
            request = replace(request, wait=None)
        return await self._starter.call(request) if self._starter else chunk_of(b"", request.offset or 0, 0)

    @operation(Level.READ)
    async def read_file(self, request: ReadFile, caller: Caller) -> Chunk:
        self._require_job()
        assert self._files
        return await self._files.read(request)

    async def retire(self, reason: str) -> None:
        if self._phase is Phase.IDLE:
            self._unlist()
        self.stop_job(reason)
        await self._changed.until(lambda: self.id not in self._shadows)

    async def destroy(self) -> None:
        await self.retire("its Shadow was destroyed")

    def _unlist(self) -> None:
        if self._shadows.pop(self.id, None):
            self.container.ended(self)
            self._changed.fire()


async def _tell(starter: Port, request: Vacate | ogsi.Destroy) -> None:
    with contextlib.suppress(ogsi.NoReferencesAvailable):  # Gone is as good as told.
        await starter.call(request)
