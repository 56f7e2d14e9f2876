from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from gridcontainer.hosting import Store

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class RowCache(Generic[K, V]):
    """The values last used. One just written stays until it is committed, since reads cannot see it yet."""

    def __init__(self, store: Store, capacity: int, load: Callable[[K], V]) -> None:
        self._store, self._capacity, self._load = store, capacity, load
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def __getitem__(self, key: K) -> V:
        if key in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        value = self._load(key)
        self._keep(key, value, 0)
        return value

    def __setitem__(self, key: K, value: V) -> None:
        """Call in the same step as the write."""
        self._keep(key, value, self._store.open_batch)

    def discard(self, key: K) -> None:
        self._entries.pop(key, None)

    def forget(self, doomed: Callable[[K], bool]) -> None:
        for key in list(filter(doomed, self._entries)):
            del self._entries[key]

    def _keep(self, key: K, value: V, batch: int) -> None:
        entries = self._entries
        entries[key] = (value, batch)
        entries.move_to_end(key)
        while (
            len(entries) > self._capacity and next(iter(entries.values()))[1] <= self._store.committed_batch
        ):
            entries.popitem(last=False)
