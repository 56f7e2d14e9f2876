"""Telling a sound store from a damaged one, without changing a byte of it.

SQLite takes an empty or missing file for a new store, and a damaged or missing WAL for a shorter one. So the
store counts its commits, and a small file beside it, the mark, repeats the count. The mark is written after
the commit and never synced: it may be behind the store, but is never ahead of one that is whole.
"""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from gridcontainer.home import HomeError

APPLICATION_ID = int.from_bytes(b"GrdC")
_SUSPECT = b"suspect"
_MARK_BYTES = 32


class StoreError(HomeError):
    """The store cannot be opened or read."""


class StoreDamaged(StoreError):
    pass


class StoreUnwritable(StoreError):
    """The disk is full or failing, and the store may well be sound."""


def beside(store: Path, ending: str) -> Path:
    return store.with_name(f"{store.name}-{ending}")


def classify(error: BaseException) -> type[StoreError]:
    kinds: dict[int, type[StoreError]] = {
        sqlite3.SQLITE_CORRUPT: StoreDamaged,
        sqlite3.SQLITE_NOTADB: StoreDamaged,
        sqlite3.SQLITE_FULL: StoreUnwritable,
        sqlite3.SQLITE_IOERR: StoreUnwritable,
    }
    return kinds.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, StoreError)


def untouching_mode(store: Path) -> str:
    """Even a reader would make the WAL's files, unless it is told that there can be no writer."""
    return "ro" if beside(store, "wal").exists() else "ro&immutable=1"


class Mark:
    def __init__(self, store: Path) -> None:
        self._store, self.path = store, beside(store, "mark")
        self._descriptor: int | None = None
        try:
            with open(self.path, "rb", opener=_plain) as file:
                words = file.read(_MARK_BYTES).split()
        except FileNotFoundError:
            words = []
        self.commits = int(words[0]) if words and words[0].isdigit() else 0
        self.suspect = _SUSPECT in words  # Damage was met, so the next start looks at everything.

    def hold(self, *, create: bool) -> None:
        """A second container must not get at the store, even if the home's lock has been deleted."""
        if self._descriptor is not None or not (create or self.path.exists()):
            return
        self._descriptor = _plain(self.path, os.O_WRONLY | os.O_CREAT)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise StoreError(f"another container is using the store {self._store}") from None

    def note(self, commits: int, *, suspect: bool = False) -> None:
        with contextlib.suppress(OSError, StoreError):  # It is only behind, then.
            self.hold(create=True)
            assert self._descriptor is not None
            line = b"%d %s" % (commits, _SUSPECT if suspect else b"")
            os.pwrite(self._descriptor, line.ljust(_MARK_BYTES - 1) + b"\n", 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _plain(path: str | Path, flags: int) -> int:
    """Root reads it too, in a folder where another account can plant a link or a pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def has_content(store: Path, mark: Mark, *, used: bool) -> bool:
    """False for a store that is yet to be made. `used` is other evidence that there has been one."""
    if _size(store):
        return True
    if used or mark.commits or _size(beside(store, "wal")):
        state = "is empty" if store.exists() else "is missing"
        raise StoreDamaged(f"the store {store} {state}, although this home has had one")
    return False


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def count_commits(store: Path, connection: sqlite3.Connection, mark: Mark) -> int:
    """Raises StoreDamaged if some are missing. Read the mark before the store, which may be in use."""
    counted = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'commits'").fetchall()
    (count,) = connection.execute("SELECT max(count) FROM commits").fetchone() if counted else (0,)
    if (lost := mark.commits - (count or 0)) > 0:
        raise StoreDamaged(
            f"the store {store} lacks its last {lost:,} commits: {beside(store, 'wal').name} is damaged or"
            f" missing, or the store is an older copy (to go on from what it has, delete {mark.path})"
        )
    return int(count or 0)


def refuse_incomplete(
    store: Path, read: Callable[[], AbstractContextManager[sqlite3.Connection]], *, used: bool
) -> None:
    """For whoever reads a store from outside its container. Raises StoreDamaged."""
    mark = Mark(store)
    if has_content(store, mark, used=used):
        with read() as connection:
            count_commits(store, connection, mark)


def check_pages(connection: sqlite3.Connection, *, indexes_too: bool = False) -> None:
    pragma = "integrity_check" if indexes_too else "quick_check"
    if (verdict := connection.execute(f"PRAGMA {pragma}(1)").fetchone()[0]) != "ok":
        error = sqlite3.DatabaseError(" ".join(verdict.split()))
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error
