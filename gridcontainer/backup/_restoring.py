"""Putting a backup in a home's place. All is unpacked and checked before anything is moved."""

import contextlib
import fcntl
import os
import re
import shutil
import sqlite3
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from gridcontainer.backup._archive import (
    FILE,
    FOLDER,
    LINK,
    STAYING,
    STORE,
    Archive,
    Manifest,
    private,
    snapshot_of,
    sync,
)
from gridcontainer.backup._skips import Ledger, Restore, next_restore
from gridcontainer.home import MULTI_USER_MODE, AlreadyUp, Home, HomeError, try_lock
from gridcontainer.hosting import RESTORES_SCHEMA, Store, check_pages


class Restored(NamedTuple):
    manifest: Manifest
    replaced: Path | None  # Where what was in the home is now.
    warnings: list[str]


def verify(path: Path) -> Manifest:
    """Whether this version could restore it. Raises BadBackup."""
    with path.open("rb") as file, tempfile.TemporaryDirectory(prefix="gridcontainer-verify-") as folder:
        archive = _opened(Archive(path, file))
        for entry in archive.manifest.entries:
            if entry.path == STORE:
                with Path(folder, STORE).open("wb") as target:
                    archive.extract(entry, target)
            elif entry.kind == FILE:
                archive.extract(entry, None)
        _check_store(archive, Path(folder, STORE))
    return archive.manifest


def restore(home: Home, path: Path) -> Restored:
    with path.open("rb") as file:
        archive = _opened(Archive(path, file))
        _refuse_unfit(home, archive)
        home.create()
        try:
            lock = home.take_lock()
        except AlreadyUp:
            raise HomeError(f"a container is up in {home.path}; `gridcontainer down` stops it") from None
        with lock:
            stage = home.restoring.with_suffix(".new")
            shutil.rmtree(stage, ignore_errors=True)
            stage.mkdir(mode=0o700)
            try:
                return _restore(home, archive, stage)
            finally:
                shutil.rmtree(stage, ignore_errors=True)


def _opened(archive: Archive) -> Archive:
    theirs, ours = archive.manifest.version, version("gridcontainer")
    if _release(theirs) > _release(ours):
        raise archive.too_new(f"that was version {theirs}, and this is {ours}")
    return archive


