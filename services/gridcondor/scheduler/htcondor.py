"""The Scheduler in front of a real schedd. The built-in pool never loads this."""

from gridcondor.engines.htcondor import HTCondorEngine
from gridcondor.messages import matchmaking, workers
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, Chunk, NotSupported
from gridcondor.messages.execution import ReportAttempt
from gridcondor.scheduler._service import BaseScheduler
from gridcontainer.hosting import operation, service_data
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

_LEFT_OUT = (
    *("getResourceRequests", "offerMatches", "reportAttempt", "reportProgress"),
    *("tailJob", "listClaims", "importClaim", "exportClaim"),
    *("requestWorkers", "dismissWorker", "sendLetter", "receiveLetters", "beginMaster", "endMaster"),
)
_OWN_CLAIMS = "HTCondor's schedd keeps its claims to itself"
_NO_WORKERS = "HTCondor's schedd has no masters and workers"


class Scheduler(BaseScheduler[HTCondorEngine]):
    def _make_engine(self) -> HTCondorEngine:
        return HTCondorEngine(self)

    async def start(self) -> None:
        await super().start()
        await self._engine.take_first_place()

    @operation(Level.NEGOTIATOR)
    async def get_resource_requests(
        self, request: matchmaking.GetResourceRequests, caller: Caller
    ) -> matchmaking.ResourceRequests:
        raise NotSupported("HTCondor's schedd negotiates only with its own negotiator")

    @operation(Level.NEGOTIATOR)
    async def offer_matches(self, request: matchmaking.OfferMatches, caller: Caller) -> Done:
        raise NotSupported("HTCondor's schedd takes matches only from its own negotiator")

    @operation(Level.DAEMON)
    async def report_attempt(self, request: ReportAttempt, caller: Caller) -> Done:
        raise NotSupported("HTCondor's schedd hears only from its own shadows")

    @operation(Level.DAEMON)
    async def report_progress(self, request: messages.ReportProgress, caller: Caller) -> messages.Heard:
        raise NotSupported("HTCondor's schedd hears only from its own shadows")

    @operation(Level.READ)
    async def tail_job(self, request: messages.TailJob, caller: Caller) -> Chunk:
        raise NotSupported("every Shadow of this engine is in this container: call the job's ShadowHandle")

    @operation(Level.READ)
    async def list_claims(self, request: messages.ListClaims, caller: Caller) -> messages.HeldClaims:
        raise NotSupported(_OWN_CLAIMS)

    @operation(Level.WRITE)
    async def import_claim(self, request: messages.ImportClaim, caller: Caller) -> messages.HeldClaim:
        raise NotSupported(_OWN_CLAIMS)

    @operation(Level.WRITE)
    async def export_claim(self, request: messages.ExportClaim, caller: Caller) -> messages.HeldClaim:
        raise NotSupported(_OWN_CLAIMS)

    @operation(Level.WRITE)
    async def request_workers(self, request: workers.RequestWorkers, caller: Caller) -> workers.Workers:
        raise NotSupported(_NO_WORKERS)

    @operation(Level.WRITE)
    async def dismiss_worker(self, request: workers.DismissWorker, caller: Caller) -> Done:
        raise NotSupported(_NO_WORKERS)

    @operation(Level.WRITE)
    async def send_letter(self, request: workers.SendLetter, caller: Caller) -> workers.Sent:
        raise NotSupported(_NO_WORKERS)

    @operation(Level.WRITE)
    async def receive_letters(self, request: workers.ReceiveLetters, caller: Caller) -> workers.Letters:
        raise NotSupported(_NO_WORKERS)

    @operation(Level.WRITE)
    async def begin_master(self, request: workers.BeginMaster, caller: Caller) -> workers.MasterBegun:
        raise NotSupported(_NO_WORKERS)

    @operation(Level.WRITE)
    async def end_master(self, request: workers.EndMaster, caller: Caller) -> Done:
        raise NotSupported(_NO_WORKERS)

    @service_data
    def job_policy(self, caller: Caller) -> Ad | None:
        return None

    @service_data
    def unsupported(self, caller: Caller) -> tuple[str, ...]:
        return (*_LEFT_OUT, *self._engine.lacks)
