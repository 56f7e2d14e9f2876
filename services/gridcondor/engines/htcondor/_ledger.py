"""What has been told of each job. Every change writes the job's row and its events as one."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER
from gridcondor.engines.events import JobEventLog
from gridcondor.engines.files import JobFiles
from gridcondor.engines.htcondor._story import Details, Stage, Told, follow, marked, opening
from gridcondor.engines.htcondor._tables import Job, SiteTables
from gridcondor.messages.common import JobStatus, UnknownJob, ad_to_text
from gridcontainer.hosting import Container, Pulse


def shadow_handle(container: Container, job_id: JobId, attempt: int) -> str:
    return container.handle(f"Shadow/{job_id.cluster}-{job_id.proc}-{attempt}")


class Ledger:
    def __init__(
        self, container: Container, tables: SiteTables, events: JobEventLog, files: JobFiles
    ) -> None:
        self._container, self.tables, self.events, self._files = container, tables, events, files
        self._clusters: dict[int, dict[int, Job]] = {}
        self._users: dict[int, str] = {}
        self.leaving: dict[JobId, Job] = {}
        self.lingering: dict[JobId, None] = {}  # Oldest first.
        self.counts: Counter[JobStatus] = Counter()
        self.changed = Pulse()
        self.observers: list[Callable[[JobId], None]] = []

    def load(self) -> None:
        for job in self.tables.queued():
            self._enter(job)
        self.lingering = dict.fromkeys(self.tables.lingering())

    def has_cluster(self, cluster: int) -> bool:
        return cluster in self._clusters

    def size_of(self, cluster: int) -> int:
        return len(self._clusters.get(cluster, ()))

    def jobs_of(self, user: str) -> int:
        """Only quotas ask, and only of a long queue, so a cluster's user is looked up late."""
        known = self._users
        self._users = {
            cluster: known[cluster]
            if cluster in known
            else self.tables.ads[next(iter(jobs.values())).id].get_str(USER)
            for cluster, jobs in self._clusters.items()
        }
        return sum(len(self._clusters[cluster]) for cluster, owner in self._users.items() if owner == user)

    def get(self, job_id: JobId) -> Job | None:
        """A job whose end has not been told."""
        return self._clusters.get(job_id.cluster, {}).get(job_id.proc)

    def jobs(self, cluster: int | None = None) -> Iterator[Job]:
        for one in sorted(self._clusters) if cluster is None else [cluster]:
            yield from self._clusters.get(one, {}).values()

    def knows(self, job_id: JobId) -> bool:
        try:
            return bool(self.get(job_id) or self.tables.ads[job_id])
        except UnknownJob:
            return False

    def make_way(self, cluster: int) -> None:
        """The id is in use again: the schedd has lost its queue, or reached its highest id."""
        if self.tables.has_cluster(cluster):
            for job in list(self.jobs(cluster)):
                self.tell(
                    job, "Aborted", {"Reason": "HTCondor has given its id to another job"}, None, time.time()
                )
            self.lingering = {one: None for one in self.lingering if one.cluster != cluster}
            self.tables.drop_cluster(cluster)
            self._users.pop(cluster, None)

    def introduce(self, job_id: JobId, ad: ClassAd, moment: float, *, silently: Stage | None = None) -> Job:
        """A job that was there before the container was begins at some stage, with no events."""
        if not self.tables.has_cluster(job_id.cluster):
            self.tables.add_cluster(job_id.cluster, ClassAd(ad), None)
        stage, told = (silently, []) if silently else opening(ad)
        job = Job(job_id, stage)
        self._record(job, ad, moment, told)
        return job

    def tell(
        self,
        job: Job,
        kind: str,
        details: Details,
        ad: ClassAd | None,
        moment: float,
        *,
        lingers: bool = False,
    ) -> None:
        stage, told = follow(job.stage, kind, details)
        if told:
            self._leave(job)
            job.stage, job.leaving, job.ending = stage, False, None
            self._record(job, ad or self.tables.ads[job.id], moment, told, lingers=lingers)

    def tell_edit(self, job: Job, changes: ClassAd) -> None:
        (ad := self.tables.ads[job.id].copy()).update(changes)
        self._leave(job)
        self._record(job, ad, time.time(), [("Edited", {"EditedAttributes": ",".join(changes)})])

    def expect_end(self, job: Job, logged: tuple[str, Details] | None) -> None:
        """It is told only when the schedd has the job's last ad, and any outputs are here."""
        self._leave(job)
        job.leaving, job.ending = True, job.ending or logged
        self._record(job, self.tables.ads[job.id], 0, [])

    def expect_no_end(self, job: Job) -> None:
        self._leave(job)
        job.leaving, job.ending = False, None
        self._record(job, self.tables.ads[job.id], 0, [])

    def _record(self, job: Job, ad: ClassAd, moment: float, told: Told, *, lingers: bool = False) -> None:
        ad = self.tables.share(job.id, marked(ad, job.stage, told, moment) if told else ad)
        user = ad.get_str(USER)
        text = ad_to_text(ad.own())
        log = self._files.log_path(ad) if ad.get_bool("Spooled") else None  # HTCondor writes the others.
        for kind, details in told:
            if kind == "Execute":
                handle = shadow_handle(self._container, job.id, ad.get_int("NumShadowStarts"))
                details = {**details, "ShadowHandle": handle}
            self.events.append(job.id, text, user, log, kind, moment, details)
        self.tables.save(job, ad, text, lingers=lingers)
        if lingers:
            self.lingering[job.id] = None
        if job.stage not in (Stage.COMPLETED, Stage.REMOVED):
            self._enter(job)
        self.changed.fire()
        for observer in self.observers:
            observer(job.id)

    def _enter(self, job: Job) -> None:
        self._clusters.setdefault(job.id.cluster, {})[job.id.proc] = job
        self.counts[job.stage.status] += 1
        if job.leaving:
            self.leaving[job.id] = job

    def _leave(self, job: Job) -> None:
        del (cluster := self._clusters[job.id.cluster])[job.id.proc]
        if not cluster:
            del self._clusters[job.id.cluster]
        self.counts[job.stage.status] -= 1
        self.leaving.pop(job.id, None)
