"""A user's quota in the spool.

It counts what the user has sent. Jobs' outputs are never refused, and the history's limits bound those.
"""

import asyncio
import contextlib
import math
import os
import time
import weakref
from collections import Counter
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from gridcontainer.hosting import Container, Pulse, Quota, free_bytes
from gridcontainer.soap import LimitExceeded

SPARE_AFTER_SECONDS = 3600  # At the quota, content that no job holds goes this long after its last use.
_RECOUNT_SECONDS = 1  # The least time between two, since a count reads the whole folder.


class Allowances:
    def __init__(self, container: Container, folder: Path, staged: Callable[[], set[str]]) -> None:
        self._store, self._calendar = container.store, container.calendar
        self._folder, self._staged = folder, staged
        self._at_most: dict[str, int] = {}  # The last count and all that has come since, by a user's mark.
        self._next_count: dict[str, float] = {}
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._writers: Counter[str] = Counter()
        self._written = Pulse()

    @contextlib.asynccontextmanager
    async def charged(self, quota: Quota, mark: str, size: int, *, later: int = 0) -> AsyncIterator[None]:
        """Around the writing of bytes under names with this mark, if there is room for `later` ones too."""
        if quota["spool_mib"] != math.inf:
            await self._charge(quota, mark, size, later)
        self._writers[mark] += 1
        try:
            yield
        finally:
            self._writers[mark] -= 1
            self._written.fire()

    async def _charge(self, quota: Quota, mark: str, size: int, later: int) -> None:
        async with self._turns.setdefault(mark, asyncio.Lock()):
            try:
                self._check(quota, self._at_most.get(mark, math.inf), size + later)
            except LimitExceeded:
                await asyncio.sleep(self._next_count.get(mark, 0) - time.monotonic())
                await self._written.until(lambda: not self._writers[mark])  # Or the count would miss theirs.
                await self._count(quota, mark, size + later)
                self._check(quota, self._at_most[mark], size + later)
            self._at_most[mark] += size

    def _check(self, quota: Quota, held: float, coming: int) -> None:
        left = free_bytes(self._folder) - coming
        quota.check("spool_mib", (held + coming) / 2**20, "MiB of files in the spool", left=left / 2**20)

    async def _count(self, quota: Quota, mark: str, coming: int) -> None:
        began = time.monotonic()
        files = await asyncio.to_thread(_oldest_first, self._folder, mark)
        inputs = self._staged()  # Those that are queued meanwhile are in the next commit.
        await self._store.committed()
        rows = self._store.read("SELECT key, holder FROM spool_references WHERE instr(key, ?)", (mark,))
        inputs |= self._staged() | {key for key, holder in rows if "outputs " not in holder}
        outputs = {key for key, _ in rows} - inputs
        held = sum(size for name, size in files if name not in outputs)
        spare_before = self._calendar.ago(SPARE_AFTER_SECONDS)
        for name, size in files:
            if name not in inputs and name not in outputs:
                try:
                    self._check(quota, held, coming)
                    break
                except LimitExceeded:
                    held -= size if _remove_if_older(f"{self._folder}/{name}", spare_before) else 0
        self._at_most[mark] = held
        self._next_count[mark] = time.monotonic() + min(10 * (time.monotonic() - began), _RECOUNT_SECONDS)


def _oldest_first(folder: Path, mark: str) -> list[tuple[str, int]]:
    found = []
    for name in os.listdir(folder):
        if mark in name:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(f"{folder}/{name}")
                found.append((status.st_mtime, name, status.st_size))
    return [(name, size) for _, name, size in sorted(found)]


def _remove_if_older(path: str, moment: float) -> bool:
    with contextlib.suppress(FileNotFoundError):
        if os.path.getmtime(path) > moment:
            return False
        os.unlink(path)
    return True
