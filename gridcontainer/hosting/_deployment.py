"""One persistent service, through its stops, failures and restarts.

    starting -> running -> stopped      until it is started
                        -> deactivated  until it is activated, or called
                        -> failed       until its pause is over, which doubles while failures go on

Stopping a service is to it what a kill is to the whole container: its work is cancelled where it stands,
nothing is handed back, and a new object starts from the store. So there is one way to recover, not two.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gridcontainer.home import HomeError
from gridcontainer.hosting._observer import Observer
from gridcontainer.hosting._owners import Owner
from gridcontainer.hosting._service import Service
from gridcontainer.hosting._store import StoreFailed
from gridcontainer.messages.core import State
from gridcontainer.soap import Unavailable

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 300
RECOVERED_SECONDS = 600  # Running for this long makes the next failure a first one.
GRACE_SECONDS = 2
MAX_ERROR_CHARACTERS = 2000

WAKEABLE = (State.DEACTIVATED, State.STARTING)

log = logging.getLogger(__name__)


class Deployment:
    def __init__(self, container: "Container", name: str, cls: type[Service]) -> None:
        self._container, self.name, self.cls = container, name, cls
        self.owner = Owner(name)
        self.tables: set[str] = set()  # Those that its constructor reads, and a reload restarts it for.
        self.state, self.since = State.STOPPED, time.time()
        self.restarts = 0  # After failures.
        self.last_error: str | None = None
        self.retry_time: float | None = None
        self._pause = 0.0
        self._started: Service | None = None
        self._run_by: Owner | None = None
        self._turn = asyncio.Lock()

    def absence(self) -> Unavailable:
        if reason := self._container.store.read_only:
            return Unavailable(reason)
        remedy = {
            State.STOPPED: f"; `gridcontainer master start {self.name}` starts it",
            State.FAILED: "; `gridcontainer master list` says why, and when it will be tried again",
        }
        verb = "has" if self.state is State.FAILED else "is"
        return Unavailable(f"{self.name} {verb} {self.state.value}{remedy.get(self.state, '')}")

    def _enter(self, state: State) -> None:
        self.state, self.since, self.retry_time = state, time.time(), None
        self._container.deadlines.clear(self)

    # The steps, which the container takes for all services at once when it starts and stops

    def build(self) -> None:
        """Make the object that will run next."""
        container = self._container
        self.let_go()
        self.owner = Owner(self.name)
        try:
            container.type_of(self.cls)
            with self.owner.acting(), container.settings.noting_tables() as self.tables:
                container.persistent[self.name] = self.cls(container, self.name)
        except BaseException:
            self.let_go()
            raise

    def let_go(self) -> None:
        self.owner.cancel()
        self._container.deadlines.clear_owned(self.owner)
        self._container.observers.clear_owned(self.owner)

    async def load(self) -> None:
        self._enter(State.STARTING)
        if self.owner.closed:
            self.build()
        self._started = self._container.persistent[self.name]
        with self.owner.acting():
            await self._started.start()
            # Another engine's service of this name has other tables, and must hear of it too.
            if news := self._container.restores.news_for(f"{self.name} {self._container.engine}"):
                self._started.restored(news)
        self._enter(State.RUNNING)

    def run(self) -> None:
        if self._container.store.read_only:
            return
        if self._run_by is not self.owner:  # A retry may have come before the last service had loaded.
            self._run_by = self.owner
            self.owner.spawn(self._run(self._container.persistent[self.name], self.owner))

    async def _run(self, service: Service, owner: Owner) -> None:
        async def recover(error: Exception) -> None:
            async with self._turn:
                if not owner.closed:
                    await self.fail(error)

        try:
            await service.run()
        except StoreFailed:
            raise  # The whole container starts again.
        except Exception as error:
            self._container.spawn(recover(error), shared=True)

    async def close(self) -> None:
        await self.owner.close()
        service, self._started = self._started, None
        try:
            with self.owner.acting():
                if service:
                    await service.stop()
        except Exception:  # The others, and the store, must still stop.
            log.exception("%s failed to stop", self.name)
        self.let_go()

    async def fail(self, error: Exception) -> None:
        recovered = self.state is State.RUNNING and time.time() - self.since >= RECOVERED_SECONDS
        doubled = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        self._pause = FIRST_PAUSE_SECONDS if recovered else doubled
        explained = isinstance(error, HomeError)  # It names its cause for people, and is no bug.
        cause = str(error) if explained else f"{type(error).__name__}: {error}"
        self.last_error = cause[:MAX_ERROR_CHARACTERS]
        log.error("%s failed: %s", self.name, self.last_error, exc_info=None if explained else error)
        await self._halt(State.FAILED)
        self.retry_time = time.time() + self._pause
        self._container.deadlines.set(
            self, self.retry_time, lambda: self._container.spawn(self._retry()), shared=True
        )

    async def _halt(self, state: State) -> None:
        container = self._container
        self._enter(state)
        await let_calls_finish([self])
        await self.close()
        container.lifetimes.forget_unstored(container.hosted_by(self.name))
        await container.store.committed()  # The next object reads what this one wrote.
        with contextlib.suppress(Exception):  # `load` tries again, and has someone to tell.
            self.build()

    async def _resume(self) -> None:
        container = self._container
        try:
            await self.load()
        except StoreFailed:
            raise
        except Exception as error:
            await self.fail(error)
            raise Unavailable(f"{self.name} failed to start: {error}") from error
        container.lifetimes.catch_up(container.hosted_by(self.name))
        self.run()
        container.observers.tell(Observer.resumed, container.persistent[self.name])

    # The moves, one at a time

    async def start(self) -> None:
        async with self._turn:
            if self.state is not State.RUNNING:
                await self._resume()

    async def wake(self) -> None:
        async with self._turn:
            if self.state is State.DEACTIVATED:
                await self._resume()

    async def _retry(self) -> None:
        async with self._turn:
            if self.state is State.FAILED:
                self.restarts += 1
                with contextlib.suppress(Unavailable):
                    await self._resume()

    async def stop(self) -> None:
        async with self._turn:
            if self.state is not State.STOPPED:
                await self._halt(State.STOPPED)

    async def deactivate(self) -> None:
        async with self._turn:
            if self.state is State.RUNNING:
                await self._halt(State.DEACTIVATED)
            elif self.state is not State.DEACTIVATED:
                raise self.absence()

    async def renew(self, cls: type[Service]) -> None:
        """Take up new code or settings. Calls that arrive meanwhile wait."""
        async with self._turn:
            self.cls = cls
            resting = self.state in (State.STOPPED, State.DEACTIVATED)
            await self._halt(self.state if resting else State.STARTING)
            if not resting:
                await self._resume()


async def let_calls_finish(deployments: Iterable[Deployment]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(GRACE_SECONDS):
            for deployment in list(deployments):
                if deployment._started:
                    await deployment._started.calls_finished()
