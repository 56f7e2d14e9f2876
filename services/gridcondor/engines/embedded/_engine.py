from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd, Expr
from gridcondor.common.advertising import Advertiser
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.ownership import as_seen_by, is_own, may_steer
from gridcondor.common.pages import page_of
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._dispatch import Dispatcher
from gridcondor.engines.embedded._events import JobEventLog
from gridcondor.engines.embedded._files import JobFiles
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._states import Cause, IllegalMove, Stage, Stimulus
from gridcondor.engines.embedded._tables import Job, JobTables
from gridcondor.machine import HOST
from gridcondor.messages.common import CONDOR, AdPage, HoldCode, JobStatus, UnknownJob
from gridcondor.messages.scheduler import Acted, QueryHistory, QueryJobs, Refusal
from gridcondor.spool import Spool
from gridcondor.transfer import TransferError
from gridcontainer.hosting import Pulse, Service, sliced
from gridcontainer.security import Caller
from gridcontainer.soap import InvalidRequest

_COUNTS_DELAY_SECONDS = 1.0


class EmbeddedEngine:
    def __init__(self, scheduler: Service, spool: Spool) -> None:
        self._container, self._scheduler = scheduler.container, scheduler
        self._tables = JobTables(self._container.store)
        self._advertiser = Advertiser(self._container, scheduler.path, "Scheduler", self._own_ads)
        self._changed = Pulse()
        self.events = JobEventLog(self._container, scheduler.path, self._tables)
        self.files = JobFiles(
            self._tables, spool, self._container.home.path / "job-logs", self._container.shared(Accounts)
        )
        self._queue = JobQueue(self._tables, self.events, self.files)
        self._queue.observers.append(self._observe)
        self.cluster_observers: list[Callable[[int], None]] = []  # Told when a cluster's last job leaves.
        self.dispatcher = Dispatcher(
            self._container, scheduler.handle, self._queue, self.files, self._advertiser.changed
        )

    def load(self) -> None:
        self.events.load()
        self._queue.load()
        self._queue.observers.append(self._announce)

    def run(self) -> None:
        self._container.spawn(self._advertiser.run())
        self._container.spawn(self.events.write_user_logs(self.files.account, self._hold_for_log))
        self.dispatcher.resume()

    def _observe(self, job: Job, ad: ClassAd) -> None:
        self._changed.fire()
        self._advertiser.changed(within=_COUNTS_DELAY_SECONDS)

    def _announce(self, job: Job, ad: ClassAd) -> None:
        if not self.has_cluster(job.id.cluster):
            for observer in self.cluster_observers:
                observer(job.id.cluster)
        self._scheduler.changed(CONDOR["job"])

    def has_cluster(self, cluster: int) -> bool:
        return self._queue.has_cluster(cluster)

    def _own_ads(self) -> list[ClassAd]:
        ad = ClassAd({"MyType": "Scheduler", "Machine": HOST, "MyAddress": self._scheduler.handle})
        ad["Name"] = f"{self._container.id[:8]}@{HOST}"
        for status in (JobStatus.IDLE, JobStatus.RUNNING, JobStatus.HELD):
            ad[f"Total{status.name.title()}Jobs"] = self.counts[status]
        return [ad]

    def _hold_for_log(self, job_id: JobId, problem: TransferError) -> None:
        job = self._queue.get(job_id)
        if job and job.stage in (Stage.IDLE, Stage.STARTING, Stage.RUNNING):
            self._queue.apply(
                job, Stimulus(Cause.HOLD, problem.message, {}, HoldCode.UNABLE_TO_WRITE_LOG, problem.code)
            )

    @property
    def counts(self) -> Counter[JobStatus]:
        return self._queue.counts

    def reserve_cluster(self) -> int:
        return self._tables.reserve_cluster()

    def enqueue(self, clusters: Sequence[StagedCluster]) -> int:
        """Queue all these jobs in one commit. Their events come after the sequence number returned."""
        sequence = self.events.last
        for cluster in clusters:
            self._queue.add(cluster)
        return sequence

    def ads(self) -> list[ClassAd]:
        return [self._queue.ad(job.id) for job in self._queue.jobs()]

    def require_owner(self, job_id: JobId, caller: Caller) -> None:
        caller.require_owner(self._queue.ad(job_id).get_str("User"), f"job {job_id}")

    async def query(self, request: QueryJobs, caller: Caller) -> AdPage:
        selection, after = Selection(request.job_ids), JobId(*_read_cursor(request.cursor, 2) or (0, 0))
        sequence = await self.events.settled()
        rows = ((str(job.id), ad) for job, ad in self._tables.queued(selection, after))
        page = await page_of(request, _shown(rows, caller, own=request.own), sequence)
        await self.events.settled()  # The page may show what has happened since.
        return page

    async def history(self, request: QueryHistory, caller: Caller) -> AdPage:
        selection, (before,) = Selection(request.job_ids), _read_cursor(request.cursor, 1) or (None,)
        sequence = await self.events.settled()
        rows = ((str(place), ad) for place, ad in self._tables.finished(selection, before))
        page = await page_of(request, _shown(rows, caller), sequence)
        await self.events.settled()
        return page

    async def outcome(self, job_id: JobId, wait: float) -> ClassAd:
        """The job's ad once it has finished or is held, or else when the wait is over."""
        self._queue.ad(job_id)
        await self._changed.until(
            lambda: not (job := self._queue.get(job_id)) or job.stage is Stage.HELD, wait
        )
        ad = self._queue.ad(job_id)
        await self.events.settled()
        return ad

    async def act(
        self,
        selection: Selection,
        constraint: Expr | None,
        stimulus: Stimulus,
        caller: Caller,
        check: Callable[[ClassAd], None] | None = None,
    ) -> Acted:
        """`check` may refuse the whole request. A refusal is told for each id given that reaches no job."""
        chosen, refusals = await self._choose(selection, constraint, caller)
        if check:
            async for job in sliced(chosen):
                check(self._queue.ad(job.id))
        done, reached = [], set()
        async for job in sliced(chosen):
            named = str(job.id) if job.id in selection.jobs else str(job.id.cluster)
            try:
                self._queue.apply(job, stimulus)
            except IllegalMove as error:
                refusals.setdefault(named, str(error))
            else:
                done.append(str(job.id))
                reached.add(named)
        told = () if selection.everything else refusals.items()
        await self.events.settled()
        return Acted(
            tuple(done), tuple(Refusal(named, reason) for named, reason in told if named not in reached)
        )

    async def _choose(
        self, selection: Selection, constraint: Expr | None, caller: Caller
    ) -> tuple[list[Job], dict[str, str]]:
        jobs = list(self._queue.jobs()) if selection.everything else []
        absent = {}
        for cluster in selection.clusters:
            if not (members := list(self._queue.jobs(cluster))):
                absent[str(cluster)] = self._absence(JobId(cluster, 0))
            jobs += members
        for job_id in selection.jobs:
            if job := self._queue.get(job_id):
                jobs.append(job)
            else:
                absent[str(job_id)] = self._absence(job_id)
        jobs.sort(key=lambda job: job.id)
        if selection.everything and not caller.owns(None):
            jobs = [job async for job in sliced(jobs) if may_steer(caller, self._queue.ad(job.id))]
        elif not caller.owns(None):  # To name another's job is a mistake, where to match one is not.
            async for job in sliced(jobs):
                self.require_owner(job.id, caller)
        if constraint:
            jobs = [job async for job in sliced(jobs) if constraint.is_true(self._queue.ad(job.id))]
        return jobs, absent

    def _absence(self, job_id: JobId) -> str:
        try:
            self._queue.ad(job_id)
        except UnknownJob:
            return "there is no such job"
        return "the job has left the queue"


def _shown(
    rows: Iterable[tuple[str, ClassAd]], caller: Caller, *, own: bool = False
) -> Iterator[tuple[str, ClassAd | None]]:
    for cursor, ad in rows:
        yield cursor, None if own and not is_own(caller, ad) else as_seen_by(caller, ad)


def _read_cursor(cursor: str | None, length: int) -> tuple[int, ...]:
    parts = cursor.split(".") if cursor else []
    if len(parts) not in (0, length) or not all(
        part.isascii() and part.isdigit() and len(part) < 19 for part in parts
    ):
        raise InvalidRequest("the cursor is not one that this query gave")
    return tuple(map(int, parts))
