"""Appending to users' logs, each as the account that it belongs to."""

import errno
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcondor.transfer import OWN_ACCOUNT, Account, TransferError, WorkerFailed, append_logs, as_user
from gridcontainer.hosting import Container, Pulse

_WAIT_SECONDS = 2  # Enough to start a worker.
_MOST_BEHIND = 100_000  # Entries, for one account.


class Batch(NamedTuple):
    entries: dict[str, list[str]]  # By path.
    complain: Callable[[str, TransferError], None]

    def fail(self, cause: str) -> None:
        for path in self.entries:
            self.complain(path, TransferError(f"cannot write the log {path}: {cause}", errno.EIO))


@dataclass
class _Backlog:
    batches: list[Batch] = field(default_factory=list)
    entries: int = 0
    late: bool = False


class UserLogs:
    """Everyone's answers wait for the logs, and a user can stall their own workers. So an account is not
    waited for while it is late: its entries follow in order, unless the container stops first."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._backlogs: dict[Account, _Backlog] = {}
        self._progress = Pulse()

    async def append(self, batches: dict[Account, Batch], recovering: bool) -> None:
        for account, batch in batches.items():
            if account != OWN_ACCOUNT:
                self._hand_over(account, batch, recovering)
        if OWN_ACCOUNT in batches:
            await _write(OWN_ACCOUNT, [batches[OWN_ACCOUNT]], recovering)
        await self._progress.until(lambda: all(one.late for one in self._backlogs.values()), _WAIT_SECONDS)
        for backlog in self._backlogs.values():
            backlog.late = True

    def _hand_over(self, account: Account, batch: Batch, recovering: bool) -> None:
        if (backlog := self._backlogs.get(account)) is None:
            backlog = self._backlogs[account] = _Backlog()
            self._container.spawn(self._work_off(account, backlog, recovering))
        if backlog.entries >= _MOST_BEHIND:
            batch.fail("it has fallen too far behind")
        else:
            backlog.batches.append(batch)
            backlog.entries += sum(map(len, batch.entries.values()))

    async def _work_off(self, account: Account, backlog: _Backlog, recovering: bool) -> None:
        try:
            while batches := backlog.batches:
                backlog.batches, backlog.entries, began = [], 0, time.monotonic()
                await _write(account, batches, recovering)
                backlog.late, recovering = time.monotonic() - began > _WAIT_SECONDS, False
        finally:
            del self._backlogs[account]
            self._progress.fire()


async def _write(account: Account, batches: Sequence[Batch], recovering: bool) -> None:
    merged: dict[str, list[str]] = defaultdict(list)
    for batch in batches:
        for path, entries in batch.entries.items():
            merged[path] += entries
    try:
        problems = await as_user(account, append_logs, merged, recovering)
    except WorkerFailed as fault:
        for batch in batches:
            batch.fail(fault.description)
        return
    for batch in batches:
        for path in batch.entries.keys() & problems:
            batch.complain(path, problems[path])
