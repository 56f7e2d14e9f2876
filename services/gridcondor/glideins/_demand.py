"""What the idle jobs of a queue would take of a group's glide-ins."""

import time
from collections import Counter

from gridcondor.classad import ClassAd, unparse
from gridcondor.common.grid import ROUTED_TO
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.resources import emptied
from gridcondor.glideins._supply import cpus_wanted
from gridcondor.messages.common import AdFormat, job_id_of
from gridcondor.messages.glideins import AD_TYPE, StartGlideins
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.hosting import Port

_MOST_JOBS = 5000  # From the head of the queue.
_MOST_KINDS = 200
_REMEMBERED_SECONDS = 30  # A job may be edited.
_KIND = ("ClusterId", "Requirements", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs")
_WANTING_A_WORKER = " && ".join(
    (
        "JobStatus == 1 && !member(JobUniverse, {7, 9, 12})",
        *(f"{name} =?= undefined" for name in (AD_TYPE, HOSTED_BY, ROUTED_TO)),
    )
)


class Demand:
    """Jobs of one cluster that ask for the same are judged by the first of them."""

    def __init__(self, terms: StartGlideins) -> None:
        self._terms = terms
        self._sample: ClassAd | None = None
        self._verdicts: dict[tuple[str, ...], int] = {}
        self._judged = 0.0

    def learn(self, slot: ClassAd) -> None:
        if self._sample is None:
            self._verdicts = {}
        self._sample = emptied([slot])[0][1]

    async def cpus(self, scheduler: Port) -> int:
        terms = self._terms
        if time.monotonic() - self._judged > _REMEMBERED_SECONDS:
            self._verdicts, self._judged = {}, time.monotonic()
        query = QueryJobs(
            (), _WANTING_A_WORKER, ("ProcId", *_KIND), AdFormat.JSON, _MOST_JOBS, own=not terms.for_everyone
        )
        counts: Counter[tuple[str, ...]] = Counter()
        unknown: dict[str, tuple[str, ...]] = {}
        for job in (await scheduler.call(query)).parsed():
            counts[kind := tuple(unparse(job.get(name, "")) for name in _KIND)] += 1
            if counts[kind] == 1 and kind not in self._verdicts and len(unknown) < _MOST_KINDS:
                unknown[job_id_of(job)] = kind
        if unknown:
            for job in (await scheduler.call(QueryJobs(tuple(unknown), format=AdFormat.JSON))).parsed():
                wanted = cpus_wanted(job, self._sample, cpus=terms.cpus, memory=terms.memory)
                self._verdicts[unknown[job_id_of(job)]] = wanted
        return sum(count * self._verdicts.get(kind, 0) for kind, count in counts.items())
