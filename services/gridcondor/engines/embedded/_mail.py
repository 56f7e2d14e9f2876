"""A durable box of letters for each attempt that gets any. Their data is never looked into."""

import json
from collections import deque
from dataclasses import dataclass, field

from gridcondor.classad import ClassAd, from_json_object
from gridcondor.messages.common import ad_to_text
from gridcondor.messages.workers import Letter, LetterType
from gridcontainer.hosting import Pulse, Store

BOX_BYTES = 16 * 2**20
_LEAST_BYTES = 1024  # That a letter counts for, which bounds their number.
_REPLY_BYTES = 2 * 2**20
_KEYS_KEPT = 32

_SCHEMA = [
    """
    CREATE TABLE {prefix}boxes (attempt TEXT PRIMARY KEY, last INTEGER NOT NULL, keys TEXT NOT NULL);
    CREATE TABLE {prefix}letters (
        attempt TEXT NOT NULL,
        number INTEGER NOT NULL,
        type TEXT NOT NULL,
        sender TEXT NOT NULL,
        about TEXT,
        data BLOB,
        PRIMARY KEY (attempt, number)
    )
    """
]


@dataclass(eq=False)
class Box:
    attempt: str
    last: int = 0
    keys: deque[str] = field(default_factory=lambda: deque(maxlen=_KEYS_KEPT))  # Of what it has sent.
    sizes: deque[int] = field(default_factory=deque)  # Of the letters in it, which end with `last`.
    used: int = 0
    closed: bool = False
    changed: Pulse = field(default_factory=Pulse)

    def add(self, size: int) -> None:
        self.sizes.append(max(size, _LEAST_BYTES))
        self.used += self.sizes[-1]

    @property
    def read(self) -> int:
        return self.last - len(self.sizes)


class Mail:
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        store.migrate(f"{prefix}mail", [step.format(prefix=prefix) for step in _SCHEMA])
        self._boxes: dict[str, Box] = {}

    def load(self) -> None:
        for attempt, last, keys in self._store.read(f"SELECT * FROM {self._prefix}boxes"):
            self._boxes[attempt] = Box(attempt, last, deque(json.loads(keys), _KEYS_KEPT))
        query = f"SELECT attempt, length(data) FROM {self._prefix}letters ORDER BY attempt, number"
        for attempt, size in self._store.read(query):
            self._boxes[attempt].add(size or 0)

    def box(self, attempt: str) -> Box:
        """Only of an attempt that is under way."""
        return self._boxes.get(attempt) or self._boxes.setdefault(attempt, Box(attempt))

    def close(self, attempt: str) -> None:
        if box := self._boxes.pop(attempt, None):
            box.closed = True
            box.changed.fire()
            for table in ("boxes", "letters"):
                self._store.write(f"DELETE FROM {self._prefix}{table} WHERE attempt = ?", (attempt,))

    def _save(self, box: Box) -> None:
        row = (box.attempt, box.last, json.dumps(list(box.keys)))
        self._store.write(f"INSERT OR REPLACE INTO {self._prefix}boxes VALUES (?, ?, ?)", row)

    def put(
        self, box: Box, type: LetterType, sender: str, data: bytes | None = None, about: ClassAd | None = None
    ) -> None:
        box.last += 1
        box.add(len(data or b""))
        row = (box.attempt, box.last, type.value, sender, about and ad_to_text(about), data)
        self._store.write(f"INSERT INTO {self._prefix}letters VALUES (?, ?, ?, ?, ?, ?)", row)
        self._save(box)
        box.changed.fire()

    def note_sent(self, box: Box, key: str) -> None:
        box.keys.append(key)
        self._save(box)

    async def take(self, box: Box, after: int, wait: float) -> tuple[Letter, ...]:
        if after > box.read:
            while box.sizes and after > box.read:
                box.used -= box.sizes.popleft()
            query = f"DELETE FROM {self._prefix}letters WHERE attempt = ? AND number <= ?"
            self._store.write(query, (box.attempt, after))
            box.changed.fire()
        await box.changed.until(lambda: box.sizes or box.closed, wait)
        first = last = box.read
        room = _REPLY_BYTES
        for size in box.sizes:
            if (room := room - size) < 0:
                break
            last += 1
        await self._store.committed()
        rows = self._store.read(
            f"SELECT number, type, sender, data, about FROM {self._prefix}letters"
            " WHERE attempt = ? AND number > ? AND number <= ? ORDER BY number",
            (box.attempt, first, last),
        )
        return tuple(
            Letter(number, type, sender, data, about and from_json_object(json.loads(about)))
            for number, type, sender, data, about in rows
        )
