import asyncio
from typing import TypeVar

from gridcontainer.hosting import Port
from gridcontainer.soap import Request, Unavailable

T = TypeVar("T")

_RETRY_SECONDS = 0.5


class PatientPort:
    """Repeats a call until it is answered. Giving up would take an outage for a verdict on the job.

    The calls between services are safe to repeat, and a container that stops cancels its callers.
    """

    def __init__(self, port: Port) -> None:
        self._port = port

    async def call(self, request: Request[T]) -> T:
        while True:
            try:
                return await self._port.call(request)
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)
