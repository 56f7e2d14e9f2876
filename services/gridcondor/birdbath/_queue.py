"""The queue as BirdBath's clients expect it.

The Scheduler moves a finished job to its history at once. Here a job stays in view while its spool is open,
and a transaction sees its own new jobs and what it has asked for the others.
"""

import itertools
from collections.abc import AsyncIterator, Callable, Collection, Iterable

from gridcondor.birdbath._drafts import Draft, Step, Verb
from gridcondor.birdbath._job_ads import for_client, wants_to_stay
from gridcondor.classad import ClassAd, Expr
from gridcondor.common.job_ids import JobId
from gridcondor.common.pages import each_ad
from gridcondor.common.renumbering import PROVISIONAL
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import AdAttribute, JobStatus, UnknownJob, WrongState
from gridcontainer.hosting import Port, Store, sliced

_IDS_PER_QUERY = 500
_SCHEMA = [
    """
    CREATE TABLE birdbath_open_spools (
        cluster INTEGER NOT NULL, proc INTEGER NOT NULL, PRIMARY KEY (cluster, proc)
    ) WITHOUT ROWID
    """
]
_FINISHED = (JobStatus.COMPLETED, JobStatus.REMOVED)


class OpenSpools:
    def __init__(self, store: Store) -> None:
        store.migrate("birdbath_spools", _SCHEMA)
        self._store = store

    def open(self, job_ids: Iterable[JobId]) -> None:
        self._store.write_many("INSERT OR IGNORE INTO birdbath_open_spools VALUES (?, ?)", job_ids)

    def close(self, job_ids: Iterable[JobId]) -> None:
        self._store.write_many("DELETE FROM birdbath_open_spools WHERE cluster = ? AND proc = ?", job_ids)

    def __contains__(self, job_id: JobId) -> bool:
        sql = "SELECT 1 FROM birdbath_open_spools WHERE cluster = ? AND proc = ?"
        return bool(self._store.value(sql, job_id))

    def has_cluster(self, cluster: int) -> bool:
        return bool(
            self._store.value("SELECT 1 FROM birdbath_open_spools WHERE cluster = ? LIMIT 1", (cluster,))
        )

    def clusters_after(self, cluster: int) -> list[int]:
        sql = "SELECT DISTINCT cluster FROM birdbath_open_spools WHERE cluster > ? ORDER BY cluster LIMIT ?"
        return [one for (one,) in self._store.read(sql, (cluster, _IDS_PER_QUERY))]

    async def drop_forgotten(self, scheduler: Port, is_being_made: Callable[[int], bool]) -> None:
        """Those of jobs that have gone from the history too, or never reached the queue."""
        clusters = [0]
        while clusters := self.clusters_after(clusters[-1]):
            if not (made := tuple(str(one) for one in clusters if not is_being_made(one))):
                continue
            known = set()
            for query in messages.QueryJobs, messages.QueryHistory:  # In this order, none slips between.
                async for job in each_ad(scheduler, query(made, None, ("ClusterId", PROVISIONAL))):
                    known |= {job.get_int("ClusterId"), job.get_int(PROVISIONAL)}
            if gone := [(int(one),) for one in made if int(one) not in known]:
                self._store.write_many("DELETE FROM birdbath_open_spools WHERE cluster = ?", gone)


def id_of(job: ClassAd) -> JobId:
    return JobId(job.get_int("ClusterId"), job.get_int("ProcId"))


def check_move(verb: Verb, job: ClassAd) -> None:
    status = job.get_int("JobStatus")
    if verb is Verb.RELEASE and status != JobStatus.HELD:
        raise WrongState(f"job {id_of(job)} is not held")
    if verb is Verb.HOLD and status in (JobStatus.HELD, *_FINISHED):
        raise WrongState(f"job {id_of(job)} is {JobStatus(status).name.lower()} already")


def _foreseen(job: ClassAd, steps: Iterable[Step]) -> ClassAd | None:
    for verb, _, reason in steps:
        finished = job.get_int("JobStatus") in _FINISHED
        if verb is Verb.REMOVE or (verb is Verb.CLOSE and finished):
            return None
        if verb is Verb.CLOSE:
            job["FilesRetrieved"] = True
        elif verb is Verb.HOLD and not finished:
            job.update(JobStatus=JobStatus.HELD, HoldReason=reason or "")
        elif not finished:
            job["JobStatus"] = JobStatus.IDLE
            job.pop("HoldReason", None)
    return job


