"""The verb `config`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from gridcontainer.cli._completing import setting_names
from gridcontainer.cli._support import BadInput, json_option, printable, table, with_client
from gridcontainer.cli.lifecycle import SETTING_OPTIONS, config_option, overrides_in
from gridcontainer.client import Client
from gridcontainer.messages.core import ListSettings, Setting, SettingList
from gridcontainer.settings import COMMAND_LINE, DEFAULT, Settings, nearest

_FLAGS = {option.setting: option.opts[0] for option in SETTING_OPTIONS}
_WIDEST_ALIGNED = 40  # One long value must not push every source off the screen.


@click.command(params=[*SETTING_OPTIONS])
@click.argument("names", metavar="[TABLE | NAME]...", nargs=-1, shell_complete=setting_names)
@click.option("--changed", is_flag=True, help="Leave out the defaults.")
@config_option
@json_option
@with_client
def config(
    client: Client, names: tuple[str, ...], changed: bool, config: Path | None, as_json: bool, **values: Any
) -> None:
    """Show the effective settings, and where each came from.

    They are the running container's. If none is up, or with an option of `up`, they are what `up` would use.
    """
    overrides, home = overrides_in(values), client.home
    if home is None and (config or overrides):
        raise click.UsageError("the options of `up` are for this home, and do not go with a URL")
    if running := home is None or bool(home.address() and not config and not overrides):
        found = client.call("Master", ListSettings())
    else:
        from gridcontainer.doctor import predates_retention
        from gridcontainer.server import rehearse

        assert home
        settings = Settings(config or home.default_config(), overrides)
        found = rehearse(home, settings, predates_retention=predates_retention(home))[0]
    chosen = [
        one
        for one in _narrowed(found.settings, names)
        if not changed or one.source != DEFAULT or one.pending_until
    ]
    if as_json:
        click.echo(json.dumps(_fields(found, chosen, running), indent=2))
        return
    click.echo(_as_text(chosen))
    for warning in found.warnings:
        click.echo(printable(warning), err=True)
    if found.problem:
        click.echo(printable(f"A reload would be refused: {found.problem}"), err=True)
    if not running:
        click.echo("These are the settings that `gridcontainer up` would use.", err=True)


def _narrowed(settings: Sequence[Setting], names: Sequence[str]) -> list[Setting]:
    def spellings(setting: Setting) -> set[str]:
        """Its whole name, each table that it is in, and the same without the first table."""
        parts = setting.name.lower().split(".")
        return {".".join(parts[start:stop]) for start in (0, 1) for stop in range(start + 1, len(parts) + 1)}

    known = {spelling for one in settings for spelling in spellings(one)}
    wanted = {name.lower().strip("[]") for name in names}
    for name in sorted(wanted - known):
        raise BadInput(f"gridcontainer: no deployed service has a setting {name}{nearest(name, known)}")
    return [one for one in settings if not wanted or wanted & spellings(one)]


def _source(name: str, source: str) -> str:
    return source.replace(COMMAND_LINE, _FLAGS[name], 1) if name in _FLAGS else source


def _as_text(settings: Sequence[Setting]) -> str:
    def shown(value: str | None) -> str:
        return "(unset)" if value in ("null", None) else str(value)

    rows = []
    for one in settings:
        source = _source(one.name, one.source)
        if one.pending_until:
            source += f"; after a {one.pending_until}, {shown(one.pending_value)} from {one.pending_source}"
        value = shown(one.value)
        fits = len(value) <= _WIDEST_ALIGNED
        rows.append((one.name, value, source) if fits else (one.name, f"{value}  {source}"))
    return table(("SETTING", "VALUE", "FROM"), rows)


def _fields(found: SettingList, chosen: Sequence[Setting], running: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for one in chosen:
        settings[one.name] = {"value": json.loads(one.value), "source": _source(one.name, one.source)}
        if one.pending_until:
            settings[one.name]["pending"] = {
                "value": json.loads(one.pending_value or "null"),
                "source": one.pending_source,
                "until": one.pending_until,
            }
    return {
        "running": running,
        "file": found.file,
        "settings": settings,
        "warnings": found.warnings,
        "problem": found.problem,
    }
