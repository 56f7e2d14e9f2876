"""A container behind a listener: it opens it, reloads it, reopens it after a failed commit and stops it."""

import asyncio
import contextlib
import fcntl
import logging
import os
import socket
import ssl
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import IO, TYPE_CHECKING, TypeVar

from aiohttp import web

from gridcontainer import logs
from gridcontainer.home import Address, Home, HomeError
from gridcontainer.hosting import (
    NO_ROOM,
    Container,
    Disk,
    Peer,
    Port,
    StoreDamaged,
    StoreFailed,
    StoreUnwritable,
)
from gridcontainer.messages.core import Reloaded, SettingList
from gridcontainer.ports import ADAPTERS
from gridcontainer.security import Caller, Certificates
from gridcontainer.server._admission import Admission, OverloadSettings
from gridcontainer.server._catalogue import ALWAYS_DEPLOYED, Catalogue
from gridcontainer.server._exchange import check_signature_settings
from gridcontainer.server._gate import Gate
from gridcontainer.server._linking import Links
from gridcontainer.server._listener import Listener
from gridcontainer.server._network import Network
from gridcontainer.server._reload import Reloader
from gridcontainer.server._routes import Routes
from gridcontainer.server._settings import ContainerSettings, wants_tls
from gridcontainer.server._visits import Visits
from gridcontainer.soap import Request, Unavailable
from gridinput import limits

if TYPE_CHECKING:
    from gridcontainer.server._tls import ServerTls

T = TypeVar("T")

_RETRY_SECONDS = 1
_STEADY_SECONDS = 5  # A store that fails again within this is not reopened for writing at once.
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}

log = logging.getLogger(__name__)


