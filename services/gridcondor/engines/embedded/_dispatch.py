"""Getting idle jobs run: claim the slots that the negotiator offers, and see each attempt to its end."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable
from typing import NamedTuple

from gridcondor.classad import ClassAd, Expr, symmetric_match
from gridcondor.common.job_ids import JobId
from gridcondor.common.patience import PatientPort
from gridcondor.common.resources import offered, requested
from gridcondor.common.submitters import CHARGING_ATTRIBUTES
from gridcondor.engines.embedded._idle import IdleJobs, Shape
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._states import Cause, Stage, Stimulus, ending_of
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.languages.submit import substitute_match
from gridcondor.messages.claims import ReleaseClaim, RequestClaim
from gridcondor.messages.common import HoldCode
from gridcondor.messages.execution import AssignJob, Ending, Outcome, ReportAttempt, Vacate
from gridcondor.messages.matchmaking import Match, ResourceRequest
from gridcondor.transfer import TransferError, transfers_files
from gridcontainer.hosting import Container, Port, Pulse, sliced
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, Fault, Unavailable

_ASK_AGAIN_SECONDS = 1.0  # After a refusal, which might otherwise repeat as fast as matches can be made.

log = logging.getLogger(__name__)


class Claim(NamedTuple):
    id: str
    startd: str
    slot: ClassAd


def _charge(job: ClassAd, slot: ClassAd) -> list[str]:
    return [job.get_str(name, target=slot) for name in CHARGING_ATTRIBUTES]


class Dispatcher:
    def __init__(
        self,
        container: Container,
        scheduler: str,
        queue: JobQueue,
        files: FilesWithInputs,
        ask: Callable[[float], None],
    ) -> None:
        """`ask` gets the negotiator's attention within so many seconds."""
        self._container, self._scheduler = container, scheduler
        self._queue, self._files, self._ask = queue, files, ask
        self._idle = IdleJobs()
        self._watchers: dict[JobId, Pulse] = {}
        self._claims: set[asyncio.Task[None]] = set()
        queue.observers.append(self._observe)

    def _observe(self, job: Job, ad: ClassAd) -> None:
        if job.stage is Stage.IDLE:
            self._idle.add(job.id, ad)
            self._ask(0.0)
        else:
            self._idle.discard(job.id)
        if watcher := self._watchers.get(job.id):
            watcher.fire()

    def _port(self, handle: str) -> Port:
        return PatientPort(self._container.port(handle))

    # Negotiation and claims

    async def requests(self, significant: tuple[str, ...]) -> list[ResourceRequest]:
        async for job_id in sliced(self._idle.widen(significant)):
            if (job := self._queue.get(job_id)) and job.stage is Stage.IDLE:
                self._idle.add(job_id, self._queue.ad(job_id))
        return [
            ResourceRequest(shape.id, len(shape.waiting), self._queue.ad(shape.first))
            async for shape in sliced(self._idle.shapes())
            if shape.waiting and not self._container.draining
        ]

    async def claim(self, match: Match) -> None:
        if (shape := self._idle.shape(match.request_id)) is None:
            self._ask(0.0)  # Those jobs have gone, and others may want the slot.
            return
        request = RequestClaim(secrets.token_hex(16), match.slot_name, self._queue.ad(shape.first))
        try:
            slot = (await self._container.port(match.startd).call(request)).slot
        except Fault as fault:
            log.debug("%s was not claimed: %s", match.slot_name, fault)
            self._ask(_ASK_AGAIN_SECONDS)
        else:
            self._track(self._container.spawn(self._use(Claim(request.claim_id, match.startd, slot), shape)))

    def _track(self, claim: asyncio.Task[None]) -> None:
        self._claims.add(claim)
        claim.add_done_callback(self._claims.discard)

    async def _use(self, claim: Claim, shape: Shape) -> None:
        if shape.waiting:
            mark = self._idle.mark(shape)
            job_id: JobId | None = shape.first
            charge = _charge(self._queue.ad(shape.first), claim.slot)
            while job_id and not self._container.draining and await self._run(job_id, claim):
                job_id = self._idle.next_for(
                    mark, lambda candidate: self._suits(claim.slot, charge, candidate)
                )
        await self._release(claim.startd, claim.id)

    def _suits(self, slot: ClassAd, charge: list[str], job_id: JobId) -> bool:
        job = self._queue.ad(job_id)
        if _charge(job, slot) != charge:
            return False
        if isinstance(slot.get("Rank"), Expr) and self._idle.shape_count() > 1:
            return False  # The slot has a say in which comes next.
        if slot.get_bool("DynamicSlot") and requested(job, slot) != offered(slot):
            return False
        return symmetric_match(job, slot)

    async def _release(self, startd: str, claim_id: str) -> None:
        with contextlib.suppress(ogsi.NoReferencesAvailable):
            await self._port(startd).call(ReleaseClaim(claim_id))

    # Attempts

    async def _run(self, job_id: JobId, claim: Claim) -> bool:
        """Make one attempt. Returns whether the claim is good for another."""
        job, ad, slot = self._queue.get(job_id), self._queue.ad(job_id), claim.slot
        assert job, "idle jobs are queued"
        try:
            changes = substitute_match(ad, slot)
        except ValueError as error:
            self._queue.apply(job, Stimulus(Cause.HOLD, str(error)))
            await asyncio.sleep(0)
            return True
        record = {name: value for name, value in changes.items() if name.startswith("MATCH_")}
        record.update({f"{name}Provisioned": amount for name, amount in offered(slot).items()})
        changes["ShouldTransferFiles"] = "YES" if transfers_files(ad, slot) else "NO"
        job.attempt = attempt = Attempt(f"{job_id}-{secrets.token_hex(8)}", claim.startd, claim.id, changes)
        self._queue.apply(job, Stimulus(Cause.MATCHED, attributes={**record, "RemoteHost": slot["Name"]}))
        await self._container.store.committed()
        await self._watch(job, attempt, resume=False)
        return attempt.ending in (Ending.EXITED, Ending.FAILED)

    def resume(self) -> None:
        async def finish(job: Job, attempt: Attempt) -> None:
            await self._watch(job, attempt, resume=True)
            await self._release(attempt.startd, attempt.claim_id)

        for job in self._queue.jobs():
            if job.attempt:
                self._track(self._container.spawn(finish(job, job.attempt)))

    async def _watch(self, job: Job, attempt: Attempt, *, resume: bool) -> None:
        try:
            shadow = await self._make_shadow(job, attempt, resume)
        except TransferError as error:
            return self._end(
                job, attempt, Outcome(Ending.FAILED, error.message, HoldCode.TRANSFER_INPUT, error.code)
            )
        except Fault as fault:
            return self._end(job, attempt, Outcome(Ending.NOT_STARTED, f"no Shadow could be made: {fault}"))
        if job.attempt is not attempt:
            return None
        self._queue.apply(job, Stimulus(Cause.SHADOWED, attributes={"ShadowHandle": shadow}))
        changed = self._watchers[job.id] = Pulse()
        await changed.until(lambda: job.attempt is not attempt or attempt.stop is not None)
        if job.attempt is attempt:
            await self._container.store.committed()
            with contextlib.suppress(ogsi.NoReferencesAvailable):
                await self._port(shadow).call(Vacate(attempt.stop))
            await changed.until(lambda: job.attempt is not attempt)
        if self._watchers.get(job.id) is changed:
            del self._watchers[job.id]
        return None

    async def _make_shadow(self, job: Job, attempt: Attempt, resume: bool) -> str:
        ad = ClassAd(attempt.changes, parent=self._queue.ad(job.id))
        spooled = ad.get_bool("Spooled")
        inputs = await self._files.spooled_inputs(ad) if spooled and not resume else ()
        order = AssignJob(
            attempt.id, ad, self._scheduler, attempt.startd, attempt.claim_id, resume, spooled, inputs
        )
        creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(order)))
        return (await self._port(self._container.handle("ShadowFactory")).call(creation)).locator.handles[0]

    async def report(self, report: ReportAttempt) -> None:
        job = self._queue.get(JobId.parse(report.job_id))
        if not job or not (attempt := job.attempt) or attempt.id != report.attempt:
            return
        if report.started is not None:
            self._queue.apply(job, Stimulus(Cause.STARTED, attributes=report.started))
        if outcome := report.outcome:
            try:
                await self._save_outputs(job, attempt, outcome)
            except Unavailable:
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
        if job.attempt is attempt:
            attempt.ending = outcome.ending
            self._queue.apply(job, ending_of(outcome, self._queue.ad(job.id)))

    async def drain(self) -> None:
        for job in list(self._queue.jobs()):
            if job.stage in (Stage.STARTING, Stage.RUNNING):
                self._queue.apply(job, Stimulus(Cause.VACATE, "the container is stopping"))
        while self._claims:
            await asyncio.wait(self._claims)
