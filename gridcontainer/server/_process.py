"""A container as a process of its own: the home's lock, the listener and signals."""

import asyncio
import contextlib
import gc
import logging
import os
import resource
import signal
import socket
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError

from gridcontainer import logs
from gridcontainer.home import Home, HomeError
from gridcontainer.limits import set_own_limits
from gridcontainer.server._admission import most_descriptors
from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._root import give_up_root, wanted_account
from gridcontainer.server._server import Server
from gridcontainer.server._settings import ContainerSettings, limits_of, wants_tls
from gridcontainer.server._sources import Sources
from gridcontainer.settings import Settings
from gridcontainer.soap.contracts import ContractError


def serve(home: Home, settings: Settings, *, temporary: bool, ready: Callable[[str], None]) -> None:
    """Run a container until it is told to stop. A temporary one also stops when its last user leaves."""
    logs.apply(settings.table("log", logs.LogSettings))
    set_own_limits(limits_of(settings))
    home.refuse_if_half_restored()
    account = wanted_account(home, settings)
    # Other people's services are never imported by a root that is about to be given up.
    catalogue = None if account else Catalogue.read(home, settings, Sources())
    own_settings = settings.table("container", ContainerSettings)
    wants_tls(home, settings)
    home.create()
    _lift_descriptor_limit()
    logging.getLogger("aiohttp.server").addFilter(_is_our_failure)
    try:
        with home.take_lock(), listen(home, own_settings) as listener:
            home.refuse_if_half_restored()  # One may have failed while this waited for the lock.
            helpers = give_up_root(home, settings, account) if account else {}
            catalogue = catalogue or Catalogue.read(home, settings, Sources())
            os.chdir("/")  # Hold no one's folder in use.
            gc.freeze()  # The modules stay, and a large request is many objects but little garbage.
            gc.set_threshold(20_000, 1, 40)  # The middle generation is kept small, or a pass holds up calls.
            uvloop.run(_run(Server(home, catalogue, listener, temporary=temporary), helpers, ready))
    except (ContractError, OSError) as error:
        raise HomeError(f"the container cannot run: {error}") from error


async def _run(server: Server, helpers: dict[str, socket.socket], ready: Callable[[str], None]) -> None:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *(() if under_nohup else (signal.SIGHUP,))):
        # A second signal stops waiting for work to be handed back.
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: server.shut_down(keep_work=server.stopping)
        )
    asyncio.get_running_loop().set_exception_handler(_log_unless_abandoned)
    lost: list[str] = []

    def lose(name: str) -> None:
        asyncio.get_running_loop().remove_reader(helpers[name].fileno())
        lost.append(name)
        server.shut_down(keep_work=True)

    for name, line in helpers.items():
        asyncio.get_running_loop().add_reader(line.fileno(), lose, name)
    await server.run(ready)
    if lost:
        raise HomeError(f"the {lost[0]} has died, and only root can start another; start the container again")


def _log_unless_abandoned(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop reports a handshake that fails after its caller has given up."""
    if type(context.get("future")) is not asyncio.Future or not isinstance(
        context.get("exception"), ssl.SSLError
    ):
        loop.default_exception_handler(context)


def _is_our_failure(record: logging.LogRecord) -> bool:
    """Broken HTTP is the client's failure, and it has been told. Anyone could fill the log with it."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


def _lift_descriptor_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors(), hard))


def listen(home: Home, settings: ContainerSettings) -> socket.socket:
    def bind(port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
        return socket.create_server((settings.address, port), family=family, backlog=1024)

    if settings.port is None and (previous := home.address(stale_too=True)):
        with contextlib.suppress(OSError, ValueError):
            return bind(urlsplit(previous.url).port or 0)
    try:
        return bind(settings.port or 0)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "the name is unknown"
        raise HomeError(f"cannot listen on {settings.host} port {settings.port or 0}: {cause}") from None
