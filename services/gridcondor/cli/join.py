"""The verbs `invite`, `join` and `members`."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from gridcondor.client.pool import Pool
from gridcondor.messages.common import CONDOR
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.cli import Failure, json_option, mention_warnings, table, with_client
from gridcontainer.client import Client, start_detached
from gridcontainer.home import EXECUTE, GATEWAY, GUEST_ROLES, MANAGER, SUBMIT, Home, Membership
from gridcontainer.messages.core import InviteMember, ListDeployments, ListMembers, ReloadConfiguration
from gridcontainer.soap import CORE, Unavailable
from gridinput.text import text_of

if TYPE_CHECKING:
    from gridcontainer.client.joining import Secret

_WAIT_SECONDS = 30
# That a role has begun: the type of an ad, whose it is, and what to tell the user.
_SIGNS = {EXECUTE: ("Machine", "Startd", "offering slots"), SUBMIT: ("Scheduler", "Scheduler", "taking jobs")}

_users_option = partial(click.option, "--users", metavar="PATTERN", multiple=True)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option(
    "--role",
    "roles",
    type=click.Choice((SUBMIT, EXECUTE, *GUEST_ROLES)),
    multiple=True,
    default=(EXECUTE,),
    help="What it may do: execute (the default), submit, or both. For another pool, flock or gateway.",
)
@_users_option(help="For another pool: whose jobs it may bring, as in '*@example.org'. May be repeated.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 1440, min_open=True),
    default=15,
    show_default=True,
    help="How long the secret lasts.",
)
@click.option("--share-ca", is_flag=True, help="Let a multi-user manager read its CA's key from now on.")
@json_option
@with_client
def invite(
    client: Client,
    names: tuple[str, ...],
    roles: tuple[str, ...],
    users: tuple[str, ...],
    minutes: float,
    share_ca: bool,
    as_json: bool,
) -> None:
    """Print a secret with which one machine may join. The pool will know it by the first NAME."""
    from gridcontainer.client.joining import Secret

    if share_ca:
        _share_authority(client.home)
    roles = tuple(sorted(set(roles)))
    invitation = client.call("Master", InviteMember(names, roles, users, minutes * 60))
    secret = Secret(invitation.url, invitation.authority, invitation.token, ",".join(roles)).text()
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
@click.option(
    "--host", metavar="ADDRESS", help="Where to listen. Default: 0.0.0.0. At 127.0.0.1, nobody dials it."
)
@click.option("--port", type=click.IntRange(1, 65535), help="Default: any that is free.")
@click.option("--slots", type=click.IntRange(1), help="CPUs to offer to jobs. Default: this machine's.")
@_users_option(help="For a gateway: whose jobs the other pool may bring. May be repeated.")
def join(
    secret: str,
    shared_account: bool,
    host: str | None,
    port: int | None,
    slots: int | None,
    users: tuple[str, ...],
) -> None:
    """Join a pool in the roles that SECRET is for, and start. SECRET may be `-` for standard input."""
    from gridcontainer.client import joining
    from gridcontainer.security import account_name

    if click.get_current_context().find_root().params.get("url"):
        raise click.UsageError("the secret names the manager, so `join` takes no --url")
    try:
        parsed = joining.Secret.parse(text_of(sys.stdin.buffer.read(40_000)) if secret == "-" else secret)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    roles = parsed.roles.split(",")
    if bool(users) != (GATEWAY in roles):
        raise click.UsageError("--users is needed to join as a gateway, and has no other use")
    if slots and EXECUTE not in roles:
        raise click.UsageError("--slots is for the execute role, which this secret is not for")
    if parsed.roles in GUEST_ROLES:
        if shared_account or host or port:
            raise click.UsageError("a secret for flocking changes none of this container's settings")
        _join_as_guest(Home.default(), parsed, users)
        return
    chosen: dict[str, dict[str, object]] = {
        "container": {"host": host, "port": port},
        "startd": {"cpus": slots},
        "accounts": {"shared": account_name() if shared_account else None},
    }
    _join_as_member(Home.default(), parsed, chosen)


def _join_as_member(home: Home, secret: "Secret", chosen: dict[str, dict[str, object]]) -> None:
    from gridcontainer.client import joining

    if home.address():
        raise Failure(f"a container is up in {home.path}; `gridcontainer down` stops it")
    if not home.membership() and home.host_credential.exists():
        raise Failure(f"{home.path} has a certificate of its own; set GRIDCONTAINER_HOME to a new folder")
    roles = secret.roles.split(",")
    addition = _settings_to_add(home, chosen, roles)
    if not home.path.is_dir():
        home.create()
    membership = joining.join(home, secret)
    _add_settings(home, addition)
    click.echo(f"Joined {membership.head_url} as {membership.name}.")
    url = start_detached(home, home.config, {})
    if os.geteuid() == 0 and not home.multi_user and EXECUTE in roles:
        click.echo(
            "Running as root: the pool's jobs run as root here, unless accounts.container is set.", err=True
        )
    with contextlib.closing(Client(home=home)) as own:
        mention_warnings(own)
        _await(home, membership, "no link with this container", lambda: _is_linked(own, membership))
        container_id = own.service_data("Master", CORE["containerId"])[0].decode(str)
        for role in roles:
            ad_type, service, _ = _SIGNS[role]
            query = QueryAds(ad_type, f'MyAddress == "gsh://{container_id}/{service}"', ("Name",))
            _await(home, membership, f"no ad of this {service}", partial(_has_ads, own, query))
    click.echo(f"Up at {url}, and {' and '.join(_SIGNS[role][2] for role in roles)}.")


def _add_settings(home: Home, addition: str) -> None:
    with home.config.open("a+b") as config:
        config.seek(0)
        saved = config.read()
        if addition and (b"\0" in saved or saved.endswith(b"\x1a")):  # Nothing can follow these in UTF-8.
            addition = text_of(saved) + addition
            config.truncate(0)
        config.write(addition.encode())


def _join_as_guest(home: Home, secret: "Secret", users: tuple[str, ...]) -> None:
    from gridcontainer.client import joining
    from gridcontainer.security import is_user_pattern

    if odd := [pattern for pattern in users if not is_user_pattern(pattern)]:
        raise click.UsageError(f"{odd[0]!r} is not user@domain, or a pattern such as *@example.org")
    if (own_pool := home.membership()) and own_pool.head_url == secret.url:
        raise Failure("that secret is from this container's own pool")
    with contextlib.closing(Client(home=home)) as own:
        deployed = {one.name for one in own.call("Master", ListDeployments()).services}
        needed, role = ("Negotiator", MANAGER) if secret.roles == GATEWAY else ("Scheduler", SUBMIT)
        if needed not in deployed:
            raise Failure(f"this secret is for a container with the {role} role")
        if "Scheduler" in deployed and not Pool(own).is_embedded:
            raise Failure("the htcondor engine leaves flocking to the pool behind it")
        joined = {membership.head_url: papers for papers, membership in home.flocks()}
        papers = joined.get(secret.url) or home.new_flock()
        papers.create()
        membership = joining.join(papers, secret, users)
        home.share_flocks()
        own.call("Master", ReloadConfiguration())
        if not any(one.name == "Flocking" for one in own.call("Master", ListDeployments()).services):
            raise Failure("joined, but nothing flocks until container.services has Flocking")
        _await(home, membership, "no link with this container", lambda: _is_linked(own, membership))
        order = [value.decode(str) for value in own.service_data("Flocking", CONDOR["flockTo"])]
    if secret.roles != GATEWAY and (host := urlsplit(membership.head_url).hostname) not in order:
        click.echo(f"Joined {membership.head_url}, but no job goes there until FLOCK_TO names {host}.")
        return
    what = "Sharing idle slots with" if secret.roles == GATEWAY else "Jobs may now flock to"
    click.echo(f"{what} {membership.head_url}.")


def _settings_to_add(home: Home, chosen: dict[str, dict[str, object]], roles: list[str]) -> str:
    """The tables that config.toml lacks. What it has is checked now, while the secret is still good."""
    from gridcontainer.settings import Settings

    present = Settings(home.default_config()).written
    tables = {name: {key: value for key, value in table.items() if value} for name, table in chosen.items()}
    for name in tables.keys() & present.keys():
        for key, value in tables.pop(name).items():
            if present[name].get(key) != value:
                raise click.UsageError(f"{home.config} has a [{name}] table, so set {key} there")
    if "container" in tables:
        tables["container"] = {"host": "0.0.0.0", **tables["container"]}
    elif "host" not in present["container"]:
        raise click.UsageError(f"[container] in {home.config} needs a host")
    elif isinstance(named := present["container"].get("services"), list):
        for service in (_SIGNS[role][1] for role in roles if _SIGNS[role][1] not in named):
            raise click.UsageError(f"container.services in {home.config} lacks {service}; remove that line")
    if EXECUTE in roles and not tables.get("accounts") and not present.get("accounts"):
        raise click.UsageError(
            "choose whose account the pool's jobs run as: give --shared-account for this one,"
            f" or write [accounts] in {home.config}"
        )
    return "".join(
        f"\n[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in tables.items()
        if table
    )


def _is_linked(own: Client, membership: Membership) -> bool:
    listed = own.call("Master", ListMembers()).members
    return any(one.linked for one in listed if one.url == membership.head_url)


def _has_ads(own: Client, query: QueryAds) -> bool:
    return bool(own.call("Collector", query).parsed())


def _await(home: Home, membership: Membership, lack: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Unavailable):
            if condition():
                return
        time.sleep(0.05)
    raise Failure(f"{membership.head_url} has {lack} yet. It keeps trying, and {home.log} may say why")


@click.command()
@json_option
@with_client
def members(client: Client, as_json: bool) -> None:
    """List the containers that have joined this one, and the managers that it has joined."""
    listed = client.call("Master", ListMembers()).members
    if as_json:
        click.echo(json.dumps([asdict(member) for member in listed], indent=2))
        return
    rows = [
        (
            one.name,
            ",".join(one.roles) or "lender",
            "up" if one.linked else "down",
            one.url or "-",
            " ".join(one.users),
        )
        for one in listed
    ]
    click.echo(table(("NAME", "ROLES", "LINK", "ADDRESS", "USERS"), rows))
