"""A Scheduler of one user's own. Its tables, spool and logs have its prefix, and go when it does."""

import asyncio
import contextlib
import shutil
from typing import Any

from gridcondor.common.private import PrivateFactory
from gridcondor.engines import Order, Verb
from gridcondor.engines.events import tell_without_queue
from gridcondor.messages.common import CONDOR, WrongState
from gridcondor.policy import Policy
from gridcondor.scheduler._embedded import Scheduler
from gridcondor.scheduler._history import history_settings
from gridcontainer.hosting import Container, Operation, Owner, Restoration
from gridcontainer.messages.ogsi import ServiceHasTerminated
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Unavailable

_FOR_SHADOWS = (
    "checkUploads",
    "uploadChunk",
    "requestWorkers",
    "dismissWorker",
    "sendLetter",
    "receiveLetters",
)
_ADDING_JOBS = ("submit", "beginTransaction", "commitTransaction")


class PrivateScheduler(Scheduler):
    def __init__(self, factory: "SchedulerFactory", instance_id: str) -> None:
        path = f"PrivateScheduler/{instance_id}"
        self._work = Owner(path)
        with self._work.acting():
            super().__init__(factory.container, path, prefix=f"private_{instance_id}_")
        self.factory = self._factory = factory
        self._ending: asyncio.Task[None] | None = None

    def authorize(self, operation: Operation, caller: Caller) -> None:
        if operation.contract.name in _FOR_SHADOWS and Level.DAEMON in caller.levels:
            return
        super().authorize(operation, caller)
        if operation.level in (Level.READ, Level.WRITE):
            self._factory.require_creator(self, operation, caller)

    async def perform(self, operation: Operation, request: object, caller: Caller) -> Any:
        if operation.contract.interface != self.interface:
            return await super().perform(operation, request, caller)
        if self._ending and operation.contract.name in _ADDING_JOBS:
            raise WrongState(f"{self.path} is being destroyed")
        try:  # As its own work, so that no call outlasts its tables.
            return await self._work.spawn(super().perform(operation, request, caller), awaited=True)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            fault = ServiceHasTerminated if self._ending else Unavailable
            raise fault(f"{self.path} has stopped") from None

    async def start(self) -> None:
        self.container.lifetimes.outlive(self.path)  # Past its time, it must still hear from Shadows.
        with self._work.acting():
            await super().start()

    def begin_work(self) -> None:
        self._work.spawn(self._engine.run())
        self._work.spawn(self._pruner.run())

    def restored(self, restoration: Restoration) -> None:
        with self._work.acting():
            super().restored(restoration)

    async def stop(self) -> None:
        await self._work.close()
        self.container.deadlines.clear_owned(self._work)
        self.container.observers.clear_owned(self._work)

    async def destroy(self) -> None:
        if self._ending is None:
            self._factory.doom(self)
            self._ending = self.container.spawn(self._clean_up())
        await asyncio.shield(self._ending)

    async def _clean_up(self) -> None:
        engine, store = self._engine, self.container.store
        while engine.counts.total():  # A commit that was under way may add some.
            await engine.act(
                Order(Verb.REMOVE, (), None, "its scheduler was destroyed"), self.container.own_caller
            )
            await engine.emptied(1)
        await engine.events.settled()
        await engine.withdraw()
        await self.stop()
        await store.committed()
        await self._spool.erase()
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, engine.files.logs)
        ours = (f"{self._prefix}*",)
        for (table,) in store.read(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?", ours
        ):
            store.write(f"DROP TABLE {table}")
        store.write("DELETE FROM formats WHERE part GLOB ?", ours)
        engine.events.forget_cursor()
        tell_without_queue(self.container, self.path)
        self._factory.unlist(self)


class SchedulerFactory(PrivateFactory[PrivateScheduler]):
    interface = CONDOR["SchedulerFactory"]
    creates = PrivateScheduler
    on_any_engine = False
    _running = False

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        Policy.of(container)  # Its Schedulers obey the site's rules, so it restarts when those change.
        history_settings(container)

    async def _bring_up(self, instance_id: str) -> PrivateScheduler:
        scheduler = PrivateScheduler(self, instance_id)
        await scheduler.start()
        if self._running:
            scheduler.begin_work()
        return scheduler

    def restored(self, restoration: Restoration) -> None:
        for scheduler in self.instances.values():
            scheduler.restored(restoration)

    def _recall(self, path: str) -> None:
        tell_without_queue(self.container, path)

    async def run(self) -> None:
        self._running = True
        for scheduler in self.instances.values():
            scheduler.begin_work()
        await super().run()

    async def drain(self) -> None:
        await asyncio.gather(*(scheduler.drain() for scheduler in self.instances.values()))

    async def stop(self) -> None:
        await asyncio.gather(*(scheduler.stop() for scheduler in self.instances.values()))
