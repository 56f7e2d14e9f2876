"""How a ManagedJob stands. Its staging comes before its jobs run, and after they have left the queue."""

import re
from collections.abc import Callable, Iterable, Sequence

from gridcondor.classad import ClassAd
from gridcondor.client.holds import held_for_good
from gridcondor.client.jobs import ID_ATTRIBUTES, clusters_of, is_active
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.messages.common import job_id_of
from gridcondor.messages.gram import (
    FACTORY,
    FILES_WITH,
    MANAGED_JOB,
    UNRELEASED,
    GramState,
    PartPage,
    PartStatus,
    QueryManagedJob,
    SurveyManagedJobs,
)
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.client import LONGEST_WAIT_SECONDS
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault, NotAuthorized

BEFORE_THE_QUEUE = (GramState.UNSUBMITTED, GramState.STAGE_IN)
AFTER_THE_QUEUE = (GramState.STAGE_OUT, GramState.CLEAN_UP)

_HANDLE = re.compile(r"gsh://\w+/ManagedJob/\w+")  # A job's owner may have written anything in its ad.


class Managed:
    def __init__(self, pool: Pool, handle: str) -> None:
        self._pool, self.handle = pool, handle
        self.parts: dict[int, PartStatus] = {}
        self._version = -1
        self.refresh()

    @classmethod
    def of(cls, pool: Pool, ids: Sequence[str]) -> list["Managed"]:
        """Those that these jobs belong to. The first job of a cluster speaks for it."""
        firsts, handles = {f"{cluster}.0" for cluster in clusters_of(ids)}, []
        for query in QueryJobs, QueryHistory:
            if firsts:
                jobs = list(pool.ads(query(tuple(firsts), projections=(*ID_ATTRIBUTES, MANAGED_JOB))))
                firsts.difference_update(map(job_id_of, jobs))
                handles += [job.get_str(MANAGED_JOB) for job in jobs]
        return cls.at(pool, handles)

    @classmethod
    def under_way(cls, pool: Pool) -> list["Managed"]:
        """The caller's, even if their jobs have left the queue."""
        if SCHEDULER in pool.client.aliases:
            return []
        try:
            survey = pool.client.call(FACTORY, SurveyManagedJobs())
        except Fault:  # A container need not have a factory.
            return []
        return cls.at(pool, (one.handle for one in survey.jobs))

    @classmethod
    def at(cls, pool: Pool, handles: Iterable[str]) -> list["Managed"]:
        """Those that still exist, and that the caller may see."""
        found = []
        for handle in filter(_HANDLE.fullmatch, dict.fromkeys(handles)):
            try:
                found.append(cls(pool, handle))
            except (ogsi.NoReferencesAvailable, NotAuthorized):
                continue
        return found

    def refresh(self) -> None:
        self._take(self._pool.call(QueryManagedJob(self._version), self.handle))

    def _take(self, page: PartPage) -> None:
        self.status, self._version = page.status, page.version
        self.parts |= {part.number: part for part in page.parts}

    def _until(self, reached: Callable[[PartStatus], bool]) -> None:
        def ask(seconds: float) -> PartPage:
            return self._pool.client.call(self.handle, QueryManagedJob(self._version, seconds))

        self.refresh()
        while not all(part.state.has_ended or reached(part) for part in self.parts.values()):
            self._take(self._pool.polling(ask, LONGEST_WAIT_SECONDS))

    def until_staged(self) -> None:
        self._until(
            lambda part: part.holding or not (part.state in BEFORE_THE_QUEUE or part.detail == UNRELEASED)
        )

    def until_at_rest(self) -> None:
        """It has ended, or cannot go on without its owner."""
        self._until(
            lambda part: (
                part.holding or bool(part.detail and held_for_good(self._pool, [str(part.cluster_id)]))
            )
        )

    def until_ended(self) -> None:
        self._until(lambda part: False)

    def clusters(self) -> list[str]:
        return [str(part.cluster_id) for part in self.parts.values() if part.cluster_id]


def fetchable(pool: Pool, jobs: Sequence[ClassAd]) -> tuple[list[ClassAd], list[str]]:
    """The jobs to fetch, and the ids of those whose outputs are yet to come.

    The outputs that a ManagedJob keeps are those of all its jobs, so one of them stands for the rest.
    """
    staging = {
        part.cluster_id
        for managed in Managed.at(pool, (job.get_str(MANAGED_JOB) for job in jobs))
        for part in managed.parts.values()
        if not (part.state.has_ended or part.state is GramState.CLEAN_UP)
    }
    ready: dict[str, ClassAd] = {}
    unfinished = []
    for job in jobs:
        if is_active(job) or job.get_int("ClusterId") in staging:
            unfinished.append(job_id_of(job))
        else:
            ready.setdefault(job.get_str(FILES_WITH) or job_id_of(job), job)
    return list(ready.values()), unfinished
