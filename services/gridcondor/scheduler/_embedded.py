from dataclasses import replace

from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import as_seen_by, user_named
from gridcondor.engines.embedded import EmbeddedEngine
from gridcondor.messages import matchmaking
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, Chunk
from gridcondor.messages.execution import ReportAttempt, Tail
from gridcondor.scheduler._workers import SchedulerOfWorkers
from gridcontainer.home import SUBMIT
from gridcontainer.hosting import bounded_wait, operation, service_data
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level


class Scheduler(SchedulerOfWorkers):
    """The built-in pool's, which the Negotiator and the Shadows call too."""

    def _make_engine(self) -> EmbeddedEngine:
        return EmbeddedEngine(self, self._prefix, self._spool)

    @operation(Level.NEGOTIATOR)
    async def get_resource_requests(
        self, request: matchmaking.GetResourceRequests, caller: Caller
    ) -> matchmaking.ResourceRequests:
        requests = await self._engine.dispatcher.requests(request.significant_attributes)
        return matchmaking.ResourceRequests(
            tuple(replace(one, job=as_seen_by(caller, one.job)) for one in requests)
        )

    @operation(Level.NEGOTIATOR)
    async def offer_matches(self, request: matchmaking.OfferMatches, caller: Caller) -> Done:
        await self._engine.dispatcher.claim(request.offers)
        return Done()

    @operation(Level.DAEMON)
    async def report_attempt(self, request: ReportAttempt, caller: Caller) -> Done:
        caller.require_role(SUBMIT)
        await self._engine.report(request)
        return Done()

    @operation(Level.DAEMON)
    async def report_progress(self, request: messages.ReportProgress, caller: Caller) -> messages.Heard:
        caller.require_role(SUBMIT)
        return messages.Heard(self._engine.hear(request))

    @operation(Level.READ)
    async def tail_job(self, request: messages.TailJob, caller: Caller) -> Chunk:
        job_id = await self._engine.find(JobId.parse(request.job_id), caller)
        return await self._engine.tail(
            job_id, Tail(request.stream, request.offset, request.length, request.wait)
        )

    @operation(Level.READ)
    async def list_claims(self, request: messages.ListClaims, caller: Caller) -> messages.HeldClaims:
        return messages.HeldClaims(tuple(claim.message() for claim in self._engine.dispatcher.claims(caller)))

    @operation(Level.WRITE)
    async def import_claim(self, request: messages.ImportClaim, caller: Caller) -> messages.HeldClaim:
        user = user_named(caller.name)
        return (
            await self._engine.dispatcher.take_in(request.startd, request.claim_id, user, caller)
        ).message()

    @operation(Level.WRITE)
    async def export_claim(self, request: messages.ExportClaim, caller: Caller) -> messages.HeldClaim:
        wait = bounded_wait(request.wait, default=60)
        return (await self._engine.dispatcher.hand_out(request.claim_id, wait, caller)).message()

    @service_data
    def job_policy(self, caller: Caller) -> Ad | None:
        return Ad.typed(self._engine.policy.published())

    @service_data
    def unsupported(self, caller: Caller) -> tuple[str, ...]:
        return ()