def _release(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", text)[:3]]


def _refuse_unfit(home: Home, archive: Archive) -> None:
    if (archive.manifest.group is not None or home.multi_user) and os.geteuid() != 0:
        raise HomeError("only root can restore a multi-user home")
    if not home.path.exists():
        return
    if (owner := home.path.stat().st_uid) != os.geteuid():
        raise HomeError(f"{home.path} belongs to uid {owner}; restore it as that account")
    if home.path.resolve() in archive.path.resolve().parents:
        raise HomeError(f"{archive.path} is inside the home that it would replace; move it out")
    names = {path.name for path in home.path.iterdir()}
    if names - {home.config.name} and not names & {STORE, "container.lock", "token", "pool.json", "ca"}:
        raise HomeError(f"{home.path} has files, and is not a container's home; restore into a new folder")


def _restore(home: Home, archive: Archive, stage: Path) -> Restored:
    manifest, warnings = archive.manifest, []
    if manifest.size > (free := shutil.disk_usage(stage).free):
        raise HomeError(f"the backup needs {manifest.size:,} bytes, and {home.path} has {free:,} free")
    _unpack(archive, stage)
    own = _check_store(archive, stage / STORE)
    old_id, in_old_home = _what_is_left(home)
    same = old_id in (None, manifest.container) and home.multi_user == (manifest.group is not None)
    if not same and _is_held(home.runner / "lock"):
        raise HomeError(
            f"jobs of another container still run in {home.path}; `gridcontainer up --detach`"
            " and then `gridcontainer down` stop them"
        )
    ledger = Ledger(archive.path, manifest.container)
    others = [*ledger.read(), *(in_old_home if old_id == manifest.container else ())]
    this = next_restore(manifest.taken, time.time(), own, others)
    _note(stage / STORE, this)
    _settle(manifest, stage)
    try:
        ledger.add(this)
    except OSError as error:
        warnings.append(
            f"Cannot note this restore in {ledger.path}: {error.strerror}. Make a new backup soon: if this"
            " one is restored again elsewhere, only the clock will keep the two homes' ids apart."
        )
    if (origin := Home(Path(manifest.home))).path != home.path:
        with contextlib.suppress(HomeError):
            if origin.address():
                warnings.append(
                    f"The container in {origin.path} is still up. Stop it before you start this one,"
                    " or both will run its jobs."
                )
    replaced = _swap(home, stage, manifest.group, keep_runner=same)
    if not home.knows_of_backups:
        home.note_backup(archive.path.absolute(), manifest.taken)
    return Restored(manifest, replaced, warnings)


def _unpack(archive: Archive, stage: Path) -> None:
    for entry in archive.manifest.entries:
        path = stage / entry.path
        if entry.kind == FOLDER:
            path.mkdir(mode=0o700)
        elif entry.kind == LINK:
            path.symlink_to(entry.source)
        else:
            with open(path, "xb", opener=private) as file:
                archive.extract(entry, file)


def _settle(manifest: Manifest, stage: Path) -> None:
    """Give each entry its owner, mode and time, and put it on disk. A folder comes after what is in it."""
    for entry in reversed(manifest.entries):
        path = stage / entry.path
        if entry.kind != LINK:
            sync(path)
        if manifest.group is not None:
            os.lchown(path, entry.uid, entry.gid)
        if entry.kind != LINK:
            path.chmod(entry.mode & 0o3777 | 0o700 if entry.kind == FOLDER else entry.mode & 0o777)
            os.utime(path, ns=(entry.modified, entry.modified))
    sync(stage)


def _check_store(archive: Archive, store: Path) -> list[Restore]:
    """Returns the restores that it has been through."""
    from gridcontainer.server import known_formats

    try:
        with snapshot_of(store) as connection:
            check_pages(connection)
            formats = dict(connection.execute("SELECT * FROM formats"))
            container, restores = _lineage(connection)
    except sqlite3.Error as error:
        raise archive.damaged(f"its store cannot be read ({error})") from None
    if container != archive.manifest.container:
        raise archive.damaged("its store is another container's")
    for part, known in known_formats().items():
        if formats.get(part, 0) > known:
            raise archive.too_new(
                f"its {part} tables have format {formats[part]}, and this one knows {known}"
            )
    return restores


def _lineage(connection: sqlite3.Connection) -> tuple[str | None, list[Restore]]:
    container = next((one for (one,) in connection.execute("SELECT id FROM container")), None)
    if not connection.execute("SELECT 1 FROM formats WHERE part = 'restores'").fetchall():
        return container, []
    return container, [Restore(*row) for row in connection.execute("SELECT * FROM restores")]


def _what_is_left(home: Home) -> tuple[str | None, list[Restore]]:
    """Its store may be damaged, and the reason for the restore."""
    try:
        if not home.store.stat().st_size:  # SQLite would delete its WAL.
            return None, []
        with snapshot_of(home.store, "ro") as connection:
            return _lineage(connection)
    except (OSError, sqlite3.Error):
        return None, []


def _is_held(lock: Path) -> bool:
    try:
        with lock.open() as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _note(path: Path, restore: Restore) -> None:
    store = Store(path)
    try:
        store.migrate("restores", RESTORES_SCHEMA)
    finally:
        store.close_now()
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("INSERT INTO restores VALUES (?, ?, ?)", restore)


def _swap(home: Home, stage: Path, group: int | None, *, keep_runner: bool) -> Path | None:
    """No container starts in the home while `restoring` is there, so one that is cut short does no harm."""
    if not os.path.lexists(home.restoring):
        home.restoring.mkdir(mode=0o700)
    sync(home.path)
    old = [path for path in home.path.iterdir() if not STAYING.fullmatch(path.name)]
    if not keep_runner and home.runner.exists():
        old.append(home.runner)
    replaced = None
    if old:
        prefix = time.strftime("replaced-%Y%m%dT%H%M%SZ-", time.gmtime())
        replaced = Path(tempfile.mkdtemp(prefix=prefix, dir=home.path))
        for path in old:
            path.rename(replaced / path.name)
        sync(replaced)
    for path in list(stage.iterdir()):
        path.rename(home.path / path.name)
    if group is not None:
        os.chown(home.path, 0, group)
    home.path.chmod(0o700 if group is None else MULTI_USER_MODE)
    home.create()  # Root's files are made before the container's account can take their names.
    sync(home.path)
    home.restoring.rmdir()
    sync(home.path)
    return replaced
