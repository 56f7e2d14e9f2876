import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gridcondor.accounts import Accounts
from gridcondor.bindings import queue
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER, without_secrets
from gridcondor.engines import Listener, Order, Promise, StagedCluster
from gridcondor.engines.events import JobEventLog
from gridcondor.engines.htcondor._commits import UNCONFINED_SPOOLING, Commits
from gridcondor.engines.htcondor._constraints import naming
from gridcondor.engines.htcondor._endings import Endings
from gridcondor.engines.htcondor._follower import Follower
from gridcondor.engines.htcondor._ledger import Ledger
from gridcondor.engines.htcondor._naming import Naming
from gridcondor.engines.htcondor._queries import Queries
from gridcondor.engines.htcondor._sandboxes import UNSPOOLED_FILES, SiteFiles
from gridcondor.engines.htcondor._schedd import Schedd
from gridcondor.engines.htcondor._stand_in import report_to_stand_in
from gridcondor.engines.htcondor._steering import SPOOLED_PATHS, Steering
from gridcondor.engines.htcondor._story import Stage
from gridcondor.engines.htcondor._tables import SiteTables
from gridcondor.engines.htcondor._translation import CREDENTIALS, ODD_NAMES
from gridcondor.messages.common import CONDOR, AdPage, JobStatus, UnknownJob
from gridcondor.messages.scheduler import Acted, GetEvents, JobEvents, QueryHistory, QueryJobs
from gridcondor.site import Site
from gridcontainer.hosting import Restoration, Service, StoreFailed
from gridcontainer.security import Caller
from gridcontainer.soap import Unavailable

_NEWS_SECONDS = 10  # For the follower to come to what a query has shown.
_OUTPUT_SECONDS = 45

log = logging.getLogger(__name__)


