"""Sharing the one event loop, so that a user's thousand calls delay others no more than a handful would.

A round is one pass of the loop. Only work that is ready to run holds a place, so a call that waits for a
commit, a job or another call keeps nobody out, and no two can wait for each other.
"""

import asyncio
import contextlib
import time
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextvars import ContextVar
from functools import cached_property
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_SLICE_SECONDS = 0.005
_BEGINNINGS_PER_ROUND = 4
_SLICES_PER_ROUND = 3
_THREADS = 2


class Turns:
    """One user's."""

    def __init__(self) -> None:
        self._to_begin: deque[asyncio.Future[None]] = deque()
        self._to_go_on: deque[asyncio.Future[None]] = deque()
        self._begun = self._between_slices = 0
        self._round_is_timed = False

    @cached_property
    def threads(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_THREADS)

    async def begin(self) -> None:
        """Before a call's first work."""
        if self._begun < _BEGINNINGS_PER_ROUND and not self._to_begin:
            self._begun += 1
            self._time_the_round()
        else:
            await self._wait_in(self._to_begin)

    async def go_on(self) -> None:
        """Between slices. Work that has a place keeps it, so few results are half made at a time."""
        if self._between_slices >= _SLICES_PER_ROUND:
            await self._wait_in(self._to_go_on)
        self._between_slices += 1
        try:
            await asyncio.sleep(0)
        finally:
            self._between_slices -= 1

    def _wait_in(self, line: deque[asyncio.Future[None]]) -> asyncio.Future[None]:
        line.append(turn := asyncio.get_running_loop().create_future())
        self._time_the_round()
        return turn

    def _time_the_round(self) -> None:
        if not self._round_is_timed:
            self._round_is_timed = True
            asyncio.get_running_loop().call_soon(self._next_round)

    def _next_round(self) -> None:
        self._round_is_timed = False
        self._begun = _let_in(self._to_begin, _BEGINNINGS_PER_ROUND)
        _let_in(self._to_go_on, _SLICES_PER_ROUND - self._between_slices)
        if self._begun or self._to_go_on:
            self._time_the_round()


def _let_in(line: deque[asyncio.Future[None]], places: int) -> int:
    count = 0
    while line and count < places:
        if not (turn := line.popleft()).done():
            turn.set_result(None)
            count += 1
    return count


class TurnsByUser:
    def __init__(self) -> None:
        self._in_use: weakref.WeakValueDictionary[str, Turns] = weakref.WeakValueDictionary()

    def __getitem__(self, user: str) -> Turns:
        return self._in_use.get(user) or self._in_use.setdefault(user, Turns())


current_turns: ContextVar[Turns | None] = ContextVar("turns", default=None)  # None: the pool's own work.


async def sliced(items: Iterable[T]) -> AsyncIterator[T]:
    """Go through long work on the loop, letting other requests in between slices of it."""
    pause_at = time.monotonic() + _SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > pause_at:
            await (turns.go_on() if (turns := current_turns.get()) else asyncio.sleep(0))
            pause_at = time.monotonic() + _SLICE_SECONDS


async def computed(work: Callable[P, T], *positional: P.args, **named: P.kwargs) -> T:
    """Long work that cannot be sliced, on a thread. One user's calls never take all the threads."""
    async with turns.threads if (turns := current_turns.get()) else contextlib.nullcontext():
        return await asyncio.to_thread(work, *positional, **named)
