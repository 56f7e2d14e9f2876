import asyncio
import json
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from gridcontainer.events._topics import ANY_CHANGE
from gridcontainer.hosting import Container, Pulse
from gridcontainer.security import Caller
from gridcontainer.soap import CORE

GAP = CORE["Gap"].tag

_PAGE_CHARACTERS = 2**20
_ROWS_PER_SLICE = 2000
_SUBJECTS_WAITED_ON = 100  # A reader of more is woken by every event of its source.
_MOST_COUNTED = 10_000
_LARGEST_KEPT_CHARACTERS = 2**16
_REMEMBERED_LOSSES = 10_000
_ANY_OTHER_SOURCE = ""
_RESTORED = "the container was restored from a backup, and has forgotten what happened after it"
_IS_CHANGE = f"topic = '{ANY_CHANGE.tag}'"
_encode = json.JSONEncoder(separators=(",", ":")).encode

_SCHEMA = [
    """
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        source TEXT NOT NULL,
        topic TEXT NOT NULL,
        subject TEXT NOT NULL,
        type TEXT NOT NULL,
        time REAL NOT NULL,
        size INTEGER NOT NULL,
        details TEXT NOT NULL,
        snapshot TEXT
    );
    CREATE INDEX events_by_source ON events (source);
    CREATE TABLE event_cursors (consumer TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE event_losses (source TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID
    """,
    f"CREATE INDEX changes_by_source ON events (source) WHERE {_IS_CHANGE}",
    "CREATE TABLE event_skips (after INTEGER NOT NULL, through INTEGER NOT NULL)",
]


class Event(NamedTuple):
    sequence: int  # Rising, across all sources, and never reused.
    topic: str  # The tag of the root topic.
    subject: str
    type: str  # The path of the child topic, if there is one.
    time: float
    details: dict[str, Any]
    snapshot: str | None = None  # The subject's state just after the event.

    def is_for(self, caller: Caller) -> bool:
        """One whose details name a `User` is for those who own what is that user's."""
        return "User" not in self.details or caller.owns(self.details["User"])


def gap(after: int, through: int, reason: str) -> Event:
    return Event(through, GAP, "", "", time.time(), {"after": after, "reason": reason})


def family_of(subject: str) -> str:
    """Job 12.3 is of the family 12. A reader may ask for some families only."""
    return subject.partition(".")[0]


