from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd, Expr
from gridcondor.common.advertising import Advertiser
from gridcondor.common.grid import ROUTED_TO, is_grid
from gridcondor.common.grid_advice import warnings_for_all
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.ownership import as_seen_by, may_steer
from gridcondor.common.pages import numbers_in_cursor, page_of_texts, parse_constraint
from gridcondor.common.parallel import is_parallel
from gridcondor.engines import Listener, Order, Promise, StagedCluster, Verb
from gridcondor.engines.embedded._attempts import Attempts
from gridcondor.engines.embedded._crews import Crews
from gridcondor.engines.embedded._first_release import as_understood
from gridcondor.engines.embedded._gang_dispatch import GangDispatcher
from gridcondor.engines.embedded._gangs import Gangs
from gridcondor.engines.embedded._hosted import HostedJobs
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._restoring import mark_nodes, mark_queue
from gridcondor.engines.embedded._reviewer import Reviewer
from gridcondor.engines.embedded._showing import Showing
from gridcondor.engines.embedded._stages import (
    LATENT,
    UNDER_WAY,
    WITHOUT_ATTEMPT,
    Cause,
    IllegalMove,
    Stage,
    Stimulus,
)
from gridcondor.engines.embedded._tables import Job, JobTables
from gridcondor.engines.embedded.grid import GridManager
from gridcondor.engines.events import JobEventLog
from gridcondor.machine import HOST
from gridcondor.messages.common import CONDOR, MATERIALIZED, AdPage, Chunk, HoldCode, JobStatus, UnknownJob
from gridcondor.messages.execution import ReportAttempt, Tail
from gridcondor.messages.scheduler import (
    Acted,
    GetEvents,
    JobEvents,
    QueryHistory,
    QueryJobs,
    Refusal,
    ReportProgress,
)
from gridcondor.policy import Policy
from gridcondor.spool import Manifest, Spool
from gridcondor.transfer import TransferError
from gridcontainer.hosting import Pulse, Restoration, Service, sliced
from gridcontainer.security import Caller

_COUNTS_DELAY_SECONDS = 1.0


