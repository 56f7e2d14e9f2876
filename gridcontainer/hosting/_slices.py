import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.005


async def sliced(items: Iterable[T]) -> AsyncIterator[T]:
    """Go through long work on the loop, letting other requests in between slices of it."""
    pause_at = time.monotonic() + _SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE_SECONDS
