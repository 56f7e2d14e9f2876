"""A subscription's view of the event log: the events that pass its filters, as messages."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gridcontainer.events._log import GAP, Event, gap
from gridcontainer.events._payloads import Payloads, topics_of_event, written
from gridcontainer.events._recorder import REMINDER
from gridcontainer.events._terms import Form, QuerySource
from gridcontainer.events._topics import ANY_CHANGE, spell_topic
from gridcontainer.hosting import Topic, sliced
from gridcontainer.messages import wsn
from gridcontainer.messages.notification import SEQUENCE, Gap
from gridcontainer.messages.ogsi import NoReferencesAvailable, NoSuchServiceStarted, ServiceDataValues
from gridcontainer.queries import Query, compile_query
from gridcontainer.security import Caller, Identity
from gridcontainer.soap import AnyElement, LimitExceeded, Unavailable, element_name
from gridinput.limits import already_accepted

if TYPE_CHECKING:
    from gridcontainer.events._subscription import Subscription

_BATCH_CHARACTERS = 2**20  # A batch ends with the message that takes it past this.
_EVENTS_PER_INTERVAL = 2000


class Message(NamedTuple):
    sequence: int
    topic: Topic | None
    payload: AnyElement

    @property
    def is_gap(self) -> bool:
        return self.payload.name == element_name(Gap)


class Batch(NamedTuple):
    messages: list[Message]
    passed_over: int  # Nothing up to here is in a message.
    through: int  # Nothing else up to here is for this subscriber.
    after_loss: bool = False  # It is the news that events are missing from the log.


class Reader:
    reads = 0  # Of the log, that are under way.

    def __init__(self, subscription: "Subscription") -> None:
        self._subscription, self._container, self._terms = (
            subscription,
            subscription.container,
            subscription.terms,
        )
        self._payloads = self._container.shared(Payloads)

    @property
    def subscriber(self) -> Caller:
        """By today's rules, so it raises NotAuthorized for one who has since been shut out."""
        terms = self._terms
        user, client = (terms.portal, terms.owner) if terms.portal else (terms.owner, None)
        caller = self._container.guard.rules().caller(
            self._identity, user, terms.base_url, on_behalf_of=client
        )
        if terms.source_access:
            terms.source_access.require(caller, terms.source)
        return caller

    @cached_property
    def _identity(self) -> Identity:
        return Identity.restore(self._terms.identity)

    @cached_property
    def _content_filters(self) -> list[Query]:
        return self._compile(self._terms.content)

    @cached_property
    def _property_filters(self) -> list[Query]:
        return self._compile(self._terms.properties)

    def _compile(self, sources: tuple[QuerySource, ...]) -> list[Query]:
        with already_accepted():
            return [compile_query(self._container, *source) for source in sources]

    async def read(self, after: int, limit: int, wait: float | None, caller: Caller) -> Batch:
        """It holds no message if the events that were read are not for this subscriber."""
        events, through = await self._events(after, limit, wait)
        if events and events[0].topic == GAP:
            payload = await self._payloads.of(self._terms.source, events[0], (), caller)
            assert payload
            return Batch([Message(through, None, payload)], after, through, after_loss=True)
        if self._terms.form is Form.OGSI:
            batch = await self._service_data(events, through, caller)
        else:
            batch = await self._notifications(events, through, caller)
        if batch.messages:
            await self._container.store.committed()  # Values that were read just now may not be on disk yet.
            if settled := self._payloads.barriers.get(self._terms.source):
                await settled(batch.through)
        return batch

    async def _events(self, after: int, limit: int, wait: float | None) -> tuple[list[Event], int]:
        terms = self._terms
        if after < terms.unrecorded:
            reason = "service data and membership are recorded only while someone subscribes to them"
            return [gap(after, terms.unrecorded, reason)], terms.unrecorded
        log = self._subscription.table.log
        self.reads += 1
        try:
            events, through = await log.read(terms.source, after, limit, wait, frozenset(terms.families))
        finally:
            self.reads -= 1
        subscriber = self.subscriber
        return [event for event in events if event.is_for(subscriber)], through

    def wrap(self, caller: Caller, message: Message) -> wsn.NotificationMessage:
        endpoint = self._container.endpoint_at
        return wsn.NotificationMessage(
            endpoint(self._subscription.path, caller, AnyElement.of(message.sequence, SEQUENCE)),
            spell_topic(message.topic) if message.topic else None,
            endpoint(self._terms.source, caller),
            wsn.Payload(message.payload),
        )

    # WS-Notification: one message for each event

    async def _notifications(self, events: list[Event], through: int, caller: Caller) -> Batch:
        terms, room = self._terms, _BATCH_CHARACTERS
        selected: dict[tuple[Topic, ...], Topic | None] = {}
        # Values that are read at delivery would be the same for each of their events.
        newest = {event.subject: event for event in events if _is_read_at_delivery(event)}
        chosen: list[tuple[Event, Message]] = []
        async for event in sliced(events):
            if (topics := topics_of_event(event)) not in selected:
                selected[topics] = terms.selected(*topics)
            if (topic := selected[topics]) is None or event.topic == REMINDER:
                continue
            if _is_read_at_delivery(event) and newest[event.subject] is not event:
                continue
            try:
                payload = await self._payloads.of(terms.source, event, terms.projection, caller)
            except LimitExceeded as refusal:
                payload = _too_large(event, refusal)
            if payload:
                chosen.append((event, Message(event.sequence, topic, payload)))
                if (room := room - len(payload.xml)) <= 0:
                    through = event.sequence
                    break
        messages = await self._filtered(chosen, caller)
        return Batch(messages, messages[0].sequence - 1 if messages else through, through)

    async def _filtered(self, chosen: list[tuple[Event, Message]], caller: Caller) -> list[Message]:
        """A gap passes every filter."""
        if not (self._terms.content or self._terms.properties):
            return [message for _, message in chosen]
        passing = [pair for pair in chosen if not pair[1].is_gap]
        if passing and not await self._producer_qualifies(caller):
            passing = []
        for query in self._content_filters:
            documents = [self._for_filter(*pair, query, caller) async for pair in sliced(passing)]
            passing = [
                pair for pair, holds in zip(passing, await query.holds(documents), strict=True) if holds
            ]
        passed = {event.sequence for event, _ in passing}
        return [message for _, message in chosen if message.is_gap or message.sequence in passed]

    def _for_filter(self, event: Event, message: Message, query: Query, caller: Caller) -> AnyElement:
        """A constraint sees the ad attributes that it names, whether or not they are to be sent."""
        writer = self._payloads.writers.get((self._terms.source, event.topic))
        if writer and query.attributes:
            return writer(event, (*self._terms.projection, *query.attributes))
        return message.payload

    async def _producer_qualifies(self, caller: Caller) -> bool:
        for query in self._property_filters:
            try:
                producer = self._container.find(self._terms.source)
            except NoSuchServiceStarted as absence:
                raise Unavailable(absence.description) from None
            except NoReferencesAvailable:
                return True  # With nothing left to test, too many messages are better than too few.
            if not (
                await query.holds([await self._subscription.table.read_properties(producer, caller, query)])
            )[0]:
                return False
        return True

    # OGSI: each message has all the names

    async def _service_data(self, events: list[Event], through: int, caller: Caller) -> Batch:
        news = list(filter(self._is_news, events))
        if self._terms.min_interval and news:
            news, through = await self._gather(news, through)
        groups = [news] if self._terms.min_interval and news else [[event] for event in news]
        messages, room = [], _BATCH_CHARACTERS
        async for group in sliced(groups):
            if room <= 0:
                through = group[0].sequence - 1
                break
            try:
                payload = await self._values(group, caller)
            except LimitExceeded as refusal:
                payload = _too_large(group[-1], refusal)
            messages.append(Message(group[-1].sequence, None, payload))
            room -= len(payload.xml)
        return Batch(messages, news[0].sequence - 1 if news else through, through)

    def _is_news(self, event: Event) -> bool:
        if event.topic == REMINDER:
            return event.subject == self._subscription.id
        if event.topic == ANY_CHANGE.tag:  # Values that changed together go in one message, with the last.
            names = {name.tag for name in self._terms.names}
            return event.subject in names and names.isdisjoint(event.details["later"])
        return self._terms.selected(*topics_of_event(event)) is not None

    async def _gather(self, news: list[Event], through: int) -> tuple[list[Event], int]:
        """One message for all that has happened: the newest values, and everything that was published."""
        offered = self._subscription.offered
        backlog = offered if offered >= news[0].sequence else self._subscription.table.log.last
        while True:
            news, through = [event for event in news if event.sequence <= backlog], min(through, backlog)
            newest = [event for event in news if _has_values(event)][-1:]
            news = [event for event in news if not _has_values(event) or event is newest[0]]
            size = sum(len(str(event.details)) for event in news)
            if through >= backlog or len(news) >= _EVENTS_PER_INTERVAL or size >= _BATCH_CHARACTERS:
                return news, through
            events, further = await self._events(through, _EVENTS_PER_INTERVAL, 0)
            if events and events[0].topic == GAP:
                return news, through
            news, through = [*news, *filter(self._is_news, events)], further

    async def _values(self, events: list[Event], caller: Caller) -> AnyElement:
        terms, payloads = self._terms, self._payloads
        snapshot = next((event.snapshot for event in events if _has_values(event)), None)
        if snapshot is None and terms.watches:
            recorder = self._subscription.table.recorder
            snapshot = await recorder.snapshot_after(terms.source, events[-1].sequence)
        recorded = json.loads(snapshot or "{}")
        values: list[AnyElement] = []
        for name in filter(terms.watches.__contains__, terms.names):
            if name.tag in recorded:
                values += payloads.stored(name, recorded[name.tag], caller)
            else:
                values += await payloads.current(terms.source, name, caller) or ()
        async for event in sliced(events):
            payload = None if _has_values(event) else await payloads.of(terms.source, event, (), caller)
            if payload and payload.name in terms.names:
                values.append(payload)
        return AnyElement.of(ServiceDataValues(await written(values)))


def _has_values(event: Event) -> bool:
    return event.topic in (ANY_CHANGE.tag, REMINDER)


def _is_read_at_delivery(event: Event) -> bool:
    return event.topic == ANY_CHANGE.tag and "new" not in event.details


def _too_large(event: Event, refusal: LimitExceeded) -> AnyElement:
    return AnyElement.of(Gap(event.sequence, event.sequence - 1, refusal.description))