class Queue:
    """One caller's view, from inside a transaction if there is a draft."""

    def __init__(self, scheduler: Port, spools: OpenSpools, draft: Draft | None = None) -> None:
        self._scheduler, self._spools, self._draft = scheduler, spools, draft
        self._steps = draft.steps_by_job if draft else {}

    async def job(self, job_id: JobId) -> ClassAd:
        if self._draft and job_id.cluster in self._draft.clusters:
            return self._draft.preview(self._draft.job(job_id))
        if not (found := await self.jobs([str(job_id)])):
            raise UnknownJob(f"there is no job {job_id} in the queue")
        return found[0]

    async def jobs(self, ids: Collection[str]) -> list[ClassAd]:
        """Of those that are committed. An id is a job's or a whole cluster's."""
        found = {id_of(job): job async for job in self._queued(tuple(ids))}
        # The queue comes first, so a job that finishes between the two questions is not missed.
        if others := tuple(one for one in ids if self._may_have_stayed(one, found)):
            found |= {id_of(job): job async for job in self._staying(others)}
        seen = (_foreseen(job, self._steps.get(job_id, ())) for job_id, job in sorted(found.items()))
        return [job for job in seen if job is not None]

    def _may_have_stayed(self, text: str, queued: Collection[JobId]) -> bool:
        job_id = JobId.parse(text)
        if "." in text:
            return job_id not in queued and job_id in self._spools
        return self._spools.has_cluster(job_id.cluster)

    async def matching(self, constraint: Expr) -> AsyncIterator[ClassAd]:
        """A job that finishes meanwhile may come twice, the later ad last."""
        async for job in self._committed(str(constraint)):
            if id_of(job) not in self._steps:
                yield job
        steered = map(str, self._steps)
        while ids := list(itertools.islice(steered, _IDS_PER_QUERY)):
            async for job in sliced(await self.jobs(ids)):
                if constraint.is_true(job):
                    yield job
        if self._draft:
            async for job in sliced(map(self._draft.preview, self._draft.submitted())):
                if constraint.is_true(job):
                    yield job

    async def _committed(self, constraint: str) -> AsyncIterator[ClassAd]:
        renumbered = set()
        async for job in self._queued((), constraint):
            first_id = JobId(job.get_int(PROVISIONAL), job.get_int("ProcId"))
            if first_id.cluster and first_id != id_of(job) and first_id in self._spools:
                renumbered.add(first_id)
            else:
                yield job
        # Its client knows such a job by the id that it was given. Asking by that also checks the ad's claim.
        given = map(str, {one.cluster for one in renumbered})
        while ids := tuple(itertools.islice(given, _IDS_PER_QUERY)):
            async for job in self._queued(ids, constraint):
                if id_of(job) in renumbered:
                    yield job
        clusters = [0]
        while clusters := self._spools.clusters_after(clusters[-1]):
            async for job in self._staying(tuple(map(str, clusters)), constraint):
                yield job

    async def _queued(self, ids: tuple[str, ...], constraint: str | None = None) -> AsyncIterator[ClassAd]:
        async for job in each_ad(self._scheduler, messages.QueryJobs(ids, constraint)):
            yield for_client(job)

    async def _staying(self, ids: tuple[str, ...], constraint: str | None = None) -> AsyncIterator[ClassAd]:
        async for job in each_ad(self._scheduler, messages.QueryHistory(ids, constraint)):
            if id_of(job) not in self._spools:
                continue
            if wants_to_stay(job := for_client(job)):
                yield job
            else:
                self._spools.close([id_of(job)])

    async def take(self, step: Step) -> list[str]:
        """Returns why any of its jobs could not be steered so."""
        ids = tuple(step.job_ids)
        if step.verb in (Verb.HOLD, Verb.RELEASE):
            request = messages.HoldJobs if step.verb is Verb.HOLD else messages.ReleaseJobs
            acted = await self._scheduler.call(request(ids, reason=step.reason))
            return [f"cannot {step.verb} job {one.job_id}: {one.reason}" for one in acted.refusals]
        # These two refuse only a job that has finished, and for that one closing the spool does it all.
        if step.verb is Verb.REMOVE:
            await self._scheduler.call(messages.RemoveJobs(ids, reason=step.reason))
        elif [job async for job in self._queued(ids)]:
            await self._scheduler.call(
                messages.EditJobs(ids, attributes=(AdAttribute.of("FilesRetrieved", True),))
            )
        self._spools.close(map(JobId.parse, ids))
        return []
