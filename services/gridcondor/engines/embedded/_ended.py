"""Starters whose attempts have just ended.

A Shadow destroys its Starter only after the result is committed. If the container dies in between, no Shadow
is made again, and the Starter would keep its scratch folder until its lifetime ends.
"""

import contextlib
import time
from collections import defaultdict

from gridcondor.common.patience import PatientPort
from gridcontainer.hosting import Container, split_handle
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault, Unavailable

_REMEMBERED_SECONDS = 30  # At least, and at most twice that.
_PATIENCE_SECONDS = 2400  # By then a Starter has ended by itself.

_SCHEMA = ["CREATE TABLE ended_starters (place INTEGER PRIMARY KEY, handle TEXT NOT NULL)"]


class EndedStarters:
    """Get it with `container.shared(EndedStarters)`."""

    def __init__(self, container: Container) -> None:
        self._container, self._store = container, container.store
        self._store.migrate("ended starters", _SCHEMA)
        self._inherited: list[tuple[int, str]] = self._store.read(
            "SELECT * FROM ended_starters ORDER BY place"
        )
        self._last = self._forgotten = self._inherited[-1][0] if self._inherited else 0

    def add(self, startd: str, attempt_id: str) -> None:
        self._last += 1
        starter = f"gsh://{split_handle(startd)[0]}/Starter/{attempt_id}"
        self._store.write("INSERT INTO ended_starters VALUES (?, ?)", (self._last, starter))
        if self._last == self._forgotten + 1:
            self._forget_later()

    def _forget_later(self) -> None:
        def forget(through: int = self._last) -> None:
            self._store.write(
                "DELETE FROM ended_starters WHERE place > ? AND place <= ?", (self._forgotten, through)
            )
            self._forgotten = through
            if self._last > through:
                self._forget_later()

        self._container.deadlines.set(self, time.time() + _REMEMBERED_SECONDS, forget, shared=True)

    def resume(self) -> None:
        by_worker = defaultdict(list)
        while self._inherited:
            place, starter = self._inherited.pop()
            by_worker[split_handle(starter)[0]].append((place, starter))
        for starters in by_worker.values():
            self._container.spawn(self._destroy(starters), shared=True)

    async def _destroy(self, starters: list[tuple[int, str]]) -> None:
        with contextlib.suppress(Unavailable):
            for _, starter in starters:
                try:
                    await PatientPort(self._container.port(starter), _PATIENCE_SECONDS).call(ogsi.Destroy())
                except Unavailable:
                    raise
                except Fault:
                    pass  # Mostly, its Shadow did get that far.
        self._store.write_many("DELETE FROM ended_starters WHERE place = ?", (row[:1] for row in starters))
