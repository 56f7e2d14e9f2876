"""The store, read as it lies."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator

from gridcontainer.backup import snapshot_of
from gridcontainer.doctor._disk import size
from gridcontainer.doctor._patient import Finding, Patient, failure, fine, warning
from gridcontainer.home import Home

_CHECK_SECONDS = 5
_LARGE_WAL_BYTES = 2**30


def reading(home: Home) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    """Even a reader would make the WAL's files, unless it is told that there can be no writer."""
    at_rest = not home.store.with_name(f"{home.store.name}-wal").exists()
    return snapshot_of(home.store, "ro&immutable=1" if at_rest else "ro")


def predates_retention(home: Home) -> bool:
    with contextlib.suppress(sqlite3.Error, OSError), reading(home) as store:
        row = store.execute("SELECT * FROM container").fetchone()
        return bool(row) and row[1:2] != (0,)
    return False


def check_store(patient: Patient) -> Iterator[Finding]:
    if not (home := patient.home) or not home.store.exists() or not home.store.stat().st_size:
        return
    deadline = time.monotonic() + _CHECK_SECONDS
    formats: dict[str, int] = {}
    try:
        with reading(home) as store:
            formats = dict(store.execute("SELECT * FROM formats"))
            store.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            verdict = " ".join(store.execute("PRAGMA quick_check(1)").fetchone()[0].split())
    except sqlite3.Error as error:
        verdict = "" if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT else str(error)
    described = f"{home.store} ({size(home.store.stat().st_size)})"
    if verdict not in ("ok", ""):
        remedy = "Keep a copy of the home, and `gridcontainer restore` the latest backup."
        yield failure(f"{described} cannot be read: {verdict}", remedy)
    elif newer := [part for part, known in patient.formats.items() if formats.get(part, 0) > known]:
        yield failure(f"A newer release wrote the store's {newer[0]} tables.", "Install that release again.")
    else:
        extent = "" if verdict else f", as far as {_CHECK_SECONDS} seconds can tell"
        yield fine(f"{described} is sound{extent}.")
    wal = home.store.with_name(f"{home.store.name}-wal")
    if wal.exists() and (length := wal.stat().st_size) > _LARGE_WAL_BYTES:
        yield warning(f"{wal} has grown to {size(length)}.", "Close any other program that reads the store.")
    if set_aside := sorted(home.path.glob("replaced-*")):
        text = f"A restore has set {set_aside[0]} aside, and it still takes room."
        yield warning(text, "Delete it once you are sure of the restore.")
