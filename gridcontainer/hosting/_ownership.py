import sys

from gridcontainer.hosting._store import Store

_SCHEMA = ["CREATE TABLE instance_owners (path TEXT PRIMARY KEY, owner TEXT NOT NULL) WITHOUT ROWID"]


class Ownership:
    """Who made each instance. Those that the container's own account made are not listed."""

    def __init__(self, store: Store) -> None:
        store.migrate("ownership", _SCHEMA)
        self._store = store
        self._by_path = {
            path: sys.intern(owner) for path, owner in store.read("SELECT * FROM instance_owners")
        }

    def get(self, path: str) -> str | None:
        return self._by_path.get(path)

    def set(self, path: str, owner: str, *, durable: bool) -> None:
        self._by_path[path] = sys.intern(owner)
        if durable:
            self._store.write("INSERT OR REPLACE INTO instance_owners VALUES (?, ?)", (path, owner))

    def forget(self, path: str) -> None:
        if self._by_path.pop(path, None):
            self._store.write("DELETE FROM instance_owners WHERE path = ?", (path,))
