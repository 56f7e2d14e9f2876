"""The wall clock of a container and its runner is set by a year, while jobs run."""

import contextlib
import sqlite3
import time

import pytest

from gridcondor.messages.scheduler import BeginTransaction, ExtendTransaction
from gridcontainer.hosting import Store
from gridcontainer.hosting._clock import Calendar
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
from tests.faults.support import TRANSFERRED, TRUE, upload, upload_of
from tests.pool import eventually

DAY = 86_400
YEAR = 365 * DAY


@pytest.mark.parametrize("jump", [YEAR, -YEAR], ids=["forwards", "backwards"])
def test_a_jump_ends_nothing_early_and_makes_no_job_wait(fresh, mishaps, consumer, jump):
    pool, subscriber = fresh.pool.up("--slots", 2), Subscriber(Wire(fresh.pool))
    fresh.finish(finished := fresh.submit(TRUE))
    upload(pool, b"not used yet")
    lasting = subscriber.subscribe(consumer.url, to="Scheduler")
    transaction = fresh.call(BeginTransaction(600))
    running = fresh.gated(text=f"{TRANSFERRED}job_lease_duration = 60")
    brief = subscriber.subscribe(
        to="Scheduler", end="<wsnt:InitialTerminationTime>PT2S</wsnt:InitialTerminationTime>"
    )

    mishaps.set_clock(jump)
    job = fresh.finish(fresh.submit(TRUE))
    assert abs(job["QDate"] - time.time() - jump) < 600
    fresh.call(ExtendTransaction(transaction.transaction_id, 600))
    eventually(lambda: "the clock has been set" in pool.home.log.read_text())
    if jump > 0:
        eventually(lambda: not Wire(pool).exists(brief))
    else:
        assert Wire(pool).exists(brief), "nothing ends before the time that it was granted"
    assert Wire(pool).exists(lasting)

    pool.kill()  # A start is when the old is dropped, and when the time alone says what has lapsed.
    pool.up("--slots", 2)
    fresh.let_go()
    job = fresh.finish(running)
    assert (len(fresh.starts()), fresh.read("gate.result")) == (1, "done\n")
    assert 0 <= job["RemoteWallClockTime"] < 600
    assert fresh.types(finished) == ["Submit", "Execute", "Terminated"]
    assert (len(fresh.history()), upload_of(fresh, b"not used yet").complete) == (3, True)
    eventually(lambda: fresh.events()[-1].sequence in [note.sequence for note in consumer.notes])


def test_a_job_that_is_deferred_to_a_date_goes_by_the_clock_as_it_is_set(fresh, mishaps):
    fresh.pool.up()
    job_id = fresh.submit(f"{TRUE}deferral_time = {int(time.time()) + YEAR}\ndeferral_window = 3600")
    fresh.finish(fresh.submit(TRUE))
    assert fresh.types(job_id) == ["Submit"]
    mishaps.set_clock(YEAR + 1)
    fresh.finish(job_id)


@pytest.mark.parametrize(
    ("age", "by_the_clock"),
    [(60, 60), (DAY, DAY), (2 * DAY, 4 * DAY), (3 * DAY, 7 * DAY), (9 * DAY, 13 * DAY)],
)
def test_a_long_stop_adds_to_the_age_only_of_what_came_before_it(tmp_path, age, by_the_clock):
    """Or nothing would pass the history's grace, and its limits would not hold for a week."""
    store, now = Store(tmp_path / "store.sqlite"), time.time()
    Calendar(store)
    stops = [(now - 8 * DAY, 9 * DAY), (now - 4.5 * DAY, 2 * DAY), (now - 1.5 * DAY, 2 * DAY)]
    with contextlib.closing(sqlite3.connect(tmp_path / "store.sqlite")) as other, other:
        other.executemany("INSERT INTO clock_leaps VALUES (?, ?)", stops)
    moment = Calendar(store).ago(age)
    store.close_now()
    assert now - moment == pytest.approx(by_the_clock, abs=30)
