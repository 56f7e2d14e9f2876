"""Making a backup, with no help from the container and so no pause in it.

Files are copied first, and then looked over again just before and just after the store's snapshot is
fixed. A file that the snapshot refers to was complete before it, so one of those two looks has it.
"""

import contextlib
import errno
import json
import os
import re
import sqlite3
import stat
import tempfile
import time
import zipfile
from importlib.metadata import version
from pathlib import Path

from gridcontainer.backup._archive import (
    FILE,
    FOLDER,
    FORMAT,
    LINK,
    MANIFEST,
    STAYING,
    STORE,
    Entry,
    Manifest,
    copy,
    private,
    refuse_if_incomplete,
    snapshot_of,
    sync,
)
from gridcontainer.home import Home, HomeError
from gridcontainer.hosting import StoreDamaged, check_pages

_NOT_COPIED = re.compile(rf"{re.escape(STORE)}(-.*)?|.*\.new")


def back_up(home: Home, target: Path) -> Manifest:
    """The file appears whole, or not at all."""
    if not home.store.exists():
        raise HomeError(f"{home.path} has no store, so there is nothing to back up")
    home.refuse_if_half_restored()
    if home.multi_user and os.geteuid() != 0:
        raise HomeError("only root can back up a multi-user home")
    place = target.parent.resolve().joinpath(target.name)
    if home.path.resolve() in place.parents:
        raise HomeError(f"{target} is inside the home, and would be lost with it")
    for link in _followed_links(home):
        if not link.exists():  # As when a disk is not mounted.
            raise HomeError(f"no backup was made: {link} leads to {link.readlink()}, which is not there")
        if link.resolve() in place.parents:
            raise HomeError(
                f"{target} is inside the home by way of {link}, so each backup would hold the last"
            )
    try:
        refuse_if_incomplete(home)
        with tempfile.TemporaryDirectory(prefix=".gridcontainer-backup-", dir=target.parent) as folder:
            with open(draft := Path(folder, "backup"), "xb", opener=private) as file:
                with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
                    manifest = _fill(archive, home, Path(folder, STORE))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        sync(target.parent)
    except StoreDamaged as error:
        raise HomeError(f"no backup was made: {error}") from None
    except sqlite3.Error as error:
        raise HomeError(f"no backup was made: cannot copy {home.store}: {error}") from None
    except OSError as error:
        raise HomeError(f"no backup was made in {target.parent}: {error}") from None
    home.note_backup(target, manifest.taken)
    return manifest


def _is_copied(name: str) -> bool:
    """Of what is at the top of a home."""
    return not (STAYING.fullmatch(name) or _NOT_COPIED.fullmatch(name))


def _followed_links(home: Home) -> list[Path]:
    """By which its owner has put parts of the home on other disks."""
    links = (path for path in home.path.iterdir() if _is_copied(path.name) and path.is_symlink())
    return [link for link in links if link.lstat().st_uid == home.path.stat().st_uid]


def _fill(archive: zipfile.ZipFile, home: Home, scratch: Path) -> Manifest:
    copier = _Copier(archive, home.path)
    copier.look()
    before, taken = copier.look(), time.time()
    with contextlib.closing(sqlite3.connect(scratch)) as duplicate:
        duplicate.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        with snapshot_of(home.store) as snapshot:
            entries = before | copier.look()
            snapshot.backup(duplicate)
        check_pages(duplicate)
        if not (row := duplicate.execute("SELECT id FROM container").fetchone()):
            raise HomeError(f"no container has run in {home.path}, so there is nothing to back up")
    archive.compression = zipfile.ZIP_DEFLATED  # Ads shrink tenfold, where users' files may not at all.
    store = _entry(STORE, FILE, home.store.stat())
    entries[STORE] = copier.add(store, os.open(scratch, os.O_RDONLY))
    # A folder may have turned into a file between the two looks.
    kept: dict[str, Entry] = {}
    for path, entry in sorted(entries.items()):
        if not (parent := os.path.dirname(path)) or (parent in kept and kept[parent].kind == FOLDER):
            kept[path] = entry
    group = home.path.stat().st_gid if home.multi_user else None
    manifest = Manifest(
        FORMAT, version("gridcontainer"), row[0], taken, str(home.path), group, [*kept.values()]
    )
    archive.writestr(MANIFEST, json.dumps(vars(manifest)))
    return manifest


def _entry(path: str, kind: str, status: os.stat_result, source: str = "") -> Entry:
    mode = stat.S_IMODE(status.st_mode)
    return Entry(path, kind, mode, status.st_uid, status.st_gid, status.st_mtime_ns, source)


class _Copier:
    def __init__(self, archive: zipfile.ZipFile, home: Path) -> None:
        self._archive, self._home = archive, home
        self._copied: dict[str, tuple[tuple[int, int, int], Entry]] = {}
        self._members: set[str] = set()

    def look(self) -> dict[str, Entry]:
        """What is in the home now. Files that are new, or have changed, are copied."""
        found: dict[str, Entry] = {}
        self._walk(os.open(self._home, os.O_RDONLY | os.O_DIRECTORY), "", found)
        return found

    def _walk(self, folder: int, prefix: str, found: dict[str, Entry]) -> None:
        """By descriptors, so that nothing can be swapped for a link on the way."""
        try:
            for name in os.listdir(folder):
                if prefix or _is_copied(name):
                    try:
                        self._visit(folder, name, prefix + name, found)
                    except OSError as error:
                        if error.errno not in (errno.ENOENT, errno.ENOTDIR):  # It has just gone.
                            error.filename = error.filename and f"{self._home}/{prefix}{name}"
                            raise HomeError(f"no backup was made: {error}") from None
        finally:
            os.close(folder)

    def _visit(self, folder: int, name: str, path: str, found: dict[str, Entry]) -> None:
        status, flags = os.lstat(name, dir_fd=folder), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        if stat.S_ISLNK(status.st_mode) and name == path and status.st_uid == self._home.stat().st_uid:
            # Its owner has put a part of the home on another disk.
            status, flags = os.stat(name, dir_fd=folder), flags & ~os.O_NOFOLLOW
        if stat.S_ISLNK(status.st_mode):
            found[path] = _entry(path, LINK, status, os.readlink(name, dir_fd=folder))
        elif stat.S_ISDIR(status.st_mode):
            found[path] = _entry(path, FOLDER, status)
            self._walk(os.open(name, flags | os.O_DIRECTORY, dir_fd=folder), f"{path}/", found)
        elif stat.S_ISREG(status.st_mode):
            if path not in self._copied or self._copied[path][0] != _state(status):
                status = os.fstat(descriptor := os.open(name, flags, dir_fd=folder))
                self._copied[path] = _state(status), self.add(_entry(path, FILE, status), descriptor)
            found[path] = self._copied[path][1]

    def add(self, entry: Entry, descriptor: int) -> Entry:
        """A file that grows is copied as far as it went when it was opened."""
        member = "home/" + entry.path.encode("ascii", "backslashreplace").decode()
        if member in self._members:
            member = f"later/{len(self._members)}/{member}"
        self._members.add(member)
        with open(descriptor, "rb") as source, self._archive.open(member, "w", force_zip64=True) as target:
            size, sha256 = copy(source, target, os.fstat(descriptor).st_size)
        return entry._replace(source=member, size=size, sha256=sha256)


def _state(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
