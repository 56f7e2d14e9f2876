"""The verb `doctor`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import click

from gridcontainer.cli._support import json_option, printable, wants_colour, with_client
from gridcontainer.cli.lifecycle import SETTING_OPTIONS, config_option, overrides_in
from gridcontainer.client import Client

_MARKS = {"ok": ("ok", "green"), "warning": ("warn", "yellow"), "failure": ("FAIL", "red")}


@click.command(params=[*SETTING_OPTIONS])
@config_option
@json_option
@with_client
def doctor(client: Client, config: Path | None, as_json: bool, **values: Any) -> None:
    """Check the configuration, certificates, clock, disk and engine, and say how to mend each.

    It changes nothing, and needs no container to be up. The options of `up` try out other settings.
    """
    from gridcontainer.doctor import examine

    overrides = overrides_in(values)
    if client.home is None and (config or overrides):
        raise click.UsageError("the options of `up` are for this home, and do not go with a URL")
    findings: list[dict[str, Any]] = []
    for area, finding in examine(client, config, overrides):
        status = finding.status.value
        findings.append({"area": area, "status": status, "text": finding.text, "remedy": finding.remedy})
        if not as_json:
            mark, colour = _MARKS[status]
            mark = click.style(f"{mark:<4}", colour) if wants_colour() else f"{mark:<4}"
            click.echo(f"{mark}  {area:<13}  {printable(' '.join(finding.text.splitlines()))}")
            if finding.remedy:
                click.echo(f"{'':<21}To mend: {printable(finding.remedy)}")
    counts = Counter(finding["status"] for finding in findings)
    if as_json:
        click.echo(json.dumps(findings, indent=2))
    else:
        click.echo(f"\n{counts['failure']} failure(s), {counts['warning']} warning(s).")
    click.get_current_context().exit(1 if counts["failure"] else 0)
