"""The verbs under `token`."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from gridcontainer.cli._support import Failure, json_option, table, with_client
from gridcontainer.client import Client
from gridcontainer.messages import core

_LEVELS = ("read", "write", "owner", "negotiator", "daemon", "administrator")


@click.group()
def token() -> None:
    """Issue, list and revoke users' tokens."""


def _fields(one: core.TokenSummary) -> dict[str, object]:
    expires = datetime.fromtimestamp(one.expires, UTC).isoformat(timespec="seconds")
    return {"id": one.id, "user": one.user, "levels": list(one.levels), "expires": expires}


def _show(tokens: Sequence[core.TokenSummary], as_json: bool) -> None:
    rows = [(one.id, one.user, ",".join(one.levels), str(_fields(one)["expires"])) for one in tokens]
    click.echo(
        json.dumps(list(map(_fields, tokens)), indent=2)
        if as_json
        else table(("ID", "USER", "LEVELS", "EXPIRES"), rows)
    )


@token.command()
@click.argument("user", metavar="USER@DOMAIN")
@click.option(
    "--level",
    "levels",
    multiple=True,
    type=click.Choice(_LEVELS, case_sensitive=False),
    help="What it grants; may be repeated. Default: write.",
)
@click.option(
    "--days",
    type=click.FloatRange(0, 3650, min_open=True),
    default=30,
    show_default=True,
    help="How long it lasts.",
)
@json_option
@with_client
def issue(client: Client, user: str, levels: tuple[str, ...], days: float, as_json: bool) -> None:
    """Print a new token. It cannot be shown again."""
    issued = client.call("Master", core.IssueToken(user, levels, days * 86_400))
    click.echo(
        json.dumps({**_fields(issued.summary), "token": issued.token}, indent=2) if as_json else issued.token
    )


@token.command("list")
@json_option
@with_client
def list_tokens(client: Client, as_json: bool) -> None:
    """Show the tokens that have not expired."""
    _show(client.call("Master", core.ListTokens()).tokens, as_json)


@token.command()
@click.argument("which", metavar="ID|USER@DOMAIN")
@json_option
@with_client
def revoke(client: Client, which: str, as_json: bool) -> None:
    """Revoke one token, or all of a user's."""
    if which.startswith("gct_"):  # The token itself, which must not reach the audit log.
        which = which.split("_")[1]
    if not (revoked := client.call("Master", core.RevokeTokens(which)).tokens):
        raise Failure(f"no token has the id or the user {which}")
    _show(revoked, as_json)
