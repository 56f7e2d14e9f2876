"""A ManagedJob's work on its owner's files. It blocks, and goes through `as_user`."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator

from gridcondor.messages.common import CHUNK_BYTES, Chunk, FileInfo
from gridcondor.transfer import Disk, Draft, checksum, chunk_of, open_regular, read_chunk, sync_files

MAX_FILES = 100_000  # In one folder that is staged, or kept for a submitter.

_COMPARED_BYTES = 4096


def make_private(folder: str) -> None:
    """Its parent may be open to all, so one that is there already must be ours."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise OSError(errno.EEXIST, "it belongs to someone else")


def make_folders(root: str, folders: list[str]) -> None:
    make_private(root)
    for folder in folders:
        os.makedirs(folder, exist_ok=True)


def write_private(path: str, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)


def absent(paths: list[str]) -> list[str]:
    return [path for path in paths if not os.path.exists(path)]


def empty(paths: list[str]) -> None:
    for path in filter(os.path.isfile, paths):
        os.truncate(path, 0)


def _walk(path: str, follow: bool) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files. Pipes, sockets and broken links hold nothing to copy."""
    above: dict[str, tuple[str, ...]] = {path: (os.path.realpath(path),)}
    for count, (parent, folders, names) in enumerate(os.walk(path, followlinks=follow)):
        if count > MAX_FILES:
            raise ValueError(f"it is past the limit of {MAX_FILES:,} folders")
        chain = above.pop(parent)
        real = {name: os.path.realpath(os.path.join(parent, name)) for name in folders}
        folders[:] = [name for name in folders if real[name] not in chain]
        above |= {os.path.join(parent, name): (*chain, real[name]) for name in folders}
        yield parent, [name for name in sorted(names) if os.path.isfile(os.path.join(parent, name))]


def files_in(path: str, follow: bool = False) -> list[FileInfo]:
    """Those under a folder, named from it. A file is its own only one, with no name."""
    if not Disk().describe(path).directory:
        return [FileInfo("")]
    found = list[FileInfo]()
    for parent, names in _walk(path, follow):
        for inner in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                file = Disk().describe(inner)
                found.append(FileInfo(os.path.relpath(inner, path), file.size, None, file.executable))
        if len(found) > MAX_FILES:
            raise ValueError(f"it is past the limit of {MAX_FILES:,} files")
    return found


def copy(
    source: str, destination: str, name: str, executable: bool, had: str | None = None, follow: bool = False
) -> None:
    """A file that is sent to a folder takes the name.

    A folder's content goes into the destination, except what is the same in the folder that its reader `had`.
    """
    if not (file := Disk().describe(source)).directory:
        inside = destination.endswith("/") or os.path.isdir(destination)
        target = os.path.join(destination, name) if inside else destination
        return _copy_file(source, target, executable or file.executable)
    found = files_in(source, follow)  # Before anything is written, in case the destination is inside it.
    for parent in [parent for parent, _ in _walk(source, follow)]:
        os.makedirs(
            os.path.normpath(os.path.join(destination, os.path.relpath(parent, source))), exist_ok=True
        )
    for one in found:
        if not (had and _is_same(f"{source}/{one.name}", f"{had}/{one.name}")):
            _copy_file(f"{source}/{one.name}", f"{destination}/{one.name}", one.executable)
    return None


def copy_input(source: str, destination: str, name: str, executable: bool) -> None:
    """Links to folders are followed, as they are when a submitter uploads it."""
    copy(source, destination, name, executable, follow=True)


def _copy_file(source: str, target: str, executable: bool) -> None:
    if os.path.exists(target) and os.path.samefile(source, target):
        if executable and not os.access(target, os.X_OK):
            os.chmod(target, os.stat(target).st_mode | stat.S_IXUSR)
        return
    _write([source], target, executable)


def _is_same(one: str, other: str) -> bool:
    sized = os.path.isfile(other) and os.path.getsize(one) == os.path.getsize(other)
    return sized and checksum(one) == checksum(other)


def join(pieces: dict[str, list[str]]) -> None:
    for target, sources in pieces.items():
        _write(list(filter(os.path.exists, sources)), target, False)


def _write(sources: list[str], target: str, executable: bool) -> None:
    draft = Draft(target, executable)
    try:
        draft.append(b"")
        for source in sources:
            with open_regular(source) as file:
                while block := file.read(CHUNK_BYTES):
                    draft.append(block)
        draft.finish(durable=True)
    except BaseException:
        draft.discard()
        raise


def link(source: str, destination: str, name: str, executable: bool) -> None:
    """As `copy` of a file, but with no second copy on the disk where that can be avoided."""
    if not (destination.endswith("/") or os.path.lexists(destination)):
        with contextlib.suppress(OSError):
            os.makedirs(folder := os.path.dirname(destination), exist_ok=True)
            os.link(source, destination)
            sync_files([destination, folder])
            source = destination
    copy(source, destination, name, executable)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if os.path.isdir(path := path.rstrip("/")) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)


def remove_all(paths: list[str]) -> None:
    for path in paths:
        remove(path)


def clean_up(path: str, spared: list[str], streams: dict[str, str]) -> None:
    """No folder above a spared one is removed. A stream that would go is first linked to its other path."""
    parent, name = os.path.split(os.path.normpath(path))
    doomed = os.path.join(os.path.realpath(parent), name)

    def holds(other: str) -> bool:
        return os.path.commonpath((doomed, os.path.realpath(other))) == doomed

    if above := next(filter(holds, spared), None):
        raise ValueError(f"that would remove {above}")
    for stream, other in streams.items():
        if os.path.isfile(stream) and holds(stream):
            link(os.path.realpath(stream), other, "", False)
    remove(doomed)


def read_stream(paths: list[str], offset: int | None, length: int | None) -> Chunk:
    """From the first of the paths that has anything."""
    path = next(filter(size_of, paths), None)
    return read_chunk(path, offset, length) if path else chunk_of(b"", offset or 0, 0)


def size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def extend(path: str, chunk: Chunk) -> None:
    """A copy of a stream. If that has become shorter, it was begun again."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600), "wb") as file:
        if chunk.size < chunk.offset:
            file.truncate(0)
        elif chunk.offset <= os.fstat(file.fileno()).st_size:
            os.pwrite(file.fileno(), chunk.data, chunk.offset)


def mirror(paths: list[str], start: int, offset: int, target: str) -> int:
    """Make the target hold the stream from `start`, given that it did up to `offset`. Returns how far."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if any(os.path.exists(one) and os.path.exists(target) and os.path.samefile(one, target) for one in paths):
        raise ValueError("that is the stream's own file")
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o666), "wb") as file:
        overlap = min(offset - start, _COMPARED_BYTES)
        known = read_stream(paths, offset - overlap, overlap)
        if (
            len(known.data) < overlap
            or known.data != read_chunk(target, offset - overlap - start, overlap).data
        ):
            offset = start  # A restarted job has begun its stream again, or the copy is gone.
        size = known.size
        file.truncate(offset - start)
        file.seek(offset - start)
        while offset < size and (data := read_stream(paths, offset, size - offset).data):
            offset += file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return offset
