"""The jobs of a cluster that max_materialize or max_idle keeps out of the queue. No I/O."""

from collections import deque
from collections.abc import Callable, Iterable

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import is_parallel
from gridcondor.engines.embedded._stages import FINAL, LATENT, STATUS
from gridcondor.engines.embedded._tables import Job
from gridcondor.messages.common import JobStatus

_LIMITS = ("JobMaterializeLimit", "JobMaterializeMaxIdle")
_LIMIT_KEYS = frozenset(map(str.lower, _LIMITS))


def is_limited(ad: ClassAd) -> bool:
    return ad.has_any(_LIMIT_KEYS) and not is_parallel(ad)  # A gang is one job.


class Backlog:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._waiting: deque[Job] = deque()
        self._queued: set[JobId] = set()
        self._not_running: set[JobId] = set()
        for job in jobs:
            if job.stage in LATENT:
                self._waiting.append(job)
            self.note(job)

    def note(self, job: Job) -> None:
        self._queued.discard(job.id)
        self._not_running.discard(job.id)
        if job.stage not in LATENT and job.stage not in FINAL:
            self._queued.add(job.id)
            if STATUS[job.stage] is not JobStatus.RUNNING:
                self._not_running.add(job.id)
        while self._waiting and self._waiting[0].stage not in LATENT:
            self._waiting.popleft()

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def next_due(self, ad_of: Callable[[JobId], ClassAd]) -> Job | None:
        """The limits are the next job's own, so an edit changes them. Each allows at least one job."""
        if self.is_empty:
            return None
        ad = ad_of(self._waiting[0].id)
        counted = zip((self._queued, self._not_running), _LIMITS, strict=True)
        full = any(jobs and len(jobs) >= ad.get_int(limit, 2**62) for jobs, limit in counted)
        return None if full else self._waiting[0]
