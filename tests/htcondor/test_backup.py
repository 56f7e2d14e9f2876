from gridcondor.messages.scheduler import BeginTransaction, NewCluster
from tests.keeping.support import TRUE, ads, events, submit
from tests.pool import eventually


def test_after_a_restore_the_queue_is_still_htcondors(alone):
    pool = alone(toml="[history]\nkeep_jobs = 0\ngrace_minutes = 0").pool.up()

    def provisional():
        transaction = pool.client.call("Scheduler", BeginTransaction()).transaction_id
        return pool.client.call("Scheduler", NewCluster(transaction)).cluster_id

    (early,) = submit(pool, TRUE + "queue", hold=True).job_ids
    pool.cli("backup", "b.zip")
    late, used = submit(pool, TRUE + "queue", hold=True), provisional()
    pool.cli("down")
    pool.cli("restore", "b.zip")
    pool.up()
    assert provisional() > used
    assert events(pool, late.sequence)[0].type == "Gap"
    eventually(lambda: set(ads(pool)) == {early, *late.job_ids})
    pool.cli("release", early)
    pool.cli("wait", early, "--timeout", 60)
    assert early in ads(pool, history=True)
