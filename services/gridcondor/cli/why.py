"""The verb `why`."""

import click

from gridcondor.cli._parameters import job_ids_argument, talking_to
from gridcondor.client.pool import Pool
from gridcondor.client.why import reasons
from gridcontainer.cli import printable
from gridcontainer.client import Client


@click.command()
@job_ids_argument
@talking_to("Scheduler")
def why(client: Client, ids: tuple[str, ...]) -> None:
    """Say why jobs are not running. An ID is 12 or 12.3; the default is every queued job."""
    click.echo(printable("\n".join(reasons(Pool(client), ids)) or "The queue is empty."))
