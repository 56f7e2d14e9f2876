"""A link: the WebSocket that a member keeps open to its head, over mutual TLS.

It tells each side that the other is alive, and it carries the head's HTTP exchanges to a member that cannot
be dialled. Exchanges are numbered and interleaved. Each frame is a kind, that number, and a payload:

    HEAD    JSON: a call's method, target and headers, or an answer's status and headers
    PIECE   part of the body that follows a HEAD
    LAST    its last part, which may be empty
    MORE    the receiver has passed one PIECE on, so there is room for another
    CANCEL  the exchange is given up, for the reason in the payload
    NOTICE  JSON, outside any exchange: who is in the pool

A body has only a few pieces under way, so a file of any size passes in bounded memory, and holds up neither
other exchanges nor the pings.
"""

import asyncio
import contextlib
import json
import logging
import struct
from collections.abc import AsyncIterator, Callable
from enum import IntEnum
from itertools import count
from typing import Any

from aiohttp import ClientWebSocketResponse, WSMsgType, web

from gridcontainer.server._ways import PIECE_BYTES, Answer, Body, Call, InFlight, Way, answer_headers
from gridcontainer.soap import Fault, LimitExceeded, Unavailable

PROTOCOL = "gridcontainer.link.1"

_WINDOW_PIECES = 8
_MAX_EXCHANGES = 20_000
_PREFIX = struct.Struct("!BQ")

log = logging.getLogger(__name__)

Socket = web.WebSocketResponse | ClientWebSocketResponse
Notice = dict[str, Any]


class _Kind(IntEnum):
    HEAD = 1
    PIECE = 2
    LAST = 3
    MORE = 4
    CANCEL = 5
    NOTICE = 6


class _Exchange:
    def __init__(self, number: int) -> None:
        self.number = number
        self.inbox: asyncio.Queue[tuple[_Kind, bytes]] = asyncio.Queue()
        self.room = asyncio.Semaphore(_WINDOW_PIECES)
        self.server: asyncio.Task[None] | None = None

    async def take(self) -> tuple[_Kind, bytes]:
        kind, payload = await self.inbox.get()
        if kind is _Kind.CANCEL:
            raise Unavailable(payload.decode(errors="replace"))
        return kind, payload


