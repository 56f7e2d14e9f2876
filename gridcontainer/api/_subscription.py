"""A service's notifications as an iterator. They are pulled, so no port has to be open here."""

import contextlib
import logging
import time
from typing import Self

from gridcontainer.api._awaiting import Facade, Feed, awaitable, on_thread
from gridcontainer.api._errors import public_errors
from gridcontainer.api._notifications import Interest, Notification, notification_of
from gridcontainer.api.remote import Remote
from gridcontainer.client import LONGEST_WAIT_SECONDS, Patience
from gridcontainer.messages import ogsi, wsa
from gridcontainer.messages.notification import PulledEvents, PullEvents
from gridcontainer.soap import CORE, OGSI, Fault

log = logging.getLogger("gridcontainer")


class Subscription:
    """Each notification once and in order, from `Proxy.subscribe`. It ends when its service does."""

    def __init__(
        self, source: Remote, interest: Interest, after: int | None, lease: float, patience: float
    ) -> None:
        self._source, self._interest, self._lease = source, interest, lease
        self._client = source.client
        self._patience = Patience(source.client, patience=patience, warn=log.warning)
        self._closed = False
        self._subscribe(after)
        self._after = self._client.service_data(self._name, CORE["acknowledgedSequence"])[0].decode(int)
        self._feed = Feed(self._fetch)

    def _subscribe(self, after: int | None) -> None:
        self._renewed = time.time()
        subscription, its_time = self._interest.subscribe(self._source, wsa.ANONYMOUS, after, self._lease)
        self._name, self._skew = subscription.name, its_time - self._renewed

    @public_errors()
    def _fetch(self, wait: float = LONGEST_WAIT_SECONDS) -> list[Notification] | None:
        pulled = self._patience.polling(self._pull, min(wait, self._lease / 3))
        if pulled is None:
            return None
        batch = [notification_of(self._source.description, message) for message in pulled.messages]
        self._after = pulled.sequence
        return batch

    def _pull(self, wait: float) -> PulledEvents | None:
        if self._closed:
            return None
        now = time.time()
        try:
            if now - self._renewed > self._lease / 3:
                self._client.call(self._name, ogsi.RequestTerminationAfter(now + self._skew + self._lease))
                self._renewed = now
            return self._client.call(self._name, PullEvents(self._after, wait))
        except ogsi.NoReferencesAvailable:
            if self._closed or not self._source_lives(lapsed=now - self._renewed > self._lease):
                return None
        self._subscribe(self._after)  # Its lease ran out. The container tells of any gap that this left.
        return PulledEvents((), self._after)

    def _source_lives(self, *, lapsed: bool) -> bool:
        try:
            self._client.service_data(self._source.name, OGSI["gridServiceHandle"])
        except ogsi.NoReferencesAvailable:
            if lapsed:  # Its last events went unread, which must not pass for a clean end.
                raise
            return False
        return True

    def pull(self, wait: float = 0) -> list[Notification]:
        """The next batch, which is empty if none comes within `wait` seconds."""
        self._wait_for_batch(wait)
        return self._feed.drain()

    def _wait_for_batch(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        while True:
            self._feed.fill(lambda: self._fetch(max(deadline - time.monotonic(), 0)))
            if self._feed.ready or self._feed.ended or time.monotonic() >= deadline:
                return

    def close(self) -> None:
        """End the subscription. If the container is away, its lease does that."""
        if not self._closed:
            self._closed = True
            with contextlib.suppress(Fault):
                self._client.call(self._name, ogsi.Destroy())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Notification:
        return next(self._feed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSubscription(Facade[Subscription]):
    """A `Subscription` for `async for` and `async with`."""

    close = awaitable(Subscription.close)

    async def pull(self, wait: float = 0) -> list[Notification]:
        """The next batch, which is empty if none comes within `wait` seconds. Cancelling it loses none."""
        await on_thread(lambda: self._blocking._wait_for_batch(wait))
        return self._blocking._feed.drain()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Notification:
        return await anext(self._blocking._feed)
