"""Entries that a user's log could not take, as on a full disk. They wait in the store until it can."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from gridcondor.transfer import TransferError
from gridcontainer.hosting import Pulse, Store

_MOST_WAITING = 100_000  # For one log.
_ENTRIES_PER_WRITE = 2000
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 30.0

_SCHEMA = [
    """
    CREATE TABLE {prefix}late_log_entries (
        name TEXT NOT NULL, sequence INTEGER NOT NULL, job TEXT NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (name, sequence)
    ) WITHOUT ROWID
    """
]

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    sequence: int
    job_id: str
    text: str


class LateLogs:
    def __init__(self, store: Store, prefix: str) -> None:
        store.migrate(f"{prefix}late logs", [step.format(prefix=prefix) for step in _SCHEMA])
        self._store, self._table = store, f"{prefix}late_log_entries"
        self._waiting: dict[str, tuple[int, int]] = {}  # By name: how many, and the last one's sequence.
        self._added = Pulse()

    def load(self) -> None:
        rows = self._store.read(f"SELECT name, count(*), max(sequence) FROM {self._table} GROUP BY name")
        self._waiting = {name: (count, last) for name, count, last in rows}

    def __contains__(self, name: str) -> bool:
        return name in self._waiting

    def add(self, name: str, entries: Sequence[Entry], problem: TransferError | None = None) -> bool:
        """False if too many are waiting. Adding one again, as after a crash, does nothing."""
        count, last = self._waiting.get(name, (0, 0))
        if count >= _MOST_WAITING:
            return False
        if problem:
            log.warning("%s; its entries are kept until it takes them", problem)
        if new := [entry for entry in entries if entry.sequence > last]:
            rows = ((name, *entry) for entry in new)
            self._store.write_many(f"INSERT OR IGNORE INTO {self._table} VALUES (?, ?, ?, ?)", rows)
            self._waiting[name] = count + len(new), new[-1].sequence
            self._added.fire()
        return True

    async def catch_up(self, settle: Callable[[str, list[Entry]], Awaitable[bool]]) -> None:
        """For ever. `settle` tries to write some entries, and says whether it is done with them."""
        while await self._added.until(lambda: self._waiting):
            pause = _FIRST_PAUSE_SECONDS
            while self._waiting:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
                for name in list(self._waiting):
                    while name in self._waiting and await self._write_some(name, settle):
                        pass

    async def _write_some(self, name: str, settle: Callable[[str, list[Entry]], Awaitable[bool]]) -> bool:
        await self._store.committed()
        query = f"SELECT sequence, job, text FROM {self._table} WHERE name = ? ORDER BY sequence LIMIT ?"
        entries = list(map(Entry._make, self._store.read(query, (name, _ENTRIES_PER_WRITE))))
        if not await settle(name, entries):
            return False
        through = entries[-1].sequence
        self._store.write(f"DELETE FROM {self._table} WHERE name = ? AND sequence <= ?", (name, through))
        # Nothing may follow them in the log while a crash could bring them back.
        await self._store.committed()
        count, last = self._waiting.pop(name)
        if last > through:
            self._waiting[name] = count - len(entries), last
        return True
