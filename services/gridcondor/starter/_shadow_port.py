"""A Starter's calls to its Shadow while the job runs."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TypeVar

from gridcontainer.hosting import Container
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.soap import Request, Unavailable

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2


class ShadowPort:
    """A Shadow that is gone may be back, under the same handle, as soon as its Scheduler has restarted.
    If it never is, the job's lease ends, and with it whatever is calling."""

    def __init__(self, container: Container, handle: str) -> None:
        self._container, self.handle = container, handle
        self.patience = math.inf  # Seconds of silence, after which a call fails.

    async def call(self, request: Request[T], again: Callable[[float], Request[T]] | None = None) -> T:
        """`again` makes the request to repeat, so many seconds after the first."""
        began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
        while True:
            try:
                return await self._container.port(self.handle).call(request)
            except (Unavailable, NoReferencesAvailable):
                if time.monotonic() - began >= self.patience:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            request = again(time.monotonic() - began) if again else request
