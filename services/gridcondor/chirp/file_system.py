"""The submit folder as a FUSE file system, in which each operation is one call to the job's Shadow.

A write returns only when the Shadow has made it, and nothing is open there between calls. So a restart of
either container is only a pause.
"""

import errno
import itertools
import os
import signal
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import mfusepy

from gridcondor.chirp.client import Chirp
from gridcondor.chirp.protocol import failure, leads_downwards

_STATUS = "dev ino mode nlink uid gid rdev size blksize blocks atime mtime ctime"
_SPACE = "type bsize blocks bfree bavail files ffree"
_INODE, _SIZE = 1, 7
_NOW, _UNCHANGED = 2**30 - 1, 2**30 - 2  # UTIME_NOW and UTIME_OMIT, as mfusepy passes them on.
_NO_REPLACE = 1  # Which the kernel has checked.
_BLOCK_BYTES = 2**17  # Programs size their buffers by it.
# The Shadow takes only links that lead downwards. Any other is stored as one that does, and leads nowhere.
_DISARMED = "only-in-jobs:"


@dataclass
class _Handle:
    inode: int
    size: int
    appends: bool


def _rebased(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path


class _SubmitFolder:
    use_ns = True

    def __init__(self, chirp: Chirp, point: str, iwd: str, ready: Callable[[], None]) -> None:
        self._chirp, self._point, self._iwd, self._ready = chirp, point, iwd.rstrip("/"), ready
        self._handles: dict[int, _Handle] = {}
        self._numbers = itertools.count(1)

    def _call(self, verb: str, path: str, data: bytes = b"", **fields: Any) -> tuple[list[int], bytes]:
        return self._chirp.file(verb, f".{path}", data, **fields)

    def init(self, path: str) -> None:
        self._ready()

    # Looking

    def getattr(self, path: str, info: Any = None) -> dict[str, int]:
        # The folder itself may be a link on the submit side.
        figures = self._call("stat" if path == "/" else "lstat", path)[0]
        status = {f"st_{name}": figure for name, figure in zip(_STATUS.split(), figures, strict=True)}
        # The submit side's accounts mean nothing here.
        return status | {"st_uid": os.geteuid(), "st_gid": os.getegid(), "st_blksize": _BLOCK_BYTES}

    def access(self, path: str, mode: int) -> None:
        self._call("access", path, mode=mode)

    def statfs(self, path: str) -> dict[str, int]:
        space = {
            f"f_{name}": one for name, one in zip(_SPACE.split(), self._call("statfs", "/")[0], strict=True)
        }
        del space["f_type"]
        return space | {"f_frsize": space["f_bsize"], "f_namemax": 255}

    def readlink(self, path: str) -> str:
        target = os.fsdecode(self._call("readlink", path)[1])
        if target.startswith(_DISARMED):
            target = unquote(target.removeprefix(_DISARMED))
        return _rebased(target, self._iwd, self._point)

    def readdir(self, path: str, handle: Any) -> Iterator[tuple[str, dict[str, int], int]]:
        yield from ((name, {"st_mode": stat.S_IFDIR, "st_ino": 1}, 0) for name in (".", ".."))
        after = None
        while parts := self._call("list", path, target=after)[1].split(b"\0")[:-1]:
            for name, figures in zip(parts[::2], map(bytes.split, parts[1::2]), strict=True):
                yield (after := os.fsdecode(name)), {"st_ino": int(figures[1]), "st_mode": int(figures[2])}, 0

    # Content

    def _open(self, path: str, info: Any, letters: str, mode: int = 0) -> None:
        letters += ("r", "w", "rw", "rw")[info.flags & os.O_ACCMODE] + (
            "t" if info.flags & os.O_TRUNC else ""
        )
        figures = self._call("open", path, flags=letters, mode=mode)[0]
        # Other jobs may be appending too, so the kernel's idea of the end is not to be trusted, or cached.
        info.direct_io = appends = bool(info.flags & os.O_APPEND and "r" not in letters)
        info.fh = number = next(self._numbers)
        self._handles[number] = _Handle(figures[_INODE], figures[_SIZE], appends)

    def open(self, path: str, info: Any) -> None:
        self._open(path, info, "")

    def create(self, path: str, mode: int, info: Any) -> None:
        self._open(path, info, "cx" if info.flags & os.O_EXCL else "c", stat.S_IMODE(mode))

    def release(self, path: str, info: Any) -> None:
        del self._handles[info.fh]

    def read(self, path: str, length: int, offset: int, info: Any) -> bytes:
        return self._call("read", path, offset=offset, length=length, inode=self._handles[info.fh].inode)[1]

    def write(self, path: str, data: bytes, offset: int, info: Any) -> int:
        if (handle := self._handles[info.fh]).appends:
            handle.size = self._call("append", path, data, offset=handle.size, inode=handle.inode)[0][_SIZE]
        else:
            self._call("write", path, data, offset=offset, inode=handle.inode)
        return len(data)

    def truncate(self, path: str, length: int, info: Any = None) -> None:
        self._call("truncate", path, length=length, flags="w" if info else None)

    def fsync(self, path: str, only_data: int, info: Any) -> None:
        self._call("fsync", path)

    fsyncdir = fsync

    # Names

    def mkdir(self, path: str, mode: int) -> None:
        self._call("mkdir", path, mode=stat.S_IMODE(mode))

    def mknod(self, path: str, mode: int, device: int) -> None:
        raise failure(errno.EPERM)

    def rmdir(self, path: str) -> None:
        self._call("rmdir", path)

    def unlink(self, path: str) -> None:
        self._call("unlink", path)

    def rename(self, old: str, new: str) -> None:
        self._call("rename", old, target=f".{new}")

    def link(self, new: str, old: str) -> None:
        self._call("link", old, target=f".{new}")

    def symlink(self, path: str, target: str) -> None:
        if not leads_downwards(target) or target.startswith(_DISARMED):
            target = _rebased(target, self._point, self._iwd)  # The next run's mount is elsewhere.
            target = _DISARMED + target.replace("%", "%25").replace("..", "%2E%2E")
        self._call("symlink", path, target=target)

    # Ownership and times

    def chmod(self, path: str, mode: int) -> None:
        self._call("chmod", path, mode=stat.S_IMODE(mode))

    def chown(self, path: str, uid: int, gid: int) -> None:
        if uid not in (-1, os.geteuid()) or gid not in (-1, os.getegid()):
            raise failure(errno.EPERM)

    def utimens(self, path: str, times: tuple[int, int] | None = None) -> None:
        special = {_NOW: time.time_ns(), _UNCHANGED: None}
        atime, mtime = (special.get(one, one) for one in times or (_NOW, _NOW))
        self._call("lutime", path, atime=atime, mtime=mtime)


class _Fuse(mfusepy.FUSE):  # type: ignore[misc]
    def rename_fuse_3(self, old: bytes, new: bytes, flags: int) -> int:
        """mfusepy would take an exchange of two files for a plain rename, and so lose one."""
        return -errno.EINVAL if flags & ~_NO_REPLACE else int(self.rename_fuse_2(old, new) or 0)


def serve(chirp: Chirp, point: str, iwd: str, ready: Callable[[], None]) -> None:
    """Returns only if the mount fails or ends."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # mfusepy lets it kill us.
    options = {"big_writes": True, "atomic_o_trunc": True} if mfusepy.fuse_version_major == 2 else {}
    folder = _SubmitFolder(chirp, point, iwd, ready)
    _Fuse(folder, point, raw_fi=True, foreground=True, fsname="shadow", use_ino=True, **options)
