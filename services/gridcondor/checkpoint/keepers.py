"""The two places for a job's checkpoints, behind one face. Each raises only Faults."""

import asyncio
import hashlib
import math
import socket
from collections.abc import Callable
from typing import Annotated, Protocol, TypeVar, TypeVarTuple
from urllib.parse import urlsplit

from gridcondor.checkpoint.shelf import Shelf
from gridcondor.chirp.protocol import PIECE_BYTES
from gridcondor.common.patience import PatientPort
from gridcondor.messages.common import Chunk, UnknownFile
from gridcondor.messages.remote import Checkpoint
from gridcondor.transfer import OWN_ACCOUNT, as_user, chunk_of
from gridcontainer.hosting import Container
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault, Namespace, Request, Unavailable, message

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_PATIENCES_FOR_AN_ANSWER = 12
_SLOWEST_BYTES_PER_SECOND = 5 * 2**20
_SERVER = Namespace("checkpoint", "urn:gridcontainer:checkpoint:1")


class Keeper(Protocol):
    async def put(self, checkpoint: Checkpoint, offset: int, data: bytes) -> int: ...

    async def checkpoints(self) -> list[Checkpoint]: ...

    async def read(self, serial: int, offset: int) -> Chunk: ...

    async def discard(self, serial: int) -> None: ...


class OnDisk:
    def __init__(self, container: Container, scheduler: str, job_id: str) -> None:
        queue = hashlib.sha256(scheduler.encode()).hexdigest()[:8]  # A private Scheduler has the same ids.
        self._shelf = Shelf(container.home.path / "checkpoints" / f"{job_id}-{queue}")
        self._turn = asyncio.Lock()

    async def _do(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        try:
            async with self._turn:
                return await as_user(OWN_ACCOUNT, work, *arguments)
        except OSError as error:
            raise Fault(f"the submit side cannot keep checkpoints: {error.strerror}") from None

    async def put(self, checkpoint: Checkpoint, offset: int, data: bytes) -> int:
        return await self._do(self._shelf.put, checkpoint, offset, data)

    async def checkpoints(self) -> list[Checkpoint]:
        return await self._do(self._shelf.checkpoints)

    async def read(self, serial: int, offset: int) -> Chunk:
        return await self._do(self._shelf.read, serial, offset, PIECE_BYTES)

    async def discard(self, serial: int) -> None:
        await self._do(self._shelf.discard, serial)

    async def clear(self) -> None:
        await self._do(self._shelf.clear)


@message(_SERVER)
class _Received:
    received: Annotated[int, _SERVER["putResult"]]


@message(_SERVER, "put")
class _Put(Request[_Received]):
    serial: int
    size: int
    sha256: str
    offset: int
    data: bytes


@message(_SERVER)
class _Held:
    serial: int
    size: int
    sha256: str


@message(_SERVER)
class _Listing:
    held: Annotated[tuple[_Held, ...], _SERVER["listCheckpointsResult"]] = ()


@message(_SERVER, "listCheckpoints")
class _List(Request[_Listing]):
    pass


@message(_SERVER)
class _Piece:
    data: Annotated[bytes | None, _SERVER["readResult"]] = None


@message(_SERVER, "read")
class _Read(Request[_Piece]):
    serial: int
    offset: int


@message(_SERVER, "discard")
class _Discard(Request[ogsi.Done]):
    serial: int


async def _ask(container: Container, handle: str, request: Request[T], patience: float, size: int = 0) -> T:
    """A server that hangs is given up too. It may have to read and sync `size` bytes before it answers."""
    seconds = _PATIENCES_FOR_AN_ANSWER * patience + size / _SLOWEST_BYTES_PER_SECOND
    try:
        async with asyncio.timeout(None if seconds == math.inf else seconds):
            return await PatientPort(container.port(handle), patience).call(request)
    except TimeoutError:
        raise Unavailable(f"{handle} has not answered in {seconds:.0f} s") from None


class AtServer:
    def __init__(self, container: Container, handle: str, patience: float) -> None:
        self._container, self.handle, self._patience = container, handle, patience

    async def _call(self, request: Request[T], size: int = 0) -> T:
        return await _ask(self._container, self.handle, request, self._patience, size)

    async def put(self, checkpoint: Checkpoint, offset: int, data: bytes) -> int:
        request = _Put(checkpoint.serial, checkpoint.size, checkpoint.sha256, offset, data)
        return (await self._call(request, checkpoint.size)).received

    async def checkpoints(self) -> list[Checkpoint]:
        return [Checkpoint(one.serial, one.size, one.sha256) for one in (await self._call(_List())).held]

    async def read(self, serial: int, offset: int) -> Chunk:
        data = (await self._call(_Read(serial, offset))).data
        if not data:
            raise UnknownFile(f"{self.handle} has nothing of checkpoint {serial} at {offset:,}")
        return chunk_of(data, offset, offset + len(data))

    async def discard(self, serial: int) -> None:
        await self._call(_Discard(serial))


def _server_on(container: Container, host: str) -> str:
    peers = container.peers
    if not host or host.startswith("gsh://"):
        return host or peers.head_handle("CheckpointServer")
    for peer in filter(None, (peers.head, *peers.members.values())):
        if peer.container_id and not peer.is_partner and peer.host.lower() == host.lower():
            return f"gsh://{peer.container_id}/CheckpointServer"
    machine = socket.gethostname().lower()
    own = (urlsplit(container.process.named_url).hostname, machine, machine.partition(".")[0], "localhost")
    if host.lower() not in own:
        raise Unavailable(f"no member of the pool is on {host}")
    return container.handle("CheckpointServer")


async def open_at_server(container: Container, host: str, patience: float) -> AtServer:
    """A new instance at the server on a member's host, ours included, or with none named at the manager's."""
    server = _server_on(container, host)
    instance = (await _ask(container, server, ogsi.CreateService(), patience)).locator.handles[0]
    # Not the handle as it was answered: it could name anything, for us to destroy.
    return AtServer(
        container, f"{server.rpartition('/')[0]}/Checkpoints/{instance.rpartition('/')[2]}", patience
    )