class HTCondorEngine:
    def __init__(self, scheduler: Service) -> None:
        container = self._container = scheduler.container
        self._scheduler, self._tables = scheduler, SiteTables(container.store)
        self.tables = self._tables
        self._schedd = Schedd(container.shared(Site), self._tables)
        self.events = JobEventLog(container, scheduler.path, self._tables)
        files = self.files = SiteFiles(container, self._tables)
        self._ledger = Ledger(container, self._tables, self.events, files)
        self._commits = Commits(self._schedd, self._ledger)
        self._follower = Follower(self._schedd, self._ledger, self._commits)
        self._endings = Endings(self._schedd, self._ledger, files)
        self._queries = Queries(self._schedd, self._ledger, self._follower.hurry)
        self._announcing = False
        self._steering = Steering(self._schedd, self._ledger, self._acted)

    def load(self, listener: Listener) -> None:
        self._listener = listener
        self.events.load()
        self._ledger.load()
        self._commits.load(listener)
        self._ledger.observers.append(self._announce)

    def restored(self, restoration: Restoration) -> None:
        """The queue is HTCondor's, and has not gone back. Only the provisional ids are ours."""
        self._tables.set_note("reserved", (self._tables.note("reserved") or 0) + restoration.skip)

    async def take_first_place(self) -> None:
        await self._follower.take_first_place()

    async def run(self) -> None:
        logs = self.events.write_user_logs(
            self.files.account, lambda job_id, problem: log.warning("%s", problem)
        )
        async with asyncio.TaskGroup() as group:  # If one fails, the Scheduler starts again.
            for work in (logs, self._commits.settle_forever(), self._follower.run(), self._endings.run()):
                group.create_task(work)

    async def drain(self) -> None:
        """The jobs are HTCondor's, and go on."""

    def _announce(self, job_id: JobId) -> None:
        self._queries.answers.outdate()
        if not self.has_cluster(job_id.cluster):
            self._listener.cluster_left(job_id.cluster)
        if not self._announcing:  # Once for all the jobs of a step.
            self._announcing = True
            asyncio.get_running_loop().call_soon(self._announce_changes)

    def _announce_changes(self) -> None:
        if self._announcing:
            self._announcing = False
            with contextlib.suppress(StoreFailed):
                self._scheduler.changed(CONDOR["job"])

    def _acted(self) -> None:
        self._queries.answers.outdate()
        self._follower.hurry()

    @property
    def counts(self) -> Counter[JobStatus]:
        return self._ledger.counts

    @property
    def lacks(self) -> list[str]:
        conditions = {
            SPOOLED_PATHS: True,
            ODD_NAMES: True,
            CREDENTIALS: True,
            UNSPOOLED_FILES: not self._container.shared(Accounts).multi_user,
            UNCONFINED_SPOOLING: self._commits.lacks_confinement,
            f"events without gaps ({self._follower.without_log})": self._follower.without_log,
        }
        return [what for what, lacking in conditions.items() if lacking]

    def has_cluster(self, cluster: int) -> bool:
        return self._ledger.has_cluster(cluster)

    async def admit(self, owner: str) -> None:
        (await self._schedd.owners()).owner_for(owner)

    @property
    def size(self) -> int:
        return self.counts.total()

    def jobs_of(self, user: str) -> int:
        return self._ledger.jobs_of(user)

    def reserve_cluster(self) -> int:
        return self._tables.reserve_cluster()

    async def enqueue(self, clusters: Sequence[StagedCluster], promise: Promise) -> list[str]:
        await self._follower.begun()
        warnings = await self._commits.make(clusters, promise)
        self._announce_changes()  # Or the operation's end would tell of the counts, and this of the jobs.
        return warnings

    async def settle(self, owner: str) -> None:
        await self._commits.settle(owner)

    def ads(self, caller: Caller) -> list[ClassAd]:
        ads = (self._tables.ads[job.id] for job in self._ledger.jobs())
        return [ad if caller.owns(ad.get_str(USER)) else without_secrets(ad) for ad in ads]

    def ad(self, job_id: JobId) -> ClassAd:
        return self._tables.ads[job_id]

    async def find(self, job_id: JobId, owner: Caller | None = None) -> JobId:
        final = JobId(Naming(self._tables).final(job_id.cluster), job_id.proc)
        if not self._ledger.knows(final):
            await self._learn_of(final)
        if owner:
            owner.require_owner(self._tables.ads[final].get_str(USER), f"job {job_id}")
        return final

    async def _learn_of(self, job_id: JobId) -> None:
        """A job from `condor_submit` that is too new to have been told of, or one from long ago."""
        ledger, ask = self._ledger, self._queries.answers.ask
        rows, _ = await ask(queue.query, naming([job_id]), ())
        if not rows:
            ended_long_ago = await ask(queue.history, naming([job_id]), (), 1)
            rows = ended_long_ago or []
        if not rows:
            raise UnknownJob(f"there is no job {job_id} in the queue or the history")
        ad, status = (await self._schedd.ads_of(rows))[job_id], rows[0].status
        ended = status in (JobStatus.COMPLETED, JobStatus.REMOVED)
        if not ended or ad.get_int("EnteredCurrentStatus") > time.time() - 6 * _NEWS_SECONDS:
            self._follower.hurry()
            await ledger.changed.until(lambda: ledger.knows(job_id), _NEWS_SECONDS)
        if not ledger.knows(job_id):
            if not ended:
                raise Unavailable(f"job {job_id} is in HTCondor's queue, and its events have yet to be read")
            ledger.introduce(job_id, ad, 0, silently=Stage[JobStatus(status).name])

    async def query(self, request: QueryJobs, caller: Caller) -> AdPage:
        return await self._queries.queued(request, caller)

    async def history(self, request: QueryHistory, caller: Caller) -> AdPage:
        return await self._queries.history(request, caller)

    async def read_events(self, request: GetEvents, caller: Caller) -> JobEvents:
        names = Naming(self._tables, request.job_ids)
        answer = await self.events.read(replace(request, job_ids=names.job_ids), caller)
        if not names.provisional:
            return answer
        return replace(
            answer, events=tuple(replace(one, job_id=names.shown(one.job_id)) for one in answer.events)
        )

    async def outcome(self, job_id: JobId, wait: float) -> ClassAd:
        ledger, deadline = self._ledger, time.monotonic() + wait
        await self._follower.caught_up(wait)  # Or a hold that is long over would end the wait.
        await ledger.changed.until(
            lambda: not (job := ledger.get(job_id)) or (job.stage is Stage.HELD and not job.leaving),
            max(deadline - time.monotonic(), 0),
        )
        ad = self._tables.ads[job_id].copy()
        if job := ledger.get(job_id):
            ad["JobStatus"] = job.stage.status
        await self.events.settled()
        return _outcome_in(ad)

    async def outputs_arrived(self, job_id: JobId) -> None:
        """A query can show a job completed before the follower has come to that."""
        ledger = self._ledger
        if (job := ledger.get(job_id)) and not job.leaving:
            if await self._queries.status_of(job_id) not in (None, JobStatus.COMPLETED):
                return
            self._follower.hurry()
        if not await ledger.changed.until(lambda: not ledger.get(job_id), _OUTPUT_SECONDS):
            raise Unavailable(f"the outputs of job {job_id} are still on their way from the schedd")

    async def report_hosted(self, job_id: JobId, attributes: ClassAd, exit_code: int | None) -> None:
        if self._ledger.get(job_id):
            await report_to_stand_in(self._schedd, job_id, attributes, exit_code)
            self._acted()

    async def act(self, order: Order, caller: Caller) -> Acted:
        return await self._steering.act(order, caller)


def _outcome_in(ad: ClassAd) -> ClassAd:
    """HTCondor leaves in an ad how an earlier attempt was stopped, and why it was once held."""
    status, by_signal = ad.get_int("JobStatus"), ad.get_bool("ExitBySignal")
    kept = {
        JobStatus.COMPLETED: "ExitSignal" if by_signal else "ExitCode",
        JobStatus.HELD: "HoldReason",
        JobStatus.REMOVED: "RemoveReason",
    }.get(JobStatus(status), "JobStatus")
    return ClassAd({name: ad[name] for name in ("JobStatus", kept) if name in ad})
