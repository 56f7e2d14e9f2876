"""Whether it is worth waiting for jobs that are held, or that wait behind held ones."""

import re
import time
from collections.abc import Collection, Mapping

from gridcondor.classad import ClassAd, Expr, Value, parse_again
from gridcondor.client.jobs import ID_ATTRIBUTES
from gridcondor.client.pool import Pool
from gridcondor.common.holds import needs_a_person
from gridcondor.common.references import reachable
from gridcondor.messages.common import MATERIALIZED, HoldCode, JobStatus, job_id_of
from gridcondor.messages.gram import MANAGED_JOB
from gridcondor.messages.scheduler import QueryJobs

_RELEASE = "PeriodicRelease"
_CODE = "HoldReasonCode"
_SITE_RELEASE = "SYSTEM_PERIODIC_RELEASE"
_IS_HELD = f"JobStatus == {JobStatus.HELD:d}"
_CLOCK = re.compile(r"\btime\(\)", re.IGNORECASE)
# Seconds from now, for about a month: each is a quarter more than the last.
_FUTURES = (0, *(round(1.25**step) for step in range(67)))


def will_be_released(job: ClassAd, now: float, site: Mapping[str, Value | Expr]) -> bool:
    """By its own rule or one of the site's. Each is tried on the ad as it is, at a series of later times."""
    if needs_a_person(job):
        return False
    future, rules = ClassAd(site, parent=job), (_RELEASE, *site)
    for name in reachable(map(str.lower, rules), future):
        if isinstance(value := future.get(name), Expr) and value.volatile:
            future[name] = parse_again(_CLOCK.sub("CurrentTime", str(value)))
    for seconds in _FUTURES:
        future["CurrentTime"] = int(now) + seconds
        if any(map(future.get_bool, rules)):
            return True
    return False


def _is_its_managed_jobs_affair(job: ClassAd) -> bool:
    """That releases it after staging in, and removes one that the system holds with no rule to release it."""
    if MANAGED_JOB not in job or (code := job.get_int(_CODE)) == HoldCode.USER_REQUEST:
        return False
    return code == HoldCode.SUBMITTED_ON_HOLD or job.get(_RELEASE, False) is False


def held_for_good(pool: Pool, ids: Collection[str]) -> set[str]:
    """Those of these jobs that are held now, and that only a person will release or remove."""
    if not ids:
        return set()
    held = list(pool.ads(QueryJobs(tuple(ids), _IS_HELD, (*ID_ATTRIBUTES, _RELEASE, MANAGED_JOB, _CODE))))
    held = [job for job in held if not _is_its_managed_jobs_affair(job)]
    site = {name: rule for name, rule in pool.job_policy.items() if name.startswith(_SITE_RELEASE)}
    hopeful = tuple(job_id_of(job) for job in held if site or job.get(_RELEASE, False) is not False)
    whole = pool.ads(QueryJobs(hopeful, _IS_HELD)) if hopeful else ()
    final = {job_id_of(job) for job in whole if not will_be_released(job, time.time(), site)}
    return final | set(map(job_id_of, held)).difference(hopeful)


def is_blocked(pool: Pool, cluster: str) -> bool:
    """Whether some of its jobs wait for room in the queue, and all that are in it are held for good."""
    if any(pool.ads(QueryJobs((cluster,), f"!({_IS_HELD})", ID_ATTRIBUTES), limit=1)):
        return False
    queued = set(map(job_id_of, pool.ads(QueryJobs((cluster,), projections=ID_ATTRIBUTES))))
    latent = QueryJobs((cluster,), f"{MATERIALIZED} =?= false", ID_ATTRIBUTES)
    return bool(queued) and held_for_good(pool, queued) == queued and any(pool.ads(latent, limit=1))
