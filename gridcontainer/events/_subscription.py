import asyncio
import time
from typing import TYPE_CHECKING

from gridcontainer.events._courier import consumer_of, without_credentials
from gridcontainer.events._push import push_forever
from gridcontainer.events._reader import Reader
from gridcontainer.events._terms import Form, Terms
from gridcontainer.hosting import Pulse, Service, bounded_wait, operation, service_data
from gridcontainer.messages.core import ListedSubscription
from gridcontainer.messages.notification import PulledEvents, PullEvents
from gridcontainer.messages.ogsi import ServiceHasTerminated
from gridcontainer.queries import QueryFailed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import CORE, InvalidRequest, Unavailable

if TYPE_CHECKING:
    from gridcontainer.events._subscriptions import Subscriptions

MAX_PULL = 1000
_UNSAVED_PROGRESS = 1000  # Passing over events that were not for this consumer is safe to do again.


class Subscription(Service):
    """Terms and a cursor. What it has yet to deliver is in the event log, and takes no memory."""

    interface = CORE["Subscription"]

    def __init__(
        self,
        table: "Subscriptions",
        subscription_id: str,
        terms: Terms,
        cursor: int,
        paused: bool = False,
        final: int | None = None,
        offered: int = 0,
    ) -> None:
        super().__init__(table.container, f"Subscription/{subscription_id}")
        self.table, self.id, self.terms = table, subscription_id, terms
        self.cursor = self._saved_cursor = cursor
        self.is_paused = paused
        self.final = final  # No event for it will come after this one.
        self.offered = offered  # The number of the last message that had several published events in it.
        self.error: str | None = None
        self.reader = Reader(self)
        self._pusher: asyncio.Task[None] | None = None
        self._resumed = Pulse()
        self._pulls: set[asyncio.Timeout] = set()

    def deliver(self) -> None:
        """Start pushing, unless there is nowhere to push to or it is under way."""
        if self.terms.form is not Form.PULL and not self.is_paused and not self._pusher:
            self._pusher = self.container.spawn(push_forever(self), shared=True)

    def _stop_pushing(self) -> None:
        if self._pusher:
            self._pusher.cancel()
            self._pusher = None

    def _save(self) -> None:
        self._saved_cursor = self.cursor
        self.container.store.write(
            "UPDATE subscriptions SET cursor = ?, paused = ?, final = ?, offered = ? WHERE id = ?",
            (self.cursor, self.is_paused, self.final, self.offered, self.id),
        )

    def pause(self) -> None:
        self.is_paused = True
        self._stop_pushing()
        self._save()

    def resume(self) -> None:
        """This also cuts a back-off short."""
        if self.error:
            self._stop_pushing()
        self.is_paused = False
        self._save()
        self._resumed.fire()
        self.deliver()

    def finish(self, last_event: int) -> None:
        """End once the consumer has had the events up to this one."""
        self.final = last_event
        self._save()

    def is_finished(self, cursor: int) -> bool:
        return self.final is not None and cursor >= self.final

    def advance(self, sequence: int, *, acknowledged: bool) -> None:
        self.cursor = max(self.cursor, sequence)
        if self.cursor - self._saved_cursor >= (1 if acknowledged else _UNSAVED_PROGRESS):
            self._save()

    async def offer(self, sequence: int) -> None:
        """If the message grew before it was sent again, its new number would hide the repeats in it."""
        if sequence > self.offered:
            self.offered = sequence
            self._save()
        await self.container.store.committed()

    @property
    def awaits_news(self) -> bool:
        """One that follows some subjects is not woken by the others' events, so its cursor stays behind."""
        return bool(self.terms.families and self.reader.reads)

    def backlog(self) -> tuple[int, float]:
        """The producer's events that it has yet to deliver or pass over, and the age of the oldest."""
        if self.awaits_news:
            return 0, 0.0
        count, oldest = self.table.log.backlog(self.terms.source, self.cursor)
        return count, max(time.time() - oldest, 0) if oldest else 0.0

    def summary(self) -> ListedSubscription:
        terms = self.terms
        consumer = (
            None if terms.form is Form.PULL else without_credentials(consumer_of(terms).address.strip())
        )
        return ListedSubscription(
            self.path, terms.source, terms.owner, self.is_paused, *self.backlog(), consumer, self.error
        )

    def note_error(self, error: str | None) -> None:
        if error != self.error:
            self.error = error
            self.changed()

    async def destroy(self) -> None:
        self._stop_pushing()
        while self._pulls:
            self._pulls.pop().reschedule(0)
        self.table.remove(self)

    @operation(Level.READ)
    async def pull_events(self, request: PullEvents, caller: Caller) -> PulledEvents:
        if request.limit is not None and request.limit < 1:
            raise InvalidRequest("limit must be at least 1")
        after, limit = max(request.after or 0, self.terms.start), min(request.limit or MAX_PULL, MAX_PULL)
        if after > self.table.log.last:
            raise InvalidRequest(f"after is {after}, but the last event is {self.table.log.last}")
        if self.terms.form is Form.PULL:
            self.advance(after, acknowledged=True)
            if self.is_finished(after):
                await self.destroy()
                raise ServiceHasTerminated(f"{self.path} has delivered its last event, and has ended")
        until_destroyed = asyncio.timeout(None)
        try:
            async with until_destroyed:
                self._pulls.add(until_destroyed)
                return await self._pull(after, limit, bounded_wait(request.wait), caller)
        except TimeoutError:
            raise ServiceHasTerminated(f"{self.path} has ended") from None
        finally:
            self._pulls.discard(until_destroyed)

    async def _pull(self, after: int, limit: int, seconds: float, caller: Caller) -> PulledEvents:
        loop = asyncio.get_running_loop()
        deadline, backlog = loop.time() + seconds, self.table.log.last
        while await self._resumed.until(lambda: not self.is_paused, deadline - loop.time()):
            wait = 0 if self.is_finished(after) else max(deadline - loop.time(), 0)
            try:
                batch = await self.reader.read(after, limit, wait, caller)
            except QueryFailed as error:
                raise Unavailable(f"the filter could not be evaluated: {error}") from None
            if self.is_paused:
                continue
            after = batch.through
            if batch.messages or self.is_finished(after) or (not wait and after >= backlog):
                return PulledEvents(tuple(self.reader.wrap(caller, one) for one in batch.messages), after)
            await asyncio.sleep(0)
        return PulledEvents((), after)

    @service_data
    def producer(self, caller: Caller) -> str:
        return self.container.handle(self.terms.source)

    @service_data
    def paused(self, caller: Caller) -> bool:
        return self.is_paused

    @service_data
    def acknowledged_sequence(self, caller: Caller) -> int:
        return self.cursor

    @service_data
    def delivery_error(self, caller: Caller) -> str | None:
        return self.error
