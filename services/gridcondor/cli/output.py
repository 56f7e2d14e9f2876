"""The verbs `tail` and `fetch`."""

import os
import posixpath

import click

from gridcondor.classad import ClassAd
from gridcondor.cli._jobs import ID_ATTRIBUTES, status_of
from gridcondor.cli._parameters import checked_job_id, required_job_ids_argument
from gridcondor.cli._pool import Pool
from gridcondor.cli._text import counted, jobs_named, say, some_of
from gridcondor.messages.common import JobStatus, job_id_of
from gridcondor.messages.execution import Stream
from gridcontainer.cli import Failure, with_client
from gridcontainer.client import Client


@click.command()
@click.argument("job_id", metavar="ID", type=checked_job_id)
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
@with_client
def tail(client: Client, job_id: str, follow: bool, stderr: bool, last_bytes: int) -> None:
    """Show the end of a job's standard output, while it runs or afterwards."""
    from gridcondor.cli._tailer import Tailer

    pool = Pool(client, patient=follow)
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
@with_client
def fetch(client: Client, ids: tuple[str, ...], to: str | None) -> None:
    """Copy the outputs of finished or held jobs to this machine. An ID is 12 or 12.3."""
    from gridcondor.cli._fetcher import Fetcher, inside

    pool = Pool(client, patient=True)
    jobs = pool.find(ids, ("JobStatus", "Iwd", "Spooled", "UserLog"))[0]
    unfinished = [job_id_of(job) for job in jobs if status_of(job) in (JobStatus.IDLE, JobStatus.RUNNING)]
    jobs = [job for job in jobs if status_of(job) not in (JobStatus.IDLE, JobStatus.RUNNING)]
    fetcher = Fetcher(pool)
    for job, folder in zip(jobs, _folders(jobs, to, trusted=client.home is not None), strict=True):
        if client.home and not job.get_bool("Spooled") and _same_folder(folder, _home_of(job)):
            say(f"Job {job_id_of(job)}: its files are already in {folder}")
        else:
            count = fetcher.fetch(job, inside(folder, job))
            say(f"Job {job_id_of(job)}: fetched {counted(count, 'file')} to {folder}")
    fetcher.fetch_logs()
    if unfinished:
        raise Failure(f"nothing was fetched of what has not finished: {jobs_named(unfinished).lower()}")
    click.get_current_context().exit(1 if fetcher.failures else 0)


def _home_of(job: ClassAd) -> str:
    return posixpath.normpath("/" + job.get_str("Iwd").lstrip("/"))


def _same_folder(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _folders(jobs: list[ClassAd], to: str | None, *, trusted: bool) -> list[str]:
    """A remote container names each job's folder, and must not be free to choose any on this machine."""
    homes = [_home_of(job) for job in jobs]
    if not homes:
        return []
    common, here = posixpath.commonpath(homes), os.getcwd()
    allowed = trusted or os.path.commonpath((here, common)) == here
    if to is None and allowed and "/" not in homes and all(map(os.path.isdir, homes)):
        return homes
    # Jobs with folders of their own often use the same names, so they stay apart.
    return [os.path.normpath(os.path.join(to or here, posixpath.relpath(home, common))) for home in homes]
