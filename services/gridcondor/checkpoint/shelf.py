"""One job's checkpoints in a folder. All of it blocks, and the caller makes one call at a time.

A checkpoint arrives as `SERIAL-SHA256.part`, and loses that ending only when it is whole, has been read back
and found right, and is synced. Only then does the oldest go. So a crash at any point leaves the last one.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

from gridcondor.messages.common import ChecksumMismatch, Chunk, UnknownFile
from gridcondor.messages.remote import Checkpoint
from gridcondor.transfer import checksum, read_chunk, sync_files
from gridcontainer.hosting import free_bytes
from gridcontainer.soap import InvalidRequest, LimitExceeded

KEPT = 2
MAX_BYTES = 2**40
_NAME = re.compile(r"(\d+)-([0-9a-f]{64})")


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, checkpoint: Checkpoint) -> Path:
        if not _NAME.fullmatch(name := f"{checkpoint.serial}-{checkpoint.sha256}"):
            raise InvalidRequest("a checkpoint has a serial of at least 0, and a SHA-256")
        return self._folder / name

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._folder)
        except FileNotFoundError:
            return []

    def checkpoints(self) -> list[Checkpoint]:
        """The latest first."""
        found = [
            Checkpoint(int(parts[1]), os.path.getsize(self._folder / name), parts[2])
            for name in self._names()
            if (parts := _NAME.fullmatch(name))
        ]
        return sorted(found, key=lambda one: -one.serial)

    def put(self, checkpoint: Checkpoint, offset: int, data: bytes) -> int:
        """Returns how much of it is here. A piece that does not follow on from that is ignored."""
        part = (path := self._path(checkpoint)).with_suffix(".part")
        if offset < 0 or offset + len(data) > checkpoint.size:
            raise InvalidRequest(f"the piece does not lie within the size of {checkpoint.size:,} bytes")
        if path.exists():
            return checkpoint.size
        if offset == 0:
            self._make_room(checkpoint)
        try:
            if offset == (received := part.stat().st_size if part.exists() else 0):
                with part.open("ab") as file:
                    received += file.write(data)
            if received >= checkpoint.size:
                self._publish(checkpoint, part, path)
        except (OSError, ChecksumMismatch):
            part.unlink(missing_ok=True)
            raise
        return received

    def _make_room(self, checkpoint: Checkpoint) -> None:
        if not self._folder.exists():
            self._folder.mkdir(mode=0o700, parents=True)
            sync_files(map(str, self._folder.parents[:2]))
        for name in self._names():
            if name.endswith(".part"):
                (self._folder / name).unlink()
        if checkpoint.size > (room := min(free_bytes(self._folder), MAX_BYTES)):
            raise LimitExceeded(f"it has {checkpoint.size:,} bytes, and there is room for only {room:,}")

    def _publish(self, checkpoint: Checkpoint, part: Path, path: Path) -> None:
        if (found := checksum(str(part))) != checkpoint.sha256:
            raise ChecksumMismatch(f"what arrived has the sha256 {found}, not {checkpoint.sha256}")
        sync_files([str(part)])
        part.replace(path)
        sync_files([str(self._folder)])
        earlier = [one for one in self.checkpoints() if one.serial < checkpoint.serial]
        for one in self.checkpoints():
            if one in earlier[KEPT - 1 :] or (one.serial == checkpoint.serial and one != checkpoint):
                self._path(one).unlink()

    def read(self, serial: int, offset: int, length: int) -> Chunk:
        for one in self.checkpoints():
            if one.serial == serial:
                return read_chunk(str(self._path(one)), offset, length)
        raise UnknownFile(f"the job has no checkpoint {serial}")

    def discard(self, serial: int) -> None:
        for one in self.checkpoints():
            if one.serial == serial:
                self._path(one).unlink()

    def clear(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._folder)
