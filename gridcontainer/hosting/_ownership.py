import contextlib
import math
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gridcontainer.hosting._quotas import Quota, QuotaSettings
from gridcontainer.security import Caller

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

_ASSURED = 2000  # Where no quota is set, a limit that is set low is not divided among users.
_SCHEMA = ["CREATE TABLE instance_owners (path TEXT PRIMARY KEY, owner TEXT NOT NULL) WITHOUT ROWID"]


def _kind(path: str, owner: str) -> tuple[str, str]:
    return path.partition("/")[0], owner


class Ownership:
    """Who made each instance. Those that the container's own account made are not listed."""

    def __init__(self, container: "Container") -> None:
        self._container, self._store = container, (store := container.store)
        store.migrate("ownership", _SCHEMA)
        container.settings.table("quotas", QuotaSettings)  # A mistake in it shows at the start.
        self._by_path = {
            path: sys.intern(owner) for path, owner in store.read("SELECT * FROM instance_owners")
        }
        self._counts = Counter(_kind(path, owner) for path, owner in self._by_path.items())
        self._being_made: dict[str, str] = {}  # Owners by path. They are in the counts.

    def check_room(
        self, caller: Caller, type_name: str, quota: str = "instances", *, free: float = math.inf
    ) -> None:
        """`free` is how many more the container has room for. A kind with limits by user needs none."""
        wanted = self._counts[type_name, caller.name] + 1
        Quota.of(self._container.settings, caller).check(
            quota, wanted, f"instances of {type_name}", left=max(free - 1, _ASSURED)
        )

    @contextlib.contextmanager
    def place_for(self, caller: Caller, path: str, *, free: float = math.inf) -> Iterator[None]:
        """For an instance that takes a while to make, in which the same user may ask for others."""
        self.check_room(caller, path.partition("/")[0], free=free)
        self._being_made[path] = caller.name
        self._counts[_kind(path, caller.name)] += 1
        try:
            yield
        finally:
            self._give_up_place(path)

    def _give_up_place(self, path: str) -> None:
        if owner := self._being_made.pop(path, None):
            self._counts[_kind(path, owner)] -= 1

    def get(self, path: str) -> str | None:
        return self._by_path.get(path)

    def set(self, path: str, owner: str, *, durable: bool) -> None:
        self._give_up_place(path)
        self._counts[_kind(path, owner)] += 1
        self._by_path[path] = sys.intern(owner)
        if durable:
            self._store.write("INSERT OR REPLACE INTO instance_owners VALUES (?, ?)", (path, owner))

    def forget(self, path: str) -> None:
        if owner := self._by_path.pop(path, None):
            self._counts[_kind(path, owner)] -= 1
            self._store.write("DELETE FROM instance_owners WHERE path = ?", (path,))
