"""The verbs `up`, `down` and `info`."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import click

from gridcontainer import plugins
from gridcontainer.cli._completing import engines, files
from gridcontainer.cli._support import Failure, SettingOption, mention_warnings, printable, with_client
from gridcontainer.client import Client, start_detached
from gridcontainer.home import ROLES, AlreadyUp, Home
from gridcontainer.messages.core import ListDeployments, ListServices, Shutdown, State, StayUp
from gridcontainer.settings import BUILT_IN_ENGINE, Settings
from gridcontainer.soap import CORE, Unavailable


def _absolute(
    context: click.Context, option: click.Parameter, references: tuple[str, ...]
) -> list[str] | None:
    """The container does not run in this folder."""
    return [os.path.join(os.getcwd(), one) if ".py:" in one else one for one in references] or None


SETTING_OPTIONS: list[SettingOption] = [
    SettingOption("--port", "container.port", type=click.IntRange(0, 65535), help="0 picks a free one."),
    SettingOption(
        "--host", "container.host", metavar="ADDRESS", help="Where to listen. Beyond loopback, it needs TLS."
    ),
    SettingOption(
        "--engine",
        "container.engine",
        metavar="NAME",
        shell_complete=engines,
        help="What runs the jobs: embedded, htcondor, slurm, or the untested pbs or lsf.",
    ),
    SettingOption(
        "--role",
        "container.roles",
        type=click.Choice(ROLES),
        multiple=True,
        callback=lambda context, option, roles: list(roles) or None,
        help="Run only this role's services. May be repeated. Default: all, or those it was invited for.",
    ),
    SettingOption(
        "--service",
        "container.extra_services",
        metavar="FILE.py:CLASS",
        multiple=True,
        callback=_absolute,
        shell_complete=files,
        help="Also deploy this class, or MODULE:CLASS. May be repeated.",
    ),
    SettingOption(
        "--reload",
        "container.reload_code",
        is_flag=True,
        default=None,
        help="Take up each save of such a file.",
    ),
    *(entry.load() for entry in plugins.installed("options").values()),
]

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Settings in TOML. Default: config.toml in the home, if it exists.",
)


def overrides_in(values: dict[str, Any]) -> dict[str, object]:
    return {
        option.setting: value for option in SETTING_OPTIONS if (value := values[str(option.name)]) is not None
    }


@click.command(params=[*SETTING_OPTIONS])
@click.option("--detach", is_flag=True, help="Run in the background, and return once it answers.")
@config_option
def up(detach: bool, config: Path | None, **values: Any) -> None:
    """Start the container."""
    if click.get_current_context().find_root().params.get("url"):
        raise click.UsageError("`up` starts this home's container, so it takes no --url")
    home = Home.default()
    overrides = overrides_in(values)
    file = config or home.default_config()
    try:
        if detach:
            _announce(start_detached(home, file, overrides), Settings(file, overrides))
            _mention_absent_services(home)
        else:
            _serve(home, Settings(file, overrides))
    except AlreadyUp as error:
        if not detach or overrides or config:
            raise Failure(f"{error}; `gridcontainer down` stops it") from None
        client = Client(home=home)
        client.call("Master", StayUp())
        click.echo(f"Already up at {client.endpoint()[0]}")


def _serve(home: Home, settings: Settings) -> None:
    import logging

    from gridcontainer import logs
    from gridcontainer.server import serve

    logs.to_terminal()
    logging.getLogger("gridcontainer.server._reload").setLevel(logging.INFO)

    def ready(url: str) -> None:
        for warning in settings.warnings():
            click.echo(printable(warning), err=True)
        _announce(url, settings)

    serve(home, settings, temporary=False, ready=ready)


def _mention_absent_services(home: Home) -> None:
    """The log of a detached container says so too, but nobody is reading it."""
    with contextlib.suppress(Unavailable), contextlib.closing(Client(home=home)) as client:
        mention_warnings(client)
        for service in client.call("Master", ListDeployments()).services:
            if service.state is State.STOPPED:
                click.echo(
                    f"{service.name} is still stopped; `gridcontainer master start` starts it.", err=True
                )
            elif service.state is State.FAILED:
                click.echo(
                    printable(f"{service.name} failed, and will be retried: {service.last_error}"), err=True
                )


def _announce(url: str, settings: Settings) -> None:
    if os.geteuid() == 0 and settings.engine == BUILT_IN_ENGINE and not Home.default().multi_user:
        click.echo("Running as root: every job of this container runs as root.", err=True)
    click.echo(f"Up at {url}")


@click.command()
@click.option("--keep-jobs", is_flag=True, help="Leave jobs running, for the next container to pick up.")
@with_client
def down(client: Client, keep_jobs: bool) -> None:
    """Stop the container. Running jobs are vacated and stay queued."""
    address = client.home.address() if client.home else None
    if client.home and not address:
        click.echo("No container is up.")
        return
    try:
        client.call("Master", Shutdown(keep_work=keep_jobs))
    except Unavailable as error:
        if not client.home or not address:
            raise
        if client.home.address() == address:  # Otherwise someone else has just stopped it.
            raise Failure(f"{error}; `kill {address.pid}` stops the container") from None
    client.close()
    if client.home and address:
        client.home.wait_until_gone(address)
    click.echo("Stopped." if address else "Stopping.")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_client
def info(client: Client, as_json: bool) -> None:
    """Show the container's address, token and services."""
    url, token = client.endpoint()
    listed = client.call("Registry", ListServices(persistent_only=True)).services
    services = {service.name: service.url for service in listed}
    pid = client.service_data("Master", CORE["processId"])[0].decode(int)
    if as_json:
        click.echo(json.dumps({"url": url, "token": token, "pid": pid, "services": services}, indent=2))
        return
    for label, value in (("URL", url), ("Token", token), ("Process", pid), *services.items()):
        click.echo(f"{label:<15} {value}")
