"""One user's jobs at one resource: their turns, the one poll for all of them, and patience in an outage."""

import asyncio
import heapq
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from gridcondor.common.grid import GridSettings
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._idle import Turn
from gridcondor.jobmanagers import GridJob, JobManager, Refused, Status, Unreachable
from gridcondor.transfer import WorkerFailed
from gridcontainer.hosting import Container, Pulse, sliced
from gridcontainer.soap import Fault, Unavailable

T = TypeVar("T")

PASSING = (Unreachable, Unavailable, WorkerFailed)
_SHORTEST_PAUSE_SECONDS = 0.25
_REST_FACTOR = 2  # A resource is left alone for so many times as long as it took to answer.
_LONGEST_REST_SECONDS = 5
_TOGETHER = 1000

log = logging.getLogger(__name__)


class Followed(GridJob, Protocol):
    def hear(self, status: Status) -> bool:
        """Whether that was news."""

    def note_reach(self, trouble: str | None) -> None: ...


def words_for(error: Exception) -> str:
    """A plug-in's own mistake is logged, and harms only its jobs."""
    if isinstance(error, Unreachable | Refused | Fault | OSError):
        return str(error)
    log.error("a job manager failed", exc_info=error)
    return f"its job manager raised {error!r}"


class Lane:
    def __init__(self, container: Container, manager: JobManager, settings: GridSettings) -> None:
        self._container, self.manager, self._settings = container, manager, settings
        self.submitting = asyncio.Semaphore(manager.concurrency)
        self.finishing = asyncio.Semaphore(manager.concurrency)
        self.cancelling = asyncio.Semaphore(_TOGETHER if manager.cancels_together else manager.concurrency)
        self.attempts = 0
        self._turns: list[Turn] = []  # A heap, which also has those that `_waiting` no longer does.
        self._waiting: dict[JobId, Turn] = {}
        self._followed: dict[str, Followed] = {}
        self._added, self._changed = False, Pulse()
        self._patience, self._retry_at = 0.0, 0.0

    # Turns

    @property
    def is_empty(self) -> bool:
        return not (self.attempts or self._waiting)

    def add(self, turn: Turn) -> None:
        self._waiting[turn.job_id] = turn
        heapq.heappush(self._turns, turn)
        if len(self._turns) > 2 * len(self._waiting) + 100:
            self._turns = sorted(self._waiting.values())

    def discard(self, job_id: JobId) -> None:
        self._waiting.pop(job_id, None)

    def next_due(self) -> JobId | None:
        while self._turns and self.attempts < self._settings.max_jobs:
            turn = heapq.heappop(self._turns)
            if self._waiting.get(turn.job_id) == turn:
                return self._waiting.pop(turn.job_id).job_id
        return None

    # Outages

    @property
    def is_down(self) -> bool:
        return self._patience > 0

    def _failed(self) -> None:
        if time.monotonic() >= self._retry_at:
            longest = self._settings.poll_interval
            self._patience = min(max(2 * self._patience, _SHORTEST_PAUSE_SECONDS), longest)
            self._retry_at = time.monotonic() + self._patience

    def _answered(self) -> None:
        self._patience = self._retry_at = 0.0
        self._changed.fire()

    async def _until_retry(self) -> None:
        if self.is_down:
            await self._changed.until(lambda: not self.is_down, self._retry_at - time.monotonic())

    async def insist(self, job: Followed, turn: asyncio.Semaphore, call: Callable[[], Awaitable[T]]) -> T:
        """The pause is taken in turn too, so a resource that is down gets a few calls and not every job's."""
        while True:
            async with turn:
                await self._until_retry()
                try:
                    answer = await call()
                except PASSING as error:
                    self._failed()
                    job.note_reach(str(error))
                else:
                    self._answered()
                    job.note_reach(None)
                    return answer

    # Polling

    def follow(self, job: Followed) -> None:
        self._followed[job.attempt], self._added = job, True
        self._changed.fire()

    def unfollow(self, job: Followed) -> None:
        self._followed.pop(job.attempt, None)
        self._changed.fire()

    async def run(self) -> None:
        pause = 0.0
        while True:
            await self._changed.until(lambda: self._followed)
            stirred, self._added, began = self._added, False, time.monotonic()
            stirred |= await self._poll(list(self._followed.values()))
            await asyncio.sleep(min(_REST_FACTOR * (time.monotonic() - began), _LONGEST_REST_SECONDS))
            pause = min(_SHORTEST_PAUSE_SECONDS if stirred else pause * 1.5, self._settings.poll_interval)
            if self.is_down:
                await self._until_retry()
            elif self._followed and not self._added:
                await self._wait(pause)

    async def _poll(self, jobs: Sequence[Followed]) -> bool:
        try:
            statuses, trouble = await self.manager.poll(jobs), None
        except Exception as error:
            statuses, trouble = {}, words_for(error)
            self._failed()
        else:
            if time.monotonic() >= self._retry_at:  # It may answer questions and yet take no jobs.
                self._answered()
        news = False
        async for job in sliced(jobs):
            if job.attempt in self._followed:
                job.note_reach(trouble)
                news |= job.attempt in statuses and job.hear(statuses[job.attempt])
        return news

    async def _wait(self, seconds: float) -> None:
        async def wait() -> None:
            try:
                if jobs := list(self._followed.values()):  # The last may have gone before this task began.
                    await self.manager.wait(jobs, seconds)
            except Exception as error:
                words_for(error)
                await asyncio.sleep(seconds)  # The next poll tells the jobs, if it lasts.

        task = self._container.spawn(wait())
        task.add_done_callback(lambda _: self._changed.fire())
        try:
            await self._changed.until(lambda: task.done() or self._added or not self._followed)
        finally:
            task.cancel()
