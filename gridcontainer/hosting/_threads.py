"""Threads for other people's code, which may block for ever.

The standard executor waits for its threads when the interpreter exits, so one hung call would keep the
container from stopping. These are daemon threads, started on demand.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    """Use it from the loop alone."""

    def __init__(self, name: str, most: int) -> None:
        self._name = name
        self._free = asyncio.Semaphore(most)
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = 0
        self._closed = False

    async def start(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Wait for a thread to take the function. Its future settles only when it returns: shield it."""
        await self._free.acquire()
        if self._idle:
            self._idle -= 1
        else:
            try:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
            except RuntimeError:
                self._free.release()
                raise
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._work.put(partial(self._run, function, future))
        return future

    def close(self) -> None:
        """Idle threads end now, and busy ones when they are done."""
        self._closed = True
        for _ in range(self._idle):
            self._work.put(None)
        self._idle = 0

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work  # An idle thread must not keep an instance in memory.

    def _run(self, function: Callable[[], T], future: asyncio.Future[T]) -> None:
        result, error = None, None
        try:
            result = function()
        except BaseException as raised:  # A future cannot carry all, and SystemExit would end the loop.
            usual = isinstance(raised, Exception) and not isinstance(raised, StopIteration)
            error = raised if usual else RuntimeError(repr(raised))
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(self._finish, future, result, error)

    def _finish(self, future: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
        self._idle += 1
        self._free.release()
        if self._closed:
            self.close()
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)
            future.exception()  # Whoever has given up on it need not look.
