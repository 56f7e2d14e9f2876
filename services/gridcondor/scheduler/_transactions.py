"""Staging jobs so that they are queued all or none, and once only.

An open transaction is in memory, and a restart aborts it. A prepared one is on disk too. A committed
one leaves a receipt, under its own id and under its submission id, that answers any repetition.
"""

import asyncio
import itertools
import json
import math
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.classad.series import Series
from gridcondor.common.ownership import user_named
from gridcondor.common.row_cache import RowCache
from gridcondor.engines import Engine, Promise, StagedCluster
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import (
    FileInfo,
    InvalidJob,
    JobStatus,
    UnknownFile,
    UnknownTransaction,
    WrongState,
    series_in,
)
from gridcondor.scheduler._admission import check_gang, cluster_ad, job_ads, may_be_parallel
from gridcondor.scheduler._census import Census
from gridcondor.scheduler._subscribers import Subscribers
from gridcondor.spool import Manifest, Spool
from gridcontainer.hosting import Quota, Service, sliced
from gridcontainer.messages.wsn import Subscribe
from gridcontainer.security import Caller
from gridcontainer.settings import BUILT_IN_ENGINE
from gridcontainer.soap import InvalidRequest, LimitExceeded

DEFAULT_LEASE_SECONDS = 300
LONGEST_LEASE_SECONDS = 86_400
MAX_TRANSACTIONS = 1000
MAX_PER_USER = 100
MAX_CLUSTERS = 100_000  # In one transaction.
MAX_FILES = 1_000_000  # In one cluster.
MAX_JOBS = 2_000_000  # Queued and staged together.

_SCHEMA = [
    """
    CREATE TABLE {prefix}prepared_transactions (
        id TEXT PRIMARY KEY,
        expires REAL NOT NULL,
        owner TEXT NOT NULL,
        submission_id TEXT,
        clusters TEXT NOT NULL
    );
    CREATE TABLE {prefix}receipts (
        kind TEXT NOT NULL,
        owner TEXT NOT NULL,
        id TEXT NOT NULL,
        receipt TEXT NOT NULL,
        PRIMARY KEY (kind, owner, id)
    ) WITHOUT ROWID
    """
]
_RECEIPTS_PER_READ = 500
_BY_TRANSACTION, _BY_SUBMISSION = "transaction", "submission"


class Receipt(NamedTuple):
    transaction_id: str
    sequence: int
    clusters: list[tuple[int, int]]  # Each id, and its number of jobs.
    subscription: str | None  # Its path.


@dataclass(eq=False)
class Transaction:
    owner: str
    submission_id: str | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    expires: float = math.inf
    prepared: bool = False
    clusters: dict[int, StagedCluster] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # Staging pauses, and must not be overtaken.

    @property
    def user(self) -> str:
        return user_named(self.owner)

    @property
    def size(self) -> int:
        return sum(len(cluster.jobs) for cluster in self.clusters.values())

    def message(self) -> messages.Transaction:
        return messages.Transaction(self.id, self.expires, self.prepared)


