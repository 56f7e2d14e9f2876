import asyncio
import contextlib
from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.listed_ads import ListedAd
from gridcondor.common.ownership import user_named
from gridcondor.common.pages import parse_constraint
from gridcondor.engines import TOPICS, Engine, Order, Verb
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import CONDOR, Ad, AdPage, Chunk, JobStatus, UnknownFile, UnknownJob
from gridcondor.messages.file_names import unescape_name
from gridcondor.messages.gram import FILES_WITH
from gridcondor.scheduler._admission import check_edit, check_edited
from gridcondor.scheduler._history import Pruner
from gridcondor.scheduler._submit import submit_at_once
from gridcondor.scheduler._transactions import Transactions
from gridcondor.spool import ContentStore, Spool
from gridcondor.transfer import as_user, read_chunk
from gridcontainer.home import SUBMIT
from gridcontainer.hosting import (
    Container,
    Download,
    FileHost,
    Metric,
    Operation,
    Port,
    Quota,
    Restoration,
    bounded_wait,
    operation,
    refuse_large_service_data,
    service_data,
    sliced,
)
from gridcontainer.messages.ogsi import Done, NoReferencesAvailable
from gridcontainer.security import Caller, Level
from gridcontainer.settings import BUILT_IN_ENGINE
from gridcontainer.soap import AnyElement, InvalidRequest, NotAuthorized

_STARTING_JOBS = (
    "submit",
    "addJobs",
    "commitTransaction",
    "editJobs",
    "releaseJobs",
    "importClaim",
    "exportClaim",
    "requestWorkers",
    "sendLetter",
)
_PIECE_BYTES = 2**20

E = TypeVar("E", bound=Engine)
Action = messages.HoldJobs | messages.ReleaseJobs | messages.RemoveJobs | messages.VacateJobs


