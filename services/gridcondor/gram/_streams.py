"""File Streams: a part's standard output or error, read as it grows."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from gridcondor.gram import _files
from gridcondor.gram._record import Record
from gridcondor.gram._states import Delivery, Part
from gridcondor.gram._terms import Terms
from gridcondor.languages.submit import without_secrets
from gridcondor.messages.common import CONDOR
from gridcondor.messages.execution import Stream
from gridcondor.messages.file_names import FileName
from gridcondor.messages.gram import (
    GramState,
    ReadStream,
    StartStreaming,
    StopStreaming,
    StreamDelivery,
    StreamPiece,
)
from gridcondor.messages.scheduler import TailJob
from gridcondor.transfer import Account, as_user, chunk_of
from gridcontainer.hosting import Lifetime, Service, bounded_wait, operation, service_data
from gridcontainer.messages.ogsi import ServiceNotDestroyed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, InvalidRequest

if TYPE_CHECKING:
    from gridcondor.gram._factory import ManagedJobFactory

# The file may be written from another machine, so nothing tells us that it has grown.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1.0
_CATCH_UP_SECONDS = 5


def spare_path(terms: Terms, part: Part, stream: str) -> str:
    """Where it goes if clean-up removes its file."""
    return f"{terms.root}/streams/{part.number}-{stream}"


def told(delivery: Delivery) -> StreamDelivery:
    return StreamDelivery(without_secrets(delivery.url), delivery.offset, delivery.done, delivery.fault)


class FileStream(Service):
    interface = CONDOR["FileStream"]

    def __init__(self, factory: "ManagedJobFactory", record: Record, part: Part, name: str) -> None:
        super().__init__(record.container, f"FileStream/{record.stream_id(part, name)}")
        self._factory, self.record, self.part, self.name = factory, record, part, name

    @property
    def owner(self) -> str | None:
        return self.record.service.owner

    @property
    def fixed_lifetime(self) -> bool:
        return True

    @property
    def lifetime(self) -> Lifetime:
        return self.record.service.lifetime

    async def destroy(self) -> None:
        raise ServiceNotDestroyed(f"{self.path} lasts as long as its ManagedJob")

    @property
    def paths(self) -> list[str]:
        """Until the job has started, its file is that of some earlier job."""
        part, path = self.part, self.part.streams[self.name]
        first = next(name for name, other in reversed(part.streams.items()) if other == path)
        growing = path if part.streams_closed else part.first_pieces[self.name]
        paths = [spare := spare_path(self.record.terms, part, first), growing]
        return [*paths, *([] if part.is_silent else [f"{spare}-so-far"])] if part.started else []

    async def _catch_up(self, account: Account, paths: list[str]) -> None:
        """A job that does not share this disk sends its file at the end. Until then, its host is asked."""
        *own, copy = paths
        if (await as_user(account, _files.read_stream, own, 0, 0)).size:
            return
        scheduler = self.container.port(self.container.handle("Scheduler"))
        with contextlib.suppress(Fault, OSError):  # It may have just ended, or be out of reach.
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                while True:
                    offset = await as_user(account, _files.size_of, copy)
                    chunk = await scheduler.call(TailJob(f"{self.part.cluster}.0", Stream(self.name), offset))
                    if chunk.size != offset:
                        await as_user(account, _files.extend, copy, chunk)
                    if not chunk.data or offset + len(chunk.data) >= chunk.size:
                        return

    async def read(self, offset: int | None, length: int | None, seconds: float) -> StreamPiece:
        part, account = self.part, self.record.terms.account(self.container)
        deadline, pause = time.monotonic() + seconds, _SHORTEST_PAUSE_SECONDS
        while True:
            was, paths = (part.started, part.is_silent), self.paths
            if paths and not was[1] and part.state in (GramState.ACTIVE, GramState.SUSPENDED):
                await self._catch_up(account, paths)
            chunk = (
                await as_user(account, _files.read_stream, paths, offset, length)
                if paths
                else chunk_of(b"", offset or 0, 0)
            )
            offset, left = chunk.offset, deadline - time.monotonic()
            if was[1] or chunk.size > offset or left <= 0:
                return StreamPiece(chunk, was[1] and offset + len(chunk.data) >= chunk.size)
            await self.record.part_changed[part.number].until(
                lambda: (part.started, part.is_silent) != was,  # noqa: B023
                min(pause, left) if paths else left,
            )
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    @operation(Level.READ)
    async def read_stream(self, request: ReadStream, caller: Caller) -> StreamPiece:
        if (request.offset or 0) < 0 or (request.length or 0) < 0:
            raise InvalidRequest("offset and length cannot be negative")
        return await self.read(request.offset, request.length, bounded_wait(request.wait))

    @operation(Level.WRITE)
    async def start_streaming(self, request: StartStreaming, caller: Caller) -> StreamDelivery:
        return told(await self._factory.workshop.deliveries.start(self, request.url, request.offset))

    @operation(Level.WRITE)
    async def stop_streaming(self, request: StopStreaming, caller: Caller) -> StreamDelivery:
        return told(await self._factory.workshop.deliveries.stop(self, request.url))

    @property
    def deliveries(self) -> list[Delivery]:
        return [one for one in self.part.deliveries if one.stream == self.name]

    @service_data
    def stream_path(self, caller: Caller) -> FileName:
        return self.part.streams[self.name]

    @service_data
    def stream_delivery(self, caller: Caller) -> tuple[StreamDelivery, ...]:
        return tuple(map(told, self.deliveries))
