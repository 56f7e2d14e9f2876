"""The signed messages that have been accepted, each for as long as it could be accepted again."""

import heapq
import time
from collections import Counter

from gridcontainer.hosting import Container
from gridcontainer.soap import NotAuthorized, Unavailable

MAX_REMEMBERED = 500_000
MAX_REMEMBERED_EACH = 100_000

_SCHEMA = [
    """
    CREATE TABLE signed_messages (
        stale_at REAL NOT NULL,
        digest BLOB NOT NULL,
        signer TEXT NOT NULL,
        PRIMARY KEY (stale_at, digest)
    ) WITHOUT ROWID
    """
]


class Replays:
    """Get it with `container.shared(Replays)`."""

    def __init__(self, container: Container) -> None:
        self._store = container.store
        self._store.migrate("replays", _SCHEMA)
        self._heap: list[tuple[float, bytes, str]] = self._store.read(
            "SELECT * FROM signed_messages ORDER BY stale_at, digest"
        )
        self._seen = {digest for _, digest, _ in self._heap}
        self._counts = Counter(signer for _, _, signer in self._heap)

    async def admit(self, digest: bytes, stale_at: float, signer: str) -> None:
        """It is on disk when this returns, so that not even a crash lets a message act twice."""
        self._forget(now := time.time())
        if stale_at <= now:
            raise NotAuthorized("the message is stale")
        if digest in self._seen:
            raise NotAuthorized("the message is a replay of one already accepted; sign each attempt anew")
        if len(self._seen) >= MAX_REMEMBERED or self._counts[signer] >= MAX_REMEMBERED_EACH:
            raise Unavailable(
                "too many signed messages are still fresh; wait, or give them an earlier Expires"
            )
        self._store.write("INSERT INTO signed_messages VALUES (?, ?, ?)", row := (stale_at, digest, signer))
        heapq.heappush(self._heap, row)
        self._seen.add(digest)
        self._counts[signer] += 1
        await self._store.committed()

    def _forget(self, now: float) -> None:
        if self._heap and self._heap[0][0] <= now:
            self._store.write("DELETE FROM signed_messages WHERE stale_at <= ?", (now,))
        while self._heap and self._heap[0][0] <= now:
            _, digest, signer = heapq.heappop(self._heap)
            self._seen.remove(digest)
            self._counts[signer] -= 1
            if not self._counts[signer]:
                del self._counts[signer]
