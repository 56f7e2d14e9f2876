import asyncio
from dataclasses import replace

from gridcondor.common.ownership import as_seen_by
from gridcondor.engines.embedded import EmbeddedEngine
from gridcondor.messages import matchmaking
from gridcondor.messages.execution import ReportAttempt
from gridcondor.scheduler._service import BaseScheduler
from gridcontainer.hosting import operation, service_data
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level


class Scheduler(BaseScheduler[EmbeddedEngine]):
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
        # Answering after the claims keeps the next cycle from offering the same slots for the same jobs.
        await asyncio.gather(*map(self._engine.dispatcher.claim, request.offers))
        return Done()

    @operation(Level.DAEMON)
    async def report_attempt(self, request: ReportAttempt, caller: Caller) -> Done:
        await self._engine.dispatcher.report(request)
        return Done()

    @service_data
    def unsupported(self, caller: Caller) -> tuple[str, ...]:
        return ()
