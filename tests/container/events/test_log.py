import asyncio
from types import SimpleNamespace

import pytest

from gridcontainer.events import Event, EventLog
from gridcontainer.hosting import Store, StoreFailed


@pytest.fixture
def with_log(tmp_path):
    """Each call is one life of a container, on the same store."""

    async def run(scenario):
        store = Store(tmp_path / "store.sqlite")
        try:
            return await scenario(EventLog(SimpleNamespace(store=store)), store)
        finally:
            await store.close()

    return lambda scenario: asyncio.run(run(scenario))


def append(log, subject, source="farm", **details):
    log.append(source, "Sheep", subject, "Counted", 1.5, details)


async def subjects(log, after, limit=10, wait=0):
    events, cursor = await log.read("farm", after, limit, wait)
    return "".join(event.subject for event in events), cursor


def test_a_reader_pages_through_one_source(with_log):
    async def scenario(log, store):
        append(log, "a", name="Zoë\udcff", weights=[1, 2.5])
        for subject, source in ("x", "mill"), ("b", "farm"), ("c", "farm"), ("y", "mill"):
            append(log, subject, source)
        first = Event(1, "Sheep", "a", "Counted", 1.5, {"name": "Zoë\udcff", "weights": [1, 2.5]})
        assert await log.read("farm", 0, 1, 0) == ([first], 1)
        assert await subjects(log, 0, limit=2) == ("ab", 3)
        assert await subjects(log, 3, limit=2) == ("c", 5)
        assert await subjects(log, 5, wait=0.01) == ("", 5)
        assert await subjects(log, 99) == ("", 99)

    with_log(scenario)


def test_a_waiting_reader_is_woken_once_the_event_is_on_disk(with_log):
    async def scenario(log, store):
        reader = asyncio.create_task(subjects(log, 0, wait=None))
        await asyncio.sleep(0)
        append(log, "a")
        assert await reader == ("a", 1)
        assert store.committed_batch == 1

    with_log(scenario)


def test_numbers_and_cursors_go_on_after_a_restart(with_log):
    async def first(log, store):
        append(log, "a")
        append(log, "b")
        with pytest.raises(TypeError):
            append(log, "unwritable", value=object())
        assert await subjects(log, 0) == ("ab", 2)
        log.advance("shepherd", 1)
        store.write("DELETE FROM events WHERE sequence = 2")

    async def second(log, store):
        assert (log.cursor("shepherd"), log.cursor("dog")) == (1, 0)
        append(log, "c")
        assert await subjects(log, 1) == ("c", 3)

    with_log(first)
    with_log(second)


def test_an_event_whose_change_fails_is_never_seen(with_log):
    async def first(log, store):
        append(log, "a")
        store.write("INSERT INTO nowhere VALUES (1)")
        with pytest.raises(StoreFailed):
            await subjects(log, 0)

    with_log(first)
    assert with_log(lambda log, store: subjects(log, 0)) == ("", 0)
