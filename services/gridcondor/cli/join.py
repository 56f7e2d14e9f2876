"""The verbs `invite` and `join`."""

import contextlib
import json
import os
import sys
import time
from datetime import UTC, datetime
from urllib.parse import urlsplit

import click

from gridcondor.messages.matchmaking import QueryAds, WaitForAds
from gridcontainer.cli import Failure, json_option, with_client
from gridcontainer.client import Client, start_detached
from gridcontainer.home import Home, Membership
from gridcontainer.messages.core import AnnounceWorker, InviteWorker
from gridcontainer.soap import CORE, InvalidRequest

_SLOT_WAIT_SECONDS = 30


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option(
    "--minutes",
    type=click.FloatRange(0, 1440, min_open=True),
    default=15,
    show_default=True,
    help="How long the secret lasts.",
)
@click.option("--share-ca", is_flag=True, help="Let a multi-user head read its CA's key from now on.")
@json_option
@with_client
def invite(client: Client, names: tuple[str, ...], minutes: float, share_ca: bool, as_json: bool) -> None:
    """Print a secret with which one worker may join. The head will dial it by the first NAME."""
    from gridcontainer.client.joining import Secret

    if share_ca:
        _share_authority(client.home)
    invitation = client.call("Master", InviteWorker(names, minutes * 60))
    secret = Secret(invitation.url, invitation.authority, invitation.token).text()
    if as_json:
        expires = datetime.fromtimestamp(invitation.expires, UTC).isoformat(timespec="seconds")
        click.echo(json.dumps({"secret": secret, "url": invitation.url, "expires": expires}, indent=2))
    else:
        click.echo(f"Give this to `gridcontainer join` on {names[0]}, within {minutes:g} minutes:", err=True)
        click.echo(secret)


def _share_authority(home: Home | None) -> None:
    from gridcontainer.security import pki

    if home is None or not home.multi_user:
        raise click.UsageError("--share-ca is for root, in the home of a multi-user head")
    try:
        pki.Authority(home.roots_folder(home.authority, 0o700)).share_with(home.path.stat().st_gid)
    except pki.BadCredential as error:
        raise Failure(str(error)) from None


@click.command()
@click.argument("secret")
@click.option("--shared-account", is_flag=True, help="Run the jobs of all the pool's users as this account.")
@click.option("--host", metavar="ADDRESS", help="Where to listen for the head. Default: 0.0.0.0.")
@click.option("--port", type=click.IntRange(1, 65535), help="Default: any that is free.")
@click.option("--slots", type=click.IntRange(1), help="CPUs to offer to jobs. Default: this machine's.")
def join(secret: str, shared_account: bool, host: str | None, port: int | None, slots: int | None) -> None:
    """Make this machine a worker of a pool, and start it. SECRET may be `-` for standard input."""
    from gridcontainer.client import joining
    from gridcontainer.security import account_name

    if click.get_current_context().find_root().params.get("url"):
        raise click.UsageError("the secret names the head, so `join` takes no --url")
    try:
        parsed = joining.Secret.parse(sys.stdin.read(10_000) if secret == "-" else secret)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    home = Home.default()
    if home.address():
        raise Failure(f"a container is up in {home.path}; `gridcontainer down` stops it")
    if not home.membership() and home.host_credential.exists():
        raise Failure(f"{home.path} has a certificate of its own; set GRIDCONTAINER_HOME to a new folder")
    chosen: dict[str, dict[str, object]] = {
        "container": {"host": host, "port": port},
        "startd": {"cpus": slots},
        "accounts": {"shared": account_name() if shared_account else None},
    }
    addition = _settings_to_add(home, chosen)
    if not home.path.is_dir():
        home.create()
    membership = joining.join(home, parsed)
    with home.config.open("a") as config:
        config.write(addition)
    click.echo(f"Joined {membership.head_url} as {membership.name}.")
    url = start_detached(home, home.config, {})
    if os.geteuid() == 0 and not home.multi_user:
        click.echo(
            "Running as root: the pool's jobs run as root here, unless accounts.container is set.", err=True
        )
    with contextlib.closing(joining.head_of(home, membership)) as head:
        _await_slots(home, head, membership, urlsplit(url).port or 0)
    click.echo(f"Up at {url}, and offering slots.")


def _settings_to_add(home: Home, chosen: dict[str, dict[str, object]]) -> str:
    """The tables that config.toml lacks. What it has is checked now, while the secret is still good."""
    from gridcontainer.settings import Settings

    present = Settings(home.default_config()).written
    tables = {name: {key: value for key, value in table.items() if value} for name, table in chosen.items()}
    for name in tables.keys() & present.keys():
        for key, value in tables.pop(name).items():
            if present[name].get(key) != value:
                raise click.UsageError(f"{home.config} has a [{name}] table, so set {key} there")
    if "container" in tables:
        tables["container"] = {"host": "0.0.0.0", **tables["container"], "services": ["Startd"]}
    elif not {"host", "services"} <= present["container"].keys():
        raise click.UsageError(f'[container] in {home.config} needs a host, and services = ["Startd"]')
    if not tables.get("accounts") and not present.get("accounts"):
        raise click.UsageError(
            "choose whose account the pool's jobs run as: give --shared-account for this one,"
            f" or write [accounts] in {home.config}"
        )
    return "".join(
        f"\n[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in tables.items()
        if table
    )


def _await_slots(home: Home, head: Client, membership: Membership, port: int) -> None:
    """The container announces itself too, but can only log why that fails."""
    with contextlib.closing(Client(home=home)) as own:
        container_id = own.service_data("Master", CORE["containerId"])[0].decode(str)
    try:
        head.call("Master", AnnounceWorker(container_id, port))
    except InvalidRequest as error:
        raise Failure(f"{error}. The worker is up, and keeps trying") from None
    ours, generation = QueryAds("Machine", f'MyAddress == "gsh://{container_id}/Startd"', ("Name",)), 0
    deadline = time.monotonic() + _SLOT_WAIT_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        generation = head.call("Collector", WaitForAds(generation, left)).generation
        if head.call("Collector", ours).parsed():
            return
    raise Failure(f"{membership.head_url} has no slot of this worker yet; {home.log} may say why")
