"""What is shared or remembered for speed must not change under its reader, or keep a caller's bulk."""

import asyncio
import time
import tracemalloc
import weakref
from unittest.mock import MagicMock

import pytest

from gridcondor.classad import ClassAd, format_ads
from gridcondor.collector import Collector
from gridcondor.messages.common import Ad
from gridcondor.messages.matchmaking import Advertise
from gridcontainer.events import Event, Payloads
from gridcontainer.hosting._owners import Owner
from gridcontainer.hosting._waiting import Deadlines
from gridcontainer.soap import AnyElement, QName, encode


def test_a_slot_from_the_collector_does_not_change_with_its_machine():
    machine, collector = ClassAd({"HasDocker": True}), MagicMock()
    advert = Advertise((Ad(text=ClassAd({"Name": "slot1"}, parent=machine)),))
    asyncio.run(Collector.advertise(collector, advert, None))
    machine.clear()
    assert collector._put.call_args.args[0] == ClassAd({"HasDocker": True, "Name": "slot1"})


def test_a_cleared_deadline_lets_go_of_its_key_and_its_callback():
    async def scenario():
        deadlines, held = Deadlines(Owner("the container")), asyncio.Event()
        deadlines.set(held, time.time() + 100, held.set)
        deadlines.clear(held)
        seen, held = weakref.ref(held), None
        return seen()

    assert asyncio.run(scenario()) is None


def as_attribute(name):
    return format_ads([ClassAd({name: 1})], "long")


def as_namespace(name):
    return encode(1, QName(name, "value"))


def as_projection(name, payloads=Payloads(MagicMock())):  # noqa: B008
    payloads.writers["source", "topic"] = lambda event, projection: AnyElement.of(1, QName("", "value"))
    return asyncio.run(payloads.of("source", Event(1, "topic", "", "", 0, {}), (name,), None)).xml


@pytest.mark.parametrize("write", [as_attribute, as_namespace, as_projection])
def test_a_long_name_is_not_remembered(write):
    assert write("short")
    tracemalloc.start()
    try:
        for number in range(20):
            write(f"{'a' * 50_000}{number}")
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 300_000
