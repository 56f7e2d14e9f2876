"""The verb `private`."""

import time

import click

from gridcontainer.cli import with_client
from gridcontainer.client import Client
from gridcontainer.messages import ogsi


@click.command()
@click.argument("kind", type=click.Choice(["scheduler", "collector"]))
@click.option(
    "--hours",
    type=click.FloatRange(0, 1e6, min_open=True),
    help="When it ends by itself, with its jobs and files. Default: never.",
)
@with_client
def private(client: Client, kind: str, hours: float | None) -> None:
    """Make a scheduler or a collector of your own, and print its name for --scheduler or --collector."""
    end = None if hours is None else time.time() + 3600 * hours
    creation = ogsi.CreateService(None if end is None else ogsi.TerminationTime(after=end, before=end))
    click.echo(client.call(f"{kind.title()}Factory", creation).locator.handles[0].split("/", 3)[3])
