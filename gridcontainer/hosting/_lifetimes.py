"""Soft-state lifetimes, kept apart from the instances so that an idle one need not be in memory.

If the clock is set forwards, each keeps the time that it had left. None ends before its granted time.
"""

import math
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from gridcontainer.hosting._clock import jumped
from gridcontainer.hosting._store import Store
from gridcontainer.hosting._waiting import Deadlines

_SLACK_SECONDS = 0.001
_SCHEMA = ["CREATE TABLE lifetimes (path TEXT PRIMARY KEY, after REAL, before REAL) WITHOUT ROWID"]


class Lifetime(NamedTuple):
    """An instance means to live until `after`, and is destroyed at `before`."""

    after: float
    before: float

    def not_before(self, moment: float) -> "Lifetime":
        return Lifetime(moment, max(self.before, moment))

    def not_after(self, moment: float) -> "Lifetime":
        return Lifetime(min(self.after, moment), moment)


FOREVER = Lifetime(math.inf, math.inf)
_UNPLANNED = Lifetime(0.0, math.inf)


class Lifetimes:
    def __init__(self, store: Store, deadlines: Deadlines, expire: Callable[[str], object]) -> None:
        store.migrate("lifetimes", _SCHEMA)
        self._store, self._deadlines, self._expire = store, deadlines, expire
        self._by_path = {path: Lifetime(*times) for path, *times in store.read("SELECT * FROM lifetimes")}
        self._stored = set(self._by_path)
        self._outlived: set[str] = set()
        self._granted_at = dict.fromkeys(self._by_path, jumped())  # What `jumped` was then.

    def start(self) -> None:
        for path in self._by_path:
            self._arm(path)

    def save_moved(self) -> None:
        """After a jump of the clock, which the next process will know nothing of."""
        rows = ((*self.get(path), path) for path in self._stored)
        self._store.write_many("UPDATE lifetimes SET after = ?, before = ? WHERE path = ?", rows)
        self.start()

    def catch_up(self, types: Collection[str]) -> None:
        """End the instances whose time came while their service was not running."""
        now = time.time()
        for path in self.paths_of(types):
            if self.get(path).before <= now:
                self._arm(path)

    def forget_unstored(self, types: Collection[str]) -> None:
        for path in self.paths_of(types):
            if path not in self._stored:
                self.forget(path)

    def paths_of(self, types: Collection[str]) -> list[str]:
        return [path for path in self._by_path if path.partition("/")[0] in types]

    def get(self, path: str) -> Lifetime:
        if (lifetime := self._by_path.get(path)) is None:
            return _UNPLANNED
        if (moved := jumped() - self._granted_at[path]) <= 0:
            return lifetime
        return Lifetime(lifetime.after and lifetime.after + moved, lifetime.before + moved)

    def set(self, path: str, lifetime: Lifetime, *, durable: bool) -> None:
        if durable or path in self._stored:
            self._store.write("INSERT OR REPLACE INTO lifetimes VALUES (?, ?, ?)", (path, *lifetime))
            self._stored.add(path)
        self._by_path[path], self._granted_at[path] = lifetime, jumped()
        self._arm(path)

    def _arm(self, path: str) -> None:
        self._deadlines.set((self, path), self.get(path).before, partial(self._ring, path), shared=True)

    def _ring(self, path: str) -> None:
        if self.get(path).before > time.time() + _SLACK_SECONDS:  # The clock has been set back.
            self._arm(path)
        else:
            self._expire(path)

    def outlive(self, path: str) -> None:
        """Its time has come and it has refused to end, so it must go on answering."""
        self._outlived.add(path)

    def is_outlived(self, path: str) -> bool:
        return path in self._outlived

    def forget(self, path: str) -> None:
        self._outlived.discard(path)
        self._by_path.pop(path, None)
        self._granted_at.pop(path, None)
        self._deadlines.clear((self, path))
        if path in self._stored:
            self._stored.remove(path)
            self._store.write("DELETE FROM lifetimes WHERE path = ?", (path,))
