"""The file operations that a Shadow performs for its job. All of it blocks, and runs as the job's owner.

Nothing stays open between calls, so a Shadow that takes over after a restart needs nothing of the last one's.
A call whose answer was lost with that one comes again with an `age`, and may find its work done already.
"""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gridcondor.chirp.protocol import PIECE_BYTES, failure
from gridcondor.messages.remote import FileCall
from gridcondor.shadow._confinement import Confinement, Outside, Place
from gridcondor.shadow._links import check_link, check_move

_PERMISSIONS = 0o1777  # Never set-id: the job's word is its worker's.
_CLOCK_SLACK_SECONDS = 0.05  # File times are coarse.
_PAGE_ENTRIES = 5000
_MOST_SEARCHED_BYTES = 16 * 2**20
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Performed(NamedTuple):
    error: str | None
    refusal: str | None
    data: bytes
    figures: list[int]
    unsynced: list[str]


Result = tuple[bytes, list[int]] | None


class _Verb(NamedTuple):
    act: Callable[[Place, FileCall, Confinement], Result]
    follow: bool
    moves: bool


_VERBS: dict[str, _Verb] = {}
_NAMING = ("open", "unlink", "mkdir", "rmdir", "rmall", "rename", "link", "symlink")


def perform(bounds: Confinement, call: FileCall) -> Performed:
    try:
        act, follow, moves = _VERBS[call.verb]
        if min(call.offset or 0, call.length or 0) < 0 or not call.path:
            raise ValueError
        with bounds.place(call.path, follow=follow, moves=moves) as place:
            if call.inode is not None and _figures(_status(place))[1] != call.inode:
                raise failure(errno.ESTALE)
            data, figures = act(place, call, bounds) or (b"", [])
        return Performed(None, None, data, figures, _unsynced(place, call, bounds))
    except Outside as refusal:
        return Performed("EACCES", str(refusal), b"", [], [])
    except OSError as error:
        return Performed(errno.errorcode.get(error.errno or 0, "EIO"), None, b"", [], [])
    except (KeyError, ValueError, OverflowError):
        return Performed("EINVAL", None, b"", [], [])


def _unsynced(place: Place, call: FileCall, bounds: Confinement) -> list[str]:
    if call.verb in ("write", "append", "truncate"):
        return [place.path]
    if call.verb not in _NAMING or (call.verb == "open" and "c" not in (call.flags or "")):
        return []
    paths = [place.path]
    if call.verb in ("rename", "link"):
        paths.append(os.path.join(bounds.start, call.target or ""))
    return [*paths, *map(os.path.dirname, paths)]


def sync(bounds: Confinement, paths: list[str]) -> None:
    """What has gone since it was written needs none."""
    for path in paths:
        if (error := perform(bounds, FileCall("fsync", path)).error) in ("EIO", "ENOSPC", "EDQUOT"):
            raise failure(getattr(errno, error), path)


def _verb(name: str, *, follow: bool = True, moves: bool = False) -> Callable[[Callable[..., Result]], None]:
    def enter(act: Callable[..., Result]) -> None:
        _VERBS[name] = _Verb(act, follow, moves)

    return enter


def _status(place: Place) -> os.stat_result:
    return os.lstat(place.name, dir_fd=place.folder)


