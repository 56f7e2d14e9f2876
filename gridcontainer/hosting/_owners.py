"""Whose work is this? Tasks, deadlines, observers and hosted types go when their owner does.

The owner is a service's one period of running, or else the container. Code never names it: it follows
the flow of control in a context variable, which changes hands where a call enters another service.
"""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from gridcontainer.hosting._store import StoreFailed

T = TypeVar("T")

current_owner: contextvars.ContextVar["Owner"] = contextvars.ContextVar("owner")

log = logging.getLogger(__name__)


class Owner:
    def __init__(self, name: str) -> None:
        self.name = name
        self.closed = False
        self._tasks: set[asyncio.Task[Any]] = set()
        self._context = contextvars.Context()
        self._context.run(current_owner.set, self)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        token = current_owner.set(self)
        try:
            yield
        finally:
            current_owner.reset(token)

    def spawn(self, work: Coroutine[Any, Any, T], *, awaited: bool = False) -> asyncio.Task[T]:
        task = asyncio.create_task(work, context=self._context.copy())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard if awaited else self._reap)
        if self.closed:
            task.cancel()
        return task

    async def borrow_task(self, work: Callable[[], Awaitable[T]]) -> T:
        """As awaiting `spawn`, but in the current task. If this owner goes, only the work is cancelled."""
        if self.closed:
            raise asyncio.CancelledError
        task, token = asyncio.current_task(), current_owner.set(self)
        assert task
        self._tasks.add(task)
        try:
            return await work()
        finally:
            self._tasks.discard(task)
            current_owner.reset(token)
            if self.closed:
                with contextlib.suppress(asyncio.CancelledError):  # One may have yet to arrive.
                    await asyncio.sleep(0)
                while task.uncancel():
                    pass

    def release(self, task: asyncio.Task[Any]) -> None:
        """Let a task run on, whatever becomes of its owner."""
        self._tasks.discard(task)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, StoreFailed):
            log.error("background work of %s failed", self.name, exc_info=error)

    def cancel(self) -> None:
        self.closed = True
        for task in self._tasks:
            task.cancel()

    async def close(self) -> None:
        self.closed = True
        while self._tasks:
            self.cancel()
            await asyncio.wait(self._tasks, timeout=1)