class Transactions:
    def __init__(self, scheduler: Service, engine: Engine, spool: Spool, prefix: str) -> None:
        self._scheduler, self._subscribers = scheduler, Subscribers(scheduler, engine)
        self._store, self._deadlines = scheduler.container.store, scheduler.container.deadlines
        self._engine, self._spool = engine, spool
        self._prefix, self._census = prefix, scheduler.container.shared(Census)
        self._store.migrate(f"{prefix}transactions", [step.format(prefix=prefix) for step in _SCHEMA])
        self._open: dict[str, Transaction] = {}
        self._passing: dict[str, Transaction] = {}  # Those of one call, while the engine takes them.
        self._census.queues[prefix] = self
        self._receipts = RowCache(self._store, 1000, self._load_receipt)
        self._committing: dict[str, Receipt | None] = {}  # By transaction.
        self._submissions: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()

    def load(self) -> None:
        for transaction_id, expires, owner, submission_id, text in self._store.read(
            f"SELECT * FROM {self._prefix}prepared_transactions"
        ):
            clusters = {cluster.id: cluster for cluster in map(_cluster_from, json.loads(text))}
            self._lease(
                Transaction(owner, submission_id, transaction_id, prepared=True, clusters=clusters), expires
            )

    def _load_receipt(self, key: tuple[str, str, str]) -> Receipt | None:
        text = self._store.value(
            f"SELECT receipt FROM {self._prefix}receipts WHERE kind = ? AND owner = ? AND id = ?", key
        )
        return Receipt(*json.loads(text)) if text else None

    def __len__(self) -> int:
        return len(self._open)

    def staged_content(self) -> set[str]:
        return {
            self._spool.of(one.user).key(sha256)
            for one in self._staged()
            for cluster in one.clusters.values()
            for sha256 in cluster.inputs.checksums()
        }

    def receipt_for(self, owner: str, submission_id: str | None) -> Receipt | None:
        return self._receipts[_BY_SUBMISSION, owner, submission_id] if submission_id else None

    # Leases

    def begin(self, owner: str, submission_id: str | None, duration: int | None) -> messages.Transaction:
        expires = _expiry(duration, DEFAULT_LEASE_SECONDS)
        if receipt := self.receipt_for(owner, submission_id):
            return messages.Transaction(receipt.transaction_id, expires, prepared=True, committed=True)
        for other in self._open.values() if submission_id else ():
            if other.prepared and (other.owner, other.submission_id) == (owner, submission_id):
                return other.message()
        if len(self._open) >= MAX_TRANSACTIONS:
            raise LimitExceeded(f"the scheduler is at its limit of {MAX_TRANSACTIONS:,} open transactions")
        if "@" in owner and sum(one.owner == owner for one in self._open.values()) >= MAX_PER_USER:
            raise LimitExceeded(f"{owner} is at the limit of {MAX_PER_USER} open transactions for one user")
        return self._lease(Transaction(owner, submission_id), expires)

    def extend(self, transaction: Transaction, duration: int | None) -> messages.Transaction:
        expires = _expiry(duration, LONGEST_LEASE_SECONDS if transaction.prepared else DEFAULT_LEASE_SECONDS)
        if transaction.prepared:
            self._store.write(
                f"UPDATE {self._prefix}prepared_transactions SET expires = ? WHERE id = ?",
                (expires, transaction.id),
            )
        return self._lease(transaction, expires)

    def _lease(self, transaction: Transaction, expires: float) -> messages.Transaction:
        transaction.expires, self._open[transaction.id] = expires, transaction
        self._deadlines.set(transaction, expires, lambda: self._close(transaction))
        return transaction.message()

    def _close(self, transaction: Transaction) -> None:
        self._deadlines.clear(transaction)
        if self._open.pop(transaction.id, None) and transaction.prepared:
            self._store.write(
                f"DELETE FROM {self._prefix}prepared_transactions WHERE id = ?", (transaction.id,)
            )
        self._scheduler.changed()

    def find(self, owner: str, transaction_id: str) -> Transaction:
        transaction = self._open.get(transaction_id)
        if transaction and transaction.owner == owner:
            return transaction
        if self._receipts[_BY_TRANSACTION, owner, transaction_id]:
            raise WrongState(f"transaction {transaction_id} has been committed")
        raise UnknownTransaction(
            f"there is no transaction {transaction_id}: it was aborted, its lease ran out,"
            " or it had not been prepared when the container restarted"
        )

    # Staging

    async def new_cluster(self, transaction: Transaction) -> StagedCluster:
        self._scheduler.container.disk.require_room()
        await self._engine.admit(transaction.owner)
        _refuse_if_prepared(transaction)
        if transaction.id in self._committing:
            raise WrongState(f"transaction {transaction.id} is being committed")
        if len(transaction.clusters) >= MAX_CLUSTERS:
            raise LimitExceeded(f"the transaction is at its limit of {MAX_CLUSTERS:,} clusters")
        cluster = StagedCluster(self._engine.reserve_cluster())
        transaction.clusters[cluster.id] = cluster
        return cluster

    async def add_jobs(self, caller: Caller, request: messages.AddJobs) -> None:
        owner = caller.name
        async with self.find(owner, request.transaction_id).turn:
            transaction = self.find(owner, request.transaction_id)
            _refuse_if_prepared(transaction)
            if (cluster := transaction.clusters.get(request.cluster_id)) is None:
                raise InvalidRequest(
                    f"cluster {request.cluster_id} is not one that newCluster gave this transaction"
                )
            if not 0 <= request.first_proc_id <= len(cluster.jobs):
                raise WrongState(
                    f"firstProcId is {request.first_proc_id}, but the next job is {len(cluster.jobs)}"
                )
            self._scheduler.container.disk.require_room()
            common = request.common.parsed() if request.common else ClassAd()
            jobs = await _jobs_in(request, len(cluster.jobs) - request.first_proc_id)
            await self.stage(
                transaction, cluster.id, common, jobs, request.files, caller, spool=request.spool
            )
            self.find(owner, request.transaction_id)

    async def stage(
        self,
        transaction: Transaction,
        cluster_id: int,
        common: ClassAd,
        jobs: Sequence[Series],
        files: Sequence[FileInfo],
        caller: Caller,
        *,
        spool: bool,
    ) -> None:
        """Add all these jobs and files to the cluster, or none. Only the first `common` and `spool` count."""
        cluster = transaction.clusters[cluster_id]
        if cluster.common is None:
            held = common.get_int("JobStatus") == JobStatus.HELD
            cluster = StagedCluster(
                cluster_id, cluster_ad(common, cluster_id, transaction.user, spooled=spool), spool, held
            )
        _check_files(cluster, files)
        quota = Quota.of(self._scheduler.container.settings, caller)
        self.check_room(quota, count := sum(map(len, jobs)))
        inputs = await self._take(files, cluster.inputs, transaction.user, quota) if files else cluster.inputs
        admitted = [job async for job in sliced(job_ads(jobs, cluster, inputs))]
        if self._scheduler.container.engine == BUILT_IN_ENGINE and may_be_parallel(cluster, jobs):
            check_gang(cluster.jobs, admitted)
        self.check_room(quota, count)  # Others may have been staged meanwhile.
        cluster.jobs += admitted
        cluster.inputs, transaction.clusters[cluster_id] = inputs, cluster

    async def _take(self, files: Sequence[FileInfo], earlier: Manifest, user: str, quota: Quota) -> Manifest:
        self._scheduler.container.disk.require_room(sum(len(file.data or b"") for file in files))
        try:
            return Manifest([*earlier, *await self._spool.of(user, quota).take(files)])
        except UnknownFile as fault:
            raise InvalidJob(fault.description) from None

    def check_room(self, quota: Quota, jobs: int) -> None:
        if self.most_jobs() + jobs > MAX_JOBS:
            raise LimitExceeded(f"the queue would be past its limit of {MAX_JOBS:,} jobs")
        self._census.check_room(quota, user_named(quota.user), jobs)

    def most_jobs(self) -> int:
        return self._engine.size + sum(one.size for one in self._staged())

    def jobs_of(self, user: str) -> int:
        return self._engine.jobs_of(user) + sum(one.size for one in self._staged() if one.user == user)

    def _staged(self) -> Iterator[Transaction]:
        return itertools.chain(self._open.values(), self._passing.values())

    # Ending

    async def prepare(self, owner: str, transaction_id: str, duration: int | None) -> messages.Transaction:
        expires = _expiry(duration, LONGEST_LEASE_SECONDS)
        async with self.find(owner, transaction_id).turn:
            transaction = self.find(owner, transaction_id)
            clusters = json.dumps([_cluster_fields(cluster) for cluster in _filled(transaction)])
            row = (transaction_id, expires, owner, transaction.submission_id, clusters)
            self._store.write(
                f"INSERT OR REPLACE INTO {self._prefix}prepared_transactions VALUES (?, ?, ?, ?, ?)", row
            )
            transaction.prepared = True
            return self._lease(transaction, expires)

    async def commit_by_id(self, caller: Caller, request: messages.CommitTransaction) -> messages.Submitted:
        async with self._turn_of(caller.name, request.transaction_id):
            await self._engine.settle(caller.name)
            if receipt := self._receipts[_BY_TRANSACTION, caller.name, request.transaction_id]:
                return self.answer(receipt, caller, repeated=True)
            transaction = self.find(caller.name, request.transaction_id)
            return await self._commit(transaction, request.subscription, caller)

    def _turn_of(self, owner: str, transaction_id: str) -> asyncio.Lock:
        transaction = self._open.get(transaction_id)
        return transaction.turn if transaction and transaction.owner == owner else asyncio.Lock()

    async def commit_at_once(
        self, transaction: Transaction, subscribe: Subscribe | None, caller: Caller
    ) -> messages.Submitted:
        """For one that was never open. Its jobs count as staged until the engine has them."""
        self._passing[transaction.id] = transaction
        try:
            return await self._commit(transaction, subscribe, caller)
        finally:
            self._passing.pop(transaction.id, None)

    async def _commit(
        self, transaction: Transaction, subscribe: Subscribe | None, caller: Caller
    ) -> messages.Submitted:
        owner, named = transaction.owner, transaction.id in self._open
        async with self._submissions.setdefault(
            (owner, transaction.submission_id or transaction), asyncio.Lock()
        ):
            await self._engine.settle(owner)
            if earlier := self.receipt_for(owner, transaction.submission_id):
                if not self._receipts[key := (_BY_TRANSACTION, owner, transaction.id)]:
                    self._keep(key, earlier)
                self._close(transaction)
                return self.answer(earlier, caller, repeated=True)
            terms = self._subscribers.prepare(subscribe, caller) if subscribe else None
            expires = subscribe.initial_termination_time if subscribe else None
            promise = Promise(transaction.id, owner, transaction.submission_id, named, terms, expires)
            self._committing[transaction.id] = None
            try:
                warnings = await self._engine.enqueue(_filled(transaction), promise)
            finally:
                receipt = self._committing.pop(transaction.id)
        assert receipt, "the engine has called `queued`"
        return replace(self.answer(receipt, caller, repeated=False), warnings=tuple(warnings))

    def queued(self, promise: Promise, sizes: Mapping[int, int]) -> None:
        terms, expires = promise.subscription, promise.subscription_expires
        path = self._subscribers.add(terms, expires, list(sizes)) if terms else None
        receipt = Receipt(promise.transaction_id, self._engine.events.last, list(sizes.items()), path)
        if promise.submission_id:
            self._keep((_BY_SUBMISSION, promise.owner, promise.submission_id), receipt)
        if promise.submission_id or promise.named:
            self._keep((_BY_TRANSACTION, promise.owner, promise.transaction_id), receipt)
        self._passing.pop(promise.transaction_id, None)
        if transaction := self._open.get(promise.transaction_id):
            self._close(transaction)
        if promise.transaction_id in self._committing:
            self._committing[promise.transaction_id] = receipt

    def cluster_left(self, cluster: int) -> None:
        self._subscribers.cluster_left(cluster)

    def answer(self, receipt: Receipt, caller: Caller, *, repeated: bool) -> messages.Submitted:
        job_ids = tuple(f"{cluster}.{proc}" for cluster, count in receipt.clusters for proc in range(count))
        path = receipt.subscription
        subscription = self._scheduler.container.endpoint_at(path, caller) if path else None
        return messages.Submitted(job_ids, receipt.sequence, repeated, subscription=subscription)

    def _keep(self, key: tuple[str, str, str], receipt: Receipt) -> None:
        self._store.write(
            f"INSERT INTO {self._prefix}receipts VALUES (?, ?, ?, ?)", (*key, json.dumps(receipt))
        )
        self._receipts[key] = receipt

    async def drop_receipts(self, is_spent: Callable[[str, Receipt], bool]) -> None:
        """`is_spent` is given each one with its submission id or transaction id."""
        key, table = ("", "", ""), f"{self._prefix}receipts"
        while rows := self._store.read(
            f"SELECT * FROM {table} WHERE (kind, owner, id) > (?, ?, ?) ORDER BY kind, owner, id LIMIT ?",
            (*key, _RECEIPTS_PER_READ),
        ):
            spent = []
            async for row in sliced(rows):
                if is_spent((key := row[:3])[2], Receipt(*json.loads(row[3]))):
                    spent.append(key)
                    self._store.write(f"DELETE FROM {table} WHERE kind = ? AND owner = ? AND id = ?", key)
            await self._store.committed()
            for one in spent:
                self._receipts.discard(one)
            await asyncio.sleep(0)

    async def abort(self, owner: str, transaction_id: str) -> None:
        async with self._turn_of(owner, transaction_id):
            await self._engine.settle(owner)
            self._close(self.find(owner, transaction_id))


