"""The durable store: SQLite in WAL mode, fully synchronous, with group commit.

Writes queue in memory. Those made with no `await` between them land in one transaction, so a change
and its event commit together. Statements run on the loop and only COMMIT on a thread, because a writer
thread beside a busy loop starves on the interpreter lock. Reads see committed rows only.

After a failed commit, memory is ahead of the disk. The store then refuses all use, and its owner
starts again from what is on disk: read-only, if the disk still takes no writes.
"""

import asyncio
import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

from gridcontainer.hosting._metrics import Durations
from gridcontainer.hosting._store_health import (
    APPLICATION_ID,
    Mark,
    StoreDamaged,
    StoreError,
    StoreUnwritable,
    beside,
    check_pages,
    classify,
    count_commits,
    has_content,
    untouching_mode,
)
from gridcontainer.soap import Unavailable

_WAL_BYTES = 2**26  # It grows past this in a large commit or during a backup, and is then cut back.
_ROWS_PER_INSERT = 100
_GATHERING_PASSES, _GATHERING_SECONDS = 2, 0.001  # Of the event loop, before a commit.
_CHECKED_AT_ONCE_BYTES = 2**26  # A larger store is checked while it is in use.


class StoreFailed(Unavailable):
    pass


class Store:
    def __init__(self, path: Path, *, used: bool = False, read_only: str | None = None) -> None:
        """`used` says that there must be one already. `read_only` is the reason for refusing writes."""
        self._path, self.read_only = path, read_only
        self._pending: list[tuple[str, Sequence[Sequence[Any]]]] = []
        self._waiters: dict[int, list[asyncio.Future[None]]] = {}
        self._flusher: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._committer = ThreadPoolExecutor(1, "commit")
        self._checking: tuple[sqlite3.Connection, threading.Thread] | None = None
        self._is_damaged = False
        self._files: list[int] = []  # Their inodes, once this object has committed.
        self.failed = asyncio.Event()
        self.open_batch = 1  # The batch that a write made now joins.
        self.committed_batch = 0
        self.commits = Durations()
        try:
            self._mark = Mark(path)
            with contextlib.ExitStack() as opened:
                opened.callback(self._mark.close)
                self._mark.hold(create=False)
                self._open_somehow(used)
                opened.pop_all()
        except OSError as error:
            raise StoreError(f"cannot open the store {path}: {error}") from None
        except sqlite3.Error as error:
            raise self._error("open", error) from None

    def _error(self, verb: str, error: sqlite3.Error) -> StoreError:
        if (kind := classify(error)) is StoreDamaged:
            return StoreDamaged(f"the store {self._path} is damaged: {error}")
        return kind(f"cannot {verb} the store {self._path}: {error}")

    def _connect(self, mode: str) -> sqlite3.Connection:
        if self._private:
            mode = "rw&vfs=unix-excl"
        uri = f"{self._path.absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def _open_somehow(self, used: bool) -> None:
        self._private = False
        try:
            self._open(used)
        except sqlite3.Error as error:
            if not self.read_only or classify(error) is not StoreUnwritable:
                raise
            self._private = True  # There is no room for the WAL's index, so that is kept in memory.
            self._open(used)

    def _open(self, used: bool) -> None:
        self._count, self._is_checked, is_new = 0, True, True
        self._leaves_wal = beside(self._path, "wal").exists()
        if has_content(self._path, self._mark, used=used):
            with contextlib.closing(self._connect(untouching_mode(self._path))) as connection:
                is_new = self._examine(connection, used)
        with contextlib.ExitStack() as opened:
            self._writer = opened.enter_context(contextlib.closing(self._connect("rwc")))
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA synchronous = FULL")
            self._writer.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
            if is_new:
                self._writer.executescript(
                    f"BEGIN; PRAGMA application_id = {APPLICATION_ID};"
                    "CREATE TABLE formats (part TEXT PRIMARY KEY, version INTEGER NOT NULL); COMMIT;"
                )
            self._reader = opened.enter_context(contextlib.closing(self._connect("ro")))
            for connection in self._writer, self._reader:
                connection.execute("SELECT * FROM formats").fetchall()
            opened.pop_all()

    def _examine(self, connection: sqlite3.Connection, used: bool) -> bool:
        """Whether it is blank, as when the first start was cut short."""
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        in_use = application or connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        if in_use and application != APPLICATION_ID:
            kind = StoreDamaged if used or self._mark.commits else StoreError
            raise kind(f"{self._path} is not a gridcontainer store")
        self._is_checked = self._mark.suspect or self._path.stat().st_size <= _CHECKED_AT_ONCE_BYTES
        if self._is_checked:
            check_pages(connection, indexes_too=self._mark.suspect)
        self._count = count_commits(self._path, connection, self._mark)
        return not in_use

    def check_the_rest(self) -> None:
        """Begin to check a store that was too large to wait for. Damage makes it fail."""
        if self._is_checked:
            return
        loop, connection = asyncio.get_running_loop(), self._connect("ro")

        def check() -> None:
            try:
                check_pages(connection)
            except sqlite3.Error as error:
                if classify(error) is StoreDamaged and not self._failure:  # Or it was interrupted.
                    loop.call_soon_threadsafe(self._fail, "read", error)

        self._checking = connection, threading.Thread(target=check, name="check", daemon=True)
        self._checking[1].start()

    def migrate(self, part: str, steps: Sequence[str]) -> None:
        """Bring one part's tables up to date. Each step makes a version and, once released, is fixed."""
        try:
            version = self.value("SELECT version FROM formats WHERE part = ?", (part,)) or 0
            if version > len(steps):
                raise StoreError(
                    f"{self._path} was written by a newer gridcontainer: its {part} tables have format"
                    f" {version}, and this version knows {len(steps)}"
                )
            if version < len(steps):
                # A connection of its own, since the writer may be in the middle of a batch.
                connection = self._connect("rw")
                try:
                    connection.executescript("BEGIN IMMEDIATE;" + ";".join(steps[version:]))
                    connection.execute("INSERT OR REPLACE INTO formats VALUES (?, ?)", (part, len(steps)))
                    connection.execute("COMMIT")
                finally:
                    connection.close()
        except sqlite3.Error as error:
            raise self._error(f"prepare the {part} tables of", error) from None

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self._refuse_if_failed()
        try:
            return self._reader.execute(sql, _storable(parameters)).fetchall()
        except sqlite3.DatabaseError as error:
            if classify(error) is StoreDamaged:
                self._fail("read", error)
                self._refuse_if_failed()
            raise StoreError(f"cannot read the store {self._path}: {error}") from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.read(sql, parameters)
        return rows[0][0] if rows else None

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.write_many(sql, (parameters,))

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._refuse_if_failed()
        if self.read_only:
            raise StoreFailed(self.read_only)
        self._pending.append((sql, list(map(_storable, rows))))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    def insert(self, into: str, rows: Sequence[Sequence[Any]]) -> None:
        """`into` is a table, with any columns. Many rows in one statement take half the time."""
        marks, whole = f"({','.join('?' * len(rows[0]))})", len(rows) - len(rows) % _ROWS_PER_INSERT
        if whole:
            self.write_many(
                f"INSERT INTO {into} VALUES {','.join([marks] * _ROWS_PER_INSERT)}",
                (list(chain(*rows[at : at + _ROWS_PER_INSERT])) for at in range(0, whole, _ROWS_PER_INSERT)),
            )
        self.write_many(f"INSERT INTO {into} VALUES {marks}", rows[whole:])

    def touch(self) -> None:
        """Have a commit made, even if nothing changes."""
        self.write_many("UPDATE commits SET count = count", ())

    async def takes_writes(self) -> bool:
        """For a read-only store: whether a commit reaches the disk again."""
        try:
            await self._commit([], settling=True)
        except (sqlite3.Error, OSError, StoreError):
            with contextlib.suppress(sqlite3.Error):
                self._writer.rollback()
            return False
        return True

    async def committed(self) -> None:
        """Wait until every write made so far is on disk."""
        batch = self.open_batch if self._pending else self.open_batch - 1
        if batch > self.committed_batch and not self._failure:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.setdefault(batch, []).append(waiter)
            await waiter
        # What did reach the disk is acknowledged, even if the store has since failed or closed.
        if batch > self.committed_batch:
            self._refuse_if_failed()

    def _refuse_if_failed(self) -> None:
        if self._failure:
            raise StoreFailed(self._failure)

    async def _flush(self) -> None:
        try:
            while self._pending and not self._failure:
                await _let_consequences_follow()
                if self._failure:
                    break
                statements, self._pending = self._pending, []
                self.open_batch += 1
                began = time.perf_counter()
                await self._commit(statements, settling=not self._files)
                self.commits.note(time.perf_counter() - began)
                self.committed_batch += 1
                self._wake(self.committed_batch)
        except Exception as error:
            self._fail("written", error)
        finally:
            self._flusher = None

    async def _commit(self, statements: list[tuple[str, Sequence[Sequence[Any]]]], *, settling: bool) -> None:
        self._writer.execute("BEGIN IMMEDIATE")
        if settling:
            self._writer.execute("CREATE TABLE IF NOT EXISTS commits (count INTEGER NOT NULL)")
            self._writer.execute("INSERT INTO commits SELECT 0 WHERE NOT EXISTS (SELECT * FROM commits)")
        if not self._writer.execute(
            "UPDATE commits SET count = count + 1 WHERE count = ?", (self._count,)
        ).rowcount:
            raise StoreError("another container has written to it")
        for sql, rows in statements:
            self._writer.executemany(sql, rows)
        await asyncio.get_running_loop().run_in_executor(self._committer, self._sync, settling)
        if not self._failure:  # Or it may be closed. Not on the thread, where each call waits for the lock.
            self._note_commit()

    def _sync(self, settling: bool) -> None:
        self._writer.commit()
        self._count += 1
        if settling:
            # The WAL may hold a commit whose sync failed, or never ran. The system can have given those pages
            # up, and a later sync would succeed without them. A checkpoint writes them anew.
            self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _note_commit(self) -> None:
        files = [os.stat(path).st_ino for path in (self._path, f"{self._path}-wal")]
        if files != (self._files or files):
            raise StoreError("its file has been replaced")
        self._files, self._leaves_wal = files, False
        self._mark.note(self._count)

    def _fail(self, verb: str, error: Exception) -> None:
        if self._failure:
            return
        self._failure = f"the store could not be {verb}: {error}"
        if classify(error) is StoreDamaged:
            self._is_damaged = True
        self.failed.set()
        for batch in list(self._waiters):
            self._wake(batch)

    def _wake(self, batch: int) -> None:
        for waiter in self._waiters.pop(batch, ()):
            if not waiter.done():
                waiter.set_result(None)

    @property
    def failure(self) -> str | None:
        return self._failure

    async def close(self) -> None:
        while self._flusher:
            await asyncio.shield(self._flusher)
        self.close_now()

    def close_now(self) -> None:
        """Close, dropping any writes that have not begun to commit."""
        self._pending.clear()
        self._failure = self._failure or "the container is stopping"
        self._committer.shutdown()
        if self._checking:
            connection, thread = self._checking
            while thread.is_alive():
                connection.interrupt()
                thread.join(0.01)
            connection.close()
        if self._is_damaged:
            self._mark.note(self._count, suspect=True)
        # The last connection to close writes the WAL into the store, unless it is the one that only reads.
        untouched = self._is_damaged or self._leaves_wal
        for connection in (self._writer, self._reader) if untouched else (self._reader, self._writer):
            connection.close()
        self._mark.close()


async def _let_consequences_follow() -> None:
    """A change often wakes a task that makes another, as a job's end does the next job's start."""
    began = time.monotonic()
    for _ in range(_GATHERING_PASSES):
        if time.monotonic() - began < _GATHERING_SECONDS:
            await asyncio.sleep(0)


def _storable(row: Sequence[Any]) -> Sequence[Any]:
    """SQLite takes only UTF-8, and one lone surrogate would fail everybody's commit. It is spelt out."""
    for value in row:
        if isinstance(value, str) and not value.isascii():
            return [
                one.encode(errors="backslashreplace").decode() if isinstance(one, str) else one for one in row
            ]
    return row
