"""A factory of durable counters, with service data of every mutability."""

import asyncio
import time
import uuid
from pathlib import Path

from gridcontainer.hosting import Factory, Lifetime, Service, operation, service_data, topic_of
from gridcontainer.messages import ogsi
from gridcontainer.security import Level
from gridcontainer.soap import AnyElement

from .messages import (
    SAMPLE,
    Announce,
    BelowZero,
    Count,
    CounterParameters,
    Crash,
    Echo,
    Increment,
    News,
    Populate,
    Relay,
    Texts,
)


def topic(path):
    root, *children = path.split("/")
    return topic_of(SAMPLE[root], *children)


class Counter(Service):
    interface = SAMPLE["Counter"]
    longest_lease = 7 * 86400

    def __init__(self, factory, name, count, pinned=False):
        super().__init__(factory.container, f"Counter/{name}", factory)
        self.name, self.count, self.pinned = name, count, pinned
        self._goal, self._labels, self._notes = None, [], []

    def save(self, count):
        self.count = count
        self.container.store.write("INSERT OR REPLACE INTO counters VALUES (?, ?)", (self.name, count))

    async def destroy(self):
        if self.pinned:
            raise ogsi.ServiceNotDestroyed(f"{self.path} is pinned")
        if self.name == "slow-to-end":
            await asyncio.sleep(1)
        self.container.store.write("DELETE FROM counters WHERE name = ?", (self.name,))
        del self.factory.counters[self.name]
        self.container.ended(self)

    @operation(Level.WRITE)
    async def increment(self, request: Increment, caller):
        if self.count + request.by < 0:
            raise BelowZero(f"{self.count} is less than {-request.by}")
        self.save(self.count + request.by)
        return Count(self.count, request is self.factory.relayed)

    @service_data
    def value(self, caller) -> int:
        return self.count

    @value.setter
    def _set_value(self, values):
        if values[0] < 0:
            raise ValueError("it cannot be negative")
        self.save(values[0])

    @service_data
    def goal(self, caller) -> int | None:
        return self._goal

    @goal.setter
    def _set_goal(self, values):
        (self._goal,) = values

    @service_data
    def labels(self, caller) -> tuple[str, ...]:
        return tuple(self._labels)

    @labels.setter
    def _set_labels(self, values):
        if self.pinned and len(values) != 1:
            raise ValueError("a pinned counter takes exactly one")
        self._labels = values

    @service_data
    def notes(self, caller) -> tuple[str, ...]:
        return tuple(self._notes)

    @notes.setter
    def _set_notes(self, values):
        self._notes = values

    @service_data
    def unit(self, caller) -> str:
        return "sheep"

    @unit.setter
    def _set_unit(self, values):
        raise AssertionError("a constant is never set")


class CounterFactory(Factory):
    interface = SAMPLE["CounterFactory"]
    contracts = Path(__file__).parent
    creates = Counter
    creation_parameters = (CounterParameters,)
    topics = dict.fromkeys(
        map(topic, ["News", "News/Weather", "News/Weather/Storm", "News/Sport", "Gossip"]), SAMPLE["news"]
    )

    def __init__(self, container, path):
        super().__init__(container, path)
        container.store.migrate("counters", ["CREATE TABLE counters (name TEXT PRIMARY KEY, count INTEGER)"])
        self.counters = {}
        self.relayed = None
        container.host(Counter, self.counters)

    async def start(self):
        for name, count in self.container.store.read("SELECT * FROM counters"):
            self.counters[name] = Counter(self, name, count)

    async def drain(self):
        """A counter called `busy` holds up a shutdown."""
        if "busy" in self.counters:
            await asyncio.Event().wait()

    async def create(self, parameters, caller):
        parameters = parameters or CounterParameters()
        name = parameters.name or uuid.uuid4().hex
        if existing := self.counters.get(name):
            locator = self.container.locator(existing, caller)
            raise ogsi.ServiceAlreadyExists(f"{name} is taken", ogsi.ExistingService(locator))
        counter = self.counters[name] = Counter(self, name, 0, parameters.pinned)
        counter.save(parameters.start)
        expiry = time.time() + 3600
        self.container.grant(counter, Lifetime(expiry, expiry))
        self.container.began(counter, caller)
        return counter

    @operation(Level.READ)
    async def echo(self, request: Echo, caller):
        return Texts(request.texts)

    @operation(Level.WRITE)
    async def populate(self, request: Populate, caller):
        for name in request.texts:
            await self.create(CounterParameters(name=name), caller)
        return ogsi.Done()

    @operation(Level.WRITE)
    async def announce(self, request: Announce, caller):
        for text in request.texts:
            self.publish(topic(request.topic), AnyElement.of(News(text)))
        return ogsi.Done()

    @operation(Level.READ)
    async def crash(self, request: Crash, caller):
        raise KeyError("a secret")

    @operation(Level.WRITE)
    async def relay(self, request: Relay, caller):
        self.relayed = Increment(request.by)
        return await self.container.port(request.handle).call(self.relayed)


class Unfinished(Service):
    """It lacks the operation that its contract declares."""

    interface = SAMPLE["Counter"]
    contracts = Path(__file__).parent
