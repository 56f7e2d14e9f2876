"""The home's folder, and the disk under it."""

import os
import shlex
import stat
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gridcontainer.doctor._patient import Finding, Patient, failure, fine, warning
from gridcontainer.home import Home
from gridcontainer.hosting import file_system_type

_LEAST_BYTES, _LOW_BYTES, _AMPLE_BYTES = 100 * 2**20, 2**30, 100 * 2**30
_LEAST_INODES, _LOW_INODES = 100, 10_000
_LOW_SHARE = 0.05
_SLOW_SYNC_SECONDS = 0.05
_SYNCS = 5
_ON_A_NETWORK = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "9p"),
    *("glusterfs", "sshfs", "s3fs", "gcsfuse", "rclone", "ceph-fuse"),
}
_IN_MEMORY = {"tmpfs", "ramfs"}
_MOVE_THE_HOME = "Set GRIDCONTAINER_HOME to a folder on a local disk; `backup` and `restore` move it there."


def size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:,.1f} TiB"


def file_system_of(path: Path) -> tuple[str, bool]:
    """Its type, and whether that is one of the network's."""
    kind = file_system_type(path)
    return kind, kind.removeprefix("fuse.") in _ON_A_NETWORK


def check_room(folder: Path, remedy: str) -> Iterator[Finding]:
    disk = os.statvfs(folder)
    free, whole = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
    text = f"{folder} has {size(free)} free, of {size(whole)}."
    if free < max(_LOW_BYTES, min(whole * _LOW_SHARE, _AMPLE_BYTES)):
        yield (failure if free < _LEAST_BYTES else warning)(text, remedy)
    else:
        yield fine(text)
    if disk.f_files and disk.f_favail < _LOW_INODES:  # Some file systems count none.
        text = f"{folder} has room for only {disk.f_favail:,} more files (inodes)."
        yield (failure if disk.f_favail < _LEAST_INODES else warning)(text, remedy)


def check_disk(patient: Patient) -> Iterator[Finding]:
    if not (home := patient.home):
        return
    folder = next(one for one in (home.path, *home.path.parents) if one.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        cause = "cannot be written by you" if folder.is_dir() else "is not a folder"
        yield failure(f"{folder} {cause}.", "Run this as the home's owner, or change GRIDCONTAINER_HOME.")
        return
    if folder == home.path:
        yield from _check_permissions(home)
    kind, is_remote = file_system_of(folder)
    if is_remote:
        yield failure(f"The home is on {kind}, where SQLite's locks and log are not safe.", _MOVE_THE_HOME)
    elif kind in _IN_MEMORY:
        yield warning(f"The home is on {kind}, so the queue will not survive a reboot.", _MOVE_THE_HOME)
    yield from check_room(folder, "Free some room, or keep less: see [history] and [notification].")
    try:
        seconds = _sync_seconds(folder)
    except OSError as error:
        yield failure(f"Nothing can be written in {folder}: {error.strerror}.", "Free some room, or quota.")
        return
    text = f"A synced write takes {seconds * 1000:.1f} ms, on {kind}."
    slow = "Every change waits for one. Move the home to a faster or less busy disk."
    yield warning(text, slow) if seconds > _SLOW_SYNC_SECONDS else fine(text)


def _check_permissions(home: Home) -> Iterator[Finding]:
    status, name = home.path.stat(), shlex.quote(str(home.path))
    if home.multi_user:  # Its group is the container's.
        yield fine(f"{home.path} is a multi-user home.")
    elif status.st_mode & stat.S_ISVTX:
        yield failure(f"{home.path} is a shared folder.", "Set GRIDCONTAINER_HOME to one of its own.")
        return
    elif status.st_uid != os.geteuid():
        yield warning(f"{home.path} belongs to uid {status.st_uid}.", "Run the container as that account.")
    elif status.st_mode & 0o077:
        grave = failure if home.store.exists() else warning  # A start closes it.
        yield grave(f"{home.path} is open to other accounts.", f"`chmod 700 {name}`")
    else:
        yield fine(f"{home.path} is private.")
    token = home.path / "token"
    if token.exists() and token.stat().st_mode & (0o007 if home.multi_user else 0o077):
        yield failure(
            f"{token} is open to other accounts.", "Stop the container, and delete it for a new one."
        )
    if not home.multi_user:
        for path in sorted(one for one in home.path.iterdir() if one.lstat().st_uid != status.st_uid)[:1]:
            if status.st_uid and path != home.config:
                text = f"{path} is not the home's owner's, as after a start with sudo."
                yield warning(text, f"`sudo chown -R {status.st_uid} {name}`")


def _sync_seconds(folder: Path) -> float:
    """In a file that has no name."""
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(_SYNCS):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times)
