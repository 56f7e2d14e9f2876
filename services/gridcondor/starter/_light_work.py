"""Sparing a small scratch folder the trip to a thread.

A thread hands the interpreter lock back and forth at each system call, which costs a busy loop several times
what the calls do. So a few small files on a local disk are handled on the loop, while that proves quick.
"""

import itertools
import os
import stat
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gridcondor.messages.common import FileInfo
from gridcondor.transfer import Account
from gridcontainer.hosting import file_system_type

_LOCAL = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
_MOST_FILES = 12
_MOST_BYTES = 256 * 2**10
_SLOW_SECONDS = 0.005
_SHARE_WHEN_SLOW = 0.02  # Of the loop's time, which is all that a stalling disk can take.


class LightWork:
    """Each method gives the account to work as: the one given, or the same with the loop as its worker."""

    def __init__(self, folder: str) -> None:
        self._is_local = file_system_type(Path(folder)) in _LOCAL
        self._shunned_until = 0.0
        self._on_the_loop = Account((os.getuid(), os.getgid()), None, self)

    def to_write(self, account: Account, files: Sequence[FileInfo] = ()) -> Account:
        """For a scratch folder that its job has not seen yet."""
        sizes = [_MOST_BYTES + 1 if file.data is None else len(file.data) for file in files]
        return self._on_the_loop if self._is_open_to(account) and _are_light(sizes) else account

    def to_go_through(self, account: Account, scratch: str) -> Account:
        """For one whose job has ended, and for work that stays inside it."""
        if not self._is_open_to(account):
            return account
        return self._on_the_loop if self._timed(_holds_little, scratch) else account

    async def call(
        self, ids: tuple[int, int], function: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Any:
        return self._timed(function, *arguments)

    def _is_open_to(self, account: Account) -> bool:
        return self._is_local and account.workers is None and time.monotonic() >= self._shunned_until

    def _timed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        began = time.monotonic()
        try:
            return function(*arguments)
        finally:
            if (seconds := time.monotonic() - began) > _SLOW_SECONDS:
                self._shunned_until = began + seconds / _SHARE_WHEN_SLOW


def _are_light(sizes: Sequence[int]) -> bool:
    return len(sizes) <= _MOST_FILES and sum(sizes) <= _MOST_BYTES


def _holds_little(scratch: str) -> bool:
    """A link or a folder might lead anywhere."""
    try:
        with os.scandir(scratch) as entries:
            found = [one.stat(follow_symlinks=False) for one in itertools.islice(entries, _MOST_FILES + 1)]
    except OSError:
        return False
    return all(stat.S_ISREG(one.st_mode) for one in found) and _are_light([one.st_size for one in found])
