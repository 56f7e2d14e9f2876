"""Reading the pool's load whenever something has happened, and keeping it."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterator

from gridcondor.classad import ClassAd
from gridcondor.common.pages import each_ad
from gridcondor.messages.common import CONDOR, AdFormat
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.view._series import Bucket, Levels, Series
from gridcontainer.events import EventLog
from gridcontainer.hosting import Container, Pulse, StoreFailed
from gridcontainer.messages import ogsi
from gridcontainer.messages.core import State
from gridcontainer.soap import AnyElement, Fault

_SCHEMA = ["CREATE TABLE pool_load (step INTEGER, start INTEGER, bucket TEXT, PRIMARY KEY (step, start))"]
_TOTALS = ogsi.QueryByServiceDataNames(
    tuple(CONDOR[name] for name in ("totalIdleJobs", "totalRunningJobs", "totalHeldJobs", "completedJobs"))
)
_SLOTS = QueryAds("Machine", projections=("State", "Cpus"), format=AdFormat.JSON, limit=2000)
_FIGURES = ("TotalIdleJobs", "TotalRunningJobs", "TotalHeldJobs", "JobsCompleted")
_QUEUES = QueryAds("Scheduler", "isUndefined(FlockedFrom)", ("Name", *_FIGURES), AdFormat.JSON, 2000)
_OWN = ""
_PAUSE_SECONDS = 1
_PAUSE_PER_CPU = 0.002  # A large pool takes longer to read.
_QUIET_SECONDS = 60  # Not every change on another machine is an event here.
_WATCHED_SECONDS = 2
_SAVE_SECONDS = 60


class Sampler:
    def __init__(self, container: Container) -> None:
        self._container, self._store = container, container.store
        self._store.migrate("pool load", _SCHEMA)
        self._log = container.shared(EventLog)
        self.series = Series()
        self.version = self._saved_version = 0
        self.sampled = Pulse()
        self._completed, self._seen = {_OWN: 0}, 0
        self._watchers = 0

    def load(self) -> None:
        rows = self._store.read("SELECT * FROM pool_load")
        stored = (((step, start), Bucket(*json.loads(text))) for step, start, text in rows)
        self.series = Series(stored)

    async def run(self) -> None:
        self._newly_completed(await self._queues() or {})
        saved = time.monotonic()
        while True:
            self._seen = self._log.last
            await self._sample()
            if self.version != self._saved_version and time.monotonic() - saved > _SAVE_SECONDS:
                self._save()
                saved = time.monotonic()
            await asyncio.sleep(min(_PAUSE_SECONDS + _PAUSE_PER_CPU * self.series.levels.cpus, 10))
            if not self._watchers:
                await self._log.appended.until(lambda: self._has_news() or self._watchers, _QUIET_SECONDS)
            else:
                await self._log.appended.until(self._has_news, _WATCHED_SECONDS)

    def _has_news(self) -> bool:
        return self._log.last > self._seen

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """While someone waits for a change."""
        self._watchers += 1
        self._log.appended.fire()
        try:
            yield
        finally:
            self._watchers -= 1

    def finish(self) -> None:
        """No other service answers now, so jobs that have completed since the last sample go uncounted."""
        self.series.note(time.time(), self.series.levels)
        with contextlib.suppress(StoreFailed):
            self._save()

    async def _sample(self) -> None:
        before, queues = self.series.levels, await self._queues()
        jobs = before[:3] if queues is None else [sum(one[n] for one in queues.values()) for n in range(3)]
        levels, ended = (
            Levels(*jobs, *(await self._cpus() or before[3:])),
            self._newly_completed(queues or {}),
        )
        self.series.note(time.time(), levels, ended)
        if ended or levels != before or not self.version:
            self.version = max(self.version + 1, time.time_ns() // 10**6)
            self.sampled.fire()

    def _newly_completed(self, queues: dict[str, list[int]]) -> int:
        ended = 0
        for name, (*_, completed) in queues.items():
            before, self._completed[name] = self._completed.get(name, completed), completed
            ended += completed - before if completed >= before else completed  # It restarted.
        return ended

    def _is_resting(self, name: str) -> bool:
        """A call would wake a service that has been deactivated."""
        deployment = self._container.deployments.get(name)
        return deployment is not None and deployment.state is not State.RUNNING

    async def _queues(self) -> dict[str, list[int]] | None:
        """This container's or, if it has none, those of its pool."""
        container = self._container
        with contextlib.suppress(Fault):
            if "Scheduler" not in container.deployments:
                if self._is_resting("Collector"):
                    return None
                return {ad.get_str("Name"): [*map(ad.get_int, _FIGURES)] async for ad in self._ads(_QUEUES)}
            if not self._is_resting("Scheduler"):
                question = ogsi.FindServiceData(ogsi.Extensibility(AnyElement.of(_TOTALS)))
                answer = await container.port(container.handle("Scheduler")).call(question)
                values = answer.result.value.decode(ogsi.ServiceDataValues).values
                return {_OWN: [one.decode(int) for one in values]}
        return None

    async def _cpus(self) -> tuple[int, int] | None:
        """All of them, and those that are claimed."""
        if self._is_resting("Collector"):
            return None
        total = claimed = 0
        with contextlib.suppress(Fault):
            async for slot in self._ads(_SLOTS):
                total += (cpus := slot.get_int("Cpus"))
                claimed += cpus if slot.get_str("State") in ("Claimed", "Preempting") else 0
            return total, claimed
        return None

    def _ads(self, query: QueryAds) -> AsyncIterator[ClassAd]:
        return each_ad(self._container.port(self._container.peers.head_handle("Collector")), query)

    def _save(self) -> None:
        changes, self._saved_version = list(self.series.take_unsaved(time.time())), self.version
        kept = ((*key, json.dumps(bucket)) for key, bucket in changes if bucket)
        self._store.write_many("INSERT OR REPLACE INTO pool_load VALUES (?, ?, ?)", kept)
        dropped = (key for key, bucket in changes if not bucket)
        self._store.write_many("DELETE FROM pool_load WHERE step = ? AND start = ?", dropped)