def _figures(status: os.stat_result) -> list[int]:
    figures = (
        *(status.st_dev, status.st_ino, status.st_mode, status.st_nlink, status.st_uid, status.st_gid),
        *(status.st_rdev, status.st_size, status.st_blksize, status.st_blocks),
    )
    times = (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
    return [*(one % 2**63 for one in figures), *(max(min(one, 2**63 - 1), -(2**63)) for one in times)]


@contextlib.contextmanager
def _opened(place: Place, flags: int, mode: int = 0, *, folder_too: bool = False) -> Iterator[int]:
    with contextlib.suppress(FileNotFoundError):  # Opening a device can be enough to move it.
        _require_regular(_status(place), folder_too)
    descriptor = os.open(place.name, flags | _SAFELY, mode, dir_fd=place.folder)
    try:
        _require_regular(os.fstat(descriptor), folder_too)
        yield descriptor
    finally:
        os.close(descriptor)


def _require_regular(status: os.stat_result, folder_too: bool) -> None:
    if stat.S_ISDIR(status.st_mode):
        if not folder_too:
            raise failure(errno.EISDIR)
    elif not stat.S_ISREG(status.st_mode):
        raise failure(errno.ENXIO)


@contextlib.contextmanager
def _reopened(place: Place, flags: int) -> Iterator[int]:
    """A program may write to a file that it has just made read-only. NFS too lets the owner do that."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = stack.enter_context(_opened(place, flags))
        except PermissionError:
            if (status := _status(place)).st_uid != os.geteuid():
                raise
            _set_mode(place, stat.S_IMODE(status.st_mode) | stat.S_IRUSR | stat.S_IWUSR)
            try:
                descriptor = stack.enter_context(_opened(place, flags))
            finally:
                _set_mode(place, stat.S_IMODE(status.st_mode))
        yield descriptor


def _set_mode(place: Place, mode: int) -> None:
    try:
        os.chmod(place.name, mode, dir_fd=place.folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # It has become a link, or the C library is old.
        with _opened(place, os.O_RDONLY, folder_too=True) as descriptor:
            os.fchmod(descriptor, mode)


@contextlib.contextmanager
def _made_once(place: Place, call: FileCall) -> Iterator[None]:
    """In a repeat, what has appeared there since the first try is taken to be that try's work."""
    try:
        yield
    except FileExistsError:
        if call.age is None or _status(place).st_ctime < time.time() - call.age - _CLOCK_SLACK_SECONDS:
            raise


def _gone_once(call: FileCall) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if call.age is None else contextlib.suppress(FileNotFoundError)


# Looking


@_verb("stat")
def _stat(place: Place, call: FileCall, bounds: Confinement) -> Result:
    return b"", _figures(_status(place))


_VERBS["lstat"] = _VERBS["stat"]._replace(follow=False)


@_verb("statfs")
def _statfs(place: Place, call: FileCall, bounds: Confinement) -> Result:
    with _opened(place, os.O_RDONLY, folder_too=True) as descriptor:
        one = os.fstatvfs(descriptor)
    figures = (0, one.f_frsize, one.f_blocks, one.f_bfree, one.f_bavail, one.f_files, one.f_ffree)
    return b"", [min(figure, 2**63 - 1) for figure in figures]


@_verb("access")
def _access(place: Place, call: FileCall, bounds: Confinement) -> None:
    _status(place)
    if not os.access(place.name, call.mode or 0, dir_fd=place.folder, follow_symlinks=False):
        raise failure(errno.EACCES)


@_verb("readlink", follow=False)
def _readlink(place: Place, call: FileCall, bounds: Confinement) -> Result:
    return os.fsencode(os.readlink(place.name, dir_fd=place.folder)), []


@_verb("list")
def _list(place: Place, call: FileCall, bounds: Confinement) -> Result:
    """A page of the names after `target`, each with its figures, and a NUL after both."""
    page: list[bytes] = []
    with _opened(place, os.O_RDONLY | os.O_DIRECTORY, folder_too=True) as folder:
        for name in sorted(name for name in os.listdir(folder) if name > (call.target or "")):
            with contextlib.suppress(FileNotFoundError):
                figures = " ".join(map(str, _figures(os.lstat(name, dir_fd=folder))))
                page.append(b"%s\0%s\0" % (os.fsencode(name), figures.encode()))
            if len(page) >= _PAGE_ENTRIES:
                break
    return b"".join(page), []


@_verb("read")
def _read(place: Place, call: FileCall, bounds: Confinement) -> Result:
    with _opened(place, os.O_RDONLY) as descriptor:
        figures = _figures(os.fstat(descriptor))
        return os.pread(descriptor, min(call.length or 0, PIECE_BYTES), call.offset or 0), figures


# Content


@_verb("open")
def _open(place: Place, call: FileCall, bounds: Confinement) -> Result:
    letters = call.flags or ""
    flags = os.O_RDONLY if "w" not in letters else os.O_RDWR if "r" in letters else os.O_WRONLY
    for letter, flag in (("c", os.O_CREAT), ("t", os.O_TRUNC), ("x", os.O_EXCL)):
        flags |= flag if letter in letters else 0
    with _made_once(place, call), _opened(place, flags, (call.mode or 0) & _PERMISSIONS):
        pass
    return b"", _figures(_status(place))


def _write_all(descriptor: int, data: bytes, offset: int | None) -> Result:
    done = 0
    while done < len(data):
        rest = memoryview(data)[done:]
        done += os.write(descriptor, rest) if offset is None else os.pwrite(descriptor, rest, offset + done)
    return b"", _figures(os.fstat(descriptor))


@_verb("write")
def _write(place: Place, call: FileCall, bounds: Confinement) -> Result:
    with _reopened(place, os.O_WRONLY) as descriptor:
        return _write_all(descriptor, call.data or b"", call.offset or 0)


@_verb("append")
def _append(place: Place, call: FileCall, bounds: Confinement) -> Result:
    """`offset` is the size that the caller last saw: a first try can have written only past that."""
    data = call.data or b""
    if call.age is not None:
        with _reopened(place, os.O_RDONLY) as descriptor:
            start = max(call.offset or 0, os.fstat(descriptor).st_size - _MOST_SEARCHED_BYTES)
            since = os.pread(descriptor, _MOST_SEARCHED_BYTES, start)
        data = b"" if data in since else data.removeprefix(since)
    with _reopened(place, os.O_WRONLY | os.O_APPEND) as descriptor:
        return _write_all(descriptor, data, None)


@_verb("truncate")
def _truncate(place: Place, call: FileCall, bounds: Confinement) -> Result:
    is_open = call.inode is not None or call.flags == "w"
    with (_reopened if is_open else _opened)(place, os.O_WRONLY) as descriptor:
        os.ftruncate(descriptor, call.length or 0)
        return b"", _figures(os.fstat(descriptor))


@_verb("fsync")
def _fsync(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _opened(place, os.O_RDONLY, folder_too=True) as descriptor:
        os.fsync(descriptor)


# Names


@_verb("mkdir", follow=False)
def _mkdir(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _made_once(place, call):
        os.mkdir(place.name, (call.mode or 0) & _PERMISSIONS, dir_fd=place.folder)


@_verb("unlink", follow=False, moves=True)
def _unlink(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _gone_once(call):
        os.unlink(place.name, dir_fd=place.folder)


@_verb("rmdir", follow=False, moves=True)
def _rmdir(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _gone_once(call):
        os.rmdir(place.name, dir_fd=place.folder)


@_verb("rmall", follow=False, moves=True)
def _rmall(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _gone_once(call):
        remove = shutil.rmtree if stat.S_ISDIR(_status(place).st_mode) else os.unlink
        remove(place.name, dir_fd=place.folder)


@contextlib.contextmanager
def _second(old: Place, call: FileCall, bounds: Confinement) -> Iterator[Place]:
    if not call.target:
        raise ValueError
    with bounds.place(call.target, follow=False, moves=True) as new:
        check_move(old, new, call.path, bounds)
        yield new


@_verb("rename", follow=False, moves=True)
def _rename(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _second(place, call, bounds) as new:
        with _gone_once(call):
            os.rename(place.name, new.name, src_dir_fd=place.folder, dst_dir_fd=new.folder)
        if call.age is not None:
            _status(new)


@_verb("link", follow=False)
def _link(place: Place, call: FileCall, bounds: Confinement) -> None:
    with _second(place, call, bounds) as new, _made_once(new, call):
        os.link(place.name, new.name, src_dir_fd=place.folder, dst_dir_fd=new.folder, follow_symlinks=False)


@_verb("symlink", follow=False, moves=True)
def _symlink(place: Place, call: FileCall, bounds: Confinement) -> None:
    check_link(place, call.target or "", call.path, bounds)
    with _made_once(place, call):
        os.symlink(call.target or "", place.name, dir_fd=place.folder)


# Ownership and times


def _spare_home(place: Place, call: FileCall, bounds: Confinement) -> None:
    if bounds.guards(place.path):
        raise Outside(f"{call.path} is on the way to the container's home")


@_verb("chmod")
def _chmod(place: Place, call: FileCall, bounds: Confinement) -> None:
    _spare_home(place, call, bounds)
    _set_mode(place, (call.mode or 0) & _PERMISSIONS)


@_verb("chown")
def _chown(place: Place, call: FileCall, bounds: Confinement) -> None:
    _spare_home(place, call, bounds)
    uid, gid = (-1 if one is None else one for one in (call.uid, call.gid))
    os.chown(place.name, uid, gid, dir_fd=place.folder, follow_symlinks=False)


_VERBS["lchown"] = _VERBS["chown"]._replace(follow=False)


@_verb("utime")
def _utime(place: Place, call: FileCall, bounds: Confinement) -> None:
    status = _status(place)
    atime = status.st_atime_ns if call.atime is None else call.atime
    mtime = status.st_mtime_ns if call.mtime is None else call.mtime
    os.utime(place.name, ns=(atime, mtime), dir_fd=place.folder, follow_symlinks=False)


_VERBS["lutime"] = _VERBS["utime"]._replace(follow=False)
