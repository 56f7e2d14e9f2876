"""Pushing one subscription's messages: in order, in batches, and again until they are acknowledged."""

import asyncio
import logging
import random
import time
from typing import TYPE_CHECKING

from gridcontainer.events._courier import ConsumerEnded, NotDelivered
from gridcontainer.events._terms import Form
from gridcontainer.hosting import StoreFailed, steady_time, wall_time
from gridcontainer.queries import QueryFailed
from gridcontainer.soap import Fault

if TYPE_CHECKING:
    from gridcontainer.events._subscription import Subscription

MAX_BATCH = 500
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 30
_RETRY_SPACING_SECONDS = 0.005

log = logging.getLogger(__name__)


async def push_forever(subscription: "Subscription") -> None:
    # Batches grow as they succeed, so a dead consumer costs one message a try.
    pusher, limit, delay = _Pusher(subscription), 1, _FIRST_RETRY_SECONDS
    while not subscription.is_finished(subscription.cursor):
        try:
            await pusher.push(limit)
        except ConsumerEnded:
            break
        except StoreFailed:
            raise
        except Exception as error:
            if not isinstance(error, NotDelivered | QueryFailed | Fault) and not subscription.error:
                log.exception("%s cannot be delivered", subscription.path)
            subscription.note_error(str(error))
        else:
            limit, delay = min(limit * 4, MAX_BATCH), _FIRST_RETRY_SECONDS
            await asyncio.sleep(0)
            continue
        # Outside the handler, whose traceback holds the batch.
        await subscription.container.deadlines.sleep_until(time.time() + delay * random.uniform(0.5, 1))
        if delay > _FIRST_RETRY_SECONDS:  # However many are dead, they take a small share of the processor.
            async with subscription.table.retry_turn:
                await asyncio.sleep(_RETRY_SPACING_SECONDS)
        limit, delay = 1, min(delay * 2, _LONGEST_RETRY_SECONDS)
    await subscription.destroy()


class _Pusher:
    def __init__(self, subscription: "Subscription") -> None:
        self._subscription, self._container, self._terms = (
            subscription,
            subscription.container,
            subscription.terms,
        )
        self._last_sent = steady_time()
        # After a restart, the last message may have gone a moment ago.
        self._not_before = self._last_sent + (
            self._terms.min_interval if subscription.cursor != self._terms.start else 0
        )

    def _remind(self) -> None:
        self._last_sent = steady_time()
        self._subscription.table.recorder.remind(self._terms.source, self._subscription.id)

    async def push(self, limit: int) -> None:
        subscription, terms, deadlines = self._subscription, self._terms, self._container.deadlines
        await deadlines.sleep_until(wall_time(self._not_before))
        caller = subscription.reader.subscriber
        if terms.max_interval and not subscription.error:
            deadlines.set(self, wall_time(self._last_sent + terms.max_interval), self._remind)
        try:
            batch = await subscription.reader.read(subscription.cursor, limit, None, caller)
        finally:
            deadlines.clear(self)
        subscription.advance(batch.passed_over, acknowledged=False)
        size = MAX_BATCH if terms.form is Form.NOTIFY else 1
        for first in range(0, len(batch.messages), size):
            messages = batch.messages[first : first + size]
            if terms.min_interval and not set(terms.names) <= set(terms.watches):
                await subscription.offer(messages[-1].sequence)
            await subscription.table.courier.send(subscription, messages, caller)
            subscription.advance(messages[-1].sequence, acknowledged=True)
            self._last_sent = steady_time()
            self._not_before = self._last_sent + terms.min_interval
            if terms.names and batch.after_loss:
                self._remind()  # A sink has no other way to learn the values that it missed.
        subscription.advance(batch.through, acknowledged=False)
        subscription.note_error(None)
