"""Accepting connections, and dropping those that only take up room.

aiohttp speaks HTTP on each, but would keep any number, and wait on a silent one for ever.
"""

import asyncio
import contextlib
import fcntl
import heapq
import socket
import ssl
import sys
import termios
from collections import Counter
from collections.abc import Callable, Iterator
from typing import cast

from aiohttp import StreamReader, web

from gridcontainer.server._admission import OverloadSettings

_ACCEPTS_PER_ROUND = 64
_LEAST_PROGRESS_BYTES = 1024
_UNCLAIMED_BYTES = 64 * 2**20  # Held for all requests whose senders are not known yet.
_SMALL_BYTES = 2**14
_SETTLING_SECONDS = 0.05  # In which a burst of good requests shows its credentials.


class Connection(asyncio.Protocol):
    """Passes everything on to aiohttp, and notes on the way whom the container is waiting for."""

    def __init__(self, listener: "Listener", accepted: socket.socket, http: web.RequestHandler) -> None:
        self._listener, self._socket, self.http = listener, accepted, http
        self._transport: asyncio.Transport | None = None
        self._body: StreamReader | None = None  # Of the last request.
        self._in_call = self._is_claimed = self._is_blocked = False
        self._progress = self._unsent = 0
        self._long_poll: asyncio.Task[object] | None = None
        self._waited = 0.0  # Added up look by look: time in which this process stood still is nobody's fault.
        self.is_duplex = False  # A WebSocket, which has its own heartbeat and limits.
        self.unclaimed = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._progress += len(data)
        # A body is its sender's to account for, or else is being thrown away after a refusal.
        if not (self._has_open_body() and (self._is_claimed or not self._in_call)) and not self.is_duplex:
            self._listener.count_unclaimed(self, len(data))
        self.http.data_received(data)

    def eof_received(self) -> None:
        self.http.eof_received()

    def pause_writing(self) -> None:
        self._is_blocked = True
        self.http.pause_writing()

    def resume_writing(self) -> None:
        self._is_blocked, self._waited = False, 0
        self.http.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._listener.forget(self)
        self.http.connection_lost(error)
        if self._long_poll:
            self._long_poll.cancel()

    def begin(self, body: StreamReader) -> None:
        self._body, self._in_call, self._waited = body, True, 0

    def claim(self, *, for_the_pool: bool) -> None:
        self._is_claimed = True
        self._listener.count_unclaimed(self, -self.unclaimed)
        self._listener.spare(self, for_good=for_the_pool)

    def end(self) -> None:
        if self._is_claimed:
            self._listener.offer(self)
        self._in_call = self._is_claimed = self.is_duplex = False
        self._waited = 0
        if self.unclaimed:
            self._listener.count_unclaimed(self, -self.unclaimed)

    @contextlib.contextmanager
    def long_poll(self) -> Iterator[None]:
        """It ends if the client leaves, which must not cut any other call short."""
        if self.http not in self._listener.open:
            raise asyncio.CancelledError
        self._long_poll = asyncio.current_task()
        try:
            yield
        finally:
            self._long_poll = None

    def _has_open_body(self) -> bool:
        return self._body is not None and not self._body.is_eof()

    def _has_read_on(self) -> bool:
        """Since the last look. On a slow link, the megabytes that the kernel holds take minutes to drain."""
        unsent = self._transport.get_write_buffer_size() if self._transport else 0
        with contextlib.suppress(OSError, ValueError):  # Only Linux tells.
            unsent += int.from_bytes(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
        before, self._unsent = self._unsent, unsent
        return unsent != before

    def fault(self, seconds: float, patience: float) -> str:
        """Why it has kept the container waiting for too long, if it has. The last look was `seconds` ago."""
        if self._is_blocked:
            cause = "" if self.is_duplex or self._has_read_on() else "reply_not_read"
        elif not self._in_call:
            cause = "slow_headers" if self._body is None or self.unclaimed else ""
        elif self._has_open_body() and self._transport and self._transport.is_reading():
            cause = "slow_body" if self._progress < _LEAST_PROGRESS_BYTES else ""
        else:
            cause = ""
        if cause:
            self._waited += seconds
        else:
            self._waited = self._progress = 0
        return cause if self._waited > patience else ""

    def abort(self) -> None:
        if self._transport:
            self._transport.abort()
        else:  # The loop has yet to hand one over, as during a TLS handshake.
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


class Listener:
    def __init__(
        self, listening: socket.socket, tls: ssl.SSLContext | None, settings: Callable[[], OverloadSettings]
    ) -> None:
        self._socket, self._tls, self._settings = listening, tls, settings
        self.open: dict[web.RequestHandler, Connection] = {}
        self.dropped: Counter[tuple[str]] = Counter()  # By cause.
        self._counted: set[Connection] = set()  # All but those of the pool's own containers.
        self._expendable: dict[Connection, None] = {}  # In no user's call, the longest so first.
        self._unclaimed = 0
        self._handshakes: set[asyncio.Task[None]] = set()
        self._timers: dict[Callable[[], None], asyncio.TimerHandle] = {}

    def start(self, http: web.Server) -> None:
        self._http, self._loop = http, asyncio.get_running_loop()
        self._socket.setblocking(False)
        self._listen()

    def stop(self) -> None:
        """aiohttp ends the connections that it has been given."""
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()
        for timer in self._timers.values():
            timer.cancel()
        for handshake in self._handshakes:
            handshake.cancel()

    def _listen(self) -> None:
        self._loop.add_reader(self._socket.fileno(), self._accept)

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        def act() -> None:
            del self._timers[action]
            action()

        if action not in self._timers:
            self._timers[action] = self._loop.call_later(seconds, act)

    def _accept(self) -> None:
        most = self._settings().connections
        # Never so many that one would be dropped for a later one before it could be heard.
        for _ in range(min(_ACCEPTS_PER_ROUND, most // 64 or 1)):
            try:
                accepted, _address = self._socket.accept()
            except (BlockingIOError, ConnectionError):
                return
            except OSError:  # Out of descriptors or memory. The kernel keeps the newcomer waiting.
                self._make_room(len(self._counted) - _ACCEPTS_PER_ROUND)
                self._loop.remove_reader(self._socket.fileno())
                self._later(_SETTLING_SECONDS, self._listen)
                return
            self._make_room(most - 1)
            connection = Connection(self, accepted, self._http())
            self.open[connection.http] = connection
            self._counted.add(connection)
            self.offer(connection)
            self._handshakes.add(handshake := self._loop.create_task(self._greet(connection, accepted)))
            handshake.add_done_callback(self._handshakes.discard)
            self._later(self._seconds_between_looks(), self._drop_slow_ones)

    async def _greet(self, connection: Connection, accepted: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: connection, accepted, ssl=self._tls)
        except OSError:  # It left, or does not speak TLS.
            self.forget(connection)

    def _make_room(self, most: int) -> None:
        while len(self._counted) > most and self._expendable:
            self._drop(next(iter(self._expendable)), "room_needed")

    def _seconds_between_looks(self) -> float:
        return min(self._settings().patience / 4, 1)

    def _drop_slow_ones(self) -> None:
        seconds, patience = self._seconds_between_looks(), self._settings().patience
        for connection in list(self.open.values()):
            if cause := connection.fault(seconds, patience):
                self._drop(connection, cause)
        if self.open:
            self._later(self._seconds_between_looks(), self._drop_slow_ones)

    def _drop_bulky_ones(self) -> None:
        while self._unclaimed > _UNCLAIMED_BYTES:
            for connection in heapq.nlargest(64, self.open.values(), key=lambda one: one.unclaimed):
                if self._unclaimed > _UNCLAIMED_BYTES:
                    self._drop(connection, "memory_needed")

    def _drop(self, connection: Connection, cause: str) -> None:
        self.dropped[cause,] += 1
        self.forget(connection)
        connection.abort()

    # For the connections

    def count_unclaimed(self, connection: Connection, size: int) -> None:
        if connection.http in self.open:
            connection.unclaimed += size
            self._unclaimed += size
            if size > 0 and self._unclaimed > 2 * _UNCLAIMED_BYTES and connection.unclaimed > _SMALL_BYTES:
                self._drop(connection, "memory_needed")
            elif self._unclaimed > _UNCLAIMED_BYTES:
                self._later(_SETTLING_SECONDS, self._drop_bulky_ones)

    def offer(self, connection: Connection) -> None:
        if connection in self._counted:
            self._expendable[connection] = None

    def spare(self, connection: Connection, *, for_good: bool) -> None:
        self._expendable.pop(connection, None)
        if for_good:
            self._counted.discard(connection)

    def forget(self, connection: Connection) -> None:
        self.count_unclaimed(connection, -connection.unclaimed)
        self.spare(connection, for_good=True)
        self.open.pop(connection.http, None)
