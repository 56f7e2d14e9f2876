"""The verb `glidein`."""

import json
import math
from typing import Any
from urllib.parse import urlsplit

import click
from click.core import ParameterSource

from gridcondor.classad import ClassAd, to_json_object
from gridcondor.cli._parameters import assignment, talking_to
from gridcondor.cli._text import say, warn
from gridcondor.client.glideins import groups_of
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.client.words import counted
from gridcondor.messages.common import InvalidJob
from gridcondor.messages.glideins import StartGlideins, StopGlideins
from gridcondor.messages.matchmaking import WaitForAds
from gridcontainer.cli import Failure, json_option, table
from gridcontainer.client import Client, is_handle
from gridcontainer.home import is_loopback
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, InvalidRequest

_FACTORY = "GlideinFactory"
_ON_THIS_MACHINE = ("fork", "pool")


@click.command()
@click.argument("resource", nargs=-1)
@click.option("--count", type=click.IntRange(1), help="How many to submit. Default: 1.")
@click.option(
    "--auto",
    "cap",
    metavar="MAX",
    type=click.IntRange(1),
    help="Follow the idle jobs, with at most MAX at once.",
)
@click.option("--cpus", type=click.IntRange(1), default=1, show_default=True, help="For each to offer.")
@click.option("--memory", metavar="MIB", type=click.IntRange(1), help="For each. Default: its CPUs' share.")
@click.option(
    "--idle",
    metavar="SECONDS",
    type=click.IntRange(1),
    default=600,
    show_default=True,
    help="With no job, it leaves after this.",
)
@click.option(
    "--hours",
    type=click.FloatRange(0, 720, min_open=True),
    default=12,
    show_default=True,
    help="It leaves after this anyway.",
)
@click.option(
    "--collector", metavar="NAME", envvar="GRIDCONTAINER_COLLECTOR", help="A private one, for their slots."
)
@click.option("--for-everyone", is_flag=True, help="For an administrator: run every user's jobs.")
@click.option("--shared-disk", is_flag=True, help="They see the manager's files, so jobs need not copy any.")
@click.option("--python", metavar="PATH", help="Has gridcontainer over there. Default: the manager's.")
@click.option(
    "--set",
    "commands",
    metavar="NAME=VALUE",
    multiple=True,
    type=assignment,
    help="A submit command for their jobs, such as batch_queue=debug.",
)
@click.option("--wait", is_flag=True, help="Return when all have joined or failed.")
@click.option(
    "--stop",
    metavar="NAME",
    help="Remove this group's glide-ins, or with `all` those of all your groups.",
)
@json_option
@talking_to("Scheduler")
def glidein(
    client: Client,
    resource: tuple[str, ...],
    count: int | None,
    cap: int | None,
    hours: float,
    commands: tuple[tuple[str, str], ...],
    wait: bool,
    stop: str | None,
    as_json: bool,
    **terms: Any,
) -> None:
    """Submit execute containers as jobs to RESOURCE, such as `slurm`. They run your jobs until idle.

    With no RESOURCE, list the groups of glide-ins.
    """
    pool = Pool(client, warn=warn)
    if not resource:
        source = click.get_current_context().get_parameter_source
        names = ("count", "cap", "hours", "commands", "wait", *terms)
        if any(source(name) is ParameterSource.COMMANDLINE for name in names):
            raise click.UsageError("name the RESOURCE to submit to, such as slurm or fork")
        _stop(pool, stop, as_json) if stop else _show(groups_of(pool), as_json)
        return
    if stop or (cap and (count or wait)) or math.isnan(hours):
        raise click.UsageError("--stop takes no RESOURCE, --auto no --count or --wait, and --hours a number")
    scheduler = client.aliases.get(SCHEDULER, SCHEDULER)
    asked = StartGlideins(
        " ".join(resource),
        cap or count or 1,
        automatic=bool(cap),
        lifetime=math.ceil(hours * 3600),
        scheduler=scheduler if is_handle(scheduler) else f"gsh://{pool.container_id}/{scheduler}",
        commands=tuple(map("=".join, commands)),
        **terms,
    )
    try:
        creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(asked)))
        name = client.call(_FACTORY, creation).locator.handles[0].split("/", 3)[3]
    except (InvalidJob, InvalidRequest) as refusal:
        raise click.UsageError(refusal.description) from None
    group = _ad_of(pool, name)
    for warning in group.get_str("Warnings").splitlines():
        warn(f"warning: {warning}")
    _mention_loopback(group, asked)
    if not as_json:
        what = (
            f"up to {counted(asked.count, 'glide-in')} as jobs wait"
            if cap
            else counted(asked.count, "glide-in")
        )
        say(f"{name}: {what}, by way of {asked.grid_resource}.")
    group = _until_settled(pool, name) if wait else group
    if as_json:
        click.echo(json.dumps(to_json_object(group), indent=2))
    if wait and (problem := group.get_str("Problem")):
        raise Failure(problem)


def _ad_of(pool: Pool, name: str) -> ClassAd:
    """Empty if its glide-ins have come and gone already."""
    return next((group for group in groups_of(pool) if group.get_str("Name") == name), ClassAd())


def _mention_loopback(group: ClassAd, asked: StartGlideins) -> None:
    is_local = asked.grid_resource.lower() in _ON_THIS_MACHINE
    if not is_local and is_loopback(urlsplit(group.get_str("PoolURL")).hostname or ""):
        warn(
            "This pool listens only on loopback, so glide-ins can join from this machine alone. For others,"
            " run `gridcontainer cert ca` and `cert host`, and start it with `up --host 0.0.0.0`."
        )


def _until_settled(pool: Pool, name: str) -> ClassAd:
    generation, told = 0, {""}
    while True:
        generation = pool.call(WaitForAds(generation, 60), "Collector").generation
        if not (group := _ad_of(pool, name)).get_int("WaitingGlideins"):
            return group
        if (reason := group.get_str("WaitReason")) not in told:
            told.add(reason)
            warn(f"Waiting: {reason}")


def _show(groups: list[ClassAd], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(list(map(to_json_object, groups)), indent=2))
        return
    rows = [
        (
            *map(group.get_str, ("Name", "User", "GridResource")),
            f"{'auto ' if group.get_bool('Automatic') else ''}{group.get_int('MaxGlideins')}",
            *(str(group.get_int(name)) for name in ("WaitingGlideins", "JoinedGlideins")),
            group.get_str("Problem") or group.get_str("WaitReason"),
        )
        for group in groups
    ]
    click.echo(table(("NAME", "USER", "RESOURCE", "COUNT", "WAITING", "JOINED", "NOTE"), rows))


def _stop(pool: Pool, name: str, as_json: bool) -> None:
    stopped = pool.call(StopGlideins(None if name == "all" else name), _FACTORY).names
    if as_json:
        click.echo(json.dumps({"stopped": stopped}))
    else:
        say(f"Stopped {counted(len(stopped), 'group')}.")
