import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from gridcontainer.hosting import Container, Pulse

_SCHEMA = [
    """
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        source TEXT NOT NULL,
        topic TEXT NOT NULL,
        subject TEXT NOT NULL,
        type TEXT NOT NULL,
        time REAL NOT NULL,
        details TEXT NOT NULL
    );
    CREATE TABLE event_cursors (consumer TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID
    """
]


class Event(NamedTuple):
    sequence: int  # Rising, across all sources, and never reused.
    topic: str
    subject: str
    type: str
    time: float
    details: dict[str, Any]


class EventLog:
    """Get it with `container.shared(EventLog)`. A consumer is only a cursor into it."""

    def __init__(self, container: Container) -> None:
        self._store = container.store
        self._store.migrate("events", _SCHEMA)
        self.last: int = self._store.value("SELECT seq FROM sqlite_sequence WHERE name = 'events'") or 0
        self._appended = Pulse()

    def append(
        self, source: str, topic: str, subject: str, type: str, time: float, details: Mapping[str, Any]
    ) -> None:
        """Call in the same step as the change, with no `await` between, so that both commit or neither."""
        text = json.dumps(details, separators=(",", ":"))
        row = (self.last + 1, source, topic, subject, type, time, text)
        self._store.write("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self.last += 1  # Only now: a number with no row behind it would be used again after a restart.
        self._appended.fire()

    async def read(self, source: str, after: int, limit: int, wait: float | None) -> tuple[list[Event], int]:
        """Committed events of one source, and the sequence number to go on from. None waits for ever."""
        await self._appended.until(lambda: self.last > after, wait)
        through = self.last
        await self._store.committed()
        rows = self._store.read(
            "SELECT sequence, topic, subject, type, time, details FROM events"
            " WHERE sequence > ? AND sequence <= ? AND source = ? ORDER BY sequence LIMIT ?",
            (after, through, source, limit),
        )
        events = [Event._make((*row[:5], json.loads(row[5]))) for row in rows]
        return events, events[-1].sequence if len(events) == limit else max(after, through)

    def cursor(self, consumer: str) -> int:
        return self._store.value("SELECT sequence FROM event_cursors WHERE consumer = ?", (consumer,)) or 0

    def advance(self, consumer: str, sequence: int) -> None:
        self._store.write("INSERT OR REPLACE INTO event_cursors VALUES (?, ?)", (consumer, sequence))
