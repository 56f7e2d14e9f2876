"""Why jobs are not running, in words."""

from collections.abc import Iterator

from gridcondor.analysis import Verdict
from gridcondor.classad import ClassAd
from gridcondor.client.grid_news import GRID_ATTRIBUTES, grid_news_of
from gridcondor.client.jobs import IS_IDLE
from gridcondor.client.pool import Pool
from gridcondor.client.tally import SNAPSHOT_ATTRIBUTES, Standing, as_it_stands
from gridcondor.client.verdicts import explanation, judge_idle_jobs
from gridcondor.client.words import said_of
from gridcondor.common.grid import is_grid
from gridcondor.common.submitters import CHARGING_ATTRIBUTES, submitter_of
from gridcondor.messages.common import CONDOR, Ad, job_id_of
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.soap import Fault


def reasons(pool: Pool, ids: tuple[str, ...]) -> Iterator[str]:
    """With no ids, of every queued job."""
    idle = judge_idle_jobs(pool, ids)
    if idle and pool.is_embedded:  # Its grid jobs say more of themselves.
        idle = {one: job_ids for one, job_ids in idle.items() if one.verdict is not Verdict.SLOTLESS}
    judged = {job_id for job_ids in idle.values() for job_id in job_ids}
    others: dict[str, list[str]] = {}
    for job in pool.find(ids, (*SNAPSHOT_ATTRIBUTES, "LastSuspensionTime", *GRID_ATTRIBUTES))[0]:
        if job_id_of(job) not in judged:
            others.setdefault(_news_of(job), []).append(job_id_of(job))
    yield from (said_of(job_ids, news) for news, job_ids in others.items())
    yield from (explanation(analysis, job_ids) for analysis, job_ids in idle.items())
    if idle:
        yield from _obstacles(pool, ids)


def _news_of(job: ClassAd) -> str:
    change = as_it_stands(job)
    if is_grid(job) and change.standing in (Standing.IDLE, Standing.RUNNING):
        return grid_news_of(job)
    suspended = change.standing is Standing.RUNNING and job.get_int("LastSuspensionTime")
    return "is suspended by an owner's policy, or for work on demand." if suspended else change.news


def _obstacles(pool: Pool, ids: tuple[str, ...]) -> Iterator[str]:
    """The pool's rules that keep jobs from slots that would take them."""
    try:
        ads = [one.decode(Ad).parsed() for one in pool.client.service_data("Negotiator", CONDOR["obstacle"])]
    except Fault:
        return
    jobs = pool.ads(QueryJobs(ids, IS_IDLE, CHARGING_ATTRIBUTES)) if ads else ()
    submitters = set(map(submitter_of, jobs))
    for ad in ads:
        if ad.get_str("Submitter") in submitters:
            yield f"Jobs of {ad.get_str('Submitter')} are kept waiting: {ad.get_str('Reason')}."
