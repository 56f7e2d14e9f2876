"""Where grid jobs stand with their job managers, in words."""

import time
from collections.abc import Sequence

from gridcondor.classad import ClassAd
from gridcondor.client.jobs import ID_ATTRIBUTES, IS_IDLE
from gridcondor.client.pool import Pool
from gridcondor.common.grid import DOWN_SINCE, ROUTED_TO, grid_resource_of
from gridcondor.messages.common import job_id_of
from gridcondor.messages.scheduler import QueryJobs

GRID_ATTRIBUTES = (
    *("JobUniverse", "GridResource", ROUTED_TO, "DeferralTime"),
    *("GridJobStatus", "GridJobReason", DOWN_SINCE),
)


def grid_news_of(job: ClassAd) -> str:
    resource, reason = grid_resource_of(job), job.get_str("GridJobReason")
    if DOWN_SINCE in job:
        return f"is waiting for {resource}, which cannot be used just now: {reason}"
    if state := job.get_str("GridJobStatus"):
        return f"is at {resource}, where the state is {state}" + (f" ({reason})." if reason else ".")
    if job.get_int("DeferralTime") > time.time():
        return f"is to be sent to {resource} at {time.ctime(job.get_int('DeferralTime'))}."
    return f"is about to be sent to {resource}, which takes up to grid.max_jobs of a user's jobs at a time."


def kept_waiting(pool: Pool, ids: Sequence[str]) -> dict[str, list[str]]:
    """The jobs for whose wait their managers give a reason, by what is to be said. An outage is an event."""
    waiting = f"{IS_IDLE} && GridJobReason =!= undefined && {DOWN_SINCE} =?= undefined"
    groups: dict[str, list[str]] = {}
    for job in pool.ads(QueryJobs(tuple(ids), waiting, (*ID_ATTRIBUTES, *GRID_ATTRIBUTES))):
        groups.setdefault(grid_news_of(job), []).append(job_id_of(job))
    return groups
