"""The verb `why`."""

import click

from gridcondor.classad import ClassAd
from gridcondor.cli._jobs import EXIT_ATTRIBUTES, exit_code, exit_signal, how_it_ended, id_of, status_of
from gridcondor.cli._parameters import job_ids_argument
from gridcondor.cli._pool import Pool
from gridcondor.cli._text import jobs_named
from gridcondor.cli._verdicts import explanation, judge_idle_jobs
from gridcondor.messages.common import JobStatus
from gridcontainer.cli import printable, with_client
from gridcontainer.client import Client

_ATTRIBUTES = ("JobStatus", "HoldReason", "RemoveReason", *EXIT_ATTRIBUTES)


@click.command()
@job_ids_argument
@with_client
def why(client: Client, ids: tuple[str, ...]) -> None:
    """Say why jobs are not running. An ID is 12 or 12.3; the default is every queued job."""
    pool = Pool(client)
    idle = judge_idle_jobs(pool, ids)
    judged = {job_id for job_ids in idle.values() for job_id in job_ids}
    others: dict[tuple[str, str], list[str]] = {}
    for job in pool.find(ids, _ATTRIBUTES)[0]:
        if id_of(job) not in judged:
            others.setdefault(_state(job), []).append(id_of(job))
    for (one, many), job_ids in others.items():
        click.echo(printable(f"{jobs_named(job_ids)} {one if len(job_ids) == 1 else many}"))
    for analysis, job_ids in idle.items():
        click.echo(printable(explanation(analysis, job_ids)))
    if not others and not idle:
        click.echo("The queue is empty.")


def _state(job: ClassAd) -> tuple[str, str]:
    """As said of one job, and of several."""
    status = status_of(job)
    if status is JobStatus.COMPLETED:
        ended = how_it_ended(exit_code(job), exit_signal(job)) or "ended"
        return f"{ended}.", f"{ended.replace('was ', 'were ')}."
    if status is JobStatus.REMOVED:
        state = f"removed: {job.get_str('RemoveReason', 'no reason was given')}"
        return f"was {state}", f"were {state}"
    state = f"held: {job.get_str('HoldReason')}" if status is JobStatus.HELD else f"{status.name.lower()}."
    return f"is {state}", f"are {state}"
