import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.listed_ads import ListedAd
from gridcondor.common.ownership import as_seen_by, user_named
from gridcondor.common.pages import parse_constraint
from gridcondor.engines.embedded import TOPICS, Cause, EmbeddedEngine, Stimulus
from gridcondor.messages import matchmaking
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import CONDOR, Ad, AdPage, Chunk, HoldCode, JobStatus, UnknownFile, UnknownJob
from gridcondor.messages.execution import ReportAttempt
from gridcondor.messages.file_names import unescape_name
from gridcondor.scheduler._admission import check_edit, check_edited
from gridcondor.scheduler._submit import submit_at_once
from gridcondor.scheduler._transactions import Transactions
from gridcondor.site import Site
from gridcondor.spool import ContentStore, Spool
from gridcondor.transfer import as_user, read_chunk
from gridcontainer.hosting import (
    Container,
    Download,
    FileHost,
    Operation,
    bounded_wait,
    operation,
    refuse_large_service_data,
    service_data,
    sliced,
)
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, InvalidRequest, NotAuthorized

MAX_REASON_CHARACTERS = 8000
_STARTING_JOBS = ("submit", "addJobs", "commitTransaction", "editJobs", "releaseJobs")

Action = messages.HoldJobs | messages.ReleaseJobs | messages.RemoveJobs | messages.VacateJobs


