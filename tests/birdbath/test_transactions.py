import time

import pytest

from gridcondor.messages.common import CONDOR
from gridcontainer.messages.core import StartService, StopService
from tests.birdbath.support import COMPLETED, HELD, IDLE, NEVER, Schedd, code, ok, refused
from tests.keeping.support import ads, rows
from tests.pool import eventually


def open_transactions(pool):
    return pool.client.service_data("Scheduler", CONDOR["openTransactions"])[0].decode(int)


def staged_files(pool):
    return list((pool.home.path / "birdbath").glob("*/*"))


def test_new_jobs_are_seen_only_from_inside_until_the_commit_which_may_be_repeated(schedd):
    first = schedd.add(transaction := schedd.begin(), requirements=NEVER)
    second = schedd.add(transaction, cluster := first[0], requirements=NEVER, Colour="red")
    other = schedd.add(transaction, requirements=NEVER)
    assert (first[1], second[1], other[1]) == (0, 1, 0)
    ok(schedd.hold(second, transaction))
    assert (schedd.state(first, transaction), schedd.state(second, transaction)) == (IDLE, HELD)
    assert schedd.procs(cluster, 'Colour == "red"', transaction) == [1]
    assert (schedd.state(first), schedd.procs(cluster)) == (None, [])
    for _ in range(2):
        ok(schedd.commitTransaction(transaction))
        assert [schedd.state(job) for job in (first, second, other)] == [IDLE, HELD, IDLE]
        assert schedd.procs(cluster) == [0, 1]
    refused(schedd.newCluster(transaction), "INVALIDTRANSACTION")
    refused(schedd.abortTransaction(transaction), "INVALIDTRANSACTION")


def test_jobs_keep_their_ids_when_others_are_dropped_before_the_commit(schedd):
    cluster, _ = schedd.new_job(transaction := schedd.begin())  # Never submitted.
    removed, kept, trailing = (schedd.add(transaction, cluster, requirements=NEVER, N=n) for n in "abc")
    whole_cluster = schedd.add(transaction)
    ok(schedd.remove(removed, transaction))
    ok(schedd.remove(trailing, transaction))
    ok(schedd.removeCluster(transaction, whole_cluster[0]))
    assert schedd.procs(cluster, transaction=transaction) == [2]
    assert ok(schedd.commitTransaction(transaction)).message == "Success"
    eventually(lambda: schedd.procs(cluster) == [2])
    assert (schedd.ad(kept)["N"], schedd.state(whole_cluster)) == ("b", None)


def test_steering_waits_for_the_commit_and_an_abort_drops_everything(schedd, engine_pool):
    job, doomed = schedd.queue(requirements=NEVER), schedd.queue(requirements=NEVER)
    before = open_transactions(engine_pool)
    for end, expected in (schedd.abortTransaction, IDLE), (schedd.commitTransaction, HELD):
        ok(schedd.hold(job, transaction := schedd.begin(), "first"))
        refused(schedd.hold(job, transaction))
        ok(schedd.release(job, transaction))
        assert "8,000" in refused(schedd.hold(job, transaction, "x" * 8001))
        ok(schedd.hold(job, transaction, "second"))
        ok(schedd.removeCluster(transaction, doomed[0], "unwanted"))
        assert (schedd.state(job, transaction), schedd.state(doomed, transaction)) == (HELD, None)
        assert schedd.procs(job[0], "JobStatus == 5", transaction) == [0]
        assert schedd.procs(job[0], "JobStatus == 1", transaction) == []
        assert (schedd.state(job), schedd.state(doomed)) == (IDLE, IDLE)
        ok(end(transaction))
        assert schedd.state(job) == expected
    assert "second" in schedd.ad(job)["HoldReason"]
    eventually(lambda: schedd.state(doomed) is None)
    assert open_transactions(engine_pool) == before


def test_a_step_that_has_become_impossible_is_told_and_is_not_taken_later(schedd):
    job = schedd.queue(requirements=NEVER)
    alone, with_a_job = schedd.begin(), schedd.begin()
    new = schedd.add(with_a_job, requirements=NEVER)
    for transaction in alone, with_a_job:
        ok(schedd.hold(job, transaction))
    ok(schedd.remove(job))
    for _ in range(2):
        assert f"cannot hold job {job[0]}.0" in refused(schedd.commitTransaction(alone))
        assert f"cannot hold job {job[0]}.0" in ok(schedd.commitTransaction(with_a_job)).message
    assert schedd.state(new) == IDLE


