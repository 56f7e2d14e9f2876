"""Open transactions. They are in memory, and a restart aborts them.

Each stands on one of the Scheduler's, which gives its cluster ids and limits their number.
"""

import asyncio
import contextlib
import secrets
import shutil
import time
import uuid
import weakref
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from gridcondor.birdbath._drafts import Draft
from gridcondor.common.ownership import user_named
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import UnknownTransaction, WrongState
from gridcondor.spool import Spool
from gridcontainer.hosting import Container, Port, Quota
from gridcontainer.security import Caller
from gridcontainer.soap import Fault

LONGEST_SECONDS = 86_400
_CALL_SECONDS = 3600  # The Scheduler's lease is longer by this, so that it cannot end under a slow call.

Key = tuple[str, int]  # The owner, and the id.


@dataclass(eq=False)
class Transaction:
    key: Key
    scheduler: Port  # As its owner.
    scheduler_id: str
    duration: int
    draft: Draft


def granted(duration: int) -> int:
    return min(max(duration, 1), LONGEST_SECONDS)


class Transactions:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._folder = container.home.path / "birdbath"
        self._open: dict[Key, Transaction] = {}
        self._turns: weakref.WeakValueDictionary[Key | str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def clear_folder(self) -> None:
        if self._folder.exists():
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def begin(self, caller: Caller, duration: int, is_used: Callable[[Key], bool]) -> Transaction:
        scheduler = self._container.port_as(caller, "Scheduler")
        begun = await scheduler.call(messages.BeginTransaction(granted(granted(duration) + _CALL_SECONDS)))
        # At random, so that an id from before a restart does not name a later transaction.
        while (key := (caller.name, 1 + secrets.randbelow(2**31 - 1))) in self._open or is_used(key):
            pass
        draft = Draft(caller.name, self._folder / uuid.uuid4().hex)
        self._open[key] = Transaction(key, scheduler, begun.transaction_id, granted(duration), draft)
        self._wind(key)
        return self._open[key]

    @contextlib.asynccontextmanager
    async def room_for(self, caller: Caller, size: int) -> AsyncIterator[None]:
        """Around declaring a file. It goes to the spool at the commit, and takes room before that."""
        content = self._container.shared(Spool).of(
            user_named(caller.name), Quota.of(self._container.settings, caller)
        )
        async with self._turns.setdefault(caller.name, asyncio.Lock()):
            drafts = (one.draft for (owner, _), one in self._open.items() if owner == caller.name)
            async with content.charged(0, later=size + sum(draft.declared_bytes for draft in drafts)):
                yield

    @contextlib.asynccontextmanager
    async def turn(self, key: Key) -> AsyncIterator[None]:
        """Calls in one transaction go one at a time, and its duration counts from the end of each."""
        async with self._turns.setdefault(key, asyncio.Lock()):
            if key in self._open:
                self._container.deadlines.clear(self._open[key])
            try:
                yield
            finally:
                self._wind(key)

    def _wind(self, key: Key) -> None:
        if transaction := self._open.get(key):
            expiry = time.time() + transaction.duration
            self._container.deadlines.set(transaction, expiry, lambda: self._expire(transaction))

    def _expire(self, transaction: Transaction) -> None:
        async def let_go() -> None:
            with contextlib.suppress(Fault):  # Its lease ends by itself.
                await transaction.scheduler.call(messages.AbortTransaction(transaction.scheduler_id))

        self.forget(transaction.key)
        self._container.spawn(let_go())

    def has_cluster(self, cluster: int) -> bool:
        return any(cluster in one.draft.clusters for one in self._open.values())

    def find(self, key: Key) -> Transaction:
        if key not in self._open:
            raise UnknownTransaction(
                f"{key[0]} has no open transaction {key[1]}: it was committed or aborted,"
                " its duration ran out, or the container restarted"
            )
        return self._open[key]

    async def renewed(self, key: Key, scheduler: Port) -> Transaction:
        transaction = self.find(key)
        lease = granted(transaction.duration + _CALL_SECONDS)
        try:
            await scheduler.call(messages.ExtendTransaction(transaction.scheduler_id, lease))
        except (UnknownTransaction, WrongState):
            self.forget(key)
        return self.find(key)

    def forget(self, key: Key) -> None:
        if transaction := self._open.pop(key, None):
            self._container.deadlines.clear(transaction)
            if (folder := transaction.draft.folder).exists():
                self._container.spawn(asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True))
