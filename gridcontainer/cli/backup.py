"""The verbs `backup` and `restore`."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gridcontainer.cli._support import BadInput, json_option, printable
from gridcontainer.home import Home

if TYPE_CHECKING:
    from gridcontainer.backup import Manifest


def _own_home(verb: str) -> Home:
    if click.get_current_context().find_root().params.get("url"):
        raise click.UsageError(f"`{verb}` works on this machine's home, so it takes no --url")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Leave no drafts behind.
    return Home.default()


def _report(sentence: str, manifest: "Manifest", as_json: bool, **more: Path | None) -> None:
    taken = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(manifest.taken))
    files = sum(bool(entry.sha256) for entry in manifest.entries)
    if as_json:
        facts = {"container": manifest.container, "taken": taken, "version": manifest.version}
        paths = {name: path and str(path.absolute()) for name, path in more.items()}
        click.echo(json.dumps({**paths, **facts, "files": files, "bytes": manifest.size}, indent=2))
    else:
        click.echo(
            printable(f"{sentence}: {files:,} files, {manifest.size / 2**20:,.1f} MiB, as of {taken}.")
        )


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--verify", "only_verify", is_flag=True, help="Make no backup, but check all of FILE.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@json_option
def backup(file: Path, only_verify: bool, force: bool, as_json: bool) -> None:
    """Copy the home into FILE, whether its container is up or not.

    If FILE is a folder, the backup is made in it and named by the time. It holds the token and private keys.
    """
    from gridcontainer.backup import BadBackup, back_up, verify

    home = _own_home("backup")
    if only_verify:
        if force:
            raise click.UsageError("--verify replaces nothing, so it takes no --force")
        if not file.is_file():
            raise BadInput(f"{file}: there is no such file")
        try:
            _report(f"{file} is sound", verify(file), as_json, file=file)
        except BadBackup as error:
            raise BadInput(str(error)) from None
        return
    if file.is_dir():
        file /= time.strftime("gridcontainer-%Y%m%dT%H%M%SZ.zip", time.gmtime())
    if not file.parent.is_dir():
        raise BadInput(f"{file.parent}: there is no such folder")
    if file.exists() and not file.is_file():
        raise BadInput(f"{file}: it is not a regular file")
    if os.path.lexists(file) and not force:
        raise BadInput(f"{file}: it exists; --force replaces it")
    _report(f"Wrote {file}", back_up(home, file.absolute()), as_json, file=file)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def restore(file: Path, as_json: bool) -> None:
    """Put a backup in the home, whose container must be down. What was there is set aside."""
    from gridcontainer import backup

    home = _own_home("restore")
    try:
        manifest, replaced, warnings = backup.restore(home, file)
    except backup.BadBackup as error:
        raise BadInput(str(error)) from None
    _report(f"Restored {home.path}", manifest, as_json, home=home.path, replaced=replaced)
    notes = [
        *([f"What was there is in {replaced}; delete it when you are sure."] if replaced else []),
        "Tokens and certificates that were revoked since the backup are valid again.",
        *warnings,
    ]
    for note in notes:
        click.echo(printable(note), err=True)