def test_unknown_ids_have_their_own_codes(schedd):
    for unknown in {"id": 0}, {"id": -5}, {"id": 12345, "duration": 60}:
        refused(schedd.newCluster(unknown), "INVALIDTRANSACTION")
        refused(schedd.commitTransaction(unknown), "INVALIDTRANSACTION")
        refused(schedd.extendTransaction(unknown, 60), "INVALIDTRANSACTION")
    refused(schedd.getJobAds({"id": 12345}), "INVALIDTRANSACTION")
    job = schedd.add(one := schedd.begin(), files={"data": b"x"})
    refused(schedd.newJob(another := schedd.begin(), job[0]), "UNKNOWNCLUSTER")
    refused(schedd.submit(another, *job, schedd.template(job)), "UNKNOWNJOB")
    for transaction in one, another:
        ok(schedd.abortTransaction(transaction))
    refused(schedd.commitTransaction(one), "INVALIDTRANSACTION")
    assert schedd.state(job) is None


def test_a_transaction_lasts_while_it_is_used_and_leaves_nothing_when_it_expires(schedd, engine_pool):
    before = open_transactions(engine_pool)
    used, idle = schedd.begin(10**9), schedd.begin()
    assert used.duration == 86_400
    job = schedd.add(idle, files={"data": b"x"})
    assert staged_files(engine_pool)
    used = ok(schedd.extendTransaction(used, 2)).transaction
    first_expiry = time.time() + used.duration
    assert ok(schedd.extendTransaction(idle, 0)).transaction.duration == 1
    eventually(lambda: ok(schedd.getJobAds(used, "false")) and time.time() > first_expiry)
    ok(schedd.abortTransaction(used))
    eventually(lambda: open_transactions(engine_pool) == before and not staged_files(engine_pool))
    refused(schedd.commitTransaction(idle), "INVALIDTRANSACTION")
    assert schedd.state(job) is None


def test_a_kill_or_a_stop_aborts_open_transactions_and_loses_nothing_that_was_committed(fresh):
    pool = fresh.pool.up()
    schedd = Schedd(pool.url, pool.token)
    finished = schedd.add(committed := schedd.begin(), cmd="/bin/echo", args="kept", Out="out")
    closed = schedd.add(committed, finished[0])
    ok(schedd.commitTransaction(committed))
    schedd.finish(finished)
    schedd.finish(closed)
    ok(schedd.closeSpool(None, *closed))
    lost = schedd.add(uncommitted := schedd.begin(), files={"data": b"x"})
    url = pool.url
    pool.kill()
    assert pool.up().url == url
    assert [code(schedd.commitTransaction(one)) for one in (committed, uncommitted)] == [
        "SUCCESS",
        "INVALIDTRANSACTION",
    ]
    eventually(lambda: schedd.state(closed) is None)  # A real schedd takes a moment to let it go.
    assert [schedd.state(job) for job in (finished, lost)] == [COMPLETED, None]
    assert (schedd.read(finished, "out"), staged_files(pool)) == (b"kept\n", [])

    transaction = schedd.begin()
    pool.client.call("Master", StopService("Scheduler"))
    assert refused(schedd.getJobAds()).startswith("Try again: Scheduler is stopped")
    pool.client.call("Master", StartService("Scheduler"))
    refused(schedd.newCluster(transaction), "INVALIDTRANSACTION")


@pytest.mark.slow
def test_a_spool_that_is_never_closed_is_forgotten_with_its_job(pool):
    pool.configure("[history]\nkeep_jobs = 1\ngrace_minutes = 0")
    schedd = Schedd(pool.up().url, pool.token)
    for _ in range(2):
        finished = schedd.add(transaction := schedd.begin())
        ok(schedd.commitTransaction(transaction))
        schedd.finish(finished)
    queued = schedd.add(transaction := schedd.begin(), cmd="/bin/sleep", args="600")
    ok(schedd.commitTransaction(transaction))
    eventually(lambda: len(ads(pool, history=True)) == 1)
    spools = "SELECT * FROM birdbath_open_spools"
    assert len(rows(pool, spools)) == 3
    pool.kill()
    pool.up()  # It looks at each start, and then hourly.
    eventually(lambda: rows(pool, spools) == [tuple(finished), tuple(queued)])
    assert schedd.state(finished) == COMPLETED
