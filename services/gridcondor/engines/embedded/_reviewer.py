"""Carrying out job policy: review each job when it changes, and again when its review said to."""

import asyncio
import math
import time
from collections import deque
from functools import partial

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import Stage
from gridcondor.engines.embedded._tables import Job
from gridcontainer.hosting import Container, Pulse, sliced

# Of jobs that wait for the clock. A longer queue of them is gone through more slowly.
_REVIEWS_PER_SECOND = 1000
_COSTLY_SECONDS = 0.002
_COSTLY_SHARE = 0.1  # Of the processor, for all the reviews that take longer than that.


class Reviewer:
    def __init__(self, container: Container, queue: JobQueue, policy: JobPolicy) -> None:
        self._deadlines, self._queue, self._policy = container.deadlines, queue, policy
        self._due: dict[JobId, None] = {}
        self._arrived: deque[tuple[int, range]] = deque()  # Also due: jobs by their cluster and procs.
        self._timed: set[JobId] = set()
        self._costly: set[JobId] = set()
        self._woken = Pulse()
        queue.greeters.append(self._greet)
        queue.observers.append(self.observe)

    def _greet(self, batch: Batch) -> None:
        if not self._policy.concerns(batch.ad):
            return
        if len(batch.procs) == 1:
            self._make_due(batch.first)
        elif not self._policy.spares(batch.stage, batch.ads):
            self._arrived.append((batch.cluster, batch.procs))
            self._woken.fire()

    def observe(self, job: Job, ad: ClassAd) -> None:
        if job.id in self._timed or self._policy.concerns(ad):
            self._make_due(job.id)

    def _make_due(self, job_id: JobId) -> None:
        self._due[job_id] = None
        self._woken.fire()

    async def run(self) -> None:
        while True:
            await self._woken.until(lambda: self._due or self._arrived)
            due, self._due = self._due, {}
            if self._arrived:  # One batch at a time, so that a long queue's reviews hold up no other.
                cluster, procs = self._arrived.popleft()
                due = dict.fromkeys(JobId(cluster, proc) for proc in procs) | due
            async for job_id in sliced(due):
                self._review(job_id)
            if self._arrived:
                await asyncio.sleep(0)

    def _review(self, job_id: JobId) -> None:
        self._timed.discard(job_id)
        self._costly.discard(job_id)
        self._deadlines.clear((self, job_id))
        if (job := self._queue.get(job_id)) is None:
            return
        now, vacating = time.time(), job.attempt is not None and job.attempt.stop is not None
        began = time.thread_time()
        stimulus, again = self._policy.review(job.stage, self._queue.ad(job_id), now, vacating=vacating)
        if stimulus:
            self._queue.apply(job, stimulus)
        elif again != math.inf:
            self._timed.add(job_id)
            if job.stage in (Stage.IDLE, Stage.HELD):  # The others are no more than there are slots.
                again = max(again, now + len(self._timed) / _REVIEWS_PER_SECOND)
            if (cost := time.thread_time() - began) > _COSTLY_SECONDS:
                self._costly.add(job_id)
                again = max(again, now + cost * len(self._costly) / _COSTLY_SHARE)
            self._deadlines.set((self, job_id), again, partial(self._make_due, job_id), by_calendar=True)
