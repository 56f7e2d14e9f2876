"""Ending a transaction: its jobs are queued all or none, and then its steps are taken in order.

Those are several calls to the Scheduler. What they will be is stored before the first that changes the queue,
so a commit that is sent again, after a lost reply or a restart, finishes the work and gives the same answer.
"""

import contextlib
import json
import posixpath
import time
from dataclasses import dataclass, field

from gridcondor.birdbath._drafts import Draft, NewJob, Step, Verb
from gridcondor.birdbath._job_ads import for_scheduler, is_spooled, missing_files, placeholder, spool_folder
from gridcondor.birdbath._queue import OpenSpools, Queue
from gridcondor.birdbath._status import Incomplete
from gridcondor.birdbath._transactions import Key, Transaction, Transactions
from gridcondor.classad import ClassAd
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, FileInfo, InvalidJob, UnknownTransaction, WrongState
from gridcontainer.hosting import Port, Store, sliced
from gridcontainer.soap import Fault, Unavailable

REMEMBERED_SECONDS = 86_400
_MAX_REFUSALS = 20  # That a reply spells out.
_SCHEMA = [
    """
    CREATE TABLE birdbath_commits (
        owner TEXT NOT NULL,
        id INTEGER NOT NULL,
        time REAL NOT NULL,
        scheduler_id TEXT,
        steps TEXT NOT NULL,
        PRIMARY KEY (owner, id)
    );
    CREATE INDEX birdbath_commits_by_time ON birdbath_commits (time);
    CREATE TABLE birdbath_progress (
        owner TEXT NOT NULL,
        id INTEGER NOT NULL,
        taken INTEGER NOT NULL,
        refusals TEXT NOT NULL,
        PRIMARY KEY (owner, id)
    ) WITHOUT ROWID;
    CREATE TRIGGER birdbath_progress_goes_too AFTER DELETE ON birdbath_commits BEGIN
        DELETE FROM birdbath_progress WHERE owner = OLD.owner AND id = OLD.id;
    END
    """
]


@dataclass
class _Commit:
    scheduler_id: str | None  # None if there are no jobs to queue.
    steps: list[Step]
    taken: int = 0
    refusals: list[str] = field(default_factory=list)


