import os

import pytest

from gridcondor.messages.scheduler import GetEvents, ReleaseJobs, RemoveJobs
from tests.keeping.support import TRUE, ads, finish, rows, submit
from tests.pool import eventually

pytestmark = pytest.mark.slow

ZEROS = "executable = /usr/bin/head\ntransfer_executable = false\noutput = out\nlog = log\n"


def history(pool, **options):
    return set(ads(pool, history=True, **options))


def test_old_jobs_go_with_all_that_is_theirs_unless_they_are_needed(pool):
    pool.configure("[history]\nkeep_jobs = 1\ngrace_minutes = 0\n[notification]\nkeep_events = 100")
    pool.up("--slots", 2)
    private = pool.cli("private", "scheduler").stdout.strip()
    finish(pool, TRUE + "queue 3", to=private)
    finish(pool, text := ZEROS + "arguments = -c 9 /dev/zero\n+Mark = 7\nqueue", submission_id="once")
    assert len(os.listdir(pool.home.path / "job-logs")) == 1
    submit(pool, TRUE + "queue\nhold = true\nqueue")
    pool.write("a.sub", TRUE + "queue")
    pool.write("b.sub", TRUE + "hold = true\nqueue")
    pool.write("two.dag", "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B")
    pool.cli("submit", "two.dag")
    eventually(lambda: "5.0" in ads(pool))
    pool.write("true.rsl", "&(executable=/bin/true)")
    pool.cli("submit", "true.rsl")
    eventually(lambda: "6.0" in history(pool))
    finish(pool, TRUE + "queue 3")

    eventually(lambda: len(history(pool)) == 4 and len(history(pool, to=private)) == 1)
    assert history(pool) > {"2.0", "4.0", "6.0"}, "a queued cluster's, a running DAG's and a managed job's"
    eventually(lambda: not os.listdir(pool.home.path / "job-logs"))
    assert rows(pool, "SELECT * FROM spool_references WHERE holder = 'outputs 1.0'") == []
    assert rows(pool, "SELECT * FROM job_outputs WHERE cluster = 1") == []
    event = pool.client.call("Scheduler", GetEvents(0, 0, ("1",), brief=True, projections=("Mark",))).events[
        0
    ]
    assert [one.name for one in event.attributes] == ["Mark"], "its events are still whole"
    assert not submit(pool, text, submission_id="once").repeated

    pool.client.call("Scheduler", ReleaseJobs(("2", "5")))
    pool.client.call("Scheduler", RemoveJobs(submit(pool, TRUE + "queue 100", hold=True).job_ids))
    eventually(lambda: not history(pool) & {"2.0", "4.0"})
    eventually(lambda: rows(pool, "SELECT id FROM clusters WHERE id = 1") == [])


def test_size_and_age_and_what_an_older_home_keeps(pool):
    pool.up()
    (plain,) = finish(pool)
    old, new = (
        finish(pool, ZEROS + f"arguments = -c {size} /dev/zero\nqueue")[0] for size in (700_000, 800_000)
    )
    pool.configure("[history]\nkeep_output_mib = 1\ngrace_minutes = 0")
    pool.cli("master", "reload")
    eventually(lambda: history(pool) == {plain, new})
    pool.cli("down")

    spool = pool.home.path / "spool"
    for path in spool.iterdir():
        os.utime(path, (0, 0))
    rows(pool, "UPDATE jobs SET ad = json_set(ad, '$.EnteredCurrentStatus', 1) WHERE cluster = 1")
    # As an earlier release left it.
    rows(pool, "ALTER TABLE container DROP COLUMN predates_retention")
    rows(pool, "UPDATE formats SET version = 1 WHERE part = 'container'")
    pool.configure("[history]\nkeep_output_mib = 100")
    pool.up()
    eventually(lambda: sum(path.stat().st_size for path in spool.iterdir()) == 800_000)
    assert history(pool) == {plain, new}
    pool.cli("down")

    rows(pool, "UPDATE container SET predates_retention = 0")
    pool.up()
    eventually(lambda: history(pool) == {new})
    assert old not in history(pool)
