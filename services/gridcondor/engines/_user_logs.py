"""Appending to users' logs, each as the account that it belongs to."""

import errno
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcondor.engines._late_logs import Entry, LateLogs
from gridcondor.transfer import OWN_ACCOUNT, Account, TransferError, WorkerFailed, append_logs, as_user
from gridcontainer.hosting import NO_ROOM, Container, Pulse
from gridcontainer.soap import NotAuthorized

_WAIT_SECONDS = 2  # Enough to start a worker.
_MOST_BEHIND = 100_000  # Entries, for one account.
_PASSING = (*NO_ROOM, errno.EIO)  # Troubles of a disk, and not of the log's name.

Complain = Callable[[str, TransferError], None]  # To a job, by its id.


class Batch(NamedTuple):
    entries: dict[str, list[Entry]]  # By path.
    complain: Complain

    def fail(self, cause: str) -> None:
        for path, entries in self.entries.items():
            _tell(self.complain, entries, _failure(path, cause))


def _log_of(account: Account, path: str) -> str:
    """Two accounts may name one file, and neither's entries may be written as the other."""
    return json.dumps([account.ids, path])


def _failure(path: str, cause: str) -> TransferError:
    return TransferError(f"cannot write the log {path}: {cause}", errno.EIO)


def _tell(complain: Complain, entries: Sequence[Entry], problem: TransferError) -> None:
    for job_id in dict.fromkeys(entry.job_id for entry in entries):
        complain(job_id, problem)


@dataclass
class _Backlog:
    batches: list[Batch] = field(default_factory=list)
    entries: int = 0
    late: bool = False


class UserLogs:
    """Everyone's answers wait for the logs, and a user can stall their own workers. So an account is not
    waited for while it is late: its entries follow in order, unless the container stops first."""

    def __init__(self, container: Container, prefix: str) -> None:
        self._container, self.late = container, LateLogs(container.store, prefix)
        self._backlogs: dict[Account, _Backlog] = {}
        self._progress = Pulse()

    async def append(self, batches: dict[Account, Batch], recovering: bool) -> None:
        for account, batch in batches.items():
            if account != OWN_ACCOUNT:
                self._hand_over(account, batch, recovering)
        if OWN_ACCOUNT in batches:
            await self._write(OWN_ACCOUNT, [batches[OWN_ACCOUNT]], recovering)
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
                await self._write(account, batches, recovering)
                backlog.late, recovering = time.monotonic() - began > _WAIT_SECONDS, False
        finally:
            del self._backlogs[account]
            self._progress.fire()

    async def _write(self, account: Account, batches: Sequence[Batch], recovering: bool) -> None:
        merged: dict[str, list[Entry]] = defaultdict(list)
        for batch in batches:
            for path, entries in batch.entries.items():
                merged[path] += entries
        complain = batches[0].complain
        for path in [path for path in merged if _log_of(account, path) in self.late]:
            if not self.late.add(_log_of(account, path), entries := merged.pop(path)):
                _tell(complain, entries, _failure(path, "it has fallen too far behind"))
        try:
            problems = await _append(account, merged, recovering)
        except WorkerFailed as fault:
            Batch(merged, complain).fail(fault.description)
            return
        for path, problem in problems.items():
            if not (
                problem.code in _PASSING and self.late.add(_log_of(account, path), merged[path], problem)
            ):
                _tell(complain, merged[path], problem)

    async def catch_up(self, account_of: Callable[[str], Account], complain: Complain) -> None:
        """For ever, with the logs that are late. `account_of` is given a job's id."""

        async def settle(name: str, entries: list[Entry]) -> bool:
            path = json.loads(name)[1]
            try:
                problem = (await _append(account_of(entries[0].job_id), {path: entries}, True)).get(path)
            except WorkerFailed:
                return False
            except NotAuthorized as refusal:
                problem = TransferError(refusal.description, errno.EPERM)
            if problem and problem.code not in _PASSING:
                _tell(complain, entries, problem)
            return not problem or problem.code not in _PASSING

        await self.late.catch_up(settle)


async def _append(
    account: Account, logs: dict[str, list[Entry]], recovering: bool
) -> dict[str, TransferError]:
    texts = {path: [entry.text for entry in entries] for path, entries in logs.items()}
    return await as_user(account, append_logs, texts, recovering)
