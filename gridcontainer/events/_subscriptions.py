"""Every subscription of a container: making, storing, finding and ending them."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace

from gridcontainer.events._courier import Courier
from gridcontainer.events._log import EventLog
from gridcontainer.events._recorder import Recorder
from gridcontainer.events._retention import keep_log_short
from gridcontainer.events._settings import settings_of
from gridcontainer.events._subscription import Subscription
from gridcontainer.events._terms import Terms
from gridcontainer.events._topics import ANY_CHANGE, MEMBERSHIP, TERMINATION, notifiable_data
from gridcontainer.hosting import Container, Lifetime, Observer, Service, ServiceGroup
from gridcontainer.messages.core import State
from gridcontainer.messages.ogsi import NoReferencesAvailable, NoSuchServiceStarted
from gridcontainer.queries import Query
from gridcontainer.security import Caller
from gridcontainer.soap import SOAP_12, AnyElement, InvalidRequest, LimitExceeded, Unavailable

MAX_SUBSCRIPTIONS = 20_000
MAX_TERMS_CHARACTERS = 65_536
DEFAULT_SECONDS = 7 * 86_400
_RETURN_SECONDS = 30  # An instance that is not stored, such as a Shadow, is made again soon after a restart.

_SCHEMA = [
    """
    CREATE TABLE subscriptions (
        id TEXT PRIMARY KEY,
        terms TEXT NOT NULL,
        cursor INTEGER NOT NULL,
        paused INTEGER NOT NULL,
        final INTEGER
    )
    """,
    "ALTER TABLE subscriptions ADD COLUMN offered INTEGER NOT NULL DEFAULT 0",
]


def cause_of_end(service: Service) -> str:
    return "expired" if service.lifetime.before <= time.time() else "destroyed"


class Subscriptions(Observer):
    """Get it with `container.shared(Subscriptions)`."""

    # Filters on a producer's properties need WSRF's document of them, which the dialect supplies.
    read_properties: Callable[[Service, Caller, Query], Awaitable[AnyElement]]

    def __init__(self, container: Container) -> None:
        self.container, self.log = container, container.shared(EventLog)
        self.recorder, self.courier = container.shared(Recorder), Courier(container)
        self.retry_turn = asyncio.Lock()
        settings_of(container)
        container.store.migrate("subscriptions", _SCHEMA)
        self._by_id: dict[str, Subscription] = {}
        self._following: dict[tuple[str, str | None], set[Subscription]] = {}  # By source and family.
        for subscription_id, text, cursor, paused, *ends in container.store.read(
            "SELECT id, terms, cursor, paused, final, offered FROM subscriptions"
        ):
            self._enter(Subscription(self, subscription_id, Terms.read(text), cursor, bool(paused), *ends))
        container.host(Subscription, self._by_id)
        container.observers.append(self)

    def get(self, subscription_id: str) -> Subscription | None:
        return self._by_id.get(subscription_id)

    def every(self) -> Collection[Subscription]:
        return self._by_id.values()

    def following(self, source: str, family: str | None = None) -> Collection[Subscription]:
        """All subscriptions to a source, or those that asked for this family of subjects."""
        return self._following.get((source, family), ())

    def prepare(self, service: Service, terms: Terms, caller: Caller) -> Terms:
        """Refuse what cannot be delivered, and otherwise complete the terms. Nothing changes yet."""
        if (free := MAX_SUBSCRIPTIONS - len(self._by_id)) <= 0:
            raise LimitExceeded(f"the container is at its limit of {MAX_SUBSCRIPTIONS:,} subscriptions")
        self.container.ownership.check_room(caller, "Subscription", "subscriptions", free=free)
        if len(terms.text()) > MAX_TERMS_CHARACTERS:
            raise LimitExceeded(f"the subscription is past the limit of {MAX_TERMS_CHARACTERS:,} characters")
        if not 0 <= (terms.start_after or 0) <= self.log.last:
            raise InvalidRequest(f"startAfter must be from 0 to the last event, which is {self.log.last}")
        if (local_consumer := self.courier.check(terms, caller)) == service.path:
            raise InvalidRequest(
                f"{service.path} cannot be its own consumer: each message would make another"
            )
        data = notifiable_data(self.container, type(service))
        watches = [name for name in data if terms.selected((name,), (ANY_CHANGE,))]
        others = (ANY_CHANGE, MEMBERSHIP) if isinstance(service, ServiceGroup) else (ANY_CHANGE,)
        watches += (root for root in others if terms.selected((root,)))
        return replace(
            terms,
            source=service.path,
            source_access=service.access if service.owner_only else None,
            owner=caller.name,
            portal=caller.portal,
            identity=caller.identity.record(),
            base_url=caller.base_url,
            soap_12=caller.soap is SOAP_12,
            watches=tuple(watches),
            local_consumer=local_consumer,
        )

    def add(self, service: Service, terms: Terms, expires: float | None) -> Subscription:
        """Make a subscription from prepared terms. It commits with whatever else this step writes."""
        service.changed()  # What came before it is not its news.
        now, last = time.time(), self.log.last
        recorded = [self.recorder.watched_since(service.path, topic) for topic in terms.watches]
        unrecorded = max((last if since is None else since for since in recorded), default=0)
        terms = replace(terms, created=now, began=last, unrecorded=unrecorded)
        subscription = Subscription(self, uuid.uuid4().hex, terms, terms.start)
        self.container.store.write(
            "INSERT INTO subscriptions VALUES (?, ?, ?, 0, NULL, 0)",
            (subscription.id, terms.text(), terms.start),
        )
        self._enter(subscription)
        service.changed()  # The values that later ones are compared with.
        expires = now + DEFAULT_SECONDS if expires is None else expires
        self.container.grant(subscription, Lifetime(expires, expires))
        self.container.began(subscription, subscription.reader.subscriber)
        subscription.deliver()
        return subscription

    def _enter(self, subscription: Subscription) -> None:
        terms, self._by_id[subscription.id] = subscription.terms, subscription
        for family in (None, *terms.families):
            self._following.setdefault((terms.source, family), set()).add(subscription)
        self.recorder.watch(terms.source, terms.watches, terms.began)

    def remove(self, subscription: Subscription) -> None:
        if not self._by_id.pop(subscription.id, None):
            return
        terms = subscription.terms
        for family in (None, *terms.families):
            self._following[terms.source, family].remove(subscription)
            if not self._following[terms.source, family]:
                del self._following[terms.source, family]
        self.container.store.write("DELETE FROM subscriptions WHERE id = ?", (subscription.id,))
        self.recorder.unwatch(terms.source, terms.watches)
        self.container.ended(subscription)

    def started(self) -> None:
        self._catch_up()
        for name, service in self.container.persistent.items():
            if self.container.deployments[name].state is State.RUNNING:
                self._announce_lost_entries(service)
        for subscription in self._by_id.values():
            subscription.deliver()
        self.container.spawn(keep_log_short(self.container))
        self.container.spawn(self.courier.outside.run())

    def resumed(self, service: Service) -> None:
        self._catch_up()
        self._announce_lost_entries(service)

    def _announce_lost_entries(self, service: Service) -> None:
        forgets = isinstance(service, ServiceGroup) and not service.entry_type.survives_restart
        if forgets and self.following(service.path):
            self.log.append_gap(service.path, f"{service.path} has started again, without its entries")

    def _catch_up(self) -> None:
        """A restart changes some values, and ends the instances that are not stored."""
        sources = [source for source, family in self._following if family is None]
        for source in filter(self.recorder.is_watched, sources):
            with contextlib.suppress(NoReferencesAvailable, Unavailable):
                self.container.find(source).changed()
        self.container.deadlines.set(self, time.time() + _RETURN_SECONDS, lambda: self._end_vanished(sources))

    def _end_vanished(self, sources: list[str]) -> None:
        for source in sources:
            try:
                self.container.find(source)
            except (NoSuchServiceStarted, Unavailable):
                pass  # Its type is not running today.
            except NoReferencesAvailable:
                self._announce_end(source, "lost in a restart")

    def ended(self, service: Service) -> None:
        if self.following(service.path):
            self._announce_end(service.path, cause_of_end(service))

    def _announce_end(self, source: str, reason: str) -> None:
        if waiting := [one for one in self.following(source) if one.final is None]:
            self.log.append(source, TERMINATION.tag, "", "", time.time(), {"reason": reason})
            for subscription in waiting:
                subscription.finish(self.log.last)
