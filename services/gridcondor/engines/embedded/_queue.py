"""The queue. Every change to a job goes through `apply`, which writes its row and its events as one."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._states import FINAL, STATUS, WITHOUT_ATTEMPT, Stage, Stimulus, decide
from gridcondor.engines.embedded._tables import Job, JobTables
from gridcondor.engines.events import JobEventLog
from gridcondor.machine import HOST
from gridcondor.messages.common import JobStatus, ad_to_text

_NOTES = {"LogNotes": "SubmitEventNotes", "UserNotes": "SubmitEventUserNotes"}


class JobQueue:
    def __init__(self, tables: JobTables, events: JobEventLog, files: FilesWithInputs) -> None:
        self._tables, self._events, self._files = tables, events, files
        self._clusters: dict[int, dict[int, Job]] = {}
        self.counts: Counter[JobStatus] = Counter()
        self.observers: list[Callable[[Job, ClassAd], None]] = []

    def load(self) -> None:
        for job, ad in self._tables.queued(Selection(())):
            self._enter(job, ad)

    def __len__(self) -> int:
        return self.counts.total()

    def has_cluster(self, cluster: int) -> bool:
        return cluster in self._clusters

    def get(self, job_id: JobId) -> Job | None:
        return self._clusters.get(job_id.cluster, {}).get(job_id.proc)

    def ad(self, job_id: JobId) -> ClassAd:
        """Of a queued or a finished job. A change makes a new ad, so this one may be kept and shared."""
        return self._tables.ads[job_id]

    def jobs(self, cluster: int | None = None) -> Iterator[Job]:
        for one in sorted(self._clusters) if cluster is None else [cluster]:
            yield from self._clusters.get(one, {}).values()

    def add(self, cluster: StagedCluster) -> None:
        assert cluster.common is not None
        now = time.time()
        cluster.common.update(QDate=int(now), EnteredCurrentStatus=int(now))
        jobs = [
            Job(JobId(cluster.id, proc), Stage.HELD if ad.get("JobStatus") == JobStatus.HELD else Stage.IDLE)
            for proc, ad in enumerate(cluster.jobs)
        ]
        texts = self._tables.insert(cluster, jobs)
        self._files.keep_inputs(cluster)
        for job, ad, text in zip(jobs, cluster.jobs, texts, strict=True):
            notes = {name: note for name, source in _NOTES.items() if (note := ad.get_str(source))}
            events: list[tuple[str, dict[str, Any]]] = [("Submit", {"SubmitHost": f"<{HOST}>", **notes})]
            if job.stage is Stage.HELD:
                events.append(("Held", {name: ad[name] for name in ("HoldReason", "HoldReasonCode")}))
            self._record(job, ad, text, now, events)
            self._enter(job, ad)

    def apply(self, job: Job, stimulus: Stimulus) -> None:
        """Raises IllegalMove, and then has changed nothing."""
        now = time.time()
        change = decide(job.stage, self.ad(job.id), stimulus, int(now))
        self.counts[STATUS[job.stage]] -= 1
        job.stage = change.stage
        if job.stage in WITHOUT_ATTEMPT:
            job.attempt = None
        elif job.attempt and job.attempt.stop is None:
            job.attempt.stop = change.stop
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

    def _enter(self, job: Job, ad: ClassAd) -> None:
        cluster = self._clusters.setdefault(job.id.cluster, {})
        if job.stage in FINAL:
            del cluster[job.id.proc]
            if not cluster:
                del self._clusters[job.id.cluster]
                self._files.drop_inputs(ad)
        else:
            cluster[job.id.proc] = job
            self.counts[STATUS[job.stage]] += 1
        for observer in self.observers:
            observer(job, ad)
