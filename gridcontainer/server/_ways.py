"""An HTTP exchange with another container, and the plain way to have one: by dialling it."""

import asyncio
import contextlib
import math
import socket
import ssl
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from typing import NamedTuple, Protocol

import aiohttp
from aiohttp import hdrs
from yarl import URL

from gridcontainer.hosting import Container
from gridcontainer.soap import SAFE_TO_RETRY, Fault, LimitExceeded, Unavailable

PIECE_BYTES = 2**17

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 60
_ANSWER_HEADERS = (
    *(hdrs.CONTENT_TYPE, hdrs.CONTENT_LENGTH, hdrs.CONTENT_RANGE, hdrs.ACCEPT_RANGES, hdrs.RETRY_AFTER),
    "Repr-Digest",
    SAFE_TO_RETRY,
)

Body = bytes | AsyncIterable[bytes]  # A large one is passed on piece by piece, and never held whole.


class Call(NamedTuple):
    method: str
    target: str  # The path and the query, quoted.
    headers: Mapping[str, str]
    body: Body = b""


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: Body


class Way(Protocol):
    def send(self, call: Call) -> contextlib.AbstractAsyncContextManager[Answer]:
        """Raises Unavailable, within a bounded time, if the other side is gone or silent."""


async def body_of(content: aiohttp.StreamReader, length: int | None) -> Body:
    is_small = length is not None and length <= PIECE_BYTES
    return await content.read() if is_small else content.iter_chunked(PIECE_BYTES)


async def whole(body: Body, limit: int) -> bytes:
    if isinstance(body, bytes):
        return body
    data = bytearray()
    async for piece in body:
        if len(data) + len(piece) > limit:
            raise LimitExceeded(f"the answer is past the limit of {limit:,} bytes")
        data += piece
    return bytes(data)


def answer_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {str(name): str(headers[name]) for name in _ANSWER_HEADERS if name in headers}


class InFlight:
    """Exchanges that may each take any time, and are all given up when the other side falls silent."""

    def __init__(self) -> None:
        self._limits: set[asyncio.Timeout] = set()
        self._why = ""

    def __bool__(self) -> bool:
        return bool(self._limits)

    @contextlib.asynccontextmanager
    async def one_more(self) -> AsyncIterator[None]:
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._limits.add(limit)
                yield
        except TimeoutError:
            if limit.expired():
                raise Unavailable(self._why) from None
            raise
        finally:
            self._limits.discard(limit)

    def abandon(self, why: str) -> None:
        self._why = why
        for limit in self._limits:
            if not limit.expired():
                limit.reschedule(0)


class Line:
    """HTTP to one address.

    A long poll and a frozen peer look alike, so while calls are waiting and nothing is heard, the line asks
    a question that is answered at once. It is open once the peer is known to answer, and to know this side.
    """

    def __init__(
        self,
        container: Container,
        session: aiohttp.ClientSession,
        url: str,
        tls: Callable[[], ssl.SSLContext | None],
        silence: Callable[[], float],
        credential: Mapping[str, str] | None = None,
    ) -> None:
        self.url, self.is_open, self._credential = url, False, credential or {}
        self._container, self._session, self._tls, self._silence = container, session, tls, silence
        self._in_flight = InFlight()
        self._heard = self._probed = -math.inf
        self._pause = _FIRST_PAUSE_SECONDS
        self._watcher: asyncio.Task[None] | None = None
        self._prober: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def send(self, call: Call) -> AsyncIterator[Answer]:
        async with self._in_flight.one_more():
            if self._watcher is None or self._watcher.done():
                self._watcher = self._container.spawn(self._watch(), shared=True)
            async with self._exchange(call) as answer:
                yield answer

    @contextlib.asynccontextmanager
    async def _exchange(self, call: Call) -> AsyncIterator[Answer]:
        try:
            async with self._session.request(
                call.method,
                URL(self.url + call.target, encoded=True),
                data=call.body or None,
                headers={**call.headers, **self._credential},
                ssl=self._tls() or True,
                allow_redirects=False,
            ) as reply:
                self._heard = time.monotonic()
                body = await body_of(reply.content, reply.content_length)
                yield Answer(reply.status, answer_headers(reply.headers), body)
        except aiohttp.ClientError as error:
            self.is_open = False
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
            raise Unavailable(f"{self.url} did not answer: {cause}") from None

    def try_to_open(self, *, urgently: bool) -> None:
        """In the background. While there is another way, failures make the tries ever rarer."""
        due = self._probed + (_FIRST_PAUSE_SECONDS if urgently else self._pause)
        if (self._prober is None or self._prober.done()) and time.monotonic() >= due:
            self._prober = self._container.spawn(self._probe(), shared=True)

    async def _probe(self) -> None:
        # It takes a credential, so the answer also shows whether the other side knows this one.
        self.is_open = await self._status_of("/services") == 200
        self._probed = time.monotonic()
        self._pause = _FIRST_PAUSE_SECONDS if self.is_open else min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self._container.peers.changed.fire()

    async def _watch(self) -> None:
        while self._in_flight:
            since = time.monotonic()
            await asyncio.sleep(self._silence() / 6)
            if self._in_flight and self._heard < since and await self._status_of("/healthz") is None:
                self.is_open = False
                self._in_flight.abandon(f"{self.url} is silent")

    async def _status_of(self, target: str) -> int | None:
        with contextlib.suppress(Fault, TimeoutError):
            async with asyncio.timeout(self._silence() * 2 / 3):
                async with self._exchange(Call(hdrs.METH_GET, target, {})) as answer:
                    return answer.status
        return None


def open_session(silence: float) -> aiohttp.ClientSession:
    def connection(address: aiohttp.AddrInfoType) -> socket.socket:
        """A peer that has rebooted answers new connections, and only TCP can tell that an old one is dead."""
        made = socket.socket(*address[:3])
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"):
            if hasattr(socket, name):
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), math.ceil(silence / 3))
        return made

    return aiohttp.ClientSession(
        # No cap on connections: long polls would fill any, and starve the calls that end them.
        connector=aiohttp.TCPConnector(limit=0, socket_factory=connection),
        # So that a length bounds what is read. No container compresses its answers.
        auto_decompress=False,
        skip_auto_headers=(hdrs.ACCEPT_ENCODING,),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None),
    )
