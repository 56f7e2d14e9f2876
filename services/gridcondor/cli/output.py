"""The verbs `tail` and `fetch`."""

import sys

import click

from gridcondor.cli import _completing
from gridcondor.cli._parameters import required_job_ids_argument, talking_to
from gridcondor.cli._progress import transfer_bar
from gridcondor.cli._text import say, warn
from gridcondor.client.jobs import ID_ATTRIBUTES, checked_job_id
from gridcondor.client.managed import fetchable
from gridcondor.client.pool import Pool, some_of
from gridcondor.client.words import counted, jobs_named
from gridcondor.messages.common import job_id_of
from gridcondor.messages.execution import Stream
from gridcontainer.cli import Failure
from gridcontainer.client import PATIENCE_SECONDS, Client


@click.command()
@click.argument("job_id", metavar="ID", type=checked_job_id, shell_complete=_completing.job_ids)
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.option("--stderr", is_flag=True, help="Standard error, and not standard output.")
@click.option(
    "--bytes",
    "last_bytes",
    metavar="N",
    type=click.IntRange(0),
    default=65536,
    show_default=True,
    help="Start this far from the end.",
)
@talking_to("Scheduler")
def tail(client: Client, job_id: str, follow: bool, stderr: bool, last_bytes: int) -> None:
    """Show the end of a job's standard output, while it runs or afterwards."""
    from gridcondor.cli._tailer import Tailer

    if sys.stdout is None:
        raise Failure("standard output is closed")
    pool = Pool(client, patience=PATIENCE_SECONDS if follow else 0, warn=warn)
    job_ids = [job_id_of(job) for job in pool.find([job_id], ID_ATTRIBUTES)[0]]
    if len(job_ids) > 1:
        raise click.UsageError(f"cluster {job_id} has several jobs; name one of {some_of(job_ids)}")
    Tailer(pool, job_ids[0], Stream.STDERR if stderr else Stream.STDOUT, last_bytes, follow=follow).copy()


@click.command()
@required_job_ids_argument
@click.option(
    "--to",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Put the files here. Default: the folder that the job was submitted from.",
)
@talking_to("Scheduler")
def fetch(client: Client, ids: tuple[str, ...], to: str | None) -> None:
    """Copy the outputs of finished or held jobs to this machine. An ID is 12 or 12.3."""
    from gridcondor.client.fetcher import FETCH_ATTRIBUTES, Fetcher, folders_for, inside, is_in_place

    pool = Pool(client, patience=PATIENCE_SECONDS, warn=warn).metered(transfer_bar)
    jobs, unfinished = fetchable(pool, pool.find(ids, FETCH_ATTRIBUTES)[0])
    fetcher = Fetcher(pool)
    for job, folder in zip(jobs, folders_for(jobs, to, trusted=client.home is not None), strict=True):
        if client.home and is_in_place(job, folder):
            say(f"Job {job_id_of(job)}: its files are already in {folder}")
        else:
            count = fetcher.fetch(job, inside(folder, job))
            say(f"Job {job_id_of(job)}: fetched {counted(count, 'file')} to {folder}")
    fetcher.fetch_logs()
    if unfinished:
        raise Failure(f"nothing was fetched of what has not finished: {jobs_named(unfinished).lower()}")
    click.get_current_context().exit(1 if fetcher.failures else 0)
