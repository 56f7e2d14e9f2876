"""Appending to users' logs, each as the account that it belongs to."""

import asyncio
import errno
from collections.abc import Callable

from gridcondor.transfer import OWN_ACCOUNT, Account, TransferError, WorkerFailed, append_logs, as_user
from gridcontainer.hosting import Container

_WAIT_SECONDS = 3  # Enough to start a worker.
_MOST_BEHIND = 1000  # Batches, for one account.

Texts = dict[str, list[str]]  # The entries for each path.
Complaint = Callable[[str, TransferError], None]


class UserLogs:
    """Everyone's answers wait for the logs, and a user can stall their own workers. So an account that
    falls behind is no longer waited for: its entries follow in order, unless the container stops first."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._writing: dict[Account, list[asyncio.Task[WorkerFailed | None]]] = {}

    async def append(self, batches: dict[Account, tuple[Texts, Complaint]], recovering: bool) -> None:
        punctual = []
        for account, (texts, complain) in batches.items():
            if account == OWN_ACCOUNT:
                continue
            if len(line := self._writing.setdefault(account, [])) >= _MOST_BEHIND:
                _fail(texts, complain, "it has fallen too far behind")
                continue
            line.append(self._container.spawn(self._write(account, line[-1:], texts, complain, recovering)))
            if len(line) == 1:
                punctual += line
        if own := batches.get(OWN_ACCOUNT):
            await _append(OWN_ACCOUNT, *own, recovering)
        if punctual:
            await asyncio.wait(punctual, timeout=_WAIT_SECONDS)

    async def _write(
        self,
        account: Account,
        earlier: list[asyncio.Task[WorkerFailed | None]],
        texts: Texts,
        complain: Complaint,
        recovering: bool,
    ) -> WorkerFailed | None:
        try:
            if earlier and (failure := await earlier[0]):
                raise failure  # Rather than have each batch in the line wait as long.
            await _append(account, texts, complain, recovering)
        except WorkerFailed as fault:
            _fail(texts, complain, fault.description)
            return fault
        finally:
            del self._writing[account][0]
            if not self._writing[account]:
                del self._writing[account]
        return None


async def _append(account: Account, texts: Texts, complain: Complaint, recovering: bool) -> None:
    for path, problem in (await as_user(account, append_logs, texts, recovering)).items():
        if path in texts:
            complain(path, problem)


def _fail(texts: Texts, complain: Complaint, cause: str) -> None:
    for path in texts:
        complain(path, TransferError(f"cannot write the log {path}: {cause}", errno.EIO))
