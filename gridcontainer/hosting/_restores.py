"""The restores that a store has been through, and which parts have yet to hear of them."""

from typing import NamedTuple

from gridcontainer.hosting._store import Store

RESTORES_SCHEMA = [
    """
    CREATE TABLE restores (taken REAL NOT NULL, restored REAL NOT NULL, skipped INTEGER NOT NULL);
    CREATE TABLE restores_heard (part TEXT PRIMARY KEY, skipped INTEGER NOT NULL) WITHOUT ROWID
    """
]


class Restoration(NamedTuple):
    """The store has gone back in time, and others may remember what it has forgotten."""

    taken: float  # When the backup was. Nothing that happened later is known.
    restored: float
    skip: int  # Add this to a counter of 31 bits, and it is past the numbers that have been forgotten.


class Restores:
    """A row's `skipped` is the sum of its skip and all before it."""

    def __init__(self, store: Store) -> None:
        store.migrate("restores", RESTORES_SCHEMA)
        self._store = store
        self._rows: list[tuple[float, float, int]] = store.read("SELECT * FROM restores ORDER BY skipped")
        self._heard: dict[str, int] = dict(store.read("SELECT * FROM restores_heard"))

    def __bool__(self) -> bool:
        return bool(self._rows)

    def news_for(self, part: str) -> Restoration | None:
        """Told once. Act on it in the same step, with no `await` between, so that both commit or neither."""
        heard = self._heard.get(part, 0)
        if not (news := [row for row in self._rows if row[2] > heard]):
            return None
        _, restored, skipped = news[-1]
        self._store.write("INSERT OR REPLACE INTO restores_heard VALUES (?, ?)", (part, skipped))
        self._heard[part] = skipped
        return Restoration(min(row[0] for row in news), restored, skipped - heard)
