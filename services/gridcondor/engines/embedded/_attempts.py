"""Seeing each attempt at a job to its end, whatever becomes of its Shadow and its worker."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable
from typing import Protocol

from gridcondor.checkpoint import Janitor, calls_its_shadow
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.patience import PatientPort
from gridcondor.common.resources import offered
from gridcondor.engines.embedded._effects import DISCONNECTED_SINCE
from gridcondor.engines.embedded._ended import EndedStarters
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._leases import Watch, lease_for
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._shadow_hosts import ShadowHosts
from gridcondor.engines.embedded._stages import FINAL, Cause, IllegalMove, Stage, Stimulus
from gridcondor.engines.embedded._states import ending_of
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.engines.job_news import is_job_news, news_in
from gridcondor.languages.submit import substitute_match
from gridcondor.messages.common import CLAIM_REFUSED, OUTCOME_UNKNOWN, HoldCode, WrongState
from gridcondor.messages.execution import (
    LEASE_ATTRIBUTE,
    AssignJob,
    Ending,
    GetStatus,
    NoticeType,
    Outcome,
    ReportAttempt,
    Vacate,
    VacateWithSignal,
)
from gridcondor.messages.scheduler import MAX_REASON_CHARACTERS, ReportProgress
from gridcondor.transfer import TransferError, transfers_files
from gridcontainer.hosting import Container, Port, split_handle
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, Fault, Unavailable

_BRIEF_SECONDS = 1  # An attempt that is over by then needs no watch on its Shadow.
_STAGING_SECONDS = 5
_NOTICES: dict[str, Cause] = {kind.value: Cause[kind.name] for kind in NoticeType}

log = logging.getLogger(__name__)


class Lives(Protocol):
    """What attempts are made at: the jobs of the queue, or the nodes of its parallel jobs."""

    observers: list[Callable[[Job, ClassAd], None]]

    def get(self, job_id: JobId) -> Job | None: ...

    def ad(self, job_id: JobId) -> ClassAd: ...

    def apply(self, job: Job, stimulus: Stimulus) -> None: ...

    def note(self, job: Job, stimulus: Stimulus) -> None:
        """As `apply`, for attributes that a restart would find out anew."""

    def measure(self, job: Job, usage: ClassAd) -> None: ...


class Attempts:
    def __init__(
        self,
        container: Container,
        scheduler: str,
        queue: Lives,
        files: FilesWithInputs,
        policy: JobPolicy | None,
        *,
        private: bool,
    ) -> None:
        self._container, self._scheduler, self._private = container, scheduler, private
        self._queue, self._files, self._policy = queue, files, policy
        self.hosts = ShadowHosts(container)
        self._watches: dict[JobId, Watch] = {}
        self.janitor, self.ended = container.shared(Janitor), container.shared(EndedStarters)
        queue.observers.append(self._observe)

    def of_nodes(self, nodes: Lives) -> "Attempts":
        """Policy is for whole jobs."""
        other = Attempts(self._container, self._scheduler, nodes, self._files, None, private=self._private)
        other.hosts = self.hosts
        return other

    def _observe(self, job: Job, ad: ClassAd) -> None:
        if job.stage in FINAL and self._policy:
            self.janitor.job_left(self._scheduler, ad)
        if watch := self._watches.get(job.id):
            watch.changed.fire()
            # A removed job is never run again, so nothing need wait for the end of its lease.
            abandoned = job.stage is Stage.STOPPING_TO_REMOVED and DISCONNECTED_SINCE in ad
            if job.attempt is not watch.attempt or abandoned:
                watch.end_in(0)

    def is_disconnected(self, job_id: JobId) -> bool:
        return DISCONNECTED_SINCE in self._queue.ad(job_id)

    def shadow_of(self, job_id: JobId) -> Port:
        if not (shadow := self._queue.ad(job_id).get_str("ShadowHandle")):
            raise WrongState(f"job {job_id} has no Shadow")
        return self._container.port(shadow)

    # Beginning

    def begin(self, job: Job, startd: str, claim_id: str, slot: ClassAd, *, reused: bool) -> Attempt | None:
        """None if the job is held instead."""
        ad = self._queue.ad(job.id)
        try:
            changes = substitute_match(ad, slot)
        except ValueError as error:
            self._queue.apply(job, Stimulus(Cause.HOLD, str(error)))
            return None
        record = {name: value for name, value in changes.items() if name.startswith("MATCH_")}
        record.update({f"{name}Provisioned": amount for name, amount in offered(slot).items()})
        transfer, remote = transfers_files(ad, slot), split_handle(startd)[0] != self._container.id
        changes["ShouldTransferFiles"] = "YES" if transfer else "NO"
        if (lease := lease_for(ad, slot, remote=remote)) or LEASE_ATTRIBUTE in ad:
            changes[LEASE_ATTRIBUTE] = lease
        job.attempt = Attempt(f"{job.id}-{secrets.token_hex(8)}", startd, claim_id, changes, reused=reused)
        if remote and lease and (ad.get_bool("Spooled") or not transfer) and self._may_farm_out(startd, ad):
            job.attempt.factory = self.hosts.choose()
        self._queue.apply(job, Stimulus(Cause.MATCHED, attributes={**record, "RemoteHost": slot["Name"]}))
        return job.attempt

    def _may_farm_out(self, startd: str, ad: ClassAd) -> bool:
        return not (self._private or self._container.peers.is_foreign(startd) or calls_its_shadow(ad))

    async def see_through(self, job: Job, attempt: Attempt, *, resume: bool) -> None:
        if job.attempt is not attempt:
            return
        watch = self._watches[job.id] = Watch(attempt, asyncio.timeout(None), resume or not attempt.lease)
        self.hosts.count(attempt.factory, 1)
        try:
            async with watch.timeout:
                watch.renew()
                if resume and attempt.lease:
                    self._note_silence(job, "the Scheduler has restarted")
                await self._tend(job, watch, resume)
        except TimeoutError:
            if job.attempt is attempt:
                self._give_up(job, watch)
        finally:
            self.hosts.count(attempt.factory, -1)
            if self._watches.get(job.id) is watch:
                del self._watches[job.id]

    def _give_up(self, job: Job, watch: Watch) -> None:
        outcome = Outcome(Ending.EVICTED)
        if watch.may_have_run:
            self._note_silence(job, "its Shadow has stopped reporting")
            reason = f"Job disconnected too long: JobLeaseDuration ({watch.attempt.lease:g} seconds) expired"
            outcome = Outcome(Ending.EVICTED, reason, update=ClassAd({OUTCOME_UNKNOWN: True}))
        elif watch.attempt.factory:
            self.hosts.shun(watch.attempt.factory)
        self._end(job, watch.attempt, outcome)

    # Its Shadow

    async def _tend(self, job: Job, watch: Watch, resume: bool) -> None:
        attempt, lost = watch.attempt, watch.attempt.factory
        await self._container.store.committed()
        try:
            if lost:
                await self._until_lost(lost, job, watch, resume)
                if not watch.may_have_run:
                    return self._give_up(job, watch)
                self.hosts.shun(lost)
                self.hosts.count(lost, -1)
                self.hosts.count(None, 1)
                attempt.factory, resume = None, True
            local = PatientPort(self._container.port(self._container.handle("ShadowFactory")))
            shadow = await self._make_shadow(local, job, attempt, resume)
            if lost:
                await self._restart_staging(job, watch)
            await self._pass_on_stop(shadow, watch)
            await asyncio.Future()
        except TransferError as error:
            outcome = Outcome(Ending.FAILED, error.message, HoldCode.TRANSFER_INPUT, error.code)
        except Fault as fault:
            outcome = Outcome(Ending.NOT_STARTED, f"no Shadow could be made: {fault}")
        if resume and attempt.lease:  # The job may be running, until its lease ends.
            await asyncio.Future()
        return self._end(job, attempt, outcome)

    async def _until_lost(self, factory: str, job: Job, watch: Watch, resume: bool) -> None:
        stopper = None
        try:
            shadow = await self._make_shadow(self._container.port(factory), job, watch.attempt, resume)
            stopper = self._container.spawn(self._pass_on_stop(shadow, watch))
            await asyncio.sleep(_BRIEF_SECONDS)
            phase = None
            while True:
                phase = (await self._container.port(shadow).call(GetStatus(phase, 60))).phase
        except Fault as fault:
            log.info("job %s gets a Shadow here, in place of one from %s: %s", job.id, factory, fault)
        finally:
            if stopper:
                stopper.cancel()

    async def _restart_staging(self, job: Job, watch: Watch) -> None:
        """A Starter that still lacks inputs would ask the lost Shadow for them for ever."""
        if not await watch.changed.until(lambda: job.stage is not Stage.STARTING, _STAGING_SECONDS):
            self._queue.apply(job, Stimulus(Cause.VACATE, "its Shadow was lost"))

    async def _make_shadow(self, factory: Port, job: Job, attempt: Attempt, resume: bool) -> str:
        ad = ClassAd(attempt.changes, parent=self._queue.ad(job.id))
        spooled = ad.get_bool("Spooled")
        staging = not resume or job.stage is Stage.STARTING
        inputs = await self._files.spooled_inputs(ad) if spooled and staging else ()
        order = AssignJob(
            attempt.id, ad, self._scheduler, attempt.startd, attempt.claim_id, resume, spooled, inputs
        )
        creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(order)))
        await factory.call(creation)
        host = split_handle(attempt.factory)[0] if attempt.factory else self._container.id
        shadow = f"gsh://{host}/Shadow/{attempt.id}"  # Not the answer: we call it in our own name.
        if job.attempt is attempt:
            tell = self._queue.apply if resume else self._queue.note
            tell(job, Stimulus(Cause.SHADOWED, attributes={"ShadowHandle": shadow}))
        return shadow

    async def _pass_on_stop(self, shadow: str, watch: Watch) -> None:
        attempt = watch.attempt
        await watch.changed.until(lambda: attempt.stop is not None)
        await self._container.store.committed()
        request = VacateWithSignal(attempt.stop, attempt.signal) if attempt.signal else Vacate(attempt.stop)
        with contextlib.suppress(ogsi.NoReferencesAvailable):
            await PatientPort(self._container.port(shadow)).call(request)

    # Its reports

    def _current(self, job_id: str, attempt_id: str) -> tuple[Job, Attempt] | None:
        job = self._queue.get(JobId.parse(job_id))
        if not job or not job.attempt or job.attempt.id != attempt_id:
            return None
        watch = self._watches.get(job.id)
        return (
            None if watch and watch.attempt is job.attempt and watch.timeout.expired() else (job, job.attempt)
        )

    def progress(self, report: ReportProgress) -> Job | None:
        """None if the attempt is no longer the job's."""
        if not (current := self._current(report.job_id, report.attempt)):
            return None
        job, attempt = current
        watch = self._watches.get(job.id)
        if is_job_news(report):
            self._note_start(job, report.started)
            if news := news_in(report, self._queue.ad(job.id), int(time.time())):
                self._queue.apply(job, Stimulus(Cause.JOB_NEWS, "", news.attributes, events=news.events))
            return job
        if report.silence is not None:
            if watch and not watch.may_have_run:
                self._give_up(job, watch)
                return None
            self._note_silence(job, report.silence[:MAX_REASON_CHARACTERS])
            return job
        if self.is_disconnected(job.id):
            self._queue.apply(job, Stimulus(Cause.RECONNECTED))
        if watch:
            watch.may_have_run = True
            watch.renew()
        self._note_start(job, report.started)
        if report.usage is not None:
            self._queue.measure(job, report.usage)
        for notice in report.notices:
            if notice.number > attempt.last_notice and (cause := _NOTICES.get(notice.type)):
                attempt.last_notice, reason = notice.number, (notice.reason or "")[:MAX_REASON_CHARACTERS]
                with contextlib.suppress(IllegalMove):  # It is a repeat, or the job is being stopped.
                    self._queue.apply(job, Stimulus(cause, reason, when=int(notice.time)))
        return job

    def _note_silence(self, job: Job, reason: str) -> None:
        if not self.is_disconnected(job.id):
            self._queue.apply(job, Stimulus(Cause.DISCONNECTED, reason))

    def _note_start(self, job: Job, started: ClassAd | None) -> None:
        if started is not None and job.stage is Stage.STARTING:
            self._queue.apply(job, Stimulus(Cause.STARTED, attributes=started))

    async def report(self, report: ReportAttempt) -> None:
        if not (current := self._current(report.job_id, report.attempt)):
            return
        job, attempt = current
        self._note_start(job, report.started)
        if outcome := report.outcome:
            try:
                await self._save_outputs(job, attempt, outcome)
            except Unavailable:
                if job.stage is not Stage.STOPPING_TO_REMOVED:  # A removal must not wait for room.
                    raise
            except Fault as fault:
                outcome = Outcome(
                    Ending.FAILED, fault.description, HoldCode.TRANSFER_OUTPUT, update=outcome.update
                )
            self._end(job, attempt, outcome)

    async def _save_outputs(self, job: Job, attempt: Attempt, outcome: Outcome) -> None:
        ad = self._queue.ad(job.id)
        if outcome.outputs or (outcome.ending is Ending.EXITED and ad.get_int("NumJobStarts") > 1):
            outputs = await self._files.take_outputs(ad, outcome.outputs)
            if job.attempt is attempt:
                self._files.record_outputs(job.id, ad, outputs)

    def _end(self, job: Job, attempt: Attempt, outcome: Outcome) -> None:
        if job.attempt is not attempt:
            return
        update = outcome.update or ClassAd()
        if self.is_disconnected(job.id):
            lost = update.get_bool(OUTCOME_UNKNOWN) or update.get_bool("LeaseExpired")
            cause, reason = (
                (Cause.RECONNECT_FAILED, outcome.reason or "") if lost else (Cause.RECONNECTED, "")
            )
            self._queue.apply(job, Stimulus(cause, reason))
        if attempt.reused and update.get_bool(CLAIM_REFUSED):  # Routine: the claim has had its time.
            outcome = Outcome(Ending.EVICTED)
        attempt.ending, ad = outcome.ending, self._queue.ad(job.id)
        ending = ending_of(outcome, ad)
        if self._policy:
            ending = self._policy.at_end(job.stage, ad, ending, int(time.time()))
        self._queue.apply(job, ending)
        self.ended.add(attempt.startd, attempt.id)
