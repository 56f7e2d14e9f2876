"""The queue. Every change to a job goes through `apply`, which writes its row and its events as one."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import PARALLEL_KEYS
from gridcondor.common.references import agree_on
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._backlog import Backlog, is_limited
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._effects import FIRST_EVENT_KEYS, first_events, measured
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._stages import FINAL, LATENT, STATUS, WITHOUT_ATTEMPT, Cause, Stage, Stimulus
from gridcondor.engines.embedded._states import decide
from gridcondor.engines.embedded._tables import Attempt, Job, JobTables
from gridcondor.engines.events import JobEventLog
from gridcondor.engines.files import LOG_KEYS
from gridcondor.messages.common import MATERIALIZED, JobStatus, ad_to_text

_STAGE_KEYS = ("jobstatus", *PARALLEL_KEYS)
_EVENT_KEYS = ("user", *FIRST_EVENT_KEYS, *LOG_KEYS)


class JobQueue:
    def __init__(self, tables: JobTables, events: JobEventLog, files: FilesWithInputs) -> None:
        self._tables, self._events, self._files = tables, events, files
        # A job is only its stage until someone asks for it, so a long queue is few objects.
        self._clusters: dict[int, dict[int, Job | Stage]] = {}
        self._backlogs: dict[int, Backlog] = {}
        self._measured: dict[JobId, ClassAd] = {}  # Ads that are ahead of their rows.
        self._latent = 0
        self.counts: Counter[JobStatus] = Counter()  # Of all but the latent.
        self.by_user: Counter[str] = Counter()
        self.greeters: list[Callable[[Batch], None]] = []  # Told of jobs that enter it with no attempt.
        self.observers: list[Callable[[Job, ClassAd], None]] = []  # Told of the rest, and of each change.
        self.followers: list[Callable[[Job, Stimulus], None]] = []  # Told last, so they may move jobs.
        # Told before those, when a job's attempt has ended, or it has been held or removed without one.
        self.mourners: list[Callable[[Job, Attempt | None, Stimulus], None]] = []

    def load(self) -> None:
        limited = set()
        for batch, attempt in self._tables.batches():
            if batch.stage in WITHOUT_ATTEMPT:
                self._take_in(batch)
            else:
                self._enter(Job(batch.first, batch.stage, attempt), batch.ad)
            if batch.stage in LATENT:
                limited.add(batch.cluster)
        self._backlogs = {cluster: Backlog(self.jobs(cluster)) for cluster in limited}

    def __len__(self) -> int:
        return self.counts.total() + self._latent

    def has_cluster(self, cluster: int) -> bool:
        return cluster in self._clusters

    def get(self, job_id: JobId) -> Job | None:
        jobs = self._clusters.get(job_id.cluster, {})
        if isinstance(job := jobs.get(job_id.proc), Stage):
            job = jobs[job_id.proc] = Job(job_id, job)
        return job

    def ad(self, job_id: JobId) -> ClassAd:
        """Of a queued or a finished job. A change makes a new ad, so this one may be kept and shared."""
        return self._measured[job_id] if job_id in self._measured else self._tables.ads[job_id]

    def with_usage(self, job_id: JobId, stored: ClassAd) -> ClassAd:
        return self._measured.get(job_id, stored)

    def measure(self, job: Job, usage: ClassAd) -> None:
        """Usage is not worth a commit of its own: it is stored with the job's next change."""
        self._measured[job.id] = measured(self.ad(job.id), usage)

    def note(self, job: Job, stimulus: Stimulus) -> None:
        """Nor are attributes that a restart would find out anew."""
        self._measured[job.id] = ad = self.ad(job.id).copy()
        ad.update(stimulus.attributes)

    def jobs(self, cluster: int | None = None) -> Iterator[Job]:
        for one in sorted(self._clusters) if cluster is None else [cluster]:
            jobs = self._clusters.get(one, {})
            for proc, job in jobs.items():
                if isinstance(job, Stage):
                    job = jobs[proc] = Job(JobId(one, proc), job)
                yield job

    def attempted(self) -> list[Job]:
        """Those of the jobs that are past waiting."""
        known = (job for one in sorted(self._clusters) for job in self._clusters[one].values())
        return [job for job in known if type(job) is Job and job.stage not in WITHOUT_ATTEMPT]

    def each(self, batch: Batch) -> Iterator[tuple[Job, ClassAd]]:
        """For a greeter that must deal with the jobs one by one."""
        for proc, ad in zip(batch.procs, batch.ads, strict=True):
            job = self.get(JobId(batch.cluster, proc))
            assert job
            yield job, ad

    def add(self, cluster: StagedCluster) -> list[Batch]:
        assert cluster.common is not None
        now = time.time()
        cluster.common.update(QDate=int(now), EnteredCurrentStatus=int(now))
        batches = list(_batches_of(cluster))
        texts = self._tables.insert(cluster, batches)
        self._files.keep_inputs(cluster)
        for batch in batches:
            for part in () if batch.stage in LATENT else batch.agreeing_on(_EVENT_KEYS):
                own = texts[part.procs.start : part.procs.stop]
                self._record(part.first, part.ad, own, now, first_events(part.ad))
            self._take_in(batch)
        if any(batch.stage in LATENT for batch in batches):
            self._backlogs[cluster.id] = Backlog(self.jobs(cluster.id))
            self._top_up(cluster.id)
        return batches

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
        self._count(job.stage, -1)
        job.stage = change.stage
        if job.stage in WITHOUT_ATTEMPT:
            job.attempt = None
        elif job.attempt and job.attempt.stop is None:
            job.attempt.stop, job.attempt.signal = change.stop, change.signal
        text = ad_to_text(change.ad.own())
        self._record(job.id, change.ad, [text], now, change.events)
        self._tables.update(job, change.ad, text, self._events.last if job.stage in FINAL else None)
        self._enter(job, change.ad)

    def _record(
        self,
        first: JobId,
        ad: ClassAd,
        texts: list[str],
        now: float,
        events: list[tuple[str, dict[str, Any]]],
    ) -> None:
        if events:
            self._events.append_for_each(
                first, texts, ad.get_str("User"), self._files.log_path(ad), now, events
            )

    def _count(self, stage: Stage, step: int) -> None:
        if stage in LATENT:
            self._latent += step
        else:
            self.counts[STATUS[stage]] += step

    def _take_in(self, batch: Batch) -> None:
        self._clusters.setdefault(batch.cluster, {}).update(dict.fromkeys(batch.procs, batch.stage))
        self.by_user[batch.ad.get_str("User")] += len(batch.procs)
        self._count(batch.stage, len(batch.procs))
        for greeter in self.greeters:
            greeter(batch)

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
            self._count(job.stage, 1)
        for observer in self.observers:
            observer(job, ad)


def _batches_of(cluster: StagedCluster) -> Iterator[Batch]:
    start = 0
    for series in Series.among(cluster.jobs):
        for ads in [series] if agree_on(series, _STAGE_KEYS) else map(Series, series):
            if (stage := _first_stage(ads.first)) in LATENT:
                ads.first[MATERIALIZED] = False
            yield Batch(cluster.id, range(start, start := start + len(ads)), stage, ads)


def _first_stage(ad: ClassAd) -> Stage:
    if ad.get("JobStatus") == JobStatus.HELD:
        return Stage.LATENT_HELD if is_limited(ad) else Stage.HELD
    return Stage.LATENT if is_limited(ad) else Stage.IDLE
