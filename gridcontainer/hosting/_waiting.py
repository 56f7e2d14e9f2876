"""Waiting for a change or for a time, without polling."""

import asyncio
import contextlib
import heapq
import itertools
import logging
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from gridcontainer.hosting._clock import jumped, steady_time
from gridcontainer.hosting._owners import Owner, current_owner
from gridcontainer.hosting._store import StoreFailed

MAX_WAIT_SECONDS = 60.0
_FOR_EVER = contextlib.nullcontext()

log = logging.getLogger(__name__)


def bounded_wait(requested: float | None, default: float = 0.0) -> float:
    return min(max(default if requested is None else requested, 0.0), MAX_WAIT_SECONDS)


class Pulse:
    """Wakes whoever is waiting for some state to change."""

    def __init__(self) -> None:
        self._waiters: set[asyncio.Future[None]] = set()

    def fire(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Test the condition now and after each pulse. False if it is still unmet when the time runs out."""
        if condition():
            return True
        try:
            async with _FOR_EVER if timeout is None else asyncio.timeout(timeout):
                while not condition():
                    waiter = asyncio.get_running_loop().create_future()
                    self._waiters.add(waiter)
                    try:
                        await waiter
                    finally:
                        self._waiters.discard(waiter)
        except TimeoutError:
            return bool(condition())  # It may have come true in the same round of the loop.
        return True


@dataclass(slots=True, eq=False)
class _Deadline:
    key: Hashable
    callback: Callable[[], object] | None  # None once it is cleared.
    owner: Owner
    by_calendar: bool


class Deadlines:
    """Callbacks at wall-clock times, at most one for each key. They share a heap and one timer.

    If the clock is set, each keeps the time that it had left.
    """

    _RECHECK_SECONDS = 60  # The loop's clock stands still while a laptop sleeps.

    def __init__(self, container: Owner) -> None:
        self._container = container
        self._by_key: dict[Hashable, _Deadline] = {}
        # By steady time, and then in the order of setting. Cleared ones stay until they surface or pile up.
        self._heap: list[tuple[float, int, _Deadline]] = []
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._jumped = jumped()

    def set(
        self,
        key: Hashable,
        when: float,
        callback: Callable[[], object],
        *,
        shared: bool = False,
        by_calendar: bool = False,
    ) -> None:
        """The deadline goes when the service that sets it stops, unless it is `shared`.

        One that is `by_calendar` is called early if the clock is set, and must then look at the time itself.
        """
        self.clear(key)
        owner = self._container if shared else current_owner.get(self._container)
        if when != math.inf:
            deadline = self._by_key[key] = _Deadline(key, callback, owner, by_calendar)
            heapq.heappush(self._heap, (when - jumped(), next(self._order), deadline))
            if self._heap[0][2] is deadline:
                self._wind()

    async def sleep_until(self, moment: float) -> None:
        if moment > time.time():
            self.set(rung := asyncio.Event(), moment, rung.set)
            try:
                await rung.wait()
            finally:
                self.clear(rung)

    def clear(self, key: Hashable) -> None:
        if deadline := self._by_key.pop(key, None):
            deadline.key = deadline.callback = None  # Or the heap would keep alive all that they refer to.
            if len(self._heap) > 2 * len(self._by_key) + 100:
                self._sweep()

    def clear_owned(self, owner: Owner) -> None:
        for key in [key for key, deadline in self._by_key.items() if deadline.owner is owner]:
            self.clear(key)
        self._sweep()

    def _sweep(self) -> None:
        self._heap = [entry for entry in self._heap if entry[2].callback]
        heapq.heapify(self._heap)
        self._wind()

    def _wind(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._heap:
            delay = min(max(self._heap[0][0] - steady_time(), 0.001), self._RECHECK_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(delay, self.ring)

    def ring(self) -> None:
        """Run what is due. What that sets in turn waits for the next round."""
        now = steady_time()
        due: list[_Deadline] = []
        if self._jumped != jumped():
            self._jumped = jumped()
            due += (deadline for deadline in self._by_key.values() if deadline.by_calendar)
        while self._heap and self._heap[0][0] <= now:
            due.append(heapq.heappop(self._heap)[2])
        for deadline in due:
            if callback := deadline.callback:
                self.clear(deadline.key)
                try:
                    with deadline.owner.acting():
                        callback()
                except StoreFailed:
                    pass  # The container is about to start again.
                except Exception:
                    log.exception("a deadline of %s failed", deadline.owner.name)
        self._wind()
