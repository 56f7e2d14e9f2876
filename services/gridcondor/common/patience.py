import asyncio
import contextlib
import math
import time
from collections.abc import Iterator
from typing import TypeVar

from gridcontainer.hosting import Container, Port
from gridcontainer.soap import Fault, Request, Unavailable

T = TypeVar("T")

_SHORTEST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10
_ONE_TRY_SECONDS = 2


class PatientPort:
    """Repeats a call until it is answered. Giving up would take an outage for a verdict on the job.

    The calls between services are safe to repeat, and a container that stops cancels its callers.
    """

    def __init__(self, port: Port, seconds: float = math.inf) -> None:
        self._port, self._seconds = port, seconds
        self.repeats = 0

    async def call(self, request: Request[T]) -> T:
        began = time.monotonic()
        while True:
            try:
                return await self._port.call(request)
            except Unavailable:
                if (waited := time.monotonic() - began) >= self._seconds:
                    raise
            self.repeats += 1
            await asyncio.sleep(min(max(waited / 10, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))


async def tell(container: Container, handle: str, request: Request[T], seconds: float) -> None:
    """Tidy up at a service that will do so itself within so many seconds. If it is slow, nobody waits."""

    async def insist() -> None:
        with contextlib.suppress(Fault):
            await PatientPort(container.port(handle), seconds).call(request)

    if handle.startswith(container.handle("")):  # Mostly it answers at once, and then needs no task.
        try:
            await container.port(handle).call(request)
        except Unavailable:
            container.spawn(insist())
        except Fault:
            pass
    else:
        await asyncio.wait([container.spawn(insist())], timeout=_ONE_TRY_SECONDS)


def pauses_for_room(seconds: float) -> Iterator[float]:
    """Between tries to write to a disk that is full, for so long in all."""
    waited = 0.0
    while waited < seconds:
        yield (pause := min(max(waited / 2, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
        waited += pause
