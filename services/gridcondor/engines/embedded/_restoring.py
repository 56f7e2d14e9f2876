"""After a restore, any job of the queue may have run in the time that has been forgotten."""

import contextlib

from gridcondor.common.holds import MAY_HAVE_RUN
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import UNDER_WAY, Cause, IllegalMove, Stimulus
from gridcondor.engines.embedded._tables import Job
from gridcondor.languages.submit import AT_MOST_ONCE
from gridcondor.messages.common import HoldCode
from gridcondor.messages.workflows import ROOT_JOB

RESTORE_TIME = "LastRestoreTime"  # In a DAG's own job.

_HOLD = Stimulus(
    Cause.HOLD,
    "The job is to run at most once, and may have run: the container was restored from a backup",
    hold_code=HoldCode.JOB_POLICY,
)


def mark_queue(queue: JobQueue, restored: float) -> None:
    for job in list(queue.jobs()):
        if HOSTED_BY in (ad := queue.ad(job.id)):
            queue.apply(job, Stimulus(Cause.EDIT, attributes={RESTORE_TIME: int(restored)}))
        elif ad.get_bool(AT_MOST_ONCE):
            _doubt(queue, job)


def mark_nodes(queue: JobQueue, cluster: int) -> None:
    """A restored DAG submits again the nodes that it has forgotten."""
    for job in list(queue.jobs(cluster)):
        if (ad := queue.ad(job.id)).get_bool(AT_MOST_ONCE):
            dag = JobId(ad.get_int(ROOT_JOB), 0)
            if queue.get(dag) and RESTORE_TIME in queue.ad(dag):
                _doubt(queue, job)


def _doubt(queue: JobQueue, job: Job) -> None:
    """One that is under way may still be found. If it is not, the mark has it held."""
    with contextlib.suppress(IllegalMove):  # It is held already, or is leaving.
        queue.apply(job, Stimulus(Cause.EDIT, attributes={MAY_HAVE_RUN: True}))
        if job.stage not in UNDER_WAY:
            queue.apply(job, _HOLD)