class BaseScheduler(FileHost, Generic[E]):
    """All that users ask of a Scheduler, whatever its engine."""

    interface = CONDOR["Scheduler"]
    topics = TOPICS

    def __init__(self, container: Container, path: str, prefix: str = "") -> None:
        """All that a private one stores is named with its prefix."""
        super().__init__(container, path)
        self._prefix, self._spool = prefix, container.shared(Spool).part(prefix)
        self._engine = self._make_engine()
        self._transactions = Transactions(self, self._engine, self._spool, prefix)
        self._spool.keep(self._transactions.staged_content)
        self._pruner = Pruner(self, self._engine, self._transactions, self._spool)

    @abstractmethod
    def _make_engine(self) -> E: ...

    def authorize(self, operation: Operation, caller: Caller) -> None:
        super().authorize(operation, caller)
        if caller.identity.limited and operation.contract.name in _STARTING_JOBS:
            raise NotAuthorized("a limited proxy may move files, but not start jobs")

    async def start(self) -> None:
        self._engine.load(self._transactions)
        self._transactions.load()

    def restored(self, restoration: Restoration) -> None:
        self._engine.restored(restoration)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._engine.run())
            group.create_task(self._pruner.run())
            group.create_task(self._spool.sweep_forever())

    async def drain(self) -> None:
        await self._engine.drain()
        await self._engine.events.settled()

    # Submitting

    @operation(Level.WRITE)
    async def submit(self, request: messages.Submit, caller: Caller) -> messages.Submitted:
        return await submit_at_once(
            self._transactions,
            request,
            caller,
            embedded=self.container.engine == BUILT_IN_ENGINE,
            container=self.container,
        )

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
        return messages.Cluster((await self._transactions.new_cluster(transaction)).id)

    @operation(Level.WRITE)
    async def add_jobs(self, request: messages.AddJobs, caller: Caller) -> Done:
        await self._transactions.add_jobs(caller, request)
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
        await self._transactions.abort(caller.name, request.transaction_id)
        return Done()

    # Steering

    @operation(Level.WRITE)
    async def hold_jobs(self, request: messages.HoldJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Verb.HOLD, caller)

    @operation(Level.WRITE)
    async def release_jobs(self, request: messages.ReleaseJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Verb.RELEASE, caller)

    @operation(Level.WRITE)
    async def remove_jobs(self, request: messages.RemoveJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Verb.REMOVE, caller)

    @operation(Level.WRITE)
    async def vacate_jobs(self, request: messages.VacateJobs, caller: Caller) -> messages.Acted:
        return await self._act(request, Verb.VACATE, caller)

    async def _act(self, request: Action, verb: Verb, caller: Caller) -> messages.Acted:
        if len(reason := request.reason or f"{verb.value} by {caller.name}") > messages.MAX_REASON_CHARACTERS:
            raise InvalidRequest(
                f"the reason is past the limit of {messages.MAX_REASON_CHARACTERS:,} characters"
            )
        return await self._engine.act(Order(verb, *_targets(request), reason), caller)

    @operation(Level.WRITE)
    async def edit_jobs(self, request: messages.EditJobs, caller: Caller) -> messages.Acted:
        check_edit(changes := Ad(request.attributes).parsed())
        order = Order(Verb.EDIT, *_targets(request), "", changes, lambda job: check_edited(job, changes))
        return await self._engine.act(order, caller)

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
        wait = bounded_wait(request.wait, default=60)
        return _state_of(job_id, await self._engine.outcome(await self._engine.find(job_id), wait))

    @operation(Level.READ)
    async def get_events(self, request: messages.GetEvents, caller: Caller) -> messages.JobEvents:
        for text in () if caller.owns(None) else request.job_ids:  # Or it would wait in vain.
            with contextlib.suppress(UnknownJob):
                await self._engine.find(JobId.parse(text), caller)
        return await self._engine.read_events(request, caller)

    async def _job_with_files(self, text: str, caller: Caller) -> JobId:
        job_id = await self._engine.find(JobId.parse(text), caller)
        await self._engine.outputs_arrived(job_id)
        return job_id

    def _host_of(self, job_id: JobId, caller: Caller) -> Port | None:
        """A hosted job's files are with its service, and a managed job's may be, while that lasts."""
        job = self._engine.ad(job_id)
        here, handle = self.container.handle(""), job.get_str(HOSTED_BY) or job.get_str(FILES_WITH)
        if handle.startswith(here) and "/" in (path := handle.removeprefix(here)):
            with contextlib.suppress(NoReferencesAvailable):
                if not isinstance(self.container.find(path), BaseScheduler):
                    return self.container.port_as(caller, path)
        return None

    # Files

    def _content(self, caller: Caller, user: str | None = None) -> ContentStore:
        """A Shadow names the user whose files it is moving."""
        if user is not None:
            caller.require(Level.DAEMON)
            caller.require_role(SUBMIT)
            return self._spool.of(user)
        return self._spool.of(user_named(caller.name), Quota.of(self.container.settings, caller))

    @operation(Level.WRITE)
    async def check_uploads(self, request: messages.CheckUploads, caller: Caller) -> messages.Uploads:
        content = self._content(caller, request.user)
        return messages.Uploads(tuple([content.status(one) async for one in sliced(request.checksums)]))

    @operation(Level.WRITE)
    async def upload_chunk(self, request: messages.UploadChunk, caller: Caller) -> messages.Upload:
        if request.user is None:  # Or it is a job's output.
            self.container.disk.require_room(len(request.data))
        return await self._content(caller, request.user).append(request)

    async def upload(self, name: str, chunks: AsyncIterator[bytes], caller: Caller) -> None:
        await self._content(caller).receive(name, self.container.disk.while_room(chunks))

    @operation(Level.READ)
    async def list_job_files(self, request: messages.ListJobFiles, caller: Caller) -> messages.Files:
        job_id = await self._job_with_files(request.job_id, caller)
        await self._engine.events.settled()
        if host := self._host_of(job_id, caller):
            return await host.call(request)
        return messages.Files(tuple(await self._engine.files.listing(job_id)))

    @operation(Level.READ)
    async def read_job_file(self, request: messages.ReadJobFile, caller: Caller) -> Chunk:
        job_id = await self._job_with_files(request.job_id, caller)
        if host := self._host_of(job_id, caller):
            return await host.call(request)
        account, source = await self._engine.files.find(job_id, request.name)
        return await as_user(account, read_chunk, source.path, request.offset, request.length)

    async def download(self, name: str, caller: Caller) -> Download:
        job_id, _, file_name = name.partition("/")
        account, (path, file) = await self._engine.files.find(
            await self._job_with_files(job_id, caller), unescape_name(file_name)
        )

        async def read(start: int, stop: int) -> AsyncIterator[bytes]:
            while start < stop and (
                data := (
                    await as_user(account, read_chunk, path, start, min(stop - start, _PIECE_BYTES))
                ).data
            ):
                yield data[: stop - start]
                start += len(data)

        return Download(file.size or 0, file.sha256, read)

    # For the other services

    @operation(Level.DAEMON)
    async def report_hosted_job(self, request: messages.ReportHostedJob, caller: Caller) -> Done:
        job_id = await self._engine.find(JobId.parse(request.job_id))
        if self._engine.ad(job_id).get_str(HOSTED_BY) != request.service or not caller.is_at(request.service):
            raise NotAuthorized(f"{caller.name} does not host job {job_id}")
        check_edit(request.attributes)
        await self._engine.report_hosted(job_id, request.attributes, request.exit_code)
        return Done()

    @operation(Level.DAEMON)
    async def read_upload(self, request: messages.ReadUpload, caller: Caller) -> Chunk:
        caller.require_role(SUBMIT)
        content = self._content(caller, request.user)
        if not content.status(request.sha256).complete:
            raise UnknownFile(f"nothing has been uploaded with the sha256 {request.sha256}")
        return await asyncio.to_thread(
            read_chunk, content.path(request.sha256), request.offset, request.length
        )

    # Service data

    @service_data
    def jobs(self, caller: Caller) -> tuple[AnyElement, ...]:
        refuse_large_service_data(self._engine.counts.total(), "queryJobs")
        return tuple(ListedAd(CONDOR["job"], ad) for ad in self._engine.ads(caller))

    async def metrics(self) -> list[Metric]:
        counts = self._engine.counts
        jobs = {(status.name.lower(),): counts[status] for status in JobStatus}
        return [
            Metric("jobs", "Jobs in the queue.", jobs, ("status",)),
            Metric(
                "jobs_completed",
                "Jobs that have completed.",
                self._engine.events.completed,
                kind="counter",
            ),
            Metric("open_transactions", "Submissions that are under way.", len(self._transactions)),
        ]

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
    def completed_jobs(self, caller: Caller) -> int:
        return self._engine.events.completed

    @service_data
    def open_transactions(self, caller: Caller) -> int:
        return len(self._transactions)

    @service_data
    def last_event_sequence(self, caller: Caller) -> int:
        return self._engine.events.last

    @service_data
    def engine(self, caller: Caller) -> str:
        return self.container.engine


def _targets(request: Action | messages.EditJobs) -> tuple[tuple[str, ...], Expr | None]:
    constraint = parse_constraint(request.constraint)
    if Selection(request.job_ids).everything and not constraint:
        raise InvalidRequest("give a job id or a constraint; the constraint `true` selects every job")
    return request.job_ids, constraint


def _state_of(job_id: JobId, job: ClassAd) -> messages.JobState:
    code, signal = (job.get_int(name) if name in job else None for name in ("ExitCode", "ExitSignal"))
    state = messages.JobStateName[JobStatus(job.get_int("JobStatus")).name]
    return messages.JobState(
        str(job_id), state, code, signal, job.get_str("RemoveReason") or job.get_str("HoldReason") or None
    )
