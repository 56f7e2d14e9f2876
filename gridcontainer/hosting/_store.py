"""The durable store: SQLite in WAL mode, fully synchronous, with group commit.

Writes queue in memory. Those made with no `await` between them land in one transaction, so a change
and its event commit together. Statements run on the loop and only COMMIT on a thread, because a writer
thread beside a busy loop starves on the interpreter lock. Reads see committed rows only.

After a failed commit, memory is ahead of the disk. The store then refuses all use, and its owner
starts again from what is on disk.
"""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gridcontainer.home import HomeError
from gridcontainer.hosting._metrics import Durations
from gridcontainer.soap import Unavailable

_APPLICATION_ID = int.from_bytes(b"GrdC")
_WAL_BYTES = 2**26  # It grows past this in a large commit or during a backup, and is then cut back.


class StoreError(HomeError):
    """The store cannot be opened or read."""


class StoreFailed(Unavailable):
    pass


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._pending: list[tuple[str, Sequence[Sequence[Any]]]] = []
        self._waiters: dict[int, list[asyncio.Future[None]]] = {}
        self._flusher: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._committer = ThreadPoolExecutor(1, "commit")
        self.failed = asyncio.Event()
        self.open_batch = 1  # The batch that a write made now joins.
        self.committed_batch = 0
        self.commits = Durations()
        try:
            with contextlib.ExitStack() as opened:
                self._writer = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
                opened.callback(self._writer.close)
                self._initialise()
                self._reader = sqlite3.connect(path, isolation_level=None)
                opened.pop_all()
        except sqlite3.Error as error:
            raise StoreError(f"cannot open the store {path}: {error}") from None

    def _initialise(self) -> None:
        (application,) = self._writer.execute("PRAGMA application_id").fetchone()
        in_use = application or self._writer.execute("SELECT 1 FROM sqlite_master").fetchall()
        if in_use and application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is not a gridcontainer store")
        self._writer.execute("PRAGMA journal_mode = WAL")
        self._writer.execute("PRAGMA synchronous = FULL")
        self._writer.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
        if application != _APPLICATION_ID:
            self._writer.executescript(
                f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
                "CREATE TABLE formats (part TEXT PRIMARY KEY, version INTEGER NOT NULL); COMMIT;"
            )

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
                connection = sqlite3.connect(self._path, isolation_level=None)
                try:
                    connection.executescript("BEGIN IMMEDIATE;" + ";".join(steps[version:]))
                    connection.execute("INSERT OR REPLACE INTO formats VALUES (?, ?)", (part, len(steps)))
                    connection.execute("COMMIT")
                finally:
                    connection.close()
        except sqlite3.Error as error:
            raise StoreError(f"cannot prepare the {part} tables of {self._path}: {error}") from None

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self._refuse_if_failed()
        try:
            return self._reader.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise StoreError(f"cannot read the store {self._path}: {error}") from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.read(sql, parameters)
        return rows[0][0] if rows else None

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.write_many(sql, (parameters,))

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._refuse_if_failed()
        self._pending.append((sql, list(rows)))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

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
            while self._pending:
                statements, self._pending = self._pending, []
                self.open_batch += 1
                began = time.perf_counter()
                self._writer.execute("BEGIN IMMEDIATE")
                for sql, rows in statements:
                    self._writer.executemany(sql, rows)
                await asyncio.get_running_loop().run_in_executor(self._committer, self._writer.commit)
                self.commits.note(time.perf_counter() - began)
                self.committed_batch += 1
                self._wake(self.committed_batch)
        except Exception as error:
            self._failure = f"the store could not be written: {error}"
            self.failed.set()
            for batch in list(self._waiters):
                self._wake(batch)
        finally:
            self._flusher = None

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
        self._reader.close()
        self._writer.close()