class EventLog:
    """Get it with `container.shared(EventLog)`. A consumer is only a cursor into it."""

    def __init__(self, container: Container) -> None:
        self._store = container.store
        self._store.migrate("events", _SCHEMA)
        self.last: int = self._store.value("SELECT seq FROM sqlite_sequence WHERE name = 'events'") or 0
        self.appended = Pulse()
        self._newest: Sequence[Any] = (0,)  # The row of the last small event.
        self._mark: tuple[int, Callable[[], None]] | None = None
        # By source: the last event that its owner has dealt with. Later ones outlast retention.
        self.holds: dict[str, Callable[[], int]] = {}
        self._lost: dict[str, int] = dict(self._store.read("SELECT * FROM event_losses"))
        self._waiters: dict[tuple[str, str | None], set[asyncio.Future[int]]] = {}
        self._skips: list[tuple[int, int]] = self._store.read("SELECT * FROM event_skips ORDER BY after")
        if restoration := container.restores.news_for("the event log"):
            self._skip(max(restoration.restored, time.time()), restoration.skip)

    def _skip(self, now: float, at_least: int) -> None:
        """No log gets an event a microsecond, so none has reached the clock, whatever became of it."""
        self._skips.append(skip := (self.last, max(int(now * 1e6), self.last + at_least)))
        self._store.write("INSERT INTO event_skips VALUES (?, ?)", skip)
        self.last = skip[1] - 1
        self.append_gap("a restore", _RESTORED)  # No reader has this source, but the row keeps the number.

    def before_last(self, count: int) -> int:
        """The sequence number that has this many events after it."""
        sequence = self.last - count
        for after, through in reversed(self._skips):
            if sequence < through:
                sequence -= through - after
        return sequence

    def first_of(self, source: str) -> int:
        """No event of the source that comes before this number is stored."""
        first = self._store.value("SELECT min(sequence) FROM events WHERE source = ?", (source,))
        return int(first or self.last + 1)

    def append(
        self,
        source: str,
        topic: str,
        subject: str,
        type: str,
        time: float,
        details: Mapping[str, Any],
        snapshot: str | None = None,
    ) -> None:
        """Call in the same step as the change, with no `await` between, so that both commit or neither."""
        self.append_for_each(source, topic, [(subject, snapshot)], time, [(type, details)])

    def append_for_each(
        self,
        source: str,
        topic: str,
        subjects: Sequence[tuple[str, str | None]],
        time: float,
        events: Sequence[tuple[str, Mapping[str, Any]]],
    ) -> None:
        """The same types and details for each subject of one family, which comes with its snapshot."""
        first, texts = self.last + 1, [(type, _encode(details)) for type, details in events]
        rows = [
            (sequence, source, topic, subject, type, time, len(text) + len(state or ""), text, state)
            for sequence, ((subject, state), (type, text)) in enumerate(product(subjects, texts), first)
        ]
        self._store.insert("events", rows)
        # Only now: a number with no row behind it would be used again after a restart.
        self.last += len(rows)
        if rows[-1][6] <= _LARGEST_KEPT_CHARACTERS:
            self._newest = rows[-1]
        self.appended.fire()
        if self._mark and self.last >= self._mark[0]:
            self._mark[1]()
        woken = [(source, None), (source, family_of(subjects[0][0]))]
        if topic == GAP:  # It is for the readers of every family.
            woken = [key for key in self._waiters if key[0] == source]
        for key in woken:
            for waiter in self._waiters.pop(key, ()):
                if not waiter.done():
                    waiter.set_result(first)

    def tell_from(self, sequence: int, callback: Callable[[], None]) -> None:
        """For retention, which every event would otherwise wake. It replaces the last such order."""
        self._mark = sequence, callback

    def append_gap(self, source: str, reason: str) -> None:
        """Something has happened of which there will be no events."""
        self.append(source, GAP, "", "", time.time(), {"after": self.last, "reason": reason})

    async def read(
        self, source: str, after: int, limit: int, wait: float | None, families: Collection[str] = ()
    ) -> tuple[list[Event], int]:
        """Committed events of one source, and the sequence number to go on from. None waits for ever.

        A gap comes alone. There is one if events after `after` have been dropped.
        """
        if wait == 0:
            return await self._read_through(self.last, source, after, limit, families)
        next_event: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        keys = [(source, one) for one in (families if 0 < len(families) <= _SUBJECTS_WAITED_ON else [None])]
        for key in keys:
            self._waiters.setdefault(key, set()).add(next_event)
        try:
            if after < self.last:
                events, after = await self._read_through(self.last, source, after, limit, families)
                if events:
                    return events, after
            # Nothing for this reader came before the event that woke it, so retention has cost it none.
            after = max(after, await self._until(next_event, wait) - 1)
        finally:
            for key in keys:
                (waiters := self._waiters.get(key, set())).discard(next_event)
                if not waiters:
                    self._waiters.pop(key, None)
        return await self._read_through(self.last, source, after, limit, families)

    async def _until(self, next_event: asyncio.Future[int], wait: float | None) -> int:
        """Its number, or if the time runs out the lowest that it can have."""
        if wait is None or next_event.done():
            return await next_event

        def give_up() -> None:
            if not next_event.done():
                next_event.set_result(self.last + 1)

        timer = asyncio.get_running_loop().call_later(wait, give_up)
        try:
            return await next_event
        finally:
            timer.cancel()

    async def _read_through(
        self, through: int, source: str, after: int, limit: int, families: Collection[str]
    ) -> tuple[list[Event], int]:
        await self._store.committed()
        while after < through:
            # No `await` lies between this test and the reading, so nothing is dropped unseen.
            if (lost := self._lost.get(source, self._lost.get(_ANY_OTHER_SOURCE, 0))) > after:
                return [gap(after, lost, "the events were past the container's retention")], lost
            known, resumed = next((skip for skip in self._skips if skip[1] > after), (through, 0))
            if after >= known:
                return [gap(after, resumed, _RESTORED)], resumed
            if after + 1 == through and (event := self._kept(through, source, families)):
                return [event], through
            chosen, after = self._choose(min(through, known), source, after, limit, families)
            if chosen:
                return self._load(chosen), after
            await asyncio.sleep(0)
        return [], after

    def _kept(self, sequence: int, source: str, families: Collection[str]) -> Event | None:
        """A reader who keeps up wants just the newest event, and is spared two queries."""
        if self._newest[:2] != (sequence, source):
            return None
        topic, subject, type, moment, _, details, snapshot = self._newest[2:]
        is_as_stored = f"{topic}{subject}{type}{snapshot}".isascii()  # The store respells surrogates.
        if is_as_stored and (not families or family_of(subject) in families):
            return Event(sequence, topic, subject, type, float(moment), json.loads(details), snapshot)
        return None

    def _choose(
        self, through: int, source: str, after: int, limit: int, families: Collection[str]
    ) -> tuple[list[int], int]:
        most = _ROWS_PER_SLICE if families else limit
        rows = self._store.read(
            "SELECT sequence, topic, subject, size FROM events"
            " WHERE source = ? AND sequence > ? AND sequence <= ? ORDER BY sequence LIMIT ?",
            (source, after, through, most),
        )
        chosen: list[int] = []
        room = _PAGE_CHARACTERS
        for sequence, topic, subject, size in rows:
            if topic == GAP:
                return (chosen, sequence - 1) if chosen else ([sequence], sequence)
            if not families or family_of(subject) in families:
                chosen.append(sequence)
                if (room := room - size) <= 0 or len(chosen) == limit:
                    return chosen, sequence
        return chosen, rows[-1][0] if len(rows) == most else through

    def _load(self, sequences: list[int]) -> list[Event]:
        rows = self._store.read(
            "SELECT sequence, topic, subject, type, time, details, snapshot FROM events"
            " WHERE sequence IN (SELECT value FROM json_each(?)) ORDER BY sequence",
            (json.dumps(sequences),),
        )
        return [Event._make((*row[:5], json.loads(row[5]), row[6])) for row in rows]

    async def latest(self, source: str, after: int, wanted: Callable[[str, str], bool]) -> Event | None:
        """The source's last event whose topic and type are wanted."""
        before = self.last + 1
        await self._store.committed()
        while rows := self._store.read(
            "SELECT sequence, topic, type FROM events"
            " WHERE source = ? AND sequence > ? AND sequence < ? ORDER BY sequence DESC LIMIT ?",
            (source, after, before, _ROWS_PER_SLICE),
        ):
            if found := next((sequence for sequence, *names in rows if wanted(*names)), None):
                return next(iter(self._load([found])), None)
            before = rows[-1][0]
            await asyncio.sleep(0)
        return None

    def next_change(self, source: str, after: int) -> str | None:
        """The snapshot of the first committed change to service data after this event."""
        snapshot: str | None = self._store.value(
            "SELECT snapshot FROM events INDEXED BY changes_by_source"
            f" WHERE source = ? AND sequence > ? AND {_IS_CHANGE} ORDER BY sequence LIMIT 1",
            (source, after),
        )
        return snapshot

    def backlog(self, source: str, after: int) -> tuple[int, float | None]:
        """How many committed events a source has after this one, up to a limit, and the first one's time."""
        later = "FROM events WHERE source = ? AND sequence > ? ORDER BY sequence LIMIT ?"
        first: float | None = self._store.value(f"SELECT time {later}", (source, after, 1))
        count = first and self._store.value(
            f"SELECT count(*) FROM (SELECT 1 {later})", (source, after, _MOST_COUNTED)
        )
        return int(count or 0), first

    def cursor(self, consumer: str) -> int:
        return self._store.value("SELECT sequence FROM event_cursors WHERE consumer = ?", (consumer,)) or 0

    def advance(self, consumer: str, sequence: int) -> None:
        self._store.write("INSERT OR REPLACE INTO event_cursors VALUES (?, ?)", (consumer, sequence))

    def forget(self, consumer: str) -> None:
        self._store.write("DELETE FROM event_cursors WHERE consumer = ?", (consumer,))

    async def drop_oldest(self, through: int, before: float) -> None:
        """Drop the events up to a sequence number, and those older than a time."""
        while True:
            await self._store.committed()
            lost: dict[str, int] = {}
            for sequence, source, moment in self._store.read(
                "SELECT sequence, source, time FROM events ORDER BY sequence LIMIT ?", (_ROWS_PER_SLICE,)
            ):
                held_after = self.holds[source]() if source in self.holds else math.inf
                if (sequence > through and moment >= before) or sequence > held_after:
                    break
                lost[source] = sequence
            if not lost:
                return
            self._store.write("DELETE FROM events WHERE sequence <= ?", (max(lost.values()),))
            self._note_losses(lost)

    def _note_losses(self, lost: dict[str, int]) -> None:
        self._lost.update(lost)
        if len(self._lost) > _REMEMBERED_LOSSES:  # The older half is then told of one loss that covers all.
            middle = lost[_ANY_OTHER_SOURCE] = sorted(self._lost.values())[len(self._lost) // 2]
            self._store.write("DELETE FROM event_losses WHERE sequence <= ?", (middle,))
            self._lost = {source: last for source, last in self._lost.items() if last > middle} | lost
        self._store.write_many("INSERT OR REPLACE INTO event_losses VALUES (?, ?)", lost.items())