class Commits:
    def __init__(self, store: Store, transactions: Transactions, spools: OpenSpools) -> None:
        store.migrate("birdbath_commits", _SCHEMA)
        self._store, self._transactions, self._spools = store, transactions, spools

    def has(self, key: Key) -> bool:
        return bool(self._store.value("SELECT 1 FROM birdbath_commits WHERE owner = ? AND id = ?", key))

    def _load(self, key: Key) -> _Commit | None:
        rows = self._store.read(
            "SELECT scheduler_id, steps, taken, refusals FROM birdbath_commits"
            " LEFT JOIN birdbath_progress USING (owner, id) WHERE owner = ? AND id = ?",
            key,
        )
        if not rows:
            return None
        scheduler_id, text, taken, refusals = rows[0]
        steps = [Step(Verb(verb), job_ids, reason) for verb, job_ids, reason in json.loads(text)]
        return _Commit(scheduler_id, steps, taken or 0, json.loads(refusals or "[]"))

    async def commit(self, key: Key, scheduler: Port) -> list[str]:
        """Returns the steps that were refused, unless there were no jobs for a success to speak of."""
        await self._store.committed()
        if (commit := self._load(key)) is None:
            commit = await self._prepare(await self._transactions.renewed(key, scheduler), scheduler)
        if commit.scheduler_id:
            await scheduler.call(messages.CommitTransaction(commit.scheduler_id))
        self._transactions.forget(key)
        for step in commit.steps[commit.taken :]:
            refusals = await self._take(step, scheduler)
            commit.taken, commit.refusals = commit.taken + 1, (commit.refusals + refusals)[:_MAX_REFUSALS]
            progress = (*key, commit.taken, json.dumps(commit.refusals))
            self._store.write("INSERT OR REPLACE INTO birdbath_progress VALUES (?, ?, ?, ?)", progress)
        if commit.refusals and not commit.scheduler_id:
            raise WrongState("; ".join(commit.refusals))
        return commit.refusals

    async def _take(self, step: Step, scheduler: Port) -> list[str]:
        try:
            return await Queue(scheduler, self._spools).take(step)
        except Unavailable:
            raise
        except Fault as fault:
            return [f"cannot {step.verb} job {step.job_ids[0]}: {fault.description}"]

    async def _prepare(self, transaction: Transaction, scheduler: Port) -> _Commit:
        draft = transaction.draft
        jobs = list(draft.submitted())
        async for job in sliced(jobs):
            await _verify(job)
        requests = [
            await _adding(transaction.scheduler_id, one)
            for one in map(_queued, draft.clusters.values())
            if one
        ]
        for job in jobs:
            for file in job.files.values():
                await file.upload(scheduler)
        for request in requests:
            sealed_before, draft.sealed = draft.sealed, True
            try:
                await scheduler.call(request)
            except Fault as fault:
                draft.sealed = sealed_before or not fault.blames_sender  # What it refuses, it does not keep.
                raise
        commit = _Commit(transaction.scheduler_id if jobs else None, [*_tidying(draft), *draft.steps])
        now = time.time()
        self._store.write("DELETE FROM birdbath_commits WHERE time < ?", (now - REMEMBERED_SECONDS,))
        self._store.write(
            "INSERT INTO birdbath_commits VALUES (?, ?, ?, ?, ?)",
            (*transaction.key, now, commit.scheduler_id, json.dumps(commit.steps)),
        )
        self._spools.open(job.id for job in jobs if not job.closed)
        await self._store.committed()
        if not jobs:
            with contextlib.suppress(Fault):  # Its lease ends by itself.
                await scheduler.call(messages.AbortTransaction(transaction.scheduler_id))
        return commit

    async def abort(self, key: Key, scheduler: Port) -> None:
        transaction = self._transactions.find(key)
        with contextlib.suppress(UnknownTransaction):
            await scheduler.call(messages.AbortTransaction(transaction.scheduler_id))
        self._transactions.forget(key)
        if transaction.draft.sealed:
            self._store.write("DELETE FROM birdbath_commits WHERE owner = ? AND id = ?", key)
            self._spools.close(job.id for job in transaction.draft.submitted())


async def _verify(job: NewJob) -> None:
    if job.ad and (missing := missing_files(job.ad, job.files)):
        raise Incomplete(f"job {job.id} needs the file {missing[0]}, which has not been declared")
    for file in job.files.values():
        await file.verify()


def _queued(cluster: list[NewJob]) -> list[NewJob]:
    """The Scheduler leaves no gaps in a cluster, so only dropped jobs at its end can be left out."""
    return cluster[: max((job.id.proc + 1 for job in cluster if job.live_ad), default=0)]


def _tidying(draft: Draft) -> list[Step]:
    dropped = [str(job.id) for jobs in draft.clusters.values() for job in _queued(jobs) if not job.live_ad]
    return [Step(Verb.REMOVE, dropped, "dropped before its transaction was committed")] if dropped else []


async def _adding(transaction_id: str, cluster: list[NewJob]) -> messages.AddJobs:
    by_kind = {is_spooled(job.live_ad, job.files): job.id for job in cluster if job.live_ad}
    if len(by_kind) > 1:
        raise InvalidJob(
            f"job {by_kind[True]} runs from the spool and job {by_kind[False]} from its Iwd;"
            " they need a cluster each"
        )
    (spooled,) = by_kind

    def ad_of(job: NewJob) -> ClassAd:
        if job.live_ad:
            return for_scheduler(job.id, job.live_ad, job.files)
        return placeholder(job.id, spooled=spooled)

    files = tuple(
        FileInfo(posixpath.join(spool_folder(job.id), file.name), file.size, file.sha256)
        for job in cluster
        if job.live_ad
        for file in job.files.values()
    )
    ads = tuple([Ad(text=ad_of(job)) async for job in sliced(cluster)])
    return messages.AddJobs(transaction_id, cluster[0].id.cluster, jobs=ads, spool=spooled, files=files)
