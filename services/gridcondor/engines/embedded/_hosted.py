"""The attempts of hosted jobs, which have no claim and no Shadow. Their service follows their events."""

import secrets
import time

from gridcondor.classad import ClassAd
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import UNDER_WAY, Cause, Stage, Stimulus
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.machine import HOST
from gridcontainer.hosting import Container


class HostedJobs:
    def __init__(self, container: Container, queue: JobQueue, policy: JobPolicy) -> None:
        self._container, self._queue, self._policy = container, queue, policy
        queue.observers.append(self._observe)

    def _observe(self, job: Job, ad: ClassAd) -> None:
        if job.attempt and job.attempt.stop is not None and HOSTED_BY in ad:
            self._container.spawn(self._stop(job, job.attempt))

    async def _stop(self, job: Job, attempt: Attempt) -> None:
        if job.attempt is attempt:
            self._end(job, Cause.EVICTED, attempt.stop or "", ClassAd())

    def report(self, job_id: JobId, attributes: ClassAd, exit_code: int | None) -> None:
        """It counts for nothing while the job is held, and once it has left."""
        if not (job := self._queue.get(job_id)):
            return
        if job.stage is Stage.IDLE:
            job.attempt = Attempt(f"{job.id}-{secrets.token_hex(8)}", "", "", ClassAd())
            self._queue.apply(job, Stimulus(Cause.MATCHED))
            self._queue.apply(job, Stimulus(Cause.STARTED, attributes={"ExecuteHost": f"<{HOST}>"}))
        if job.stage in UNDER_WAY:
            self._queue.apply(job, Stimulus(Cause.SHADOWED, attributes=attributes))
            if exit_code is not None:
                self._end(job, Cause.EXITED, "", ClassAd({"ExitBySignal": False, "ExitCode": exit_code}))

    def _end(self, job: Job, cause: Cause, reason: str, update: ClassAd) -> None:
        ad, now = self._queue.ad(job.id), int(time.time())
        update["RemoteWallClockTime"] = float(now - ad.get_int("JobCurrentStartDate", now))
        self._queue.apply(job, self._policy.at_end(job.stage, ad, Stimulus(cause, reason, update), now))
