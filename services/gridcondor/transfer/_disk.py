"""Blocking work on real files. A service runs it through `as_user`."""

import contextlib
import errno
import hashlib
import os
import stat
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import BufferedReader
from typing import BinaryIO

from gridcondor.messages.common import FileInfo
from gridcondor.transfer._plan import Source, TransferError

# Small files ride in the message that lists them, which saves a call each.
INLINE_FILE_BYTES = 128 * 2**10
INLINE_TOTAL_BYTES = 2**20


class Disk:
    """The real file system as a `Tree`. Links are followed."""

    def describe(self, path: str) -> FileInfo:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return FileInfo(path, directory=True)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.ENXIO, "not a regular file or a folder", path)
        return FileInfo(path, status.st_size, executable=bool(status.st_mode & stat.S_IXUSR))

    def names_in(self, path: str) -> list[str]:
        return os.listdir(path)


def open_regular(path: str) -> BufferedReader:
    """Opening a pipe would otherwise wait for a writer."""
    file = open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.ENXIO, "not a regular file", path)
    return file


def checksum(path: str) -> str:
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def inlined(sources: Iterable[Source]) -> list[Source]:
    room, result = INLINE_TOTAL_BYTES, []
    for source in sources:
        size = source.file.size
        if size is not None and size <= min(room, INLINE_FILE_BYTES):
            # A file that cannot be read is left for its reader to report.
            with contextlib.suppress(OSError), open_regular(source.path) as file:
                data = file.read(size)
                source = Source(source.path, replace(source.file, size=len(data), data=data))
                room -= size
        result.append(source)
    return result


def as_they_are(sources: Iterable[Source]) -> list[Source]:
    """Spooled content never changes. Any other file may have, or may be gone."""
    found = []
    for path, file in sources:
        with contextlib.suppress(OSError, ValueError):
            fixed = file.sha256 or not path
            found.append(Source(path, file if fixed else replace(Disk().describe(path), name=file.name)))
    return found


def _widest_mode(old: int) -> int:
    """The old permissions, and leave to execute for those who could read."""
    return stat.S_IRWXU | old | (old & 0o044) >> 2


class Draft:
    """A file being written beside its destination, which it replaces only when whole."""

    _path: str
    _draft: str
    _mode: int
    _in_place: bool

    def __init__(self, path: str, executable: bool, label: str = "") -> None:
        """By its `label`, `remove_drafts` finds one whose writer was killed."""
        self._path = os.path.realpath(path)  # Write through a link, as opening it would.
        self._mode = 0o777 if executable else 0o666
        # A device such as /dev/null is written to, never replaced.
        self._in_place = os.path.exists(self._path) and not os.path.isfile(self._path)
        with contextlib.suppress(OSError):
            # No one gains access to a file by its being replaced.
            self._mode &= _widest_mode(os.stat(self._path).st_mode)
        folder = os.path.dirname(self._path)
        self._draft = self._path if self._in_place else f"{folder}/{_draft_prefix(label)}{uuid.uuid4().hex}"
        os.makedirs(folder, exist_ok=True)

    def append(self, data: bytes, *, first: bool = True, write_back: bool = False) -> None:
        """One that has been removed since its `first` piece is not begun again in the middle."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | (os.O_CREAT if first else 0)
        with open(os.open(self._draft, flags, self._mode), "wb") as file:
            file.write(data)
            if write_back:
                begin_sync(file, len(data))

    def finish(self, durable: bool) -> None:
        if self._in_place:
            return
        if durable:
            sync_files([self._draft])
        os.replace(self._draft, self._path)
        if durable:
            sync_files([os.path.dirname(self._path)])

    def discard(self) -> None:
        if not self._in_place:
            with contextlib.suppress(OSError):
                os.unlink(self._draft)


def _draft_prefix(label: str) -> str:
    return ".gridcontainer-" + (label and f"{hashlib.sha256(label.encode()).hexdigest()[:16]}-")


def remove_drafts(paths: Iterable[str], label: str) -> None:
    """Those with this label that lie beside any of these paths."""
    prefix = _draft_prefix(label)
    for folder in {os.path.dirname(os.path.realpath(path)) for path in paths if "\0" not in path}:
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                if name.startswith(prefix):
                    os.unlink(f"{folder}/{name}")


def write_files(targets: Sequence[Source], durable: bool, label: str = "") -> TransferError | None:
    """Make the folders and inline files among `targets`. One that fails does not stop the others."""
    problem = None
    for path, file in targets:
        draft = None
        try:
            if file.directory:
                os.makedirs(path, exist_ok=True)
            elif file.data is not None:
                draft = Draft(path, file.executable, label)
                draft.append(file.data)
                draft.finish(durable)
        except (OSError, ValueError) as error:
            problem = problem or TransferError.wrap(f"cannot write {path}", error)
            if draft:
                draft.discard()
    return problem


def begin_sync(file: BinaryIO, size: int) -> None:
    """Have the disk start on the bytes just appended, which leaves less for the sync at the end."""
    if hasattr(os, "posix_fadvise"):
        file.flush()
        with contextlib.suppress(OSError):  # Linux writes the dirty pages out, and keeps them.
            os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def sync_files(paths: Iterable[str]) -> None:
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, PermissionError):
            continue
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Not a thing that can be synced.
            raise


def append_logs(texts: dict[str, list[str]], skip_present: bool) -> dict[str, TransferError]:
    problems = {}
    for path, entries in texts.items():
        try:
            if entries:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                _append_text(path, entries, skip_present)
        except (OSError, ValueError) as error:
            problems[path] = TransferError.wrap(f"cannot write the log {path}", error)
    return problems


def _append_text(path: str, blocks: Sequence[str], skip_present: bool) -> None:
    """Append durably. `skip_present` leaves out blocks that a write cut short by a crash got in already."""
    encoded = [block.encode(errors="replace") for block in blocks]
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK
    with open(descriptor := os.open(path, flags, 0o666), "wb", buffering=0):
        text, size, done = b"".join(encoded), os.fstat(descriptor).st_size, 0
        if skip_present and os.path.isfile(path):
            with open_regular(path) as existing:
                existing.seek(max(0, size - len(text) - 1))
                text = text[_overlap(existing.read(), text, encoded[0], size) :]
        try:
            while done < len(text):
                done += os.write(descriptor, text[done:])
            _sync(descriptor)
        except OSError:
            # No half entry stays, nor any that a later sync could pass over. Another writer's must.
            with contextlib.suppress(OSError):
                if os.fstat(descriptor).st_size == size + done:
                    os.ftruncate(descriptor, size)
            raise


def _overlap(tail: bytes, text: bytes, first_block: bytes, file_size: int) -> int:
    """How much of the text the file ends with. The cut may lie within its first block."""
    opening = first_block[:1]
    start = tail.find(opening)
    while start >= 0:
        begins_line = tail[start - 1 : start] == b"\n" if start else len(tail) == file_size
        if (begins_line or tail.startswith(first_block, start)) and text.startswith(memoryview(tail)[start:]):
            return len(tail) - start
        start = tail.find(opening, start + 1)
    return 0
