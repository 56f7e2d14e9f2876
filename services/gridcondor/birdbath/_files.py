"""A job's files on their way in and out.

The Scheduler takes content by its checksum and in order, where BirdBath sends it by name and at any offset.
So a declared file is put together here, and passed on at the commit.
"""

import asyncio
import base64
import contextlib
import hashlib
import os
import re
import uuid
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from gridcondor.birdbath._status import Incomplete, InvalidOffset
from gridcondor.messages.birdbath import DeclareFile, HashType
from gridcondor.messages.common import CHUNK_BYTES, ChecksumMismatch, Chunk
from gridcondor.messages.scheduler import UploadChunk
from gridcondor.transfer import read_chunk
from gridcontainer.hosting import Port, free_bytes
from gridcontainer.soap import Fault, InvalidRequest, LimitExceeded

MAX_NAME_BYTES = 255
MAX_PIECES = 1000  # Of one file, with gaps between them.
MAX_READ_BYTES = 2**26


class DeclaredFile:
    def __init__(self, request: DeclareFile, folder: Path) -> None:
        self.name, self.size = _checked_name(request.name or ""), request.size
        self.sha256 = ""  # Known once `verify` has passed.
        self._md5 = _read_md5(request.hash or "") if request.hash_type is HashType.MD5 else None
        self._label = f"the file {self.name} of job {request.job_ids[0]}"
        self._path = folder / uuid.uuid4().hex
        self._pieces: list[tuple[int, int]] = []
        if self.size < 0:
            raise InvalidRequest(f"the size of {self._label} is negative")
        with _on_disk():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.size > (free := free_bytes(folder)):
                raise LimitExceeded(f"the spool has room for only {free:,} more bytes")
            self._path.touch(mode=0o600)

    @property
    def received(self) -> int:
        """How much has come, from the start and with no gap."""
        return self._pieces[0][1] if self._pieces and self._pieces[0][0] == 0 else 0

    async def write(self, offset: int, data: bytes) -> None:
        if not 0 <= offset <= self.size - len(data):
            raise InvalidOffset(
                f"{len(data):,} bytes at offset {offset:,} are not within {self._label},"
                f" which was declared with {self.size:,}"
            )
        if len(pieces := _joined([*self._pieces, (offset, offset + len(data))])) > MAX_PIECES:
            raise LimitExceeded(f"{self._label} is at the limit of {MAX_PIECES:,} separate pieces")
        self.sha256 = ""
        await asyncio.to_thread(self._write, offset, data)
        self._pieces = pieces

    def _write(self, offset: int, data: bytes) -> None:
        with _on_disk(), self._path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    async def read(self, offset: int, length: int) -> Chunk:
        return await asyncio.to_thread(read_chunk, os.fspath(self._path), offset, length)

    async def verify(self) -> None:
        if self.received < self.size:
            raise Incomplete(
                f"{self._label} has {self.size:,} bytes; offset {self.received:,} has not been sent"
            )
        if self._md5 and (found := await asyncio.to_thread(self._digest, "md5")) != self._md5:
            raise ChecksumMismatch(f"{self._label} has the MD5 {found}, not {self._md5}; send it again")
        self.sha256 = self.sha256 or await asyncio.to_thread(self._digest, "sha256")

    def _digest(self, algorithm: str) -> str:
        with _on_disk(), self._path.open("rb") as file:
            return hashlib.file_digest(
                file, lambda: hashlib.new(algorithm, usedforsecurity=False)
            ).hexdigest()

    async def upload(self, scheduler: Port) -> None:
        offset, complete = 0, False
        while not complete:
            chunk = await self.read(offset, CHUNK_BYTES)
            if chunk.size != self.size:
                raise Fault(f"{self._label} was changed on the container's disk")
            upload = await scheduler.call(UploadChunk(self.sha256, self.size, offset, chunk.data))
            offset, complete = upload.received, upload.complete


async def read_range(read: Callable[[int, int], Awaitable[Chunk]], offset: int, length: int) -> bytes:
    """Only the end of the file makes it short: clients ask for a whole file, and do not count."""
    if length < 0:
        raise InvalidRequest("length cannot be negative")
    if offset < 0:
        raise InvalidOffset("offset cannot be negative")
    chunk = await read(offset, length)
    if offset > chunk.size:
        raise InvalidOffset(f"offset {offset:,} is past the end of the file, which has {chunk.size:,} bytes")
    if (length := min(length, chunk.size - offset)) > MAX_READ_BYTES:
        raise LimitExceeded(f"length is past the limit of {MAX_READ_BYTES:,} bytes; read the file in parts")
    data = bytearray(chunk.data)
    while chunk.data and len(data) < length:
        data += (chunk := await read(offset + len(data), length - len(data))).data
    return bytes(data)


def _checked_name(name: str) -> str:
    """It must fit in a folder, and in the list TransferInput."""
    if len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise LimitExceeded(f"the file's name is past the limit of {MAX_NAME_BYTES} bytes")
    if "/" in name:
        raise InvalidRequest(f"{name!r} is a path; declare the file by its last part alone")
    if name in ("", ".", "..") or name != name.strip() or re.search("[,\n\0]", name):
        raise InvalidRequest(
            f"{name!r} cannot name a job's file: it is empty, or has a comma or stray blanks"
        )
    return name


def _read_md5(text: str) -> str:
    if re.fullmatch("[0-9a-fA-F]{32}", text := text.strip()):
        return text.lower()
    if re.fullmatch("[0-9a-zA-Z+/]{22}==", text):
        return base64.b64decode(text).hex()
    raise InvalidRequest("hash must be an MD5 in hexadecimal or base64, unless hashType is NOHASH")


def _joined(pieces: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(pieces):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], stop)
        else:
            joined.append((start, stop))
    return joined


@contextlib.contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fault(f"cannot use the spool: {error.strerror}") from None
