"""What verbs share: how they reach a container, and how they fail."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import click

from gridcontainer.client import Client, check_url, choose_container
from gridcontainer.soap import CORE, Fault


def printable(text: str) -> str:
    """Users' text must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def is_terminal() -> bool:
    """Whether standard output is one that can redraw a line."""
    is_dumb = os.environ.get("TERM", "").lower() in ("dumb", "unknown")
    return sys.stdout is not None and sys.stdout.isatty() and not is_dumb


def wants_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR")


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[_one_line(cell) for cell in row] for row in (headings, *rows)]
    # A row with fewer cells runs on into the columns that it lacks.
    whole = (line for line in lines if len(line) == len(headings))
    widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
    widths[0] = max(len(line[0]) for line in lines)
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _one_line(cell: str) -> str:
    return cell if cell.isprintable() else printable(cell).replace("\n", "\\n").replace("\t", "\\t")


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


def _checked_url(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    try:
        if url:
            check_url(url)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return url


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
url_option = click.option(
    "--url",
    metavar="URL",
    callback=_checked_url,
    help="Another container, with $GRIDCONTAINER_TOKEN or your proxy. Default: $GRIDCONTAINER_URL.",
)


def chosen_url(url: str | None) -> str | None:
    """`--url` may come after the verb or before it."""
    return url or click.get_current_context().find_root().params.get("url")


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise click.UsageError(printable(str(error))) from None


def with_client(verb: Callable[..., Any]) -> Callable[..., Any]:
    """Give a verb `--url` and, as its first argument, a client. `client.home` is None for a remote one."""

    @url_option
    @functools.wraps(verb)
    def connected(url: str | None, **options: Any) -> Any:
        with usage_errors():
            client = choose_container(chosen_url(url))
        return verb(client, **options)

    return connected


def mention_warnings(client: Client) -> None:
    """A container of an earlier release has none to give."""
    with contextlib.suppress(Fault):
        for warning in client.service_data("Master", CORE["settingsWarning"]):
            click.echo(printable(warning.decode(str)), err=True)
