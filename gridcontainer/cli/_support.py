"""What verbs share: how they reach a container, and how they fail."""

import functools
import os
import re
from collections.abc import Callable
from typing import IO, Any
from urllib.parse import urlsplit

import click

from gridcontainer.client import Client
from gridcontainer.home import Home


def printable(text: str) -> str:
    """Users' text must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


class Failure(click.ClickException):
    """The work failed."""

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(f"gridcontainer: {printable(self.message)}", err=True)


class BadInput(click.ClickException):
    """A bad input file; the message is `FILE:LINE: cause`."""

    exit_code = 2

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(printable(self.message), err=True)


class SettingOption(click.Option):
    """An option of `up` that overrides `table.key`. Plug-ins add more: `gridcontainer.options`."""

    def __init__(self, flag: str, setting: str, **attributes: Any) -> None:
        super().__init__([flag], **attributes)
        self.setting = setting


def check_url(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    try:
        if url and not (
            (parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname and parts.port != 0
        ):
            raise ValueError("it must be like http://HOST:PORT")
    except ValueError as error:
        raise click.BadParameter(f"{url}: {error}") from None
    return url


url_option = click.option(
    "--url",
    metavar="URL",
    callback=check_url,
    help="A container other than this home's, with $GRIDCONTAINER_TOKEN. Default: $GRIDCONTAINER_URL.",
)


def with_client(verb: Callable[..., Any]) -> Callable[..., Any]:
    """Give a verb `--url` and, as its first argument, a client. `client.home` is None for a remote one."""

    @url_option
    @functools.wraps(verb)
    def connected(url: str | None, **options: Any) -> Any:
        context = click.get_current_context()
        url = url or context.find_root().params.get("url") or os.environ.get("GRIDCONTAINER_URL")
        if not url:
            return verb(Client(home=Home.default()), **options)
        check_url(context, context.command.params[0], url)
        token = os.environ.get("GRIDCONTAINER_TOKEN", "").strip()
        if not token.isascii() or not token.isprintable() or not token:
            raise click.UsageError(
                f"set GRIDCONTAINER_TOKEN to the token that `gridcontainer info` shows at {url}"
            )
        return verb(Client(url=url, token=token), **options)

    return connected