class EmbeddedEngine:
    def __init__(self, scheduler: Service, prefix: str, spool: Spool) -> None:
        self._container, self._scheduler = scheduler.container, scheduler
        self.tables = JobTables(self._container.store, prefix)
        self._advertiser = Advertiser(self._container, scheduler.path, "Scheduler", self._own_ads)
        self._changed = Pulse()
        self.events = JobEventLog(self._container, scheduler.path, self.tables)
        self.files = FilesWithInputs(self._container, self.tables, spool)
        self._queue = JobQueue(self.tables, self.events, self.files)
        self._queue.greeters.append(self._observe)
        self._queue.observers.append(self._observe)
        self._name = f"{prefix}{self._container.id[:8]}@{HOST}"
        self.policy = policy = JobPolicy(Policy.of(self._container))
        self._reviewer = Reviewer(self._container, self._queue, policy)
        self._hosted = HostedJobs(self._container, self._queue, policy)
        self.attempts = Attempts(
            self._container, scheduler.handle, self._queue, self.files, policy, private=bool(prefix)
        )
        self._gangs = Gangs(self._container, prefix, self._queue, self.attempts, self.files, policy)
        self.crews = Crews(self._container, prefix, self._queue, self._gangs.nodes)
        self._grid = GridManager(scheduler, self.tables, self._queue, self.files, policy)
        self.dispatcher = GangDispatcher(
            self._container, self._name, self._queue, self.attempts, self._advertiser.changed, self._gangs
        )

    def load(self, listener: Listener) -> None:
        self._listener = listener
        self.events.load()
        self._queue.load()
        self._gangs.load()
        self.crews.load()
        self._grid.load()
        self._queue.greeters.append(lambda _: self._scheduler.changed(CONDOR["job"]))
        self._queue.observers.append(self._announce)

    def restored(self, restoration: Restoration) -> None:
        self.tables.skip_clusters(restoration.skip)
        mark_queue(self._queue, restoration.restored)
        if self._scheduler.persistent and self._container.home.runner.exists():
            self._container.spawn(self._grid.end_forgotten_jobs())

    async def run(self) -> None:
        self._container.spawn(self._advertiser.run())
        self._container.spawn(self.events.write_user_logs(self.files.account, self._hold_for_log))
        self._container.spawn(self._reviewer.run())
        self._container.spawn(self._grid.run())
        self.dispatcher.resume()
        self.attempts.janitor.resume()
        self.attempts.ended.resume()

    def hear(self, report: ReportProgress) -> bool:
        """Whether the attempt is still the job's."""
        if node := self._gangs.nodes.making(report.attempt):
            heard = self._gangs.attempts.progress(replace(report, job_id=str(node.id)))
            job = self._queue.get(node.job_id) if heard else None
        else:
            job = self.attempts.progress(report)
        if job and report.usage is not None:
            self._reviewer.observe(job, self._queue.ad(job.id))
            self._scheduler.changed(CONDOR["job"])
        return job is not None

    async def report(self, report: ReportAttempt) -> None:
        if node := self._gangs.nodes.making(report.attempt):
            await self._gangs.attempts.report(replace(report, job_id=str(node.id)))
        else:
            await self.attempts.report(report)

    async def report_hosted(self, job_id: JobId, attributes: ClassAd, exit_code: int | None) -> None:
        self._hosted.report(job_id, attributes, exit_code)

    async def tail(self, job_id: JobId, request: Tail) -> Chunk:
        if is_grid(ad := self.ad(job_id)) and "ShadowHandle" not in ad:
            return await self._grid.tail(job_id, request)
        return await self.attempts.shadow_of(job_id).call(request)

    async def drain(self) -> None:
        await self.dispatcher.drain()
        await self._grid.drain()

    async def emptied(self, wait: float) -> None:
        await self._changed.until(lambda: not self.counts.total(), wait)

    async def withdraw(self) -> None:
        """For good, once the queue is empty."""
        await self.drain()
        await self._advertiser.leave()

    def _observe(self, *_: object) -> None:
        self._changed.fire()
        self._advertiser.changed(within=_COUNTS_DELAY_SECONDS)

    def _announce(self, job: Job, ad: ClassAd) -> None:
        if not self.has_cluster(job.id.cluster):
            self._listener.cluster_left(job.id.cluster)
        self._scheduler.changed(CONDOR["job"])

    def has_cluster(self, cluster: int) -> bool:
        return self._queue.has_cluster(cluster)

    def _own_ads(self) -> list[ClassAd]:
        ad = ClassAd({"MyType": "Scheduler", "Machine": HOST, "MyAddress": self._scheduler.handle})
        ad["Name"] = self._name
        if self._grid.route_to:
            ad[ROUTED_TO] = self._grid.route_to
        for status in (JobStatus.IDLE, JobStatus.RUNNING, JobStatus.HELD):
            ad[f"Total{status.name.title()}Jobs"] = self.counts[status]
        ad["JobsCompleted"] = self.events.completed
        return [ad]

    def _hold_for_log(self, job_id: JobId, problem: TransferError) -> None:
        job = self._queue.get(job_id)
        if job and (job.stage is Stage.IDLE or job.stage in UNDER_WAY):
            self._queue.apply(
                job, Stimulus(Cause.HOLD, problem.message, {}, HoldCode.UNABLE_TO_WRITE_LOG, problem.code)
            )

    @property
    def counts(self) -> Counter[JobStatus]:
        return self._queue.counts

    @property
    def size(self) -> int:
        return len(self._queue)

    def jobs_of(self, user: str) -> int:
        return self._queue.by_user[user]

    def reserve_cluster(self) -> int:
        return self.tables.reserve_cluster()

    async def admit(self, owner: str) -> None:
        self._container.shared(Accounts).account_for(owner)

    async def enqueue(self, clusters: Sequence[StagedCluster], promise: Promise) -> list[str]:
        self._listener.queued(promise, {cluster.id: len(cluster.jobs) for cluster in clusters})
        warnings: set[str] = set()
        for cluster in clusters:
            self._grid.route(cluster)
            for batch in self._queue.add(cluster):
                warnings.update(warnings_for_all(batch.ads))
            if self._container.restores:
                mark_nodes(self._queue, cluster.id)
        return sorted(warnings)

    async def settle(self, owner: str) -> None:
        """The queue and the promise share one commit, so none is ever in doubt."""

    def ads(self, caller: Caller) -> list[ClassAd]:
        jobs = (job for job in self._queue.jobs() if job.stage not in LATENT)
        return [as_seen_by(caller, self._queue.ad(job.id)) for job in jobs]

    def ad(self, job_id: JobId) -> ClassAd:
        return self._queue.ad(job_id)

    def attempt_at(self, job_id: JobId) -> str | None:
        return job.attempt.id if (job := self._queue.get(job_id)) and job.attempt else None

    def inputs_of(self, cluster: int) -> Manifest:
        return self.tables.inputs[cluster]

    async def find(self, job_id: JobId, owner: Caller | None = None) -> JobId:
        if owner and not owner.owns(None):
            self._require_owner(job_id, owner)
        return job_id

    def _require_owner(self, job_id: JobId, caller: Caller) -> None:
        caller.require_owner(self._queue.ad(job_id).get_str("User"), f"job {job_id}")

    async def read_events(self, request: GetEvents, caller: Caller) -> JobEvents:
        return await self.events.read(request, caller)

    async def outputs_arrived(self, job_id: JobId) -> None:
        """A job completes only once they have."""

    async def query(self, request: QueryJobs, caller: Caller) -> AdPage:
        selection, after = Selection(request.job_ids), JobId(*numbers_in_cursor(request.cursor, 2) or (0, 0))
        sequence = await self.events.settled()
        with_latent = _mentions(request, MATERIALIZED)
        showing = Showing(request, caller, self.tables)

        def text_of(job: Job, text: str) -> str | None:
            if job.stage in WITHOUT_ATTEMPT:  # The others have usage, which is not in the text.
                return showing.of_row(job.id.cluster, text)
            stored = self.tables.ad_from(job.id.cluster, text)
            return showing.of_ad(as_understood(self._queue.with_usage(job.id, stored), request.projections))

        queued = self.tables.queued(selection, after, latent=with_latent, stages=showing.sieve.stages)
        page = await page_of_texts(
            request, ((str(job.id), text_of(job, text)) for job, text in queued), sequence
        )
        await self.events.settled()  # The page may show what has happened since.
        return page

    async def history(self, request: QueryHistory, caller: Caller) -> AdPage:
        selection, (before,) = Selection(request.job_ids), numbers_in_cursor(request.cursor, 1) or (None,)
        sequence = await self.events.settled()
        showing, finished = Showing(request, caller, self.tables), self.tables.finished(selection, before)
        rows = ((str(place), showing.of_row(cluster, text)) for place, cluster, text in finished)
        page = await page_of_texts(request, rows, sequence)
        await self.events.settled()
        return page

    async def outcome(self, job_id: JobId, wait: float) -> ClassAd:
        self._queue.ad(job_id)
        await self._changed.until(
            lambda: not (job := self._queue.get(job_id)) or job.stage in (Stage.HELD, Stage.LATENT_HELD), wait
        )
        ad = self._queue.ad(job_id)
        await self.events.settled()
        return ad

    async def act(self, order: Order, caller: Caller) -> Acted:
        selection = Selection(order.job_ids)
        stimulus = Stimulus(Cause[order.verb.name], order.reason, order.changes or {}, HoldCode.USER_REQUEST)
        chosen, refusals = await self._choose(selection, order.constraint, caller)
        if order.check:
            async for job in sliced(chosen):
                order.check(self._queue.ad(job.id))
        done: list[JobId] = []
        reached = set()
        # Latent jobs first, or each job that leaves would bring one of them in.
        async for job in sliced(sorted(chosen, key=lambda job: job.stage not in LATENT)):
            named = str(job.id) if job.id in selection.jobs else str(job.id.cluster)
            try:
                if not (order.verb is not Verb.EDIT and self._went_with(job, done)):
                    self._queue.apply(job, stimulus)
            except IllegalMove as error:
                refusals.setdefault(named, str(error))
            else:
                done.append(job.id)
                reached.add(named)
        told = () if selection.everything else refusals.items()
        await self.events.settled()
        return Acted(
            tuple(map(str, sorted(done))),
            tuple(Refusal(named, reason) for named, reason in told if named not in reached),
        )

    def _went_with(self, job: Job, done: list[JobId]) -> bool:
        """An order to one job of a gang has reached them all."""
        pair = (job.id, *done[-1:])
        return (
            bool(done)
            and done[-1].cluster == job.id.cluster
            and all(is_parallel(self.ad(one)) for one in pair)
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
                self._require_owner(job.id, caller)
        if constraint:
            jobs = [job async for job in sliced(jobs) if constraint.is_true(self._queue.ad(job.id))]
        return jobs, absent

    def _absence(self, job_id: JobId) -> str:
        try:
            self._queue.ad(job_id)
        except UnknownJob:
            return "there is no such job"
        return "the job has left the queue"


def _mentions(request: QueryJobs, attribute: str) -> bool:
    constraint = parse_constraint(request.constraint)
    return attribute.lower() in (
        *map(str.lower, request.projections),
        *(constraint.references() if constraint else ()),
    )
