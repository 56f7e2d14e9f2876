"""A batch system that all jobs are sent to. It is only asked questions."""

import getpass
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gridcondor.jobmanagers._resource import Completed
from gridcondor.jobmanagers.batch._system import Dialect, environment_for
from gridcontainer import plugins
from gridcontainer.doctor import Finding, Patient, check_room, failure, file_system_of, fine, warning
from gridcontainer.home import Home
from gridcontainer.settings import Settings, SettingsError

_PATIENCE_SECONDS = 15


def check_batch_system(patient: Patient, home: Home, name: str) -> Iterator[Finding]:
    dialect: Dialect = plugins.installed("jobmanagers")[name].load().dialect
    environment = environment_for(dialect, _variables(patient, name))
    listing = dialect.list_command(getpass.getuser())
    programs = (dialect.submit_program, listing[0], dialect.cancel_command(["1"])[0])
    if absent := [one for one in programs if not shutil.which(one, path=environment.get("PATH"))]:
        remedy = f"Install {name}'s commands, or give their PATH in grid.managers.{name}.environment."
        yield failure(f"Not on PATH: {', '.join(absent)}.", remedy)
        return
    answer = _ask(listing, environment)
    if dialect.rows_in(answer) is None:
        remedy = (
            f"Check that {name}'s daemons are up, and {' or '.join(dialect.settings_in) or 'its settings'}."
        )
        yield failure(f"`{listing[0]}` failed: {' '.join(answer.stderr.split())[:300]}", remedy)
        return
    yield fine(f"{name} answers `{listing[0]}`.")
    nodes: set[str] = set()
    if name == "slurm":
        answer = _ask(["sinfo", "--noheader", "--Node", "--format=%n|%a|%T"], environment)
        rows = [row for line in answer.stdout.splitlines() if len(row := line.split("|")) == 3]
        working = ("idle", "alloc", "mix", "comp", "plan")
        nodes = {
            host for host, up, state in rows if up == "up" and state.startswith(working) and "*" not in state
        }
        if nodes:
            yield fine(f"{len(nodes):,} of its nodes can take jobs.")
        elif not answer.exit_code:
            yield warning("None of Slurm's nodes can take jobs.", "`sinfo -R` says why.")
    if folder := patient.values.get("grid.folder") or (None if home.multi_user else home.path):
        yield from _check_folder(Path(folder), {node.partition(".")[0] for node in nodes})


def _variables(patient: Patient, name: str) -> dict[str, str]:
    """From the file, since a listing of the settings hides them."""
    try:
        table: object = Settings(patient.file).written
    except SettingsError:
        return {}
    for key in ("grid", "managers", name, "environment"):
        table = table.get(key) if isinstance(table, Mapping) else None
    return {key: str(value) for key, value in table.items()} if isinstance(table, Mapping) else {}


def _ask(command: Sequence[str], environment: Mapping[str, str]) -> Completed:
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Completed(1, "", f"no answer in {_PATIENCE_SECONDS} seconds")
    except OSError as error:
        return Completed(1, "", str(error))
    return Completed(done.returncode, done.stdout, done.stderr)


def _check_folder(folder: Path, nodes: set[str]) -> Iterator[Finding]:
    folder = next(one for one in (folder, *folder.parents) if one.exists())
    kind, is_remote = file_system_of(folder)
    if not is_remote and nodes - {os.uname().nodename.partition(".")[0], "localhost"}:
        text = f"Jobs' folders are in {folder}, on {kind}, which the nodes may not see."
        yield warning(text, "Unless this machine exports it, set grid.folder to a shared folder.")
    for finding in check_room(folder, "Free some room, or set grid.folder to another folder."):
        yield finding._replace(text=f"For batch jobs' folders, {finding.text}")
