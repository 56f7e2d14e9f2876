"""A Shadow keeps nothing durable. The Scheduler has the job and the Starter has the process, so after a
restart a new Shadow joins the two again and repeats whatever was left of the work."""

import contextlib
import errno
import logging
import math
import time
from dataclasses import replace

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.patience import PatientPort, pauses_for_room, tell
from gridcondor.common.submit_side import InPlace, Saved, Spool, SubmitSide, UserFolders
from gridcondor.messages.claims import ReleaseClaim
from gridcondor.messages.common import (
    CLAIM_REFUSED,
    CONDOR,
    OUTCOME_UNKNOWN,
    Chunk,
    ClaimRefused,
    HoldCode,
    InvalidJob,
    ReadFile,
    WrongState,
    job_id_of,
)
from gridcondor.messages.execution import (
    LEASE_ATTRIBUTE,
    AssignJob,
    Ending,
    FollowJob,
    GetStatus,
    Notice,
    Outcome,
    Phase,
    Progress,
    ReportAttempt,
    StartJob,
    Tail,
    Vacate,
    VacateWithSignal,
)
from gridcondor.messages.remote import JobNews
from gridcondor.shadow._checkpoints import KeepsCheckpoints
from gridcondor.shadow._line import GONE, Line, Superseded
from gridcondor.shadow._remote_io import ServesRemoteIO
from gridcondor.shadow._workers import ShadowOfWorkers
from gridcondor.transfer import TransferError, chunk_of
from gridcontainer.home import SUBMIT
from gridcontainer.hosting import NO_ROOM, Operation, Port, Service, bounded_wait, operation
from gridcontainer.messages import ogsi
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, NotAuthorized, Unavailable

_LONG_POLL_SECONDS = 60
_TAIL_PATIENCE_SECONDS = 10
_ROOM_SECONDS = 1800  # Less than a Starter keeps a result.

log = logging.getLogger(__name__)


def transfers(order: AssignJob) -> bool:
    return order.job.get_str("ShouldTransferFiles").upper() != "NO"


