"""The room on the home's disk. New work is refused while there is still enough to finish the old."""

import asyncio
import contextlib
import errno
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator
from pathlib import Path

from gridcontainer.home import Home
from gridcontainer.soap import Unavailable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

_KEPT_FREE_BYTES = 64 * 2**20
_RESERVE_BYTES = 8 * 2**20  # Twice what the WAL holds between checkpoints.
_LARGEST_SHARE = 1 / 8  # Of a small disk, for each of those.
_LEAST_BYTES = 2**18  # To start a container with.
_PLENTY = 2**62
_TRY_SECONDS = 1
_WATCH_SECONDS = 5

log = logging.getLogger(__name__)


def free_bytes(folder: Path) -> int:
    """Plenty, if the file system gives no figures or an error: whoever writes will find out."""
    try:
        total, _, free = shutil.disk_usage(folder)
    except OSError:
        return _PLENTY
    return free if total else _PLENTY


class Disk:
    """Others may fill the disk too. For that there is the reserve, a file whose room can be given up."""

    def __init__(self, home: Home) -> None:
        self._home = home
        total = self.total = shutil.disk_usage(home.path).total
        self._kept_free = int(min(_KEPT_FREE_BYTES, total * _LARGEST_SHARE))
        self._reserve_bytes = int(min(_RESERVE_BYTES, total * _LARGEST_SHARE))
        self._has_reserve = not total  # Some file systems give no figures.
        self._next_try = 0.0
        self._over_quota = False

    @property
    def _free(self) -> int:
        return free_bytes(self._home.path)

    @property
    def is_exhausted(self) -> bool:
        return self._free < _LEAST_BYTES

    def lack(self, wanted: int = 0) -> str | None:
        """Why there is no room for new work of so many bytes, if there is none."""
        self._make_reserve()
        free = self._free
        if free - wanted >= self._kept_free and not self._over_quota:
            return None
        figures = f"{free / 2**20:,.1f} MiB free, and {self._kept_free / 2**20:,.0f} MiB are kept for results"
        return f"the disk of {self._home.path} is full ({'over quota' if self._over_quota else figures})"

    def require_room(self, wanted: int = 0) -> None:
        if lack := self.lack(wanted):
            raise Unavailable(f"{lack}, so no new work is taken until there is room")

    async def while_room(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        self.require_room()
        async for chunk in chunks:
            self.require_room(len(chunk))
            yield chunk

    def spend_reserve(self) -> None:
        self._has_reserve, self._next_try = not self.total, time.monotonic() + _TRY_SECONDS
        with contextlib.suppress(OSError):
            self._home.reserve.unlink()

    def _make_reserve(self) -> None:
        size = self._reserve_bytes
        if self._has_reserve or time.monotonic() < self._next_try or self._free < self._kept_free + size:
            return
        try:
            descriptor = os.open(self._home.reserve, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            with open(descriptor, "wb") as file:
                if os.fstat(descriptor).st_size != size:
                    # Twice over, or under a quota it could take back the very room that it has given.
                    if hasattr(os, "posix_fallocate"):
                        os.posix_fallocate(descriptor, 0, 2 * size)
                    else:
                        file.write(bytes(2 * size))
                    file.truncate(size)
        except OSError as error:
            self.spend_reserve()
            self._over_quota = error.errno in NO_ROOM
        else:
            self._has_reserve, self._over_quota = True, False

    async def watch(self) -> None:
        was_full = False
        while True:
            if (lack := self.lack()) and not was_full:
                log.warning("%s, so no new work is taken", lack)
            elif was_full and not lack:
                log.info("the disk has room again")
            was_full = bool(lack)
            await asyncio.sleep(_WATCH_SECONDS)
