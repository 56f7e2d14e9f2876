"""The verbs under `master`."""

import json
import time
from datetime import UTC, datetime
from typing import Any

import click

from gridcontainer.cli._completing import deployment_names
from gridcontainer.cli._support import BadInput, json_option, mention_warnings, printable, table, with_client
from gridcontainer.client import Client, is_handle, name_in
from gridcontainer.messages import core
from gridcontainer.soap import OGSI


@click.group()
def master() -> None:
    """List, start, stop and reconfigure the container's services."""


@master.command("list")
@json_option
@with_client
def list_services(client: Client, as_json: bool) -> None:
    """Show each service's state, restarts and last error."""
    services = client.call("Master", core.ListDeployments()).services
    if as_json:
        click.echo(json.dumps(list(map(_fields, services)), indent=2))
        return
    headings = ("SERVICE", "STATE", "SINCE", "RESTARTS", "INSTANCES", "LAST ERROR")
    click.echo(table(headings, list(map(_row, services))))


def _fields(status: core.ServiceStatus) -> dict[str, Any]:
    def instant(seconds: float | None) -> str | None:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()

    return {
        "name": status.name,
        "state": status.state.value,
        "since": instant(status.since),
        "restarts": status.restarts,
        "instances": status.instances,
        "instancesInMemory": status.instances_in_memory,
        "lastError": status.last_error,
        "retryTime": instant(status.retry_time),
    }


def _row(status: core.ServiceStatus) -> tuple[str, ...]:
    state, instances = status.state.value, "" if status.instances is None else f"{status.instances:,}"
    if status.retry_time is not None:
        state += f", retry in {max(status.retry_time - time.time(), 0):.0f} s"
    if status.instances_in_memory is not None:
        instances += f" ({status.instances_in_memory:,} in memory)"
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(status.since))
    return status.name, state, since, str(status.restarts), instances, status.last_error or ""


def _path_of(client: Client, name: str) -> str:
    """A handle is not resolved, since that would wake its service, or be refused for a stopped one."""
    if is_handle(name) or name_in(name):
        own = client.service_data("Master", OGSI["gridServiceHandle"])[0].decode(str).removesuffix("Master")
        return name.removeprefix(own).removeprefix(f"{client.endpoint()[0]}/services/")
    return name


def _add_move(verb: str, request: type[Any], summary: str) -> None:
    @master.command(verb, help=summary)
    @click.argument("names", nargs=-1, required=True, metavar="NAME...", shell_complete=deployment_names)
    @with_client
    def move(client: Client, names: tuple[str, ...]) -> None:
        for name in names:
            status = client.call("Master", request(_path_of(client, name)))
            click.echo(printable(f"{status.name} is {status.state.value}."))


_add_move("start", core.StartService, "Start services that are stopped, deactivated or failed.")
_add_move("stop", core.StopService, "Stop services until they are started. They keep their state.")
_add_move("deactivate", core.DeactivateService, "Take services, or TYPE/ID, out of memory until called.")
_add_move("activate", core.ActivateService, "Bring deactivated services, or TYPE/ID, back now.")


@master.command()
@json_option
@with_client
def reload(client: Client, as_json: bool) -> None:
    """Read the configuration again. A bad one is refused."""
    try:
        done = client.call("Master", core.ReloadConfiguration())
    except core.BadConfiguration as refusal:
        raise BadInput(refusal.description) from None
    mention_warnings(client)
    outcome = {
        "changed": done.changed_settings,
        "added": done.added_services,
        "removed": done.removed_services,
        "restarted": done.restarted_services,
        "pending": done.pending_settings,
    }
    if as_json:
        click.echo(json.dumps(outcome, indent=2))
        return
    labels = {"pending": "Not until the container is restarted"}
    lines = [f"{labels.get(key, key.title())}: {', '.join(names)}" for key, names in outcome.items() if names]
    click.echo(printable("\n".join(lines) or "Nothing has changed."))
