"""Keeping the history within its limits, and with it all that is kept for finished jobs.

Work is done in short steps, and each step's deletions are one commit.
"""

import asyncio
import contextlib
import logging
import math
import os
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.engines import Engine
from gridcondor.messages.gram import MANAGED_JOB
from gridcondor.messages.workflows import ROOT_JOB
from gridcondor.scheduler._transactions import Receipt, Transactions
from gridcondor.spool import Spool
from gridcontainer.events import EventLog
from gridcontainer.hosting import Container, Service, sliced, split_handle
from gridcontainer.messages.ogsi import NoSuchServiceStarted
from gridcontainer.settings import BadSetting
from gridcontainer.soap import Fault

_PASS_SECONDS = 3600
_ROWS_PER_STEP = 200
_ROWS_PER_COUNT = 50_000

_SCHEMA = ["CREATE TABLE {prefix}emptied_clusters (id INTEGER PRIMARY KEY, sequence INTEGER NOT NULL)"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HistorySettings:
    """None is the default, which depends on the home. `inf` is no limit."""

    keep_days: float | None = None
    keep_jobs: float | None = None
    keep_output_mib: float | None = None
    grace_minutes: float = 60

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < 0:
                raise BadSetting(name, "cannot be negative; inf is no limit")
        if self.grace_minutes == math.inf:
            raise BadSetting("grace_minutes", "must be finite")


_OF_A_NEW_HOME = {"keep_days": 90, "keep_jobs": 1_000_000, "keep_output_mib": 102_400}


def history_settings(container: Container) -> HistorySettings:
    written = container.settings.table("history", HistorySettings)
    unset = (name for name in _OF_A_NEW_HOME if getattr(written, name) is None)
    defaults = {name: math.inf if container.predates_retention else _OF_A_NEW_HOME[name] for name in unset}
    container.settings.worked_out |= {f"history.{name}": value for name, value in defaults.items()}
    return replace(written, **defaults)


class Pruner:
    def __init__(self, scheduler: Service, engine: Engine, transactions: Transactions, spool: Spool) -> None:
        self._container = container = scheduler.container
        self._source, self._store, self._log = scheduler.path, container.store, container.shared(EventLog)
        self._engine, self._transactions, self._spool = engine, transactions, spool
        self._tables, self._prefix = engine.tables, engine.tables.prefix
        self._store.migrate(f"{self._prefix}history", [step.format(prefix=self._prefix) for step in _SCHEMA])
        settings: Any = history_settings(container)
        self._seconds: float = settings.keep_days * 86_400
        self._jobs: float = settings.keep_jobs
        self._bytes: float = settings.keep_output_mib * 2**20
        self._grace: float = max(settings.grace_minutes * 60, self._tables.least_kept_seconds)
        self._ago = container.calendar.ago
        self._has_spared = False  # A job that is past a limit, but has only just finished.
        self._untidy = True  # A pass may have been cut short.

    async def run(self) -> None:
        while min(self._seconds, self._jobs, self._bytes) < math.inf:
            seen, self._has_spared = self._log.last, False
            await self._prune()
            await self._container.deadlines.sleep_until(time.time() + min(max(self._grace, 1), _PASS_SECONDS))
            if not self._has_spared:
                await self._log.appended.until(lambda: self._log.last > seen, _PASS_SECONDS)  # noqa: B023

    async def _prune(self) -> None:
        await self._engine.events.settled()
        if count := await self._drop_oldest() + await self._drop_bulky():
            log.info("%s has dropped %d jobs from its history", self._source, count)
        await self._note_emptied_clusters()
        if count or self._untidy:
            await self._drop_receipts()
            await self._drop_job_logs()
        await self._drop_clusters()
        self._untidy = False

    # Jobs

    async def _drop_oldest(self) -> int:
        surplus, count, expired = await self._last_of_surplus(), 0, self._ago(self._seconds)
        async for place, job_id, text in self._finished(newest_first=False):
            ad = self._tables.ad_from(job_id.cluster, text)
            if place > surplus and _ended(ad) >= expired:
                break
            count += self._drop(job_id, ad)
            if self._has_spared:
                break
        return count

    async def _last_of_surplus(self) -> float:
        """The place of the newest job that is past the count."""
        place, left = math.inf, self._jobs + 1
        while 1 <= left < math.inf:
            step = int(min(left, _ROWS_PER_COUNT))
            query = f"SELECT finished FROM {self._prefix}jobs WHERE finished < ? ORDER BY finished DESC"
            if (place := self._store.value(f"{query} LIMIT 1 OFFSET ?", (place, step - 1))) is None:
                break
            if (left := left - step) < 1:
                return float(place)
            await asyncio.sleep(0)
        return -math.inf

    async def _drop_bulky(self) -> int:
        """Jobs with spooled outputs, from the one that takes the newer ones' past the limit."""
        if self._bytes == math.inf or await asyncio.to_thread(self._spool.size) <= self._bytes:
            return 0
        counted, room, count = set[str](), self._bytes, 0
        async for _, job_id, text in self._finished(newest_first=True):
            if keys := set(self._spool.held_by(self._engine.files.holder(job_id))) - counted:
                if (room := room - sum(map(self._spool.size_of, keys))) < 0:
                    count += self._drop(job_id, self._tables.ad_from(job_id.cluster, text))
                else:
                    counted |= keys
        return count

    async def _finished(self, *, newest_first: bool) -> AsyncIterator[tuple[float, JobId, str]]:
        beyond, order, position = ("<", "DESC", math.inf) if newest_first else (">", "", -math.inf)
        while True:
            await self._store.committed()
            rows = self._store.read(
                f"SELECT finished, cluster, proc, ad FROM {self._prefix}jobs"
                f" WHERE finished {beyond} ? ORDER BY finished {order} LIMIT ?",
                (position, _ROWS_PER_STEP),
            )
            if not rows:
                return
            async for position, cluster, proc, text in sliced(rows):
                yield position, JobId(cluster, proc), text
            await asyncio.sleep(0)

    def _drop(self, job_id: JobId, ad: ClassAd) -> bool:
        if _ended(ad) > self._ago(self._grace):
            self._has_spared = True
            return False
        clusters = (job_id.cluster, ad.get_int("DAGManJobId"), ad.get_int(ROOT_JOB))
        if any(map(self._engine.has_cluster, clusters)) or self._lives(ad.get_str(MANAGED_JOB)):
            return False
        if self._tables.is_needed(job_id):
            return False
        self._tables.drop_job(job_id)
        self._spool.release(self._engine.files.holder(job_id))
        return True

    def _lives(self, handle: str) -> bool:
        """A service of ours that is only stopped may need its jobs again."""
        try:
            container_id, path = split_handle(handle) if handle.startswith("gsh://") else ("", "")
            if container_id != self._container.id:
                return False
            self._container.find(path, resting_too=True)
        except NoSuchServiceStarted:
            return True
        except Fault:
            return False
        return True

    # What they leave

    async def _note_emptied_clusters(self) -> None:
        prefix, after = self._prefix, 0
        while self._untidy or self._tables.has_dropped:
            await self._store.committed()
            rows = self._store.read(
                f"SELECT id, EXISTS (SELECT 1 FROM {prefix}jobs WHERE cluster = id) FROM {prefix}clusters"
                " WHERE id > ? ORDER BY id LIMIT ?",
                (after, 10 * _ROWS_PER_STEP),
            )
            if not rows:
                self._tables.has_dropped = False
                return
            if emptied := [(cluster, self._log.last) for cluster, has_jobs in rows if not has_jobs]:
                self._store.write_many(
                    f"INSERT OR IGNORE INTO {prefix}emptied_clusters VALUES (?, ?)", emptied
                )
            after = rows[-1][0]
            await asyncio.sleep(0)

    async def _drop_clusters(self) -> None:
        """A cluster's ad is part of its jobs' events, so it stays as long as they do."""
        while True:
            await self._store.committed()
            rows = self._store.read(
                f"SELECT id FROM {self._prefix}emptied_clusters WHERE sequence < ? LIMIT ?",
                (self._log.first_of(self._source), _ROWS_PER_STEP),
            )
            if not rows:
                return
            self._store.write_many(f"DELETE FROM {self._prefix}emptied_clusters WHERE id = ?", rows)
            self._tables.drop_clusters({cluster for (cluster,) in rows if not self._is_known(cluster)})

    def _is_known(self, cluster: int) -> bool:
        query = f"SELECT 1 FROM {self._prefix}jobs WHERE cluster = ? LIMIT 1"
        return self._engine.has_cluster(cluster) or bool(self._store.value(query, (cluster,)))

    async def _drop_receipts(self) -> None:
        """A submission id is remembered while any of its jobs is, and one with no jobs while events are."""
        first_event = self._log.first_of(self._source)

        def is_spent(name: str, receipt: Receipt) -> bool:
            if self._lives(name.partition("#")[0]):
                return False
            if not receipt.clusters:
                return receipt.sequence < first_event
            return not any(self._is_known(cluster) for cluster, _ in receipt.clusters)

        await self._transactions.drop_receipts(is_spent)

    async def _drop_job_logs(self) -> None:
        folder = self._engine.files.logs
        await self._engine.events.settled()
        with contextlib.suppress(FileNotFoundError):
            async for name in sliced(await asyncio.to_thread(os.listdir, folder)):
                if (cluster := name.partition("-")[0]).isdecimal() and not self._is_known(int(cluster)):
                    await asyncio.to_thread((folder / name).unlink, missing_ok=True)


def _ended(ad: ClassAd) -> int:
    return ad.get_int("EnteredCurrentStatus")
