"""Soft-state lifetimes, kept apart from the instances so that an idle one need not be in memory."""

import math
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from gridcontainer.hosting._store import Store
from gridcontainer.hosting._waiting import Deadlines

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

    def start(self) -> None:
        for path, lifetime in self._by_path.items():
            self._arm(path, lifetime)

    def catch_up(self, types: Collection[str]) -> None:
        """End the instances whose time came while their service was not running."""
        now = time.time()
        for path in self.paths_of(types):
            if self._by_path[path].before <= now:
                self._arm(path, self._by_path[path])

    def forget_unstored(self, types: Collection[str]) -> None:
        for path in self.paths_of(types):
            if path not in self._stored:
                self.forget(path)

    def paths_of(self, types: Collection[str]) -> list[str]:
        return [path for path in self._by_path if path.partition("/")[0] in types]

    def get(self, path: str) -> Lifetime:
        return self._by_path.get(path, _UNPLANNED)

    def set(self, path: str, lifetime: Lifetime, *, durable: bool) -> None:
        if durable or path in self._stored:
            self._store.write("INSERT OR REPLACE INTO lifetimes VALUES (?, ?, ?)", (path, *lifetime))
            self._stored.add(path)
        self._by_path[path] = lifetime
        self._arm(path, lifetime)

    def _arm(self, path: str, lifetime: Lifetime) -> None:
        self._deadlines.set((self, path), lifetime.before, partial(self._expire, path), shared=True)

    def outlive(self, path: str) -> None:
        """Its time has come and it has refused to end, so it must go on answering."""
        self._outlived.add(path)

    def is_outlived(self, path: str) -> bool:
        return path in self._outlived

    def forget(self, path: str) -> None:
        self._outlived.discard(path)
        self._by_path.pop(path, None)
        self._deadlines.clear((self, path))
        if path in self._stored:
            self._stored.remove(path)
            self._store.write("DELETE FROM lifetimes WHERE path = ?", (path,))
