"""Turns what services do into events.

What a service publishes is always recorded. Its service data and its group's membership are recorded only
while someone subscribes, since watching them costs time at every change.
"""

import json
import logging
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from gridcontainer.events._log import EventLog
from gridcontainer.events._topics import ANY_CHANGE, notifiable_data
from gridcontainer.hosting import Container, Observer, Service, Topic
from gridcontainer.soap import CORE, AnyElement, QName
from gridcontainer.soap.contracts import Notify

REMINDER = CORE["Reminder"].tag  # Its subject is a subscription that is due its values again.

_SCHEMA = ["CREATE TABLE watched_values (source TEXT PRIMARY KEY, seen TEXT NOT NULL) WITHOUT ROWID"]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Watch:
    subscribers: Counter[QName] = field(default_factory=Counter)
    since: dict[QName, int] = field(default_factory=dict)
    seen: dict[str, list[str]] = field(default_factory=dict)  # Each value as XML, by its element's tag.
    marked: dict[QName, int] = field(default_factory=dict)  # The batch of the last "it changed" event.
    ended: bool = False  # The operation that ended it will still say that it may have changed.


class Recorder(Observer):
    def __init__(self, container: Container) -> None:
        self._container, self._store, self._log = container, container.store, container.shared(EventLog)
        self._store.migrate("watches", _SCHEMA)
        self._watches = {
            source: _Watch(seen=json.loads(seen))
            for source, seen in self._store.read("SELECT * FROM watched_values")
        }
        self.watched = self._watches.keys()
        self._started = False
        # Subscribers know the container by different URLs, so events hold this one, and each reads its own.
        self.anyone = replace(container.own_caller, base_url=f"gsh://{container.id}/.")
        container.observers.append(self)

    def watch(self, source: str, topics: Collection[QName], since: int) -> None:
        for topic in topics:
            watch = self._watches.setdefault(source, _Watch())
            watch.subscribers[topic] += 1
            watch.marked.pop(topic, None)  # That event is before the newcomer's start.
            watch.since[topic] = min(since, watch.since.get(topic, since))

    def unwatch(self, source: str, topics: Collection[QName]) -> None:
        if not topics:
            return
        watch = self._watches[source]
        watch.subscribers -= Counter(topics)
        watch.since = {topic: watch.since[topic] for topic in watch.subscribers}
        if not watch.subscribers:
            del self._watches[source]
            self._store.write("DELETE FROM watched_values WHERE source = ?", (source,))

    def is_watched(self, source: str) -> bool:
        return source in self._watches

    def watched_since(self, source: str, topic: QName) -> int | None:
        return self._watches[source].since.get(topic) if source in self._watches else None

    def started(self) -> None:
        self._started = True

    def began(self, service: Service) -> None:
        if watch := self._watches.get(service.path):
            watch.ended = False

    def ended(self, service: Service) -> None:
        if watch := self._watches.get(service.path):
            self.changed(service, ())
            watch.ended = True
        if service.factory:
            service.factory.changed()

    def published(self, service: Service, topic: Topic, payload: AnyElement) -> None:
        child = "/".join(step.local for step in topic[1:])
        details = {"element": payload.name.tag, "xml": payload.xml}
        self._log.append(service.path, topic[0].tag, "", child, time.time(), details)

    def changed(self, service: Service, names: Collection[QName]) -> None:
        if not self._started or (watch := self._watches.get(service.path)) is None or watch.ended:
            return
        elements = self._container.type_of(type(service)).service_data
        before, now, batch = watch.seen, {}, self._store.open_batch
        changes: dict[str, dict[str, list[str]]] = {}
        names_watched = [name for name in watch.subscribers if name in elements]
        if ANY_CHANGE in watch.subscribers:  # Also those that a reload has added since.
            names_watched = notifiable_data(self._container, type(service))
        for name in names_watched:
            if elements[name].contract.notify is Notify.EACH:
                try:
                    now[name.tag] = [value.xml for value in elements[name].elements(service, self.anyone)]
                except Exception as error:  # The change itself is sound, and must not fail.
                    log.warning("cannot read %s of %s for its subscribers: %r", name, service.path, error)
                    now[name.tag] = before.get(name.tag, [])
                if now[name.tag] != before.get(name.tag, now[name.tag]):
                    changes[name.tag] = {"old": before[name.tag], "new": now[name.tag]}
            elif name in names and watch.marked.get(name) != batch:  # It is read after the commit.
                changes[name.tag], watch.marked[name] = {}, batch
        if now == before and not changes:
            return
        snapshot, watch.seen, later = json.dumps(now), now, list(changes)
        self._store.write("INSERT OR REPLACE INTO watched_values VALUES (?, ?)", (service.path, snapshot))
        for tag, details in changes.items():
            later = later[1:]
            self._log.append(
                service.path, ANY_CHANGE.tag, tag, "", time.time(), {**details, "later": later}, snapshot
            )

    def remind(self, source: str, subscription: str) -> None:
        """An event gives the repeated values a sequence number, so that they do not look like a repeat."""
        self._log.append(source, REMINDER, subscription, "", time.time(), {}, self.snapshot(source))

    async def snapshot_after(self, source: str, sequence: int) -> str:
        """The values at the next change, if there is one yet. The present ones would then seem to go back."""
        present = self.snapshot(source)
        await self._store.committed()
        return self._log.next_change(source, sequence) or present

    def snapshot(self, source: str) -> str:
        return json.dumps(self._watches[source].seen if source in self._watches else {})
