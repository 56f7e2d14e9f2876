"""The symbolic links that a job may bring about. All of it blocks, and runs as the job's owner.

File transfer follows links, for this job's next run and for other jobs. So no name that a job has made may
lead out of its folders. Its own links only lead downwards. The owner's may lead anywhere, so the job can give
them no other name: it cannot move one, nor move or link to a folder that holds one.
"""

import contextlib
import os
import stat

from gridcondor.chirp.protocol import leads_downwards
from gridcondor.shadow._confinement import Confinement, Outside, Place

MOST_ENTRIES = 100_000
MOST_LEVELS = 100


def check_link(place: Place, target: str, written: str, bounds: Confinement) -> None:
    if not leads_downwards(target):
        raise Outside(f"the link {written} would lead to {target}; a job's links can only lead downwards")
    # Not PermissionError: a job can close a folder, and open it again afterwards.
    with (
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        bounds.place(os.path.join(os.path.dirname(place.path), target)) as end,
    ):
        _check_folder(end, target)


def check_move(old: Place, new: Place, written: str, bounds: Confinement) -> None:
    with contextlib.suppress(FileNotFoundError):
        if stat.S_ISLNK(os.lstat(old.name, dir_fd=old.folder).st_mode):
            check_link(new, os.readlink(old.name, dir_fd=old.folder), written, bounds)
        else:
            _check_folder(old, written)


def _check_folder(place: Place, written: str) -> None:
    left = MOST_ENTRIES

    def refusal(cause: str) -> Outside:
        return Outside(f"{written} cannot be moved or linked to, since {cause}")

    def search(parent: int, name: str, way: tuple[str, ...]) -> None:
        nonlocal left
        try:
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        except PermissionError:
            raise refusal(f"{os.path.join(written, *way)} cannot be searched for links") from None
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if (left := left - 1) < 0 or len(way) > MOST_LEVELS:
                        raise refusal("it is too large to search for links")
                    with contextlib.suppress(FileNotFoundError):
                        if entry.is_dir(follow_symlinks=False):
                            search(folder, entry.name, (*way, entry.name))
                        elif entry.is_symlink() and _leaves(os.readlink(entry.name, dir_fd=folder), len(way)):
                            raise refusal(
                                f"the link {os.path.join(written, *way, entry.name)} leads out of it"
                            )
        finally:
            os.close(folder)

    if stat.S_ISDIR(os.lstat(place.name, dir_fd=place.folder).st_mode):
        search(place.folder, place.name, ())


def _leaves(target: str, depth: int) -> bool:
    """Only a `..` at the start can be judged by counting: a later one may follow a link."""
    names = target.split("/")
    while depth and names[:1] == [".."]:
        names, depth = names[1:], depth - 1
    return target.startswith("/") or ".." in names
