"""Chirp's commands for files. A descriptor lives here, and each call to the Shadow names its file anew."""

import errno
import functools
import itertools
import json
import os
import posixpath
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from gridcondor.chirp.protocol import PIECE_BYTES, failure, failure_named
from gridcondor.machine import HOST
from gridcondor.messages.remote import INSPECTIONS, ChangeFile, FileCall, FileResult, InspectFile
from gridcondor.starter._chirp import Handler, Hangup, Session, as_os_error, command
from gridcontainer.soap import Fault

MAX_DESCRIPTORS = 1024  # On one connection.
MAX_LISTING_BYTES = 64 * 2**20
_INODE, _SIZE, _TIMES = 1, 7, 10  # Places among the figures of `stat`.
_NANOSECONDS = 10**9


@dataclass
class _Open:
    path: str
    flags: str
    inode: int
    size: int  # When it was last seen.
    position: int = 0


def _file_command(name: str) -> Callable[[Handler], Handler]:
    """One at a time, as in HTCondor: `condor_chirp put` exits without waiting, and the next may read it."""

    def enter(handler: Handler) -> Handler:
        @functools.wraps(handler)
        async def in_turn(session: Session, *words: object) -> int | bytes | None:
            async with session.endpoint.file_turn:
                return await handler(session, *words)

        command(name, "files")(in_turn)
        return handler

    return enter


async def _send(session: Session, call: FileCall) -> FileResult:
    if call.verb in INSPECTIONS:
        return await session.shadow.call(InspectFile(call))
    return await session.shadow.call(
        ChangeFile(call), lambda seconds: ChangeFile(replace(call, age=(call.age or 0) + seconds))
    )


async def _call(session: Session, verb: str, file: str | _Open, **fields: Any) -> FileResult:
    if abs(fields.get("mode", 0)) >= 2**31 or any(
        abs(fields.get(one, 0)) >= 2**63 for one in ("atime", "mtime")
    ):
        raise failure(errno.EINVAL)
    path, inode = (file, None) if isinstance(file, str) else (file.path, file.inode)
    try:
        result = await _send(session, FileCall(verb, path, inode=inode, id=secrets.token_hex(12), **fields))
    except Fault as fault:
        raise as_os_error(fault) from None
    if result.error:
        raise failure_named(result.error)
    if isinstance(file, _Open) and verb != "statfs" and result.figures:
        file.size = result.figures[_SIZE]
    return result


@command("file", "files")
async def _file(session: Session, length: int) -> bytes:
    """Our own, for the mount: a `FileCall` as JSON, a line feed and its data. Likewise the answer."""
    head, _, data = (await session.body(length)).partition(b"\n")
    try:
        fields = {name: value for name, value in json.loads(head).items() if value is not None}
        for name, value in fields.items():
            if not _fits(name, value):
                raise ValueError(name)
        call = FileCall(**fields, data=data or None)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise failure(errno.EINVAL) from None
    result = await _send(session, call)
    return json.dumps([result.error, result.figures]).encode() + b"\n" + (result.data or b"")


def _fits(field: str, value: object) -> bool:
    if field in ("path", "target"):
        return isinstance(value, str) and b"\0" not in os.fsencode(value)
    if field in ("verb", "flags", "id"):
        return isinstance(value, str) and value.isascii() and value.isalnum()
    return type(value) is (float if field == "age" else int)


# Descriptors


def _opened(session: Session, descriptor: int, to: str = "") -> _Open:
    if descriptor not in session.descriptors or to not in session.descriptors[descriptor].flags:
        raise failure(errno.EBADF)
    return cast(_Open, session.descriptors[descriptor])