class Server:
    always_deployed: tuple[str, ...] = ALWAYS_DEPLOYED

    def __init__(self, home: Home, catalogue: Catalogue, listener: socket.socket, *, temporary: bool) -> None:
        self._home, self._listener, self._temporary = home, listener, temporary
        self._reloader = Reloader(home, catalogue, self.current)
        self.certificates = Certificates(home, lambda: self._reloader.catalogue.settings)
        self._overload_settings()
        self._disk = Disk(home)
        if self._disk.is_exhausted:
            self._disk.spend_reserve()
        self._token = home.ensure_token()
        host, port = listener.getsockname()[:2]
        self._tls: ServerTls | None = None
        self._pinned: ssl.SSLContext | None = None
        if wants_tls(home, catalogue.settings):
            self._secure()
        self.url = self._url(_LOOPBACK_FOR.get(host, host), port)
        self._container: Container | None = None
        self._absence = "the container is starting"
        self._published: IO[str] | None = None
        self._stop_requested = asyncio.Event()
        self._keep_work = asyncio.Event()

    def _secure(self) -> None:
        from gridcontainer.security.dialling import pinning
        from gridcontainer.server._tls import ServerTls

        def renewed() -> None:
            if self._published and not self._published.closed:
                self._publish()

        tls = self._tls = ServerTls(self.certificates, renewed)
        self._pinned = pinning(lambda: tls.fingerprint)

    def _url(self, host: str, port: int) -> str:
        return f"{'https' if self._tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    @property
    def named_url(self) -> str:
        host, port = self._listener.getsockname()[:2]
        names = self._tls.host_names if self._tls else []
        return self._url(names[0], port) if names and host not in names else self.url

    @property
    def stopping(self) -> bool:
        return self._stop_requested.is_set()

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
        if not self._reloader.catalogue.own_settings.force_soap:
            return None
        return self._network.port(self._network.container.id, path)

    def peer_port(
        self, container_id: str, path: str, caller: Caller | None = None, through: Peer | None = None
    ) -> Port:
        return self._network.port(container_id, path, caller, through)

    async def dial(self, url: str, request: Request[T]) -> T:
        return await self._network.dial(url, request)

    async def reload(self) -> Reloaded:
        before, done = limits.changed(), await self._reloader.reload()
        if limits.changed() != before:
            self._publish()  # For the commands that read files themselves.
        logs.apply(self._reloader.catalogue.settings.table("log", logs.LogSettings))
        self.current().peers.read_flocks()
        self._current_links().dial_all()
        return done

    async def list_settings(self) -> SettingList:
        now = logs.defaults()
        self._reloader.catalogue.settings.worked_out |= {
            "container.port": self._listener.getsockname()[1],
            "log.level": now.level,
            "log.format": now.format,
        }
        return await self._reloader.list_settings()

    def waits_for_use(self, name: str) -> str | None:
        entry = self._reloader.catalogue.waiting.get(name)
        return entry.name if entry else None

    async def deploy_waiting(self, name: str) -> None:
        await self._reloader.deploy_waiting(name)

    def _own_settings(self) -> ContainerSettings:
        return self._reloader.catalogue.own_settings

    def _overload_settings(self) -> OverloadSettings:
        return self._reloader.catalogue.settings.table("overload", OverloadSettings)

    def _current_links(self) -> Links:
        self.current()
        return self._links

    def current(self) -> Container:
        if self._container is None:
            raise Unavailable(self._absence)
        return self._container

    def _publish(self) -> None:
        previous, fingerprint = self._published, self._tls.fingerprint if self._tls else ""
        address = Address(self.url, os.getpid(), self._temporary, fingerprint, limits.changed())
        self._published = self._home.publish(address)
        if previous:
            previous.close()

    async def run(self, ready: Callable[[str], None]) -> None:
        listener = Listener(self._listener, self._tls, self._overload_settings)
        visits = Visits(listener, Admission(self._overload_settings), lambda: self._own_settings().public_url)
        routes = Routes(self._own_settings, self.current, self._current_links, visits)
        runner = web.AppRunner(
            routes.application(), access_log=None, shutdown_timeout=1, auto_decompress=False
        )
        await runner.setup()
        assert runner.server
        runner.server.request_handler = partial(visits.attend, runner.server.request_handler)
        listener.start(runner.server)
        try:
            await self._open_somehow()
            self._publish()
            log.info("up at %s", self.url)
            if self._temporary:
                self._stop_after_last_user()
            ready(self.named_url)
            await self._supervise()
        except StoreDamaged as error:
            log.error("%s", message := f"{error}. It is left as it is. {self._home.how_to_restore()}")
            raise HomeError(message) from None
        finally:
            await self._close("the container is stopping")
            if self._published:
                self._published.close()
            listener.stop()
            await runner.cleanup()
        log.info("stopped")

    async def _open_somehow(self) -> None:
        """For reading only, if the disk takes no writes."""
        try:
            await self._open()
        except (StoreFailed, StoreUnwritable, OSError) as error:
            if isinstance(error, OSError) and error.errno not in NO_ROOM:
                raise
            self._disk.spend_reserve()
            await self._open_for_reading(str(error))

    async def _open_for_reading(self, failure: str) -> None:
        reason = f"{self._disk.lack() or failure}, so the container only answers questions until it can write"
        try:
            await self._open(reason)
        except StoreFailed:
            raise HomeError(failure) from None
        log.error("%s", reason)

    async def _open(self, read_only: str | None = None) -> None:
        catalogue = self._reloader.catalogue
        container = Container(
            self._home, catalogue.settings, catalogue.contracts(), ADAPTERS, self, self._disk, read_only
        )
        async with contextlib.AsyncExitStack() as opened:
            opened.push_async_callback(container.stop)
            self._network = Network(container, self._token, self._pinned)
            opened.push_async_callback(self._network.session.close)
            container.attach_adapters()
            container.shared(Gate)
            for name, cls in catalogue.classes.items():
                container.deployments.add(name, cls)
            check_signature_settings(container)
            catalogue.settings.refuse_unread_tables()
            await container.start()
            opened.pop_all()
        self._container, self._links = container, Links(self._network, self._listener.getsockname()[0])
        self._links.dial_all()
        self._reloader.watch_if_wanted()
        for name in catalogue.waiting:  # Stored instances must be listed, and their subscribers told.
            if container.lifetimes.paths_of([name]):
                container.spawn(container.deploy_for(name), shared=True)

    async def _close(self, why: str) -> None:
        container, self._container, self._absence = self._container, None, why
        if container:
            await container.stop()
            await self._network.session.close()

    async def _supervise(self) -> None:
        """Recovery from a failed commit is a restart: there is no second path to get wrong."""
        failed_at = time.monotonic() - _STEADY_SECONDS
        while not self._stop_requested.is_set():
            store = self._container.store if self._container else None
            if store and not store.read_only:
                await _first(self._stop_requested.wait, store.failed.wait)
            else:
                await _first(self._stop_requested.wait, lambda: asyncio.sleep(_RETRY_SECONDS))
            if store and (failure := store.failure):
                log.error("%s; reloading from the last commit", failure)
                again, failed_at = time.monotonic() - failed_at < _STEADY_SECONDS, time.monotonic()
                self._disk.spend_reserve()
                await self._reopen(failure, read_only=again)
            elif self._stop_requested.is_set():
                break
            elif not store or (not self._disk.is_exhausted and await store.takes_writes()):
                await self._reopen("the container is reloading", read_only=False)
        if self._container and not self._keep_work.is_set():
            await _first(self._container.drain, self._keep_work.wait, self._container.store.failed.wait)

    async def _reopen(self, why: str, *, read_only: bool) -> None:
        await self._close(why)
        try:
            await (self._open_for_reading(why) if read_only else self._open_somehow())
        except StoreDamaged:
            raise
        except (Unavailable, HomeError, OSError) as error:
            self._absence = str(error)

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