def _expiry(duration: int | None, default: int) -> float:
    if duration is not None and duration < 1:
        raise InvalidRequest("duration must be at least 1 second")
    return time.time() + min(duration or default, LONGEST_LEASE_SECONDS)


async def _jobs_in(request: messages.AddJobs, repeated: int) -> list[Series]:
    """Less the first few, which an earlier call has brought."""
    if len(request.jobs) == 1 and not repeated:
        return series_in(request.jobs[0])
    ads = (ad for given in request.jobs for series in series_in(given) for ad in series)
    return [one async for one in sliced(Series.among([ad async for ad in sliced(ads)][repeated:]))]


def _check_files(cluster: StagedCluster, files: Sequence[FileInfo]) -> None:
    if files and not cluster.spooled:
        raise InvalidRequest("files go only with spooled jobs")
    if bad := [file.name for file in files if not file.name or "\0" in file.name]:
        raise InvalidRequest(f"{bad[0]!r} is not the name of a file")
    if len(cluster.inputs) + len(files) > MAX_FILES:
        raise LimitExceeded(f"the cluster is past the limit of {MAX_FILES:,} files")


def _refuse_if_prepared(transaction: Transaction) -> None:
    if transaction.prepared:
        raise WrongState(f"transaction {transaction.id} is prepared, and takes no more jobs")


def _filled(transaction: Transaction) -> list[StagedCluster]:
    return [cluster for cluster in transaction.clusters.values() if cluster.jobs]


def _cluster_fields(cluster: StagedCluster) -> list[object]:
    assert cluster.common is not None
    jobs = [to_json_object(job.own()) for job in cluster.jobs]
    return [cluster.id, to_json_object(cluster.common), cluster.spooled, jobs, cluster.inputs.text()]


def _cluster_from(fields: list[Any]) -> StagedCluster:
    cluster_id, common, spooled, jobs, inputs = fields
    cluster = StagedCluster(cluster_id, from_json_object(common), spooled, inputs=Manifest.read(inputs))
    cluster.jobs = [from_json_object(job, parent=cluster.common) for job in jobs]
    return cluster
