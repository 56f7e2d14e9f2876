"""News of jobs: from the Scheduler's events, and from its queue and history where those are lacking."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import all_ads
from gridcondor.common.job_ids import JobId
from gridcondor.common.patience import PatientPort
from gridcondor.common.queueing import own_scheduler
from gridcondor.messages.common import MATERIALIZED, SUSPENDED_STATUS, JobStatus
from gridcondor.messages.scheduler import GetEvents, JobEvent, QueryHistory, QueryJobs
from gridcontainer.events import EventLog
from gridcontainer.hosting import Container

JOB_REMOVED = -1002  # In place of an exit code, as HTCondor's DAGMan has it.

_STATUS_AFTER = {
    **dict.fromkeys(("Evicted", "ShadowException", "Released"), JobStatus.IDLE),
    **dict.fromkeys(("Execute", "Suspended", "Unsuspended"), JobStatus.RUNNING),
    "Held": JobStatus.HELD,
    "Terminated": JobStatus.COMPLETED,
    "Aborted": JobStatus.REMOVED,
}
_ATTRIBUTES = ("ProcId", "JobStatus", "ExitBySignal", "ExitCode", "ExitSignal", "HoldReason", "RemoveReason")
_GAP = "Gap"


class Queued(NamedTuple):
    cluster: int
    count: int  # type: ignore[assignment]
    earlier: bool  # So some of its events may have gone by.
    sequence: int = 0


class News(NamedTuple):
    proc: int
    status: JobStatus
    returned: int = 0
    reason: str = ""
    suspended: bool = False

    @property
    def is_end(self) -> bool:
        return self.status in (JobStatus.COMPLETED, JobStatus.REMOVED)


@dataclass(eq=False)
class _Watch:
    queued: Queued
    hear: Callable[[News], None]
    ended: set[int] = field(default_factory=set)


def _news(proc: int, status: JobStatus, code: int | None, signal: int | None, reason: str) -> News:
    if status is JobStatus.REMOVED or (status is JobStatus.COMPLETED and code is None and signal is None):
        return News(proc, JobStatus.REMOVED, JOB_REMOVED, reason or "how it ended is not known")
    return News(proc, status, -signal if signal else code or 0, reason)


def _from_event(event: JobEvent) -> News | None:
    if not (status := _STATUS_AFTER.get(event.type)):
        return None
    news = _news(
        JobId.parse(event.job_id).proc, status, event.exit_code, event.exit_signal, event.reason or ""
    )
    return news._replace(suspended=event.type == "Suspended")


def _from_ad(job: ClassAd) -> News:
    status, signal = JobStatus(job.get_int("JobStatus")), job.get_int("ExitSignal")
    reason = job.get_str("HoldReason" if status is JobStatus.HELD else "RemoveReason")
    code = job.get_int("ExitCode")
    news = _news(
        job.get_int("ProcId"), status, code, signal if job.get_bool("ExitBySignal") else None, reason
    )
    return news._replace(suspended=job.get_int("JobStatus") == SUSPENDED_STATUS)


class Follower:
    """One for all the instances of a service. It reads events only while there is a job to follow."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._watches: dict[int, list[_Watch]] = {}  # A sub-DAG's job has two: its own and its node's.
        self._catchers: dict[object, list[Sequence[JobEvent]]] = {}
        self._reading: asyncio.Task[None] | None = None

    @property
    def _scheduler(self) -> PatientPort:
        return own_scheduler(self._container)

    async def follow(
        self,
        submit: Callable[[], Awaitable[Queued]],
        begin: Callable[[Queued], None],
        hear: Callable[[News], None],
    ) -> None:
        """Returns once `begin` has been called. `hear` is then told until all the jobs have ended."""
        with self._catching() as missed:
            queued = await submit()
            known = await self._ask(queued) if queued.earlier else []
        begin(queued)
        self._take_up(_Watch(queued, hear), known, missed)

    @contextlib.contextmanager
    def _catching(self) -> Iterator[list[Sequence[JobEvent]]]:
        """Keeps the events that come meanwhile, since a job may end before its id has reached us."""
        self._catchers[key := object()] = []
        if self._reading is None or self._reading.done():
            self._reading = self._container.spawn(self._read(self._container.shared(EventLog).last))
        try:
            yield self._catchers[key]
        finally:
            del self._catchers[key]

    def _take_up(self, watch: _Watch, known: list[News], missed: list[Sequence[JobEvent]]) -> None:
        cluster, events = watch.queued.cluster, [event for batch in missed for event in batch]
        self._watches.setdefault(cluster, []).append(watch)
        for news in (*known, *(_from_event(one) for one in events if one.job_id.startswith(f"{cluster}."))):
            self._tell(watch, news)
        if any(event.type == _GAP for event in events):
            self._ask_again(cluster)

    async def _read(self, after: int) -> None:
        while self._watches or self._catchers:
            answer = await self._scheduler.call(GetEvents(after, 60, brief=True))
            after = answer.sequence
            for missed in self._catchers.values():
                missed.append(answer.events)
            for event in answer.events:
                for cluster in list(self._watches) if event.type == _GAP else ():
                    self._ask_again(cluster)
                for watch in list(self._watches.get(int(event.job_id.partition(".")[0]), ())):
                    self._tell(watch, _from_event(event))

    def _tell(self, watch: _Watch, news: News | None) -> None:
        if news is None or news.proc in watch.ended:
            return
        if news.is_end:
            watch.ended.add(news.proc)
        if len(watch.ended) == watch.queued.count:
            (watches := self._watches[watch.queued.cluster]).remove(watch)
            if not watches:
                del self._watches[watch.queued.cluster]
        watch.hear(news)

    def _ask_again(self, cluster: int) -> None:
        async def ask(watch: _Watch) -> None:
            with self._catching() as missed:
                known = await self._ask(watch.queued)
            self._take_up(watch, known, missed)

        for watch in self._watches.pop(cluster, ()):
            self._container.spawn(ask(watch))

    async def _ask(self, queued: Queued) -> list[News]:
        ids, wanted = (str(queued.cluster),), (*_ATTRIBUTES, MATERIALIZED)
        jobs = await all_ads(self._scheduler, QueryJobs(ids, projections=wanted))
        if len(jobs) < queued.count:  # In this order, a job that ends meanwhile is seen twice and not missed.
            jobs += await all_ads(self._scheduler, QueryHistory(ids, projections=wanted))
        found = {news.proc: news for news in map(_from_ad, jobs)}
        lost = "it is in neither the queue nor the history"
        known = [
            found.get(proc) or News(proc, JobStatus.REMOVED, JOB_REMOVED, lost)
            for proc in range(queued.count)
        ]
        return sorted(
            known, key=lambda news: news.status is JobStatus.REMOVED
        )  # A failure caused the removals.