class Link:
    def __init__(self, socket: Socket, name: str, take_notice: Callable[[Notice], None]) -> None:
        self._socket, self._name, self._take_notice = socket, name, take_notice
        self._exchanges: dict[int, _Exchange] = {}
        self._numbers = count(1)
        self._in_flight = InFlight()
        self._is_lost = False

    async def run(self, onward: Way | None = None) -> None:
        """Until the link breaks. A member passes the calls that come in `onward`; a head takes none."""
        try:
            async for message in self._socket:
                if message.type is not WSMsgType.BINARY:
                    break
                kind, number = _PREFIX.unpack_from(message.data)
                self._receive(_Kind(kind), number, message.data[_PREFIX.size :], onward)
        except ConnectionError:  # It went before its ping could be answered.
            pass
        except (ValueError, TypeError, LookupError, RecursionError, struct.error) as error:
            log.warning("%s broke the link's protocol: %r", self._name, error)
        finally:
            self._is_lost = True
            self._in_flight.abandon(f"the link with {self._name} is lost")
            for exchange in self._exchanges.values():
                if exchange.server:
                    exchange.server.cancel()

    def _receive(self, kind: _Kind, number: int, payload: bytes, onward: Way | None) -> None:
        if kind is _Kind.NOTICE:
            self._take_notice(json.loads(payload))
            return
        if len(payload) > PIECE_BYTES:
            raise ValueError(f"a frame of more than {PIECE_BYTES:,} bytes")
        if kind is _Kind.HEAD and onward and number not in self._exchanges:
            if len(self._exchanges) >= _MAX_EXCHANGES:
                raise ValueError(f"more than {_MAX_EXCHANGES:,} exchanges at once")
            opened = self._exchanges[number] = _Exchange(number)
            opened.server = asyncio.create_task(self._serve(opened, onward))
            opened.server.add_done_callback(lambda _: self._exchanges.pop(number))
        if (exchange := self._exchanges.get(number)) is None:
            return  # This side has finished with it.
        if kind is _Kind.MORE:
            exchange.room.release()
        elif kind is _Kind.CANCEL and exchange.server:
            exchange.server.cancel()
        elif exchange.inbox.qsize() > _WINDOW_PIECES + 2:
            raise ValueError("more pieces than there is room for")
        else:
            exchange.inbox.put_nowait((kind, payload))

    async def tell(self, notice: Notice) -> None:
        await self._write(_Kind.NOTICE, 0, json.dumps(notice).encode())

    @contextlib.asynccontextmanager
    async def send(self, call: Call) -> AsyncIterator[Answer]:
        if self._is_lost:  # Its socket may be open still, and nothing would read the answer.
            raise Unavailable(f"the link with {self._name} is lost")
        exchange = _Exchange(next(self._numbers))

        async def ask() -> None:
            try:
                await self._write_message(exchange, [call.method, call.target, dict(call.headers)], call.body)
            except Exception as error:
                exchange.inbox.put_nowait((_Kind.CANCEL, f"{self._name} was not reached: {error}".encode()))

        self._exchanges[exchange.number] = exchange
        asking = asyncio.create_task(ask())  # A refusal may come before the body has gone.
        body: Body | None = None
        try:
            async with self._in_flight.one_more():
                head, body = await self._read_message(exchange)
                yield _answer(head, body)
        finally:
            asking.cancel()
            del self._exchanges[exchange.number]
            if not isinstance(body, bytes):
                await self._cancel(exchange, "the caller has left")

    async def _serve(self, exchange: _Exchange, onward: Way) -> None:
        try:
            async with onward.send(_call(*await self._read_message(exchange))) as answer:
                await self._write_message(exchange, [answer.status, dict(answer.headers)], answer.body)
        except (Fault, ValueError, TypeError) as error:
            await self._cancel(exchange, str(error))

    async def _cancel(self, exchange: _Exchange, why: str) -> None:
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(0):  # It is queued at once. A stuck link need not be waited for.
                await self._write(_Kind.CANCEL, exchange.number, why[:1000].encode(errors="replace"))

    async def _write_message(self, exchange: _Exchange, head: list[Any], body: Body) -> None:
        if len(text := json.dumps(head).encode()) > PIECE_BYTES:
            raise LimitExceeded(f"the headers are past the limit of {PIECE_BYTES:,} bytes")
        await self._write(_Kind.HEAD, exchange.number, text)
        if not isinstance(body, bytes) or len(body) > PIECE_BYTES:
            async for piece in _pieces(body):
                await exchange.room.acquire()
                await self._write(_Kind.PIECE, exchange.number, piece)
            body = b""
        await self._write(_Kind.LAST, exchange.number, body)

    async def _read_message(self, exchange: _Exchange) -> tuple[Any, Body]:
        async def rest(kind: _Kind, piece: bytes) -> AsyncIterator[bytes]:
            while kind is _Kind.PIECE:
                yield piece
                await self._write(_Kind.MORE, exchange.number)
                kind, piece = await exchange.take()
            if piece:
                yield piece

        (_, head), (kind, first) = await exchange.take(), await exchange.take()
        try:
            return json.loads(head), first if kind is _Kind.LAST else rest(kind, first)
        except (ValueError, RecursionError):
            raise Unavailable(f"{self._name} broke the link's protocol") from None

    async def _write(self, kind: _Kind, number: int, payload: bytes = b"") -> None:
        try:
            await self._socket.send_bytes(_PREFIX.pack(kind, number) + payload)
        except (OSError, RuntimeError):
            raise Unavailable(f"the link with {self._name} is lost") from None


def _call(head: Any, body: Body) -> Call:
    match head:
        case [str(method), str(target), dict(headers)]:
            return Call(method, target, headers, body)
    raise Unavailable("the call broke the link's protocol")


def _answer(head: Any, body: Body) -> Answer:
    match head:
        case [int(status), dict(headers)] if 200 <= status < 600:
            return Answer(status, answer_headers(headers), body)
    raise Unavailable("the answer broke the link's protocol")


async def _pieces(body: Body) -> AsyncIterator[bytes]:
    if isinstance(body, bytes):
        for start in range(0, len(body), PIECE_BYTES):
            yield body[start : start + PIECE_BYTES]
    else:
        async for piece in body:
            yield piece
