import asyncio
import contextlib
import fcntl
import logging
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from typing import IO
from urllib.parse import urlsplit

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError

from gridcontainer import plugins
from gridcontainer.home import Address, AlreadyUp, Home, HomeError, try_lock
from gridcontainer.hosting import Container, Port, Service
from gridcontainer.ports import ADAPTERS
from gridcontainer.server._routes import Routes
from gridcontainer.server._settings import ContainerSettings
from gridcontainer.server._soap_port import SoapPort, open_session
from gridcontainer.settings import Settings
from gridcontainer.soap import Unavailable
from gridcontainer.soap.contracts import ContractError, Contracts

_LOCK_WAIT_SECONDS = 60
_ALWAYS_DEPLOYED = ("Master", "Registry", "HandleResolver")

log = logging.getLogger(__name__)


def serve(home: Home, settings: Settings, *, temporary: bool, ready: Callable[[str], None]) -> None:
    """Run a container until it is told to stop. A temporary one also stops when its last user leaves."""
    own_settings = settings.table("container", ContainerSettings)
    classes = _service_classes(own_settings.services)
    home.create()
    _lift_descriptor_limit()
    logging.getLogger("aiohttp.server").addFilter(_is_our_failure)
    try:
        with _take_lock(home), _listen(home, own_settings) as listener:
            os.chdir("/")  # Hold no one's folder in use.
            uvloop.run(_Server(home, settings, own_settings, classes, listener, temporary).run(ready))
    except (ContractError, OSError) as error:
        raise HomeError(f"the container cannot run: {error}") from error


def _is_our_failure(record: logging.LogRecord) -> bool:
    """Broken HTTP is the client's failure, and it has been told. Anyone could fill the log with it."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


def _service_classes(chosen: list[str] | None) -> dict[str, type[Service]]:
    installed = plugins.installed("services")
    classes = {}
    for name in dict.fromkeys((*_ALWAYS_DEPLOYED, *(sorted(installed) if chosen is None else chosen))):
        try:
            classes[name] = installed[name].load()
        except Exception as error:
            raise HomeError(
                f"the service {name} cannot be loaded ({error!r}); leave it out with container.services"
            ) from error
    return classes


def _lift_descriptor_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536) if hard > 0 else 65536, hard))


def _take_lock(home: Home) -> IO[str]:
    lock = home.container_lock()
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while not try_lock(lock, fcntl.LOCK_EX):
        # Its holder is up, or else is starting or stopping, which settles soon.
        if address := home.address():
            raise AlreadyUp(f"a container is already up in {home.path}, at {address.url}")
        if time.monotonic() > deadline:
            raise HomeError(f"another process holds {lock.name} and does not answer")
        time.sleep(0.02)
    return lock


def _listen(home: Home, settings: ContainerSettings) -> socket.socket:
    def bind(port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
        return socket.create_server((settings.address, port), family=family, backlog=1024)

    if settings.port is None and (previous := home.address(stale_too=True)):
        with contextlib.suppress(OSError, ValueError):
            return bind(urlsplit(previous.url).port or 0)
    try:
        return bind(settings.port or 0)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise HomeError(f"cannot listen on {settings.host} port {settings.port or 0}: {cause}") from None


class _Server:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        own_settings: ContainerSettings,
        classes: dict[str, type[Service]],
        listener: socket.socket,
        temporary: bool,
    ) -> None:
        self._home, self._settings, self._own_settings = home, settings, own_settings
        self._classes, self._listener, self._temporary = classes, listener, temporary
        self._contracts = Contracts(cls.contracts for cls in classes.values() if cls.contracts)
        self._token = home.ensure_token()
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._container: Container | None = None
        self._absence = "the container is starting"
        self._published: IO[str] | None = None
        self._stop_requested = asyncio.Event()
        self._keep_work = asyncio.Event()

    def shut_down(self, *, keep_work: bool) -> None:
        if keep_work:
            self._keep_work.set()
        self._stop_requested.set()

    def stay_up(self) -> None:
        if self._stop_requested.is_set():
            raise Unavailable("the container is stopping")
        self._temporary = False
        self._publish()

    def soap_port(self, path: str) -> Port | None:
        return (
            SoapPort(self._session, f"{self.url}/services/{path}") if self._own_settings.force_soap else None
        )

    def _current(self) -> Container:
        if self._container is None:
            raise Unavailable(self._absence)
        return self._container

    def _publish(self) -> None:
        previous = self._published
        self._published = self._home.publish(Address(self.url, os.getpid(), self._temporary))
        if previous:
            previous.close()

    async def run(self, ready: Callable[[str], None]) -> None:
        under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
        for number in (signal.SIGTERM, signal.SIGINT, *(() if under_nohup else (signal.SIGHUP,))):
            # A second signal stops waiting for work to be handed back.
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: self.shut_down(keep_work=self._stop_requested.is_set())
            )
        routes = Routes(self._own_settings, self._token, self._current)
        runner = web.AppRunner(routes.application(), access_log=None, shutdown_timeout=1)
        await runner.setup()
        async with open_session(self._token) as self._session:
            try:
                await web.SockSite(runner, self._listener, backlog=1024).start()
                await self._open()
                self._publish()
                log.info("up at %s", self.url)
                if self._temporary:
                    self._stop_after_last_user()
                ready(self.url)
                await self._supervise()
            finally:
                await self._close("the container is stopping")
                if self._published:
                    self._published.close()
                await runner.cleanup()
        log.info("stopped")

    async def _open(self) -> None:
        container = Container(self._home, self._settings, self._contracts, ADAPTERS, self)
        try:
            container.attach_adapters()
            for name, cls in self._classes.items():
                container.deploy(name, cls)
            self._settings.refuse_unread_tables()
            await container.start()
        except BaseException:
            await container.stop()
            raise
        self._container = container

    async def _close(self, why: str) -> None:
        container, self._container, self._absence = self._container, None, why
        if container:
            await container.stop()

    async def _supervise(self) -> None:
        """Recovery from a failed commit is a restart: there is no second path to get wrong."""
        while not self._stop_requested.is_set():
            if self._container:
                await _first(self._stop_requested.wait, self._container.store.failed.wait)
                if failure := self._container.store.failure:
                    log.error("%s; reloading from the last commit", failure)
                    await self._close(failure)
                continue
            await _first(self._stop_requested.wait, lambda: asyncio.sleep(1))
            try:
                await self._open()
            except (Unavailable, HomeError, OSError) as error:
                self._absence = str(error)
        if self._container and not self._keep_work.is_set():
            await _first(self._container.drain, self._keep_work.wait, self._container.store.failed.wait)

    def _stop_after_last_user(self) -> None:
        loop, lock = asyncio.get_running_loop(), self._home.users_lock()

        def unused() -> None:
            if self._temporary:
                # The lock stays held, so a newcomer waits for this process to end and starts another.
                self._users_lock = lock
                self.shut_down(keep_work=True)
            else:
                lock.close()

        def wait() -> None:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(unused)

        threading.Thread(target=wait, daemon=True).start()


async def _first(*waits: Callable[[], Awaitable[object]]) -> None:
    tasks = [asyncio.ensure_future(wait()) for wait in waits]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
