"""Keeping a job's file operations inside its folders. All of it blocks, and runs as the job's owner.

A path is first resolved, links and all, and judged. Then its folder is opened a name at a time with no link
followed, and the operation is made relative to that descriptor. So a link that the job puts in the way
between the two steps makes the operation fail, and cannot lead it elsewhere.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gridcondor.chirp.protocol import failure

_MOST_LINKS = 40
_TO_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Outside(Exception):
    """Says why, for the job's log."""


class Place(NamedTuple):
    folder: int  # A descriptor.
    name: str
    path: str


def _resolve(path: str, *, follow: bool = True) -> tuple[str, list[str]]:
    """Where an absolute path leads, and each entry on the way. What cannot be looked at is taken as it is."""
    here, way, links = "", [], 0
    pending = path.split("/")[::-1]
    while pending:
        if (name := pending.pop()) == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            way.append(entry := f"{here}/{name}")
            try:
                target = os.readlink(entry) if follow or pending else None
            except OSError:
                target = None
            if target is None:
                here = entry
            elif (links := links + 1) > _MOST_LINKS:
                raise failure(errno.ELOOP)
            else:
                here = "" if target.startswith("/") else here
                pending += target.split("/")[::-1]
    return here or "/", way


def _within(path: str, folders: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


class Confinement(NamedTuple):
    start: str  # Of relative paths.
    folders: tuple[str, ...]
    ceiling: tuple[str, ...]  # The administrator's folders, if there are any.
    home: str

    @contextlib.contextmanager
    def place(self, written: str, *, follow: bool = True, moves: bool = False) -> Iterator[Place]:
        """`moves` is for an operation that would remove the entry, or put a link or another's name there."""
        path, _ = _resolve(os.path.join(self.start, written), follow=follow)
        home, to_home = _resolve(self.home)
        folders, ceiling = list(map(_resolve, self.folders)), list(map(_resolve, self.ceiling))
        if _within(path, [home, "/proc"]):
            raise Outside(f"{written} belongs to the container")
        if not _within(path, [folder for folder, _ in folders]):
            raise Outside(f"{written} is outside the job's folders; +LimitDirectoryAccess lists those")
        if ceiling and not _within(path, [folder for folder, _ in ceiling]):
            raise Outside(f"{written} is outside the folders of LIMIT_DIRECTORY_ACCESS")
        # Or the same names would lead somewhere else at the next call.
        if moves and (path in to_home or any(path in way for _, way in (*folders, *ceiling))):
            raise Outside(f"{written} is on the way to one of the job's folders, or to the container's")
        *names, last = path.split("/")[1:]
        folder = os.open("/", _TO_PASS_THROUGH)
        try:
            for name in names:
                inner = os.open(name, _TO_PASS_THROUGH, dir_fd=folder)
                os.close(folder)
                folder = inner
                self.refuse_home(os.fstat(folder), written)
            with contextlib.suppress(FileNotFoundError):
                self.refuse_home(os.lstat(last or ".", dir_fd=folder), written)
            yield Place(folder, last or ".", path)
        finally:
            os.close(folder)

    def refuse_home(self, status: os.stat_result, written: str) -> None:
        """A bind mount can give it a second name."""
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(status.st_mode) and os.path.samestat(status, os.stat(self.home)):
                raise Outside(f"{written} belongs to the container")

    def guards(self, path: str) -> bool:
        """Whether the container reaches its home through this."""
        return path in _resolve(self.home)[1]
