"""One service's threads, with a limit on how long a call may wait for one and how long it may run."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from gridcontainer.hosting import Deadlines, InstanceSettings, Threads
from gridcontainer.soap import LimitExceeded, Unavailable

T = TypeVar("T")

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, name: str, deadlines: Deadlines, limits: InstanceSettings) -> None:
        self._name, self._deadlines, self._limits = name, deadlines, limits
        self._threads = Threads(name, limits.threads)

    async def start(self, function: Callable[[], T]) -> asyncio.Future[T]:
        try:
            async with self._time_limit():
                return await self._threads.start(function)
        except TimeoutError:
            raise Unavailable(
                f"all {self._limits.threads} threads of {self._name} are busy (instances.threads)"
            ) from None

    async def finish(self, running: asyncio.Future[T], what: str) -> T:
        """A thread cannot be stopped. Past the limit it runs on, and what it returns is dropped."""
        try:
            async with self._time_limit():
                return await asyncio.shield(running)
        except TimeoutError:
            cause = f"{what} ran past the limit of {self._limits.call_seconds:g} s (instances.call_seconds)"
            log.warning("%s", cause)
            raise LimitExceeded(f"{cause}; none of its changes are kept") from None

    def close(self) -> None:
        self._threads.close()

    @contextlib.asynccontextmanager
    async def _time_limit(self) -> AsyncIterator[None]:
        async with asyncio.timeout(None) as timeout:
            self._deadlines.set(
                timeout, time.time() + self._limits.call_seconds, lambda: timeout.reschedule(0)
            )
            try:
                yield
            finally:
                self._deadlines.clear(timeout)
