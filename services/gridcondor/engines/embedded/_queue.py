"""The queue. Every change to a job goes through `apply`, which writes its row and its events as one."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._backlog import Backlog, is_limited
from gridcondor.engines.embedded._effects import first_events, measured
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._stages import FINAL, LATENT, STATUS, WITHOUT_ATTEMPT, Cause, Stage, Stimulus
from gridcondor.engines.embedded._states import decide
from gridcondor.engines.embedded._tables import Attempt, Job, JobTables
from gridcondor.engines.events import JobEventLog
from gridcondor.messages.common import MATERIALIZED, JobStatus, ad_to_text


class JobQueue:
    def __init__(self, tables: JobTables, events: JobEventLog, files: FilesWithInputs) -> None:
        self._tables, self._events, self._files = tables, events, files
        self._clusters: dict[int, dict[int, Job]] = {}
        self._backlogs: dict[int, Backlog] = {}
        self._measured: dict[JobId, ClassAd] = {}  # Ads that are ahead of their rows, in usage alone.
        self._latent = 0
        self.counts: Counter[JobStatus] = Counter()  # Of all but the latent.
        self.by_user: Counter[str] = Counter()
        self.observers: list[Callable[[Job, ClassAd], None]] = []
        self.followers: list[Callable[[Job, Stimulus], None]] = []  # Told last, so they may move jobs.
        # Told before those, when a job's attempt has ended, or it has been held or removed without one.
        self.mourners: list[Callable[[Job, Attempt | None, Stimulus], None]] = []

    def load(self) -> None:
        for job, text in self._tables.queued(Selection(())):
            self._enter(job, self._tables.ad_from(job.id.cluster, text))
        for cluster in {job.id.cluster for job in self.jobs() if job.stage in LATENT} if self._latent else ():
            self._backlogs[cluster] = Backlog(self.jobs(cluster))

    def __len__(self) -> int:
        return self.counts.total() + self._latent

    def has_cluster(self, cluster: int) -> bool:
        return cluster in self._clusters

    def get(self, job_id: JobId) -> Job | None:
        return self._clusters.get(job_id.cluster, {}).get(job_id.proc)

    def ad(self, job_id: JobId) -> ClassAd:
        """Of a queued or a finished job. A change makes a new ad, so this one may be kept and shared."""
        return self._measured[job_id] if job_id in self._measured else self._tables.ads[job_id]

    def with_usage(self, job_id: JobId, stored: ClassAd) -> ClassAd:
        return self._measured.get(job_id, stored)

    def measure(self, job: Job, usage: ClassAd) -> None:
        """Usage is not worth a commit of its own: it is stored with the job's next change."""
        self._measured[job.id] = measured(self.ad(job.id), usage)

    def jobs(self, cluster: int | None = None) -> Iterator[Job]:
        for one in sorted(self._clusters) if cluster is None else [cluster]:
            yield from self._clusters.get(one, {}).values()

    def add(self, cluster: StagedCluster) -> None:
        assert cluster.common is not None
        now = time.time()
        cluster.common.update(QDate=int(now), EnteredCurrentStatus=int(now))
        jobs = [Job(JobId(cluster.id, proc), _first_stage(ad)) for proc, ad in enumerate(cluster.jobs)]
        for job, ad in zip(jobs, cluster.jobs, strict=True):
            if job.stage in LATENT:
                ad[MATERIALIZED] = False
        texts = self._tables.insert(cluster, jobs)
        self._files.keep_inputs(cluster)
        for job, ad, text in zip(jobs, cluster.jobs, texts, strict=True):
            self._record(job, ad, text, now, [] if job.stage in LATENT else first_events(ad))
            self._enter(job, ad)
        if any(job.stage in LATENT for job in jobs):
            self._backlogs[cluster.id] = Backlog(jobs)
            self._top_up(cluster.id)

    def apply(self, job: Job, stimulus: Stimulus) -> None:
        """Raises IllegalMove, and then has changed nothing."""
        stage, attempt = job.stage, job.attempt
        self._change(job, stimulus)
        if job.stage is not stage and job.stage in WITHOUT_ATTEMPT:
            for mourner in self.mourners:
                mourner(job, attempt, stimulus)
        if backlog := self._backlogs.get(job.id.cluster):
            backlog.note(job)
            self._top_up(job.id.cluster)
        for follower in self.followers:
            follower(job, stimulus)

    def _top_up(self, cluster: int) -> None:
        """In the commit that makes room, so a cluster with latent jobs always has one in the queue."""
        backlog = self._backlogs[cluster]
        while job := backlog.next_due(self.ad):
            self._change(job, Stimulus(Cause.MATERIALIZE))
            backlog.note(job)
        if backlog.is_empty:
            del self._backlogs[cluster]

    def _change(self, job: Job, stimulus: Stimulus) -> None:
        now = time.time()
        change = decide(job.stage, self.ad(job.id), stimulus, int(now))
        self._measured.pop(job.id, None)
        self._count(job, -1)
        job.stage = change.stage
        if job.stage in WITHOUT_ATTEMPT:
            job.attempt = None
        elif job.attempt and job.attempt.stop is None:
            job.attempt.stop, job.attempt.signal = change.stop, change.signal
        text = ad_to_text(change.ad.own())
        self._record(job, change.ad, text, now, change.events)
        self._tables.update(job, change.ad, text, self._events.last if job.stage in FINAL else None)
        self._enter(job, change.ad)

    def _record(
        self, job: Job, ad: ClassAd, text: str, now: float, events: list[tuple[str, dict[str, Any]]]
    ) -> None:
        for event_type, details in events:
            self._events.append(
                job.id, text, ad.get_str("User"), self._files.log_path(ad), event_type, now, details
            )

    def _count(self, job: Job, step: int) -> None:
        if job.stage in LATENT:
            self._latent += step
        else:
            self.counts[STATUS[job.stage]] += step

    def _enter(self, job: Job, ad: ClassAd) -> None:
        cluster = self._clusters.setdefault(job.id.cluster, {})
        if job.stage in FINAL:
            del cluster[job.id.proc]
            self.by_user[ad.get_str("User")] -= 1
            if not cluster:
                del self._clusters[job.id.cluster]
                self._files.drop_inputs(ad)
        else:
            if job.id.proc not in cluster:
                cluster[job.id.proc] = job
                self.by_user[ad.get_str("User")] += 1
            self._count(job, 1)
        for observer in self.observers:
            observer(job, ad)


def _first_stage(ad: ClassAd) -> Stage:
    if ad.get("JobStatus") == JobStatus.HELD:
        return Stage.LATENT_HELD if is_limited(ad) else Stage.HELD
    return Stage.LATENT if is_limited(ad) else Stage.IDLE
