"""The store, read as it lies."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator

from gridcontainer.backup import as_it_lies, refuse_if_incomplete
from gridcontainer.doctor._disk import size
from gridcontainer.doctor._patient import Finding, Patient, failure, fine, warning
from gridcontainer.home import Home
from gridcontainer.hosting import StoreDamaged

_CHECK_SECONDS = 5
_LARGE_WAL_BYTES = 2**30


def predates_retention(home: Home) -> bool:
    with contextlib.suppress(sqlite3.Error, OSError), as_it_lies(home) as store:
        row = store.execute("SELECT * FROM container").fetchone()
        return bool(row) and row[1:2] != (0,)
    return False


def check_store(patient: Patient) -> Iterator[Finding]:
    if not (home := patient.home):
        return
    try:
        with contextlib.suppress(sqlite3.Error, OSError):  # The check below says more of those.
            refuse_if_incomplete(home)
    except StoreDamaged as error:
        yield failure(f"{str(error)[0].upper()}{str(error)[1:]}.", home.how_to_restore())
        return
    if not home.store.exists() or not home.store.stat().st_size:
        return
    deadline = time.monotonic() + _CHECK_SECONDS
    formats: dict[str, int] = {}
    try:
        with as_it_lies(home) as store:
            formats = dict(store.execute("SELECT * FROM formats"))
            store.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            verdict = " ".join(store.execute("PRAGMA quick_check(1)").fetchone()[0].split())
    except sqlite3.Error as error:
        verdict = "" if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT else str(error)
    described = f"{home.store} ({size(home.store.stat().st_size)})"
    if verdict not in ("ok", ""):
        yield failure(f"{described} cannot be read: {verdict}", home.how_to_restore())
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
