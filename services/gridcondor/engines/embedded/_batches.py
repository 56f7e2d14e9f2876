"""Jobs enter the queue in batches, at a submit and at a restart, and most are never looked at singly."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.common.job_ids import JobId
from gridcondor.common.references import agree_on
from gridcondor.engines.embedded._stages import Stage


class Batch(NamedTuple):
    """Consecutive jobs of a cluster that are in one stage, and have the same attributes."""

    cluster: int
    procs: range
    stage: Stage
    ads: Series

    @property
    def first(self) -> JobId:
        return JobId(self.cluster, self.procs.start)

    @property
    def ad(self) -> ClassAd:
        """The first job's."""
        return self.ads.first

    def singly(self) -> Iterator["Batch"]:
        for proc, ad in zip(self.procs, self.ads, strict=True):
            yield Batch(self.cluster, range(proc, proc + 1), self.stage, Series(ad))

    def agreeing_on(self, keys: Iterable[str]) -> Iterable["Batch"]:
        """In parts, in each of which the first job has these lower-cased attributes as all the rest do."""
        return (self,) if agree_on(self.ads, keys) else self.singly()
