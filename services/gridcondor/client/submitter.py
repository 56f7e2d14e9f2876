"""Queueing a file's jobs in one transaction: all of them or none, and once only."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.client.job_file import JobFile
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.common.renumbering import RENUMBER, renumber
from gridcondor.messages.common import Ad, Ads, InvalidJob, UnknownTransaction
from gridcondor.messages.scheduler import (
    AbortTransaction,
    AddJobs,
    BeginTransaction,
    CommitTransaction,
    ExtendTransaction,
    NewCluster,
    Submit,
    Submitted,
)
from gridcontainer.client import BadFile, Client
from gridcontainer.soap import Fault, InvalidRequest

T = TypeVar("T")

_LEASE_SECONDS = 300
_RESTARTS_SURVIVED = 3
# Escaping as JSON and then as XML may multiply this by six, and a message may hold 64 MiB.
_BATCH_CHARACTERS = 2**20
_CHARACTERS_OF_MARKUP = 200


class Submitter:
    def __init__(
        self, pool: Pool, file: JobFile, *, spool: bool | None, submission_id: str | None = None
    ) -> None:
        self.spooled = pool.client.home is None if spool is None else spool
        self.cluster_id: int | None = None  # Known before the commit, whose outcome an interrupt may hide.
        self.jobs: list[ClassAd] = []
        self._pool, self._file = pool, file
        self._submission_id = submission_id or secrets.token_hex(16)

    def submit(self) -> Submitted:
        return self._submit(self._in_a_transaction)

    def submit_quickly(self) -> Submitted:
        """One job may take one call, and then an interrupt leaves `cluster_id` unknown."""
        return self._submit(
            self._at_once if self._file.is_one_plain_job and not self.spooled else self._in_a_transaction
        )

    def _submit(self, send: Callable[[], Submitted]) -> Submitted:
        self._file.warn_of_limitations(lambda: self._pool.is_embedded)
        try:
            submitted = send()
        except InvalidJob as fault:
            raise BadFile(f"{self._file.source}: {fault}") from None
        for warning in submitted.warnings:
            self._pool.warn(warning)
        if submitted.job_ids:
            self._take_id(int(submitted.job_ids[0].partition(".")[0]))
        return submitted

    def _at_once(self) -> Submitted:
        self.jobs = self._file.jobs()
        return self._pool.call(Submit(jobs=(Ad(text=self.jobs[0]),), submission_id=self._submission_id))

    def _in_a_transaction(self) -> Submitted:
        for _ in range(_RESTARTS_SURVIVED):
            with contextlib.suppress(UnknownTransaction):  # An open one does not outlive its container.
                return self._transact()
        return self._transact()

    def _transact(self) -> Submitted:
        transaction = self._pool.call(BeginTransaction(_LEASE_SECONDS, self._submission_id))
        try:
            if not transaction.committed and not transaction.prepared:
                self._stage(transaction.transaction_id)
            return self._pool.call(CommitTransaction(transaction.transaction_id))
        except BaseException:
            with contextlib.suppress(Fault):  # Then its lease ends it.
                self._pool.client.call(SCHEDULER, AbortTransaction(transaction.transaction_id))
            raise

    def _take_id(self, final: int) -> None:
        common = self.jobs[0].parent if self.jobs else None
        if common is not None and self.cluster_id and self.cluster_id != final:
            for ad in (common, *self.jobs) if RENUMBER in common else (common,):
                renumber(ad, self.cluster_id, final)
        self.cluster_id = final

    def _stage(self, transaction_id: str) -> None:
        keep_alive = _lease_keeper(self._pool.client, transaction_id)
        cluster_id = self.cluster_id = self._pool.call(NewCluster(transaction_id)).cluster_id
        jobs = self.jobs = self._file.jobs(cluster_id)
        files = []
        if self.spooled:
            from gridcondor.client.spool import upload_inputs

            files = upload_inputs(self._pool, jobs, keep_alive)
        common: Ad | None = Ad(text=jobs[0].parent)
        proc_id = 0
        # Files go first, so that each job finds its own already there.
        messages = [
            *(
                ((), batch)
                for batch in _batches((file, len(file.name) + _CHARACTERS_OF_MARKUP) for file in files)
            ),
            *((batch, ()) for batch in _batches(_with_sizes(jobs))),
        ]
        for series, described in messages:
            keep_alive()
            request = AddJobs(transaction_id, cluster_id, proc_id, common, (), self.spooled, described)
            self._add(request, series)
            common, proc_id = None, proc_id + sum(map(len, series))

    def _add(self, request: AddJobs, jobs: Sequence[Series]) -> None:
        if sum(map(len, jobs)) > 1:
            with contextlib.suppress(InvalidRequest):  # An older container takes one ad in each element.
                self._pool.call(replace(request, jobs=(Ads(text=list(jobs)),)))
                return
        self._pool.call(replace(request, jobs=tuple(Ad(text=ad.own()) for one in jobs for ad in one)))


def _lease_keeper(client: Client, transaction_id: str) -> Callable[[], None]:
    renewed = time.monotonic()

    def keep_alive() -> None:
        nonlocal renewed
        if time.monotonic() - renewed > _LEASE_SECONDS / 5:
            client.call(SCHEDULER, ExtendTransaction(transaction_id, _LEASE_SECONDS))
            renewed = time.monotonic()

    return keep_alive


def _with_sizes(jobs: Sequence[ClassAd]) -> Iterator[tuple[Series, int]]:
    for series in Series.among(jobs):
        sizes = [len(text) + _CHARACTERS_OF_MARKUP for text in series.texts()]
        if sum(sizes) <= _BATCH_CHARACTERS:
            yield series, sum(sizes)
        else:
            yield from zip(map(Series, series), sizes, strict=True)


def _batches(sized: Iterable[tuple[T, int]]) -> Iterator[tuple[T, ...]]:
    batch: list[T] = []
    size = 0
    for item, count in sized:
        if batch and size + count > _BATCH_CHARACTERS:
            yield tuple(batch)
            batch, size = [], 0
        batch.append(item)
        size += count
    if batch:
        yield tuple(batch)
