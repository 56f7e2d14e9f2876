"""Moving a large file through a port, a checked chunk at a time."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Awaitable, Callable, Sequence

from gridcondor.messages.common import CHUNK_BYTES, ChecksumMismatch, Chunk, ReadFile, UnknownFile
from gridcondor.transfer._access import Account, WorkerFailed, as_user
from gridcondor.transfer._disk import Draft, open_regular, write_files
from gridcondor.transfer._plan import Source, TransferError
from gridcontainer.soap import InvalidRequest, NotFound

_RECEIVED_BYTES = CHUNK_BYTES // 2  # At a time. Two such chunks are in memory at once.

_Read = Callable[[ReadFile], Awaitable[Chunk]]


def read_chunk(path: str, offset: int | None, length: int | None) -> Chunk:
    """With no offset, the end of the file."""
    if (offset or 0) < 0 or (length or 0) < 0:
        raise InvalidRequest("offset and length cannot be negative")
    length = CHUNK_BYTES if length is None else min(length, CHUNK_BYTES)
    try:
        with open_regular(path) as file:
            size = os.fstat(file.fileno()).st_size
            offset = max(0, size - length) if offset is None else offset
            data = os.pread(file.fileno(), min(length, size - offset), offset) if offset < size else b""
    except (OSError, ValueError) as error:
        raise UnknownFile(str(TransferError.wrap(f"cannot read {path}", error))) from None
    return chunk_of(data, offset, size)


def chunk_of(data: bytes, offset: int, size: int) -> Chunk:
    """Hashing takes longer than copying, and guards nothing while the chunk stays in this process."""
    chunk = Chunk(data, offset, size, "")
    object.__delattr__(chunk, "sha256")
    return chunk


def verified(chunk: Chunk) -> bytes:
    try:
        stated = object.__getattribute__(chunk, "sha256")
    except AttributeError:  # It has come no way, and these are the very bytes that were read.
        return chunk.data
    if hashlib.sha256(chunk.data).hexdigest() != stated:
        raise ChecksumMismatch(f"the chunk at offset {chunk.offset} was damaged on the way")
    return chunk.data


def _append(draft: Draft, chunk: Chunk, first: bool, durable: bool) -> None:
    draft.append(verified(chunk), first=first, write_back=durable)


async def receive(
    account: Account,
    targets: Sequence[Source],
    read: _Read,
    *,
    durable: bool,
    label: str = "",
) -> TransferError | None:
    """Write each file at its path, reading in chunks those that are not inline."""
    try:
        return await _receive_all(account, targets, read, durable, label) if targets else None
    except WorkerFailed as fault:
        return TransferError(fault.description, errno.EIO)


async def _receive_all(
    account: Account,
    targets: Sequence[Source],
    read: _Read,
    durable: bool,
    label: str,
) -> TransferError | None:
    problem = await as_user(account, write_files, targets, durable, label)
    for path, file in targets:
        if file.directory or file.data is not None:
            continue
        try:
            await _receive_one(account, Source(path, file), read, durable, label)
        except (NotFound, ChecksumMismatch) as fault:
            problem = problem or TransferError(fault.description, errno.EIO)
        except (OSError, ValueError) as error:
            problem = problem or TransferError.wrap(f"cannot write {path}", error)
    return problem


async def _receive_one(account: Account, target: Source, read: _Read, durable: bool, label: str) -> None:
    """Each chunk is read while the one before it is written."""
    import asyncio  # The command plans transfers too, and starts faster without it.

    draft = await as_user(account, Draft, target.path, target.file.executable, label)
    try:
        chunk, offset = await read(ReadFile(target.file.name, 0, _RECEIVED_BYTES)), 0
        while chunk.data and (end := offset + len(chunk.data)) < chunk.size:
            written, following = await asyncio.gather(
                as_user(account, _append, draft, chunk, not offset, durable),
                read(ReadFile(target.file.name, end, _RECEIVED_BYTES)),
                return_exceptions=True,  # Or the draft could be discarded before it is made.
            )
            if written:
                raise written
            if isinstance(following, BaseException):
                raise following
            chunk, offset = following, end
        await as_user(account, _append, draft, chunk, not offset, False)
        await as_user(account, draft.finish, durable)
    except BaseException:
        with contextlib.suppress(WorkerFailed):
            await as_user(account, draft.discard)
        raise
