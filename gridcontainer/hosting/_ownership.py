import sys
from collections import Counter

from gridcontainer.hosting._store import Store
from gridcontainer.security import Caller, Level
from gridcontainer.soap import LimitExceeded

MAX_PER_USER = 2000

_SCHEMA = ["CREATE TABLE instance_owners (path TEXT PRIMARY KEY, owner TEXT NOT NULL) WITHOUT ROWID"]


def _kind(path: str, owner: str) -> tuple[str, str]:
    return path.partition("/")[0], owner


class Ownership:
    """Who made each instance. Those that the container's own account made are not listed."""

    def __init__(self, store: Store) -> None:
        store.migrate("ownership", _SCHEMA)
        self._store = store
        self._by_path = {
            path: sys.intern(owner) for path, owner in store.read("SELECT * FROM instance_owners")
        }
        self._counts = Counter(_kind(path, owner) for path, owner in self._by_path.items())

    def check_room(self, caller: Caller, type_name: str) -> None:
        """So that one user cannot fill a limit that all share."""
        if Level.ADMINISTRATOR not in caller.levels and self._counts[type_name, caller.name] >= MAX_PER_USER:
            raise LimitExceeded(
                f"{caller.name} is at the limit of {MAX_PER_USER:,} instances of {type_name} for one user"
            )

    def get(self, path: str) -> str | None:
        return self._by_path.get(path)

    def set(self, path: str, owner: str, *, durable: bool) -> None:
        self._counts[_kind(path, owner)] += 1
        self._by_path[path] = sys.intern(owner)
        if durable:
            self._store.write("INSERT OR REPLACE INTO instance_owners VALUES (?, ?)", (path, owner))

    def forget(self, path: str) -> None:
        if owner := self._by_path.pop(path, None):
            self._counts[_kind(path, owner)] -= 1
            self._store.write("DELETE FROM instance_owners WHERE path = ?", (path,))