class Shadow(ServesRemoteIO, KeepsCheckpoints, ShadowOfWorkers):
    interface = CONDOR["Shadow"]
    serves_visitors = True

    def __init__(self, factory: Service, shadow_id: str, shadows: dict[str, "Shadow"]) -> None:
        super().__init__(factory, shadow_id)
        self._shadows = shadows
        self._files: SubmitSide | None = None
        self._line: Line | None = None
        self._has_starter = False
        self._can_follow = True  # A worker of the first release has only getStatus.
        self._signal: str | None = None

    def authorize(self, operation: Operation, caller: Caller) -> None:
        if not (caller.has_role(SUBMIT) or caller.is_at(self._order.startd if self._order else "")):
            raise NotAuthorized(f"{caller.name} is not running the job of {self.path}")
        super().authorize(operation, caller)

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
        port = self.container.port(order.scheduler)
        self._order = order
        self.scheduler = scheduler = PatientPort(port, _patience(order) if self.is_guest else math.inf)
        if order.spooled:
            self._files = Spool(order.job, order.inputs, scheduler, port)
        else:
            accounts = self.container.shared(Accounts)
            folders = UserFolders(order.job, accounts, order.attempt, resumed=order.resume)
            self._files = folders if transfers(order) else InPlace()
        self._line = Line(self.container, order, scheduler, self._changed.fire, self._pass_on_stop)
        self._take(order.job)
        self.container.spawn(self._see_through(order, self._files, self._line, scheduler))

    def take_over(self, predecessor: "Shadow") -> None:
        if predecessor._order is None:
            self.await_job()
        else:
            self._stop_reason, self._signal = predecessor._stop_reason, predecessor._signal
            self.begin(replace(predecessor._order, resume=True))
            self._files = predecessor._files  # The Starter may be in the middle of reading them.

    async def _see_through(self, order: AssignJob, files: SubmitSide, line: Line, scheduler: Port) -> None:
        try:
            try:
                self._end(outcome := await self._outcome_of(order, files, line))
                await scheduler.call(
                    ReportAttempt(job_id_of(order.job), order.attempt, self._started, outcome)
                )
            except Superseded:
                self._end(Outcome(Ending.EVICTED, "the Scheduler has given up this attempt"))
            # Only now that the result is on the scheduler's disk, or unwanted, may the Starter forget it.
            if self._has_starter:
                await tell(self.container, line.starter, ogsi.Destroy(), _patience(order))
        except Fault as fault:
            log.warning("%s could not report: %s", self.path, fault)
        self._unlist()

    async def _outcome_of(self, order: AssignJob, files: SubmitSide, line: Line) -> Outcome:
        try:
            return await self._run(order, files, line)
        except Superseded:
            raise
        except TransferError as error:
            code = HoldCode.TRANSFER_OUTPUT if self._has_starter else HoldCode.TRANSFER_INPUT
            return Outcome(Ending.FAILED, error.message, code.value, error.code)
        except GONE:
            return Outcome(
                Ending.EVICTED, "the job's Starter is gone", update=ClassAd({OUTCOME_UNKNOWN: True})
            )
        except ClaimRefused as refusal:
            return Outcome(Ending.NOT_STARTED, str(refusal), update=ClassAd({CLAIM_REFUSED: True}))
        except Exception as error:
            if isinstance(error, Unavailable) and self.is_guest:
                raise  # The Scheduler is away, and will want the result when it is back.
            if not isinstance(error, Fault):
                log.exception("%s failed", self.path)
            reason = str(error) or type(error).__name__
        if self._has_starter:  # The job may be running, and must not meet its next attempt.
            with contextlib.suppress(ogsi.NoReferencesAvailable):
                await line.call(ogsi.Destroy())
        return Outcome(Ending.NOT_STARTED, reason, update=ClassAd({OUTCOME_UNKNOWN: self._has_starter}))

    async def _run(self, order: AssignJob, files: SubmitSide, line: Line) -> Outcome:
        first = None
        if not order.resume:
            inputs = await files.inputs() if transfers(order) else ()
            if self._stop_reason is not None:
                return Outcome(Ending.EVICTED, self._stop_reason)
            start = StartJob(order.job, order.attempt, order.claim_id, self.handle, transfers(order), inputs)
            created = await line.call_startd(
                ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(start)))
            )
            first = created.extensibility_output
        self._has_starter = True
        self._pass_on_stop()
        try:
            outcome = await self._follow(line, first.value.decode(Progress) if first else None)
        except GONE:
            if not order.resume:
                raise
            # An earlier Shadow may be about to make the Starter. With the claim gone, it has or never will.
            await line.call_startd(ReleaseClaim(order.claim_id))
            outcome = await self._follow(line)
        await self._finish_remote_io(order)
        if not outcome.outputs:
            return outcome
        self._enter(Phase.STAGING_OUT)
        saved, problem = await self._save(outcome, files, line)
        if problem and outcome.ending is Ending.EXITED:
            code = HoldCode.TRANSFER_OUTPUT.value
            return Outcome(Ending.FAILED, problem.message, code, problem.code, outcome.update, saved)
        return replace(outcome, outputs=saved)

    async def _save(self, outcome: Outcome, files: SubmitSide, line: Line) -> Saved:
        """A result waits for room on a full disk, since a hold would have the job run again."""
        pauses = pauses_for_room(_ROOM_SECONDS if outcome.ending is Ending.EXITED else 0)
        for failures, pause in enumerate(pauses):
            saved, problem = await files.save(outcome.outputs, line)
            if not (problem and problem.code in (*NO_ROOM, errno.EAGAIN)) or self._stop_reason is not None:
                return saved, problem
            await line.report(self._started)
            if failures == 2:  # The first may have been only a restart.
                text = f"The job has ended, and its outputs wait for room: {problem}"
                await line.report(self._started, None, (Notice(0, JobNews.GENERIC.value, time.time(), text),))
            await self._changed.until(
                lambda: self._stop_reason is not None, min(pause, line.lease / 4 or math.inf)
            )
        return await files.save(outcome.outputs, line)

    async def _follow(self, line: Line, progress: Progress | None = None) -> Outcome:
        question = FollowJob(
            Phase.STAGING_IN, 0 if self._order and self._order.resume else _LONG_POLL_SECONDS
        )
        progress = progress or await self._ask(line, question)
        while True:
            status, notices = progress.status, progress.notices
            if began := self._started is None and status.started is not None:
                self._started = ClassAd(status.started)
                self._started["ShadowHandle"] = self.handle
                self._enter(Phase.RUNNING)
            if outcome := status.outcome:  # A short job's start is reported with its end.
                if notices or (outcome.outputs and line.lease):
                    await line.report(self._started, None, notices)
                return outcome
            if (
                began
                or notices
                or progress.usage is not None
                or line.lease
                or line.silent
                or not question.wait
            ):
                await line.report(self._started, progress.usage, notices)
            after = max((notice.number for notice in notices), default=question.after)
            question = FollowJob(status.phase, _LONG_POLL_SECONDS, after, progress.stamp)
            progress = await self._ask(line, question)

    async def _ask(self, line: Line, question: FollowJob) -> Progress:
        if self._can_follow:
            try:
                return await line.call(question, again=replace(question, wait=0))
            except InvalidRequest:
                if line.lease:
                    raise
                self._can_follow = False
        plain = GetStatus(question.known_phase, question.wait)
        return Progress(await line.call(plain, again=GetStatus()), 0)

    @operation(Level.WRITE)
    async def vacate_with_signal(self, request: VacateWithSignal, caller: Caller) -> ogsi.Done:
        if self._stop_reason is None:
            self._signal = request.signal
        return await self.vacate(Vacate(request.reason), caller)

    def _pass_on_stop(self) -> None:
        self._changed.fire()
        if self._order and self._line and self._has_starter and (reason := self._stop_reason) is not None:
            request = (
                VacateWithSignal(reason, self._signal)
                if self._signal and self._can_follow
                else Vacate(reason)
            )
            self.container.spawn(tell(self.container, self._line.starter, request, _patience(self._order)))

    @operation(Level.READ)
    async def tail(self, request: Tail, caller: Caller) -> Chunk:
        self._require_job()
        if self._phase is Phase.STAGING_IN:
            await self._changed.until(lambda: self._phase is not Phase.STAGING_IN, bounded_wait(request.wait))
            request = replace(request, wait=None)
        if not (self._line and self._has_starter):
            return chunk_of(b"", request.offset or 0, 0)
        return await PatientPort(self.container.port(self._line.starter), _TAIL_PATIENCE_SECONDS).call(
            request
        )

    @operation(Level.READ)
    async def read_file(self, request: ReadFile, caller: Caller) -> Chunk:
        self._require_job()
        assert self._files
        return await self._files.read(request)

    async def retire(self, reason: str) -> None:
        """A worker that does not answer is not waited for."""
        if self._phase is Phase.IDLE:
            self._unlist()
        self.stop_job(reason)
        await self._changed.until(lambda: self.id not in self._shadows or (self._line and self._line.silent))

    async def destroy(self) -> None:
        await self.retire("its Shadow was destroyed")

    def _unlist(self) -> None:
        if self._shadows.pop(self.id, None):
            self.container.ended(self)
            self._changed.fire()


def _patience(order: AssignJob) -> float:
    return order.job.get_float(LEASE_ATTRIBUTE) or math.inf
