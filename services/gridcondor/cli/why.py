"""The verb `why`."""

from collections.abc import Iterator

import click

from gridcondor.analysis import Verdict
from gridcondor.classad import ClassAd
from gridcondor.cli._grid_news import GRID_ATTRIBUTES, grid_news_of
from gridcondor.cli._parameters import job_ids_argument, talking_to
from gridcondor.cli._tally import SNAPSHOT_ATTRIBUTES, Standing, as_it_stands
from gridcondor.cli._text import said_of
from gridcondor.cli._verdicts import explanation, judge_idle_jobs
from gridcondor.client.jobs import IS_IDLE
from gridcondor.client.pool import Pool
from gridcondor.common.grid import is_grid
from gridcondor.common.submitters import CHARGING_ATTRIBUTES, submitter_of
from gridcondor.messages.common import CONDOR, Ad, job_id_of
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.cli import printable
from gridcontainer.client import Client
from gridcontainer.soap import Fault


@click.command()
@job_ids_argument
@talking_to("Scheduler")
def why(client: Client, ids: tuple[str, ...]) -> None:
    """Say why jobs are not running. An ID is 12 or 12.3; the default is every queued job."""
    pool = Pool(client)
    idle = judge_idle_jobs(pool, ids)
    if idle and pool.is_embedded:  # Its grid jobs say more of themselves.
        idle = {one: job_ids for one, job_ids in idle.items() if one.verdict is not Verdict.SLOTLESS}
    judged = {job_id for job_ids in idle.values() for job_id in job_ids}
    others: dict[str, list[str]] = {}
    for job in pool.find(ids, (*SNAPSHOT_ATTRIBUTES, "LastSuspensionTime", *GRID_ATTRIBUTES))[0]:
        if job_id_of(job) not in judged:
            others.setdefault(_news_of(job), []).append(job_id_of(job))
    for news, job_ids in others.items():
        click.echo(printable(said_of(job_ids, news)))
    for analysis, job_ids in idle.items():
        click.echo(printable(explanation(analysis, job_ids)))
    for line in _obstacles(pool, client, ids) if idle else ():
        click.echo(printable(line))
    if not others and not idle:
        click.echo("The queue is empty.")


def _news_of(job: ClassAd) -> str:
    change = as_it_stands(job)
    if is_grid(job) and change.standing in (Standing.IDLE, Standing.RUNNING):
        return grid_news_of(job)
    suspended = change.standing is Standing.RUNNING and job.get_int("LastSuspensionTime")
    return "is suspended by an owner's policy, or for work on demand." if suspended else change.news


def _obstacles(pool: Pool, client: Client, ids: tuple[str, ...]) -> Iterator[str]:
    """The pool's rules that keep jobs from slots that would take them."""
    try:
        ads = [one.decode(Ad).parsed() for one in client.service_data("Negotiator", CONDOR["obstacle"])]
    except Fault:
        return
    jobs = pool.ads(QueryJobs(ids, IS_IDLE, CHARGING_ATTRIBUTES)) if ads else ()
    submitters = set(map(submitter_of, jobs))
    for ad in ads:
        if ad.get_str("Submitter") in submitters:
            yield f"Jobs of {ad.get_str('Submitter')} are kept waiting: {ad.get_str('Reason')}."
