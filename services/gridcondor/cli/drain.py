"""The verb `drain`."""

import click

from gridcondor.classad import unparse
from gridcondor.cli._completing import machine_names
from gridcondor.client.pool import Pool
from gridcondor.messages.claims import CancelDrain, DrainJobs, DrainSpeed
from gridcondor.messages.common import AdFormat
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.cli import Failure, with_client
from gridcontainer.client import Client


@click.command()
@click.argument("machine", required=False, shell_complete=machine_names)
@click.option("--graceful", is_flag=True, help="Jobs have their retirement time. This is the default.")
@click.option("--quick", is_flag=True, help="Jobs have only their time to vacate.")
@click.option("--fast", is_flag=True, help="Jobs are killed at once.")
@click.option("--resume-on-completion", is_flag=True, help="Take jobs again once the machine is empty.")
@click.option("--reason", help="Shown in the slots' ads and in the jobs' logs.")
@click.option("--cancel", is_flag=True, help="Take jobs again now.")
@with_client
def drain(
    client: Client,
    machine: str | None,
    resume_on_completion: bool,
    reason: str | None,
    cancel: bool,
    **speeds: bool,
) -> None:
    """Empty a machine of jobs, which go back to their queues. Default: this container's own."""
    chosen = [DrainSpeed(name) for name, given in speeds.items() if given]
    if len(chosen) > 1:
        raise click.UsageError("give one of --graceful, --quick and --fast")
    if cancel and (chosen or resume_on_completion or reason):
        raise click.UsageError("--cancel takes no other option")
    pool = Pool(client)
    order = CancelDrain() if cancel else DrainJobs(next(iter(chosen), None), resume_on_completion, reason)
    for startd in _startds(pool, machine) if machine else ["Startd"]:
        pool.call(order, startd)
    name = machine or "This machine"
    click.echo(f"{name} takes jobs again." if cancel else f"{name} is being drained.")


def _startds(pool: Pool, machine: str) -> list[str]:
    query = QueryAds("Machine", f"Machine == {unparse(machine)}", ("MyAddress",), AdFormat.JSON)
    if not (found := sorted({ad.get_str("MyAddress") for ad in pool.ads(query)})):
        raise Failure(f"the pool has no machine {machine}; `gridcontainer status` lists them")
    return found