class Scheduler(FileHost):
    interface = CONDOR["Scheduler"]
    topics = TOPICS

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._spool = container.shared(Spool)
        self._engine = EmbeddedEngine(self, self._spool)
        self._transactions = Transactions(self, self._engine, self._spool)

    def authorize(self, operation: Operation, caller: Caller) -> None:
        super().authorize(operation, caller)
        if caller.identity.limited and operation.contract.name in _STARTING_JOBS:
            raise NotAuthorized("a limited proxy may move files, but not start jobs")

    async def start(self) -> None:
        self._engine.load()
        self._transactions.load()

    async def run(self) -> None:
        self._engine.run()
        await self._spool.sweep_forever(self._transactions.staged_content)

    async def drain(self) -> None:
        await self._engine.dispatcher.drain()
        await self._engine.events.settled()

    # Submitting

    @operation(Level.WRITE)
    async def submit(self, request: messages.Submit, caller: Caller) -> messages.Submitted:
        return await submit_at_once(self._transactions, request, caller)

    @operation(Level.WRITE)
    async def begin_transaction(
        self, request: messages.BeginTransaction, caller: Caller
    ) -> messages.Transaction:
        return self._transactions.begin(caller.name, request.submission_id, request.duration)

    @operation(Level.WRITE)
    async def extend_transaction(
        self, request: messages.ExtendTransaction, caller: Caller
    ) -> messages.Transaction:
        transaction = self._transactions.find(caller.name, request.transaction_id)
        return self._transactions.extend(transaction, request.duration)

    @operation(Level.WRITE)
    async def new_cluster(self, request: messages.NewCluster, caller: Caller) -> messages.Cluster:
        transaction = self._transactions.find(caller.name, request.transaction_id)
        return messages.Cluster(self._transactions.new_cluster(transaction).id)

    @operation(Level.WRITE)
    async def add_jobs(self, request: messages.AddJobs, caller: Caller) -> Done:
        await self._transactions.add_jobs(caller.name, request)
        return Done()

    @operation(Level.WRITE)
    async def prepare_transaction(
        self, request: messages.PrepareTransaction, caller: Caller
    ) -> messages.Transaction:
        return await self._transactions.prepare(caller.name, request.transaction_id, request.duration)

    @operation(Level.WRITE)
    async def commit_transaction(
        self, request: messages.CommitTransaction, caller: Caller
    ) -> messages.Submitted:
        return await self._transactions.commit_by_id(caller, request)

    @operation(Level.WRITE)
    async def abort_transaction(self, request: messages.AbortTransaction, caller: Caller) -> Done:
        self._transactions.abort(caller.name, request.transaction_id)
        return Done()

    # Steering

    @operation(Level.WRITE)
    async def hold_jobs(self, request: messages.HoldJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Cause.HOLD, "held", caller)

    @operation(Level.WRITE)
    async def release_jobs(self, request: messages.ReleaseJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Cause.RELEASE, "released", caller)

    @operation(Level.WRITE)
    async def remove_jobs(self, request: messages.RemoveJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Cause.REMOVE, "removed", caller)

    @operation(Level.WRITE)
    async def vacate_jobs(self, request: messages.VacateJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Cause.VACATE, "vacated", caller)

    async def _act(self, request: Action, cause: Cause, done: str, caller: Caller) -> messages.Acted:
        if len(reason := request.reason or f"{done} by {caller.name}") > MAX_REASON_CHARACTERS:
            raise InvalidRequest(f"the reason is past the limit of {MAX_REASON_CHARACTERS:,} characters")
        return await self._engine.act(
            *_targets(request), Stimulus(cause, reason, hold_code=HoldCode.USER_REQUEST), caller
        )

    @operation(Level.WRITE)
    async def edit_jobs(self, request: messages.EditJobs, caller: Caller) -> messages.Acted:
        check_edit(changes := Ad(request.attributes).parsed())
        stimulus = Stimulus(Cause.EDIT, attributes=changes)
        return await self._engine.act(
            *_targets(request), stimulus, caller, lambda job: check_edited(job, changes)
        )

    # Asking

    @operation(Level.READ)
    async def query_jobs(self, request: messages.QueryJobs, caller: Caller) -> AdPage:
        return await self._engine.query(request, caller)

    @operation(Level.READ)
    async def query_history(self, request: messages.QueryHistory, caller: Caller) -> AdPage:
        return await self._engine.history(request, caller)

    @operation(Level.READ)
    async def wait_for_job(self, request: messages.WaitForJob, caller: Caller) -> messages.JobState:
        job_id = JobId.parse(request.job_id)
        return _state_of(job_id, await self._engine.outcome(job_id, bounded_wait(request.wait, default=60)))

    @operation(Level.READ)
    async def get_events(self, request: messages.GetEvents, caller: Caller) -> messages.JobEvents:
        for job_id in request.job_ids:  # Or it would wait in vain.
            with contextlib.suppress(UnknownJob):
                self._own_job(job_id, caller)
        return await self._engine.events.read(request, caller)

    def _own_job(self, text: str, caller: Caller) -> JobId:
        job_id = JobId.parse(text)
        if not caller.owns(None):
            self._engine.require_owner(job_id, caller)
        return job_id

    # Files

    def _content(self, caller: Caller, user: str | None = None) -> ContentStore:
        """A Shadow names the user whose files it is moving."""
        if user is not None:
            caller.require(Level.DAEMON)
        return self._spool.of(user or user_named(caller.name))

    @operation(Level.WRITE)
    async def check_uploads(self, request: messages.CheckUploads, caller: Caller) -> messages.Uploads:
        content = self._content(caller, request.user)
        return messages.Uploads(tuple([content.status(one) async for one in sliced(request.checksums)]))

    @operation(Level.WRITE)
    async def upload_chunk(self, request: messages.UploadChunk, caller: Caller) -> messages.Upload:
        return await self._content(caller, request.user).append(request)

    async def upload(self, name: str, chunks: AsyncIterator[bytes], caller: Caller) -> None:
        await self._content(caller).receive(name, chunks)

    @operation(Level.READ)
    async def list_job_files(self, request: messages.ListJobFiles, caller: Caller) -> messages.Files:
        await self._engine.events.settled()
        return messages.Files(tuple(await self._engine.files.listing(self._own_job(request.job_id, caller))))

    @operation(Level.READ)
    async def read_job_file(self, request: messages.ReadJobFile, caller: Caller) -> Chunk:
        account, source = await self._engine.files.find(self._own_job(request.job_id, caller), request.name)
        return await as_user(account, read_chunk, source.path, request.offset, request.length)

    async def download(self, name: str, caller: Caller) -> Download:
        job_id, _, file_name = name.partition("/")
        account, (path, file) = await self._engine.files.find(
            self._own_job(job_id, caller), unescape_name(file_name)
        )

        async def read(start: int, stop: int) -> AsyncIterator[bytes]:
            while start < stop and (
                data := (await as_user(account, read_chunk, path, start, stop - start)).data
            ):
                yield data[: stop - start]
                start += len(data)

        return Download(file.size or 0, file.sha256, read)

    # For the other services

    @operation(Level.DAEMON)
    async def read_upload(self, request: messages.ReadUpload, caller: Caller) -> Chunk:
        content = self._content(caller, request.user)
        if not content.status(request.sha256).complete:
            raise UnknownFile(f"nothing has been uploaded with the sha256 {request.sha256}")
        return await asyncio.to_thread(
            read_chunk, content.path(request.sha256), request.offset, request.length
        )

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

    # Service data

    @service_data
    def jobs(self, caller: Caller) -> tuple[AnyElement, ...]:
        refuse_large_service_data(self._engine.counts.total(), "queryJobs")
        return tuple(ListedAd(CONDOR["job"], as_seen_by(caller, ad)) for ad in self._engine.ads())

    @service_data
    def total_idle_jobs(self, caller: Caller) -> int:
        return self._engine.counts[JobStatus.IDLE]

    @service_data
    def total_running_jobs(self, caller: Caller) -> int:
        return self._engine.counts[JobStatus.RUNNING]

    @service_data
    def total_held_jobs(self, caller: Caller) -> int:
        return self._engine.counts[JobStatus.HELD]

    @service_data
    def open_transactions(self, caller: Caller) -> int:
        return len(self._transactions)

    @service_data
    def last_event_sequence(self, caller: Caller) -> int:
        return self._engine.events.last


class HTCondorScheduler(Scheduler):
    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        container.shared(Site)


def _targets(request: Action | messages.EditJobs) -> tuple[Selection, Expr | None]:
    selection, constraint = Selection(request.job_ids), parse_constraint(request.constraint)
    if selection.everything and not constraint:
        raise InvalidRequest("give a job id or a constraint; the constraint `true` selects every job")
    return selection, constraint


def _state_of(job_id: JobId, job: ClassAd) -> messages.JobState:
    code, signal = (job.get_int(name) if name in job else None for name in ("ExitCode", "ExitSignal"))
    state = messages.JobStateName[JobStatus(job.get_int("JobStatus")).name]
    return messages.JobState(
        str(job_id), state, code, signal, job.get_str("RemoveReason") or job.get_str("HoldReason") or None
    )
