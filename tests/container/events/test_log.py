import asyncio
from types import SimpleNamespace

import pytest

from gridcontainer.events import GAP, Event, EventLog
from gridcontainer.hosting import Store, StoreFailed
from gridcontainer.hosting._restores import Restores


@pytest.fixture
def with_log(tmp_path):
    """Each call is one life of a container, on the same store."""

    async def run(scenario):
        store = Store(tmp_path / "store.sqlite")
        try:
            return await scenario(EventLog(SimpleNamespace(store=store, restores=Restores(store))), store)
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


def test_a_reader_of_some_families_sleeps_through_the_others(with_log):
    async def scenario(log, store):
        reader = asyncio.create_task(log.read("farm", 0, 10, None, {"7"}))
        await asyncio.sleep(0)
        for subject in "70.1", "8.7":
            append(log, subject)
        await log.drop_oldest(2, 0)
        assert not reader.done()
        for subject in "7.0", "8.0", "7":
            append(log, subject)
        events, cursor = await reader
        assert ([event.subject for event in events], cursor) == (["7.0", "7"], 5)

    with_log(scenario)


def test_a_gap_wakes_a_reader_of_some_families(with_log):
    async def scenario(log, store):
        reader = asyncio.create_task(log.read("farm", 0, 10, None, {"7"}))
        await asyncio.sleep(0)
        log.append_gap("mill", "the miller slept")
        log.append_gap("farm", "the shepherd slept")
        append(log, "7.0")
        events, cursor = await reader
        assert ([event.topic for event in events], cursor) == ([GAP], 2)

    with_log(scenario)


def test_a_page_ends_at_a_megabyte(with_log):
    async def scenario(log, store):
        for subject in "abc":
            append(log, subject, wool="w" * 600_000)
        assert await subjects(log, 0) == ("ab", 2)

    with_log(scenario)


def test_only_the_readers_that_lost_events_are_told_of_a_gap(with_log):
    async def topics(log, source, after):
        return [(event.topic, event.sequence) for event in (await log.read(source, after, 10, 0))[0]]

    async def first(log, store):
        for source in "mill", "farm", "farm", "mill":
            append(log, "a", source)
        log.holds["farm"] = lambda: 2
        await log.drop_oldest(4, 0)

    async def second(log, store):
        assert await topics(log, "farm", 0) == [(GAP, 2)]
        assert await topics(log, "farm", 2) == [("Sheep", 3)]
        assert await topics(log, "mill", 1) == [("Sheep", 4)]
        await log.drop_oldest(0, before=2)
        assert await topics(log, "mill", 1) == [(GAP, 4)]
        assert await topics(log, "forge", 0) == []

    with_log(first)
    with_log(second)


def test_the_losses_of_very_many_sources_merge_and_are_not_forgotten(with_log):
    async def first(log, store):
        for number in range(12_001):
            append(log, "a", f"farm{number}")
        await log.drop_oldest(12_001, 0)
        assert store.value("SELECT count(*) FROM event_losses") <= 10_000

    async def second(log, store):
        for number in 0, 6000, 12_000:
            (event,), cursor = await log.read(f"farm{number}", number, 10, 0)
            assert event.topic == GAP
            assert cursor > number

    with_log(first)
    with_log(second)


def test_a_restore_is_one_gap_for_every_reader_and_costs_no_stored_event(with_log):
    async def first(log, store):
        append(log, "a")
        append(log, "b")
        store.write("INSERT INTO restores VALUES (1, 2, 3)")

    async def restored(log, store):
        append(log, "c")

    async def later(log, store):
        skipped = log.last - 1
        assert skipped > 10**15
        assert await subjects(log, 0) == ("ab", 2)
        for source, after in ("farm", 2), ("farm", 10**6), ("mill", 0):
            (event,), cursor = await log.read(source, after, 10, 0)
            assert (event.topic, cursor) == (GAP, skipped)
        assert await subjects(log, skipped) == ("c", log.last)
        assert [log.before_last(count) for count in (1, 2)] == [skipped, 1]

    for life in first, restored, later:
        with_log(life)


def test_a_reader_whose_wait_runs_out_passes_over_the_events_of_others(with_log):
    async def scenario(log, store):
        reading = asyncio.create_task(subjects(log, 0, wait=0.05))
        await asyncio.sleep(0)
        append(log, "x", "mill")
        assert await reading == ("", 1)
        append(log, "a")
        assert await subjects(log, 1, wait=60) == ("a", 2)
        assert not log._waiters

    with_log(scenario)


def test_retention_is_told_only_from_the_event_that_it_asked_for(with_log):
    async def scenario(log, store):
        told = []
        log.tell_from(3, lambda: told.append(log.last))
        for subject in "abc":
            append(log, subject)
        assert told == [3]

    with_log(scenario)


@pytest.mark.parametrize("snapshot", [None, "{}", "Zoë\udcff", "x" * 2**17], ids=range(4))
def test_the_newest_event_is_read_from_memory_as_it_is_from_the_store(with_log, snapshot):
    async def readings(log, _store=None):
        questions = [("farm", ()), ("farm", ["1"]), ("farm", ["2"]), ("mill", ())]
        return repr([await log.read(source, 1, 10, 0, families) for source, families in questions])

    async def scenario(log, store):
        append(log, "1.0")
        log.append("farm", "Sheep", "1.1", "Counted", 2, {"weights": (1, 2.5)}, snapshot)
        return await readings(log)

    assert with_log(scenario) == with_log(readings)
