"""A batch job's folder, which the Grid Shell shares. All of it blocks, and is done in the owner's account."""

import contextlib
import itertools
import os
import shlex
import sys

from gridcondor.jobmanagers.batch import shell
from gridcondor.transfer import TransferError, open_regular, sync_files

SCRIPT, NATIVE_SCRIPT, SHELL, COMPLAINTS = "job.sh", "native", "shell.py", "shell.log"
MAX_SCRIPT_BYTES = 4 * 2**20
_MOST_TASKS = 100_000
_RECORD_BYTES = 8192
_COMPLAINT_BYTES = 500


def read_script(path: str) -> bytes:
    try:
        with open_regular(path) as file:
            text = file.read(MAX_SCRIPT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise TransferError.wrap(f"cannot read the script {path}", error) from None
    if len(text) > MAX_SCRIPT_BYTES:
        raise TransferError(f"the script {path} is past the limit of {MAX_SCRIPT_BYTES:,} bytes")
    return text


def heading_of(script: bytes) -> list[bytes]:
    """The comments before its first command, among which a batch system finds its directives."""
    lines = itertools.takewhile(lambda line: line.lstrip(b" \t")[:1] in (b"", b"#"), script.split(b"\n"))
    return [line for line in lines if not line.startswith(b"#!")]


def script_for(folder: str, heading: list[bytes]) -> bytes:
    """All that a shell ever reads: comments, and paths that no user chose."""
    python, words = shlex.quote(sys.executable), shlex.join(("-I", "-S", f"{folder}/{SHELL}", folder))
    commands = f"[ -x {python} ] && exec {python} {words}\nexec python3 {words}\n"
    return b"\n".join((b"#!/bin/sh", *heading, os.fsencode(commands)))


def furnish(folder: str, files: dict[str, bytes], emptied: list[str]) -> None:
    """The job's streams are emptied now, as the tasks of an array can only add to them."""
    for name, data in files.items():
        with open(f"{folder}/{name}", "wb") as file:
            file.write(data)
    sync_files([*(f"{folder}/{name}" for name in files), folder, os.path.dirname(folder)])
    for path in emptied:
        with contextlib.suppress(OSError, ValueError):  # The Grid Shell will say what is wrong.
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o666))


def claimant(folder: str) -> str | None:
    """The id of the batch job that has started, if one has."""
    try:
        return os.readlink(f"{folder}/{shell.CLAIM}")
    except OSError:
        return None


def records_in(wanted: list[tuple[str, bool]]) -> list[list[bytes]]:
    """For each folder, its one record or, if that is asked for, those of all its tasks."""
    found = []
    for folder, of_tasks in wanted:
        names = [shell.RECORD]
        with contextlib.suppress(OSError):
            if of_tasks:
                names = sorted(name for name in os.listdir(folder) if name.startswith(shell.RECORD))
        records = (_start_of(f"{folder}/{name}", _RECORD_BYTES) for name in names[:_MOST_TASKS])
        found.append([record for record in records if record])
    return found


def complaints_in(folder: str) -> bytes:
    return _start_of(f"{folder}/{COMPLAINTS}", _COMPLAINT_BYTES)


def last_news(folder: str) -> int:
    """Opened, since NFS would answer a plain stat from its cache."""
    try:
        with open_regular(f"{folder}/{shell.NEWS}") as file:
            return os.fstat(file.fileno()).st_mtime_ns
    except OSError:
        return 0


def _start_of(path: str, size: int) -> bytes:
    try:
        with open_regular(path) as file:
            return file.read(size)
    except OSError:
        return b""
