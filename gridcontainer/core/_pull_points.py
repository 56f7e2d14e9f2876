"""Pull points: durable queues of notifications, for clients that cannot be called."""

import asyncio
import uuid
from collections.abc import Sequence

from gridcontainer.hosting import FOREVER, Container, Factory, Service, operation, service_data, sliced
from gridcontainer.messages import ogsi, wsn
from gridcontainer.security import Caller, Level
from gridcontainer.soap import CORE, LimitExceeded, Unavailable, decode, encode, parse_xml

MAX_PULL_POINTS = 10_000
MAX_MESSAGES = 10_000
MAX_CHARACTERS = 64 * 2**20
_REPLY_CHARACTERS = 8 * 2**20

_SCHEMA = [
    """
    CREATE TABLE pull_points (id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE pull_point_messages (
        place INTEGER PRIMARY KEY,
        pull_point TEXT NOT NULL,
        size INTEGER NOT NULL,
        message TEXT NOT NULL
    );
    CREATE INDEX messages_by_pull_point ON pull_point_messages (pull_point, place, size)
    """
]


class PullPoint(Service):
    interface = CORE["PullPoint"]

    def __init__(self, factory: "PullPointFactory", point_id: str, count: int = 0, size: int = 0) -> None:
        super().__init__(factory.container, f"PullPoint/{point_id}", factory)
        self._id, self._points, self._store = point_id, factory.points, factory.container.store
        self._count, self._size = count, size
        self._taking = asyncio.Lock()  # Reads see committed rows, so each waits for the deletion before it.

    def _keep(self, messages: Sequence[wsn.NotificationMessage]) -> None:
        texts = [encode(message) for message in messages]
        size = sum(map(len, texts))
        limits = f"{MAX_MESSAGES:,} messages or {MAX_CHARACTERS:,} characters"
        if len(texts) > MAX_MESSAGES or size > MAX_CHARACTERS:
            raise LimitExceeded(f"a pull point holds no more than {limits}")
        if self._count + len(texts) > MAX_MESSAGES or self._size + size > MAX_CHARACTERS:
            raise Unavailable(f"{self.path} is full, at {limits}")  # The producer tries again.
        self._store.write_many(
            "INSERT INTO pull_point_messages VALUES (NULL, ?, ?, ?)",
            ((self._id, len(text), text) for text in texts),
        )
        self._count, self._size = self._count + len(texts), self._size + size

    @operation(Level.WRITE)
    async def notify(self, request: wsn.Notify, caller: Caller) -> None:
        self._keep(request.notification_messages)

    @operation(Level.WRITE)
    async def deliver_notification(self, request: ogsi.DeliverNotification, caller: Caller) -> None:
        self._keep([wsn.NotificationMessage(None, None, None, wsn.Payload(request.message.value))])

    @operation(Level.WRITE)
    async def get_messages(self, request: wsn.GetMessages, caller: Caller) -> wsn.Messages:
        most = MAX_MESSAGES if request.maximum_number is None else min(request.maximum_number, MAX_MESSAGES)
        if most < 0:
            raise wsn.UnableToGetMessages("MaximumNumber is negative")
        async with self._taking:
            await self._store.committed()
            last = taken = 0
            for place, size in self._store.read(
                "SELECT place, size FROM pull_point_messages WHERE pull_point = ? ORDER BY place LIMIT ?",
                (self._id, most),
            ):
                last, taken = place, taken + size
                if taken >= _REPLY_CHARACTERS:
                    break
            oldest = "FROM pull_point_messages WHERE pull_point = ? AND place <= ?"
            rows = self._store.read(f"SELECT message {oldest} ORDER BY place", (self._id, last))
            messages = [
                decode(parse_xml(text.encode()), wsn.NotificationMessage) async for (text,) in sliced(rows)
            ]
            if messages:
                self._store.write(f"DELETE {oldest}", (self._id, last))
                self._count, self._size = self._count - len(messages), self._size - taken
        return wsn.Messages(tuple(messages))

    @operation(Level.WRITE)
    async def destroy_pull_point(self, request: wsn.DestroyPullPoint, caller: Caller) -> ogsi.Done:
        await self.destroy()
        return ogsi.Done()

    async def destroy(self) -> None:
        if self._points.pop(self._id, None):
            self._store.write("DELETE FROM pull_point_messages WHERE pull_point = ?", (self._id,))
            self._store.write("DELETE FROM pull_points WHERE id = ?", (self._id,))
            self.container.ended(self)

    @service_data
    def message_count(self, caller: Caller) -> int:
        return self._count


class PullPointFactory(Factory):
    interface = CORE["PullPointFactory"]
    creates = PullPoint

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        container.store.migrate("pull points", _SCHEMA)
        self.points: dict[str, PullPoint] = {}
        container.host(PullPoint, self.points)

    async def start(self) -> None:
        for point_id, count, size in self.container.store.read(
            "SELECT id, count(place), coalesce(sum(size), 0)"
            " FROM pull_points LEFT JOIN pull_point_messages ON pull_point = id GROUP BY id"
        ):
            self.points[point_id] = PullPoint(self, point_id, count, size)

    async def create(self, parameters: object, caller: Caller) -> Service:
        if (free := MAX_PULL_POINTS - len(self.points)) <= 0:
            raise LimitExceeded(f"the container is at its limit of {MAX_PULL_POINTS:,} pull points")
        self.container.ownership.check_room(caller, "PullPoint", free=free)
        point_id = uuid.uuid4().hex
        self.container.store.write("INSERT INTO pull_points VALUES (?)", (point_id,))
        point = self.points[point_id] = PullPoint(self, point_id)
        self.container.grant(point, FOREVER)
        self.container.began(point, caller)
        return point

    @operation(Level.WRITE)
    async def create_pull_point(self, request: wsn.CreatePullPoint, caller: Caller) -> wsn.PullPointCreated:
        try:
            return wsn.PullPointCreated(self.container.endpoint(await self.create(None, caller), caller))
        except LimitExceeded as refusal:
            raise wsn.UnableToCreatePullPoint(refusal.description) from None
