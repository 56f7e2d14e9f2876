"""The verb `why`."""

import click

from gridcondor.cli._parameters import job_ids_argument
from gridcondor.cli._tally import SNAPSHOT_ATTRIBUTES, as_it_stands
from gridcondor.cli._text import jobs_named
from gridcondor.cli._verdicts import explanation, judge_idle_jobs
from gridcondor.client.pool import Pool
from gridcondor.messages.common import job_id_of
from gridcontainer.cli import printable, with_client
from gridcontainer.client import Client


@click.command()
@job_ids_argument
@with_client
def why(client: Client, ids: tuple[str, ...]) -> None:
    """Say why jobs are not running. An ID is 12 or 12.3; the default is every queued job."""
    pool = Pool(client)
    idle = judge_idle_jobs(pool, ids)
    judged = {job_id for job_ids in idle.values() for job_id in job_ids}
    others: dict[str, list[str]] = {}
    for job in pool.find(ids, SNAPSHOT_ATTRIBUTES)[0]:
        if job_id_of(job) not in judged:
            others.setdefault(as_it_stands(job).news, []).append(job_id_of(job))
    for news, job_ids in others.items():
        verb, _, rest = news.partition(" ")
        verb = verb if len(job_ids) == 1 else {"is": "are", "was": "were"}.get(verb, verb)
        click.echo(printable(f"{jobs_named(job_ids)} {verb} {rest}"))
    for analysis, job_ids in idle.items():
        click.echo(printable(explanation(analysis, job_ids)))
    if not others and not idle:
        click.echo("The queue is empty.")
