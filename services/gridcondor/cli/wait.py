"""The verb `wait`."""

import math

import click

from gridcondor.cli._parameters import job_ids_argument, talking_to
from gridcondor.cli._progress import summary
from gridcondor.cli._text import say, warn
from gridcondor.cli._watch import Watch
from gridcondor.client.pool import Pool
from gridcontainer.cli import Failure
from gridcontainer.client import PATIENCE_SECONDS, Client, TimedOut


@click.command()
@job_ids_argument
@click.option("--timeout", metavar="S", type=click.FloatRange(0), help="Give up after this many seconds.")
@talking_to("Scheduler")
def wait(client: Client, ids: tuple[str, ...], timeout: float | None) -> None:
    """Wait for jobs to end. An ID is 12 or 12.3; the default is all your queued jobs.

    Exits 0 if each exited 0. A job that can never match ends the wait at once, as does one that is held,
    unless a periodic release will let it go.
    """
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("it must be a number", param_hint="--timeout")
    watch = None
    try:
        watch = Watch(Pool(client, patience=PATIENCE_SECONDS, warn=warn, timeout=timeout), ids)
        watch.follow()
    except TimedOut:
        standing = f" with {summary(watch.tally)}" if watch else ""
        raise Failure(f"timed out after {timeout:g} s{standing}") from None
    say(summary(watch.tally) if len(watch.tally) else "You have no jobs in the queue.")
    click.get_current_context().exit(0 if watch.tally.succeeded else 1)
