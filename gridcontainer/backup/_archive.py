"""A backup's format: a ZIP file, with a manifest that names every entry and its SHA-256."""

import contextlib
import hashlib
import json
import math
import os
import re
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, get_type_hints

from gridcontainer.home import Home, HomeError
from gridcontainer.hosting import refuse_incomplete, untouching_mode

FORMAT = 1
MANIFEST = "manifest.json"
STORE = "store.sqlite"
FILE, FOLDER, LINK = KINDS = ("file", "folder", "link")

# At the top of a home, these belong to the place, or to processes that may still be writing in them.
# A backup leaves them out, and a restore leaves them where they are.
STAYING = re.compile(
    r"(container|audit)\.log(\..*)?|\w+\.lock|runner|grid-[0-9a-f]{12}-\d+|replaced-.*|restoring(\.new)?"
    r"|reserve|backups\.json"
)

_BLOCK_BYTES = 2**20
_MANIFEST_BYTES = 2**31
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError)


class BadBackup(HomeError):
    pass


class Entry(NamedTuple):
    path: str  # In the home.
    kind: str
    mode: int
    uid: int
    gid: int
    modified: int  # Nanoseconds.
    source: str = ""  # A file's member of the archive, or a link's target.
    size: int = 0
    sha256: str = ""


@dataclass
class Manifest:
    format: int
    version: str
    container: str
    taken: float
    home: str
    group: int | None  # Only of a multi-user home.
    entries: list[Entry]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


def copy(source: IO[bytes], target: IO[bytes] | None, most: int) -> tuple[int, str]:
    """The size and SHA-256 of what was read."""
    digest, size = hashlib.sha256(), 0
    while block := source.read(min(_BLOCK_BYTES, most - size)):
        digest.update(block)
        size += len(block)
        if target:
            target.write(block)
    return size, digest.hexdigest()


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _as_owner_of(path: Path) -> Iterator[None]:
    """Root must not follow a link that the container's account has planted, nor leave it root's files."""
    status, gid = path.lstat(), os.getegid()
    if os.geteuid() != 0 or status.st_uid == 0:
        yield
        return
    os.setegid(status.st_gid)
    os.seteuid(status.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)


@contextlib.contextmanager
def snapshot_of(store: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    """The store as of its last commit. A reader holds up no writer in WAL mode.

    With "rw", the last to close the store tidies up its WAL. With "ro", its files stay as they are.
    """
    with _as_owner_of(store):
        connection = sqlite3.connect(
            f"{store.as_uri()}?mode={mode}", uri=True, isolation_level=None, timeout=30
        )
    try:
        with _as_owner_of(store):
            connection.executescript("PRAGMA query_only = ON; BEGIN; SELECT * FROM formats")
        yield connection
    finally:
        with _as_owner_of(store):
            connection.close()


def as_it_lies(home: Home) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    return snapshot_of(home.store, untouching_mode(home.store))


def refuse_if_incomplete(home: Home) -> None:
    """Raises StoreDamaged, or sqlite3.Error."""
    refuse_incomplete(home.store, lambda: as_it_lies(home), used=home.has_been_up)


class Archive:
    """A backup that is being read. Nothing in it is trusted before it is checked."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path = path
        with self._reading("it is cut short, or is no backup"):
            self._zip = zipfile.ZipFile(file)
        with self._reading("its manifest cannot be read"):
            with self._zip.open(MANIFEST) as member:
                fields = json.loads(member.read(_MANIFEST_BYTES))
            if fields["format"] > FORMAT:
                raise self.too_new(f"it has format {fields['format']}, and this version knows {FORMAT}")
            self.manifest = Manifest(**{**fields, "entries": [Entry(*one) for one in fields["entries"]]})
            _check(self.manifest)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (None, 22):  # EINVAL: a wild offset.
                raise
            raise self.damaged(f"{what} ({error})") from None

    def damaged(self, cause: str) -> BadBackup:
        return BadBackup(f"{self.path}: the backup is damaged: {cause}")

    def too_new(self, cause: str) -> BadBackup:
        return BadBackup(f"{self.path}: a newer gridcontainer made this backup: {cause}")

    def extract(self, entry: Entry, target: IO[bytes] | None) -> None:
        with self._reading(f"{entry.path} cannot be read"), self._zip.open(entry.source) as member:
            if copy(member, target, entry.size + 1) != (entry.size, entry.sha256):
                raise self.damaged(f"{entry.path} does not have its checksum")


def _is_possible(entry: Entry) -> bool:
    names = os.fsencode(entry.path + entry.source)
    has_ids = all(0 <= number < 2**32 for number in (entry.uid, entry.gid, entry.mode))
    has_source = bool(entry.source) or entry.kind == FOLDER
    return has_ids and has_source and b"\0" not in names and entry.size >= 0 and abs(entry.modified) < 2**63


def _check(manifest: Manifest) -> None:
    """Each entry lies in a folder that came before it, so none can lead out of the home."""
    texts = (manifest.version, manifest.home, manifest.container)
    if not all(isinstance(text, str) for text in texts) or not re.fullmatch("[0-9a-f]{32}", texts[-1]):
        raise ValueError("it names no container")
    if not (math.isfinite(manifest.taken) and 0 < manifest.taken < 2**33):
        raise ValueError("it has no time")
    if not isinstance(manifest.group, int | None):
        raise ValueError("its group is no number")
    kinds, types = {"": FOLDER}, tuple(get_type_hints(Entry).values())
    for entry in manifest.entries:
        if tuple(map(type, entry)) != types or entry.kind not in KINDS or not _is_possible(entry):
            raise ValueError("an entry is malformed")
        parent, _, name = entry.path.rpartition("/")
        is_name = name not in ("", ".", "..") and not entry.path.startswith("/")
        if not is_name or kinds.get(parent) != FOLDER or entry.path in kinds or STAYING.fullmatch(entry.path):
            raise ValueError(f"{entry.path!r} has no place in a home")
        kinds[entry.path] = entry.kind
    if kinds.get(STORE) != FILE or any(name.startswith(f"{STORE}-") for name in kinds):
        raise ValueError("it does not have one store")
