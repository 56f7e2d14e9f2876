"""The verb `open`."""

import json
import os
import sys
from html import escape
from pathlib import Path
from urllib.parse import quote

import click

from gridcontainer.cli._completing import service_names
from gridcontainer.cli._support import printable, with_client
from gridcontainer.client import Client
from gridcontainer.home import Home


@click.command("open")
@click.argument("name", required=False, shell_complete=service_names)
@click.option("--print", "only_print", is_flag=True, help="Print the link, and start no browser.")
@with_client
def open_browser(client: Client, name: str | None, only_print: bool) -> None:
    """Log a browser in to the container's pages, at the service NAME if one is given."""
    path = client.path(name) if name else "/"
    granted = json.loads(client.ask("/session/code"))
    link = f"{client.endpoint()[0]}{path}#login={quote(granted['code'])}"
    if not only_print and _has_screen() and _launch(link):
        click.echo("Opened in your browser. If nothing came up, use this link:", err=True)
    elif sys.stdout.isatty():
        click.echo(f"Open this link in a browser. It works once, within {granted['seconds']} s.", err=True)
    click.echo(printable(link))


def _has_screen() -> bool:
    """Without one, Python would choose a text browser, which runs no scripts."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _launch(link: str) -> bool:
    """By way of a private file, since every account can read a program's arguments."""
    import webbrowser

    try:
        Home.default().create()
        file = Path(Home.default().path, "open.html").absolute()
        file.unlink(missing_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as page:
            page.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={escape(link)}">\n')
    except OSError:
        return False
    return webbrowser.open(file.as_uri())
