"""One request from its headers to its reply's last byte, as the listener and the shares know it."""

from contextvars import ContextVar

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gridcontainer.hosting import Metric, Turns
from gridcontainer.security import Caller
from gridcontainer.server._admission import Admission, Ticket
from gridcontainer.server._listener import Connection, Listener

_PIECE_BYTES = 2**18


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
    def __init__(self, listener: Listener, admission: Admission) -> None:
        self._listener, self._admission = listener, admission
        self._strangers = Turns()

    @web.middleware
    async def attend(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (connection := self._listener.open.get(request.protocol)) is None:
            raise web.HTTPRequestTimeout  # It has gone, or been dropped, since it sent this.
        current_visit.set(visit := Visit(self._admission, connection, self._strangers))
        connection.begin(request.content)
        try:
            return await _sent_if_large(request, await handler(request), visit)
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


async def _sent_if_large(
    request: web.Request, response: web.StreamResponse, visit: Visit
) -> web.StreamResponse:
    """In pieces, so that a reply counts against its reader for as long as it is unread."""
    body = response.body if isinstance(response, web.Response) else None
    if not isinstance(body, bytes) or len(body) <= _PIECE_BYTES or request.method == hdrs.METH_HEAD:
        return response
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