def _line(figures: Sequence[int]) -> bytes:
    seconds = [figure // _NANOSECONDS for figure in figures[_TIMES:]]
    return " ".join(map(str, (*figures[:_TIMES], *seconds))).encode() + b"\n"


async def _open_file(session: Session, path: str, flags: str, mode: int) -> tuple[_Open, Sequence[int]]:
    if not set(flags) <= set("rwatcx"):
        raise failure(errno.EINVAL)
    flags += "w" if "a" in flags else "" if "w" in flags else "r"
    figures = (await _call(session, "open", path, flags=flags, mode=mode)).figures
    return _Open(path, flags, figures[_INODE], figures[_SIZE]), figures


@_file_command("open")
async def _open(session: Session, path: str, flags: str, mode: int) -> None:
    if len(session.descriptors) >= MAX_DESCRIPTORS:
        raise failure(errno.EMFILE)
    descriptor = next(number for number in itertools.count(3) if number not in session.descriptors)
    session.descriptors[descriptor], figures = await _open_file(session, path, flags, mode)
    await session.send(descriptor, _line(figures))


@_file_command("close")
async def _close(session: Session, descriptor: int) -> int:
    _opened(session, descriptor)
    del session.descriptors[descriptor]
    return 0


@_file_command("lseek")
async def _seek(session: Session, descriptor: int, offset: int, whence: int) -> int:
    file = _opened(session, descriptor)
    if whence == os.SEEK_END:
        await _call(session, "stat", file)
    starts = (0, file.position, file.size)
    if whence not in range(len(starts)) or not 0 <= starts[whence] + offset < 2**62:
        raise failure(errno.EINVAL)
    file.position = starts[whence] + offset
    return file.position


# Content, a piece at a time


def _pieces(length: int, offset: int, stride: int, skip: int) -> Iterator[tuple[int, int]]:
    """Offsets and lengths that add up to `length`: `stride` bytes at every `skip`."""
    for start in itertools.count(offset, skip):
        if (run := min(stride, length)) <= 0:
            return
        yield from ((start + done, min(PIECE_BYTES, run - done)) for done in range(0, run, PIECE_BYTES))
        length -= run


def _available(size: int, offset: int, stride: int, skip: int) -> int:
    """How much there is to read in strides, up to the first that the end of the file cuts short."""
    whole = max((size - offset - stride) // skip + 1, 0)
    return whole * stride + max(size - offset - whole * skip, 0)


async def _read_out(session: Session, file: _Open, length: int, offset: int, stride: int, skip: int) -> int:
    if min(length, offset) < 0 or min(stride, skip) <= 0:
        raise failure(errno.EINVAL)
    data = (
        await _call(session, "read", file, offset=offset, length=min(length, stride, PIECE_BYTES))
    ).data or b""
    length = min(length, _available(file.size, offset, stride, skip))
    await session.send(length)
    for number, (start, count) in enumerate(_pieces(length, offset, stride, skip)):
        try:
            data = (
                (await _call(session, "read", file, offset=start, length=count)).data or b""
                if number
                else data
            )
        except OSError:
            raise Hangup from None
        if len(data) < count:  # It has shrunk since its length was promised.
            raise Hangup
        await session.send(None, data[:count])
    return length


async def _write_in(
    session: Session, file: _Open | OSError, length: int, offset: int, stride: int, skip: int
) -> int:
    """All of the body is read whatever fails, since the next request follows it."""
    if (
        min(length, offset, skip) < 0
        or (length and stride <= 0)
        or offset + length // max(stride, 1) * skip >= 2**62
    ):
        file, offset, stride, skip = failure(errno.EINVAL), 0, length, 0
    for start, count in _pieces(length, offset, stride, skip):
        data = await session.body(count)
        try:
            if isinstance(file, _Open) and "a" in file.flags:
                await _call(session, "append", file, offset=file.size, data=data)
            elif isinstance(file, _Open):
                await _call(session, "write", file, offset=start, data=data)
        except OSError as error:
            file = error
    if isinstance(file, OSError):
        raise file
    return length


def _writable(session: Session, descriptor: int) -> _Open | OSError:
    try:
        return _opened(session, descriptor, "w")
    except OSError as error:
        return error


@_file_command("read")
async def _read(session: Session, descriptor: int, length: int) -> None:
    file = _opened(session, descriptor, "r")
    file.position += await _read_out(session, file, length, file.position, length or 1, length or 1)


@_file_command("pread")
async def _read_at(session: Session, descriptor: int, length: int, offset: int) -> None:
    await _read_out(session, _opened(session, descriptor, "r"), length, offset, length or 1, length or 1)


@_file_command("sread")
async def _read_strides(
    session: Session, descriptor: int, length: int, offset: int, stride: int, skip: int
) -> None:
    await _read_out(session, _opened(session, descriptor, "r"), length, offset, stride, skip)


@_file_command("getfile")
async def _get_file(session: Session, path: str) -> None:
    file, _ = await _open_file(session, path, "r", 0)
    await _read_out(session, file, file.size, 0, file.size or 1, file.size or 1)


@_file_command("write")
async def _write(session: Session, descriptor: int, length: int) -> int:
    file = _writable(session, descriptor)
    await _write_in(session, file, length, file.position if isinstance(file, _Open) else 0, length, 0)
    assert isinstance(file, _Open)
    file.position = file.size if "a" in file.flags else file.position + length
    return length


@_file_command("pwrite")
async def _write_at(session: Session, descriptor: int, length: int, offset: int) -> int:
    return await _write_in(session, _writable(session, descriptor), length, offset, length, 0)


@_file_command("swrite")
async def _write_strides(
    session: Session, descriptor: int, length: int, offset: int, stride: int, skip: int
) -> int:
    return await _write_in(session, _writable(session, descriptor), length, offset, stride, skip)


@_file_command("putfile")
async def _put_file(session: Session, path: str, mode: int, length: int) -> int:
    if length < 0:
        raise failure(errno.EINVAL)
    # A job in its submit folder may be sending this very file, which it has yet to read.
    file, _ = await _open_file(session, path, "wc", mode)
    if file.size not in (0, length):
        file, _ = await _open_file(session, path, "wct", mode)
    await session.send(0)
    return await _write_in(session, file, length, 0, length, 0)


# Names and folders


async def _entries(session: Session, path: str) -> AsyncIterator[tuple[bytes, list[int]]]:
    after, room = None, MAX_LISTING_BYTES
    while page := (await _call(session, "list", path, target=after)).data:
        if (room := room - len(page)) < 0:
            raise failure(errno.EFBIG)
        parts = page.split(b"\0")
        for name, figures in zip(parts[:-1:2], parts[1::2], strict=True):
            if b"\n" not in name:  # A listing has no way to spell it.
                yield name, list(map(int, figures.split()))
        after = os.fsdecode(parts[-3])


@_file_command("getdir")
async def _list(session: Session, path: str) -> bytes:
    return b"".join([name + b"\n" async for name, _ in _entries(session, path)])


@_file_command("getlongdir")
async def _list_long(session: Session, path: str) -> bytes:
    return b"".join([name + b"\n" + _line(figures) async for name, figures in _entries(session, path)])


@_file_command("readlink")
async def _read_link(session: Session, path: str, length: int) -> bytes:
    return ((await _call(session, "readlink", path)).data or b"")[:length]


@_file_command("rename")
async def _rename(session: Session, path: str, target: str) -> int:
    await _call(session, "rename", path, target=target)
    old = posixpath.normpath(path)
    for file in (file for one in session.endpoint.sessions for file in one.descriptors.values()):
        if f"{(name := posixpath.normpath(file.path))}/".startswith(f"{old}/"):
            file.path = target + name.removeprefix(old)
    return 0


@_file_command("symlink")
async def _symlink(session: Session, target: str, path: str) -> int:
    await _call(session, "symlink", path, target=target)
    return 0


@_file_command("utime")
async def _set_times(session: Session, path: str, atime: int, mtime: int) -> int:
    await _call(session, "utime", path, atime=atime * _NANOSECONDS, mtime=mtime * _NANOSECONDS)
    return 0


@_file_command("whoami")
async def _who_am_i(session: Session, length: int) -> bytes:
    return os.fsencode(session.job.get_str("User"))[:length]


@_file_command("whoareyou")
async def _who_are_you(session: Session, host: str, length: int) -> bytes:
    return HOST.encode()[:length]


def _pass_on(name: str, verb: str, subject: type, **fields: type) -> None:
    """A command whose words are a path or a descriptor, and then these fields of the call."""

    async def handler(session: Session, file: str | int, *words: object) -> None:
        named = file if isinstance(file, str) else _opened(session, file, "w" if verb == "truncate" else "")
        async with session.endpoint.file_turn:
            result = await _call(session, verb, named, **dict(zip(fields, words, strict=True)))
        await session.send(0, _line(result.figures) if "stat" in verb else b"")

    command(name, "files", [subject, *fields.values()])(handler)


for _verb in ("stat", "lstat", "statfs", "unlink", "rmdir", "rmall"):
    _pass_on(_verb, _verb, str)
for _verb in ("mkdir", "access", "chmod"):
    _pass_on(_verb, _verb, str, mode=int)
for _verb in ("chown", "lchown"):
    _pass_on(_verb, _verb, str, uid=int, gid=int)
_pass_on("link", "link", str, target=str)
_pass_on("truncate", "truncate", str, length=int)
_pass_on("fstat", "stat", int)
_pass_on("fstatfs", "statfs", int)
_pass_on("fsync", "fsync", int)
_pass_on("fchmod", "chmod", int, mode=int)
_pass_on("fchown", "chown", int, uid=int, gid=int)
_pass_on("ftruncate", "truncate", int, length=int)
