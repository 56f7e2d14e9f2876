"""Waiting for a change or for a time, without polling."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable

MAX_WAIT_SECONDS = 60.0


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
        """Test the condition now and after each pulse. False if the time ran out first."""
        if condition():
            return True
        try:
            async with asyncio.timeout(timeout):
                while not condition():
                    waiter = asyncio.get_running_loop().create_future()
                    self._waiters.add(waiter)
                    try:
                        await waiter
                    finally:
                        self._waiters.discard(waiter)
        except TimeoutError:
            return False
        return True


class Deadlines:
    """Callbacks at wall-clock times, at most one for each key."""

    _RECHECK_SECONDS = 300  # The loop's clock stands still while a laptop sleeps.

    def __init__(self) -> None:
        self._timers: dict[Hashable, asyncio.TimerHandle] = {}

    def set(self, key: Hashable, when: float, callback: Callable[[], object]) -> None:
        self.clear(key)
        if when != math.inf:
            delay = min(max(when - time.time(), 0.001), self._RECHECK_SECONDS)
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self._ring, key, when, callback)

    def _ring(self, key: Hashable, when: float, callback: Callable[[], object]) -> None:
        if time.time() < when:
            self.set(key, when, callback)
        else:
            del self._timers[key]
            callback()

    def clear(self, key: Hashable) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def clear_all(self) -> None:
        for key in list(self._timers):
            self.clear(key)
