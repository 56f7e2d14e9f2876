"""One request from its headers to its reply's last byte, as the listener and the shares know it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from aiohttp import hdrs, web

from gridcontainer.hosting import Metric, Turns
from gridcontainer.security import Caller
from gridcontainer.server._admission import Admission, Ticket
from gridcontainer.server._listener import Connection, Listener
from gridcontainer.web import is_rebound

_PIECE_BYTES = 2**18

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Visit(Ticket):
    __slots__ = ("connection", "turns")

    def __init__(self, admission: Admission, connection: Connection, turns: Turns) -> None:
        super().__init__(admission)
        self.connection = connection
        self.turns: Turns | None = turns

    def made_by(self, caller: Caller, turns: Turns | None) -> None:
        """Raises Overloaded."""
        self.claim(caller)
        self.turns = turns
        self.connection.claim(for_the_pool=caller.is_of_the_pool)

    async def wait_for_turn(self) -> None:
        if self.turns:
            await self.turns.begin()


current_visit: ContextVar[Visit] = ContextVar("visit")  # aiohttp gives each request a task of its own.


class Visits:
    def __init__(
        self, listener: Listener, admission: Admission, public_url: Callable[[], str | None]
    ) -> None:
        self._listener, self._admission, self._public_url = listener, admission, public_url
        self._strangers = Turns()

    async def attend(self, handler: _Handler, request: web.Request) -> web.StreamResponse:
        """Around the whole application, which costs less than its middleware would."""
        if (connection := self._listener.open.get(request.protocol)) is None:
            raise web.HTTPRequestTimeout  # It has gone, or been dropped, since it sent this.
        current_visit.set(visit := Visit(self._admission, connection, self._strangers))
        connection.begin(request.content)
        try:
            if is_rebound(request, self._public_url):
                raise web.HTTPMisdirectedRequest(
                    text="A browser must call this container localhost, or by its address, or as in"
                    " container.public_url.\n"
                )
            response = await handler(request)
            body = response.body if isinstance(response, web.Response) else None
            if isinstance(body, bytes) and len(body) > _PIECE_BYTES and request.method != hdrs.METH_HEAD:
                return await _sent_in_pieces(request, response, body, visit)
            return response
        finally:
            was_claimed = visit.caller is not None
            visit.give_back()
            if not was_claimed:  # Afterwards, since nobody is known to be a stranger before.
                await self._strangers.begin()
            connection.end()

    def metrics(self) -> list[Metric]:
        dropped = dict(self._listener.dropped)
        return [
            Metric("connections", "Open connections.", len(self._listener.open)),
            Metric("connections_dropped", "Those that the container cut.", dropped, ("cause",), "counter"),
            Metric("requests", "Users' requests under way, this one included.", self._admission.calls.total),
            Metric("message_bytes", "Memory set aside for users' messages.", self._admission.memory.total),
        ]


async def _sent_in_pieces(
    request: web.Request, response: web.StreamResponse, body: bytes, visit: Visit
) -> web.StreamResponse:
    """So that a reply counts against its reader for as long as it is unread."""
    visit.hold(len(body), refusable=False)
    stream = web.StreamResponse(status=response.status, headers=response.headers)
    stream.content_length = len(body)
    try:
        await stream.prepare(request)
        for start in range(0, len(body), _PIECE_BYTES):
            await stream.write(memoryview(body)[start : start + _PIECE_BYTES])
    except ConnectionError:
        stream.force_close()
    return stream
