"""BirdBath calls the Scheduler as its caller."""

import pytest

from gridcontainer.security import account_name
from tests.birdbath.support import HELD, IDLE, NEVER, Schedd, ok, refused

CALLOUT = """
    from pathlib import Path

    def decide(call):
        if call["operation"] == "holdJobs" and Path(__file__).with_name("outage").exists():
            raise OSError("the policy server is down")
        return call["operation"] != "releaseJobs" or "not today"
"""


@pytest.fixture(scope="module")
def alice(site):
    return Schedd(site.pool.url, site.user("alice").token)


@pytest.fixture(scope="module")
def bob(site):
    return Schedd(site.pool.url, site.user("bob").token)


def test_a_transaction_is_its_owners_alone(alice, bob):
    job = alice.add(transaction := alice.begin())
    for attempt in bob.newCluster, bob.getJobAds, bob.abortTransaction, bob.commitTransaction:
        refused(attempt(transaction), "INVALIDTRANSACTION")
    ok(alice.commitTransaction(transaction))
    refused(bob.commitTransaction(transaction), "INVALIDTRANSACTION")
    alice.finish(job)


def test_another_users_job_can_be_seen_but_not_steered_or_read(site, alice, bob):
    queued = alice.queue(requirements=NEVER, Owner="bob", Environment="KEY=secret")
    alice.finish(finished := alice.queue(cmd="/bin/echo", Out="out"))
    assert alice.ad(queued)["Environment"] == "KEY=secret"
    assert (bob.ad(queued)["Owner"], "Environment" in bob.ad(queued)) == ("alice", False)
    for transaction in None, (open_one := bob.begin()):
        for job in queued, finished:
            for reply in (
                bob.hold(job, transaction),
                bob.remove(job, transaction),
                bob.removeCluster(transaction, job[0]),
                bob.closeSpool(transaction, *job),
                bob.listSpool(transaction, *job),
                bob.getFile(transaction, *job, "out", 0, 1),
            ):
                assert refused(reply).startswith("Permission denied")
    ok(bob.commitTransaction(open_one))
    assert (alice.state(queued), alice.read(finished, "out")) == (IDLE, b"\n")
    ok(Schedd(site.pool.url, site.user("admin", "administrator").token).remove(queued))


def test_the_audit_has_both_calls_in_the_users_name_with_their_true_outcomes(site, alice):
    job = alice.queue(requirements=NEVER)
    # Not bob, whose many refusals above may have reached the audit's rate limit.
    refused(Schedd(site.pool.url, site.user("carol").token).remove(job))
    ok(alice.remove(job))
    lines = [line for line in site.audit() if line.get("job_ids") == [f"{job[0]}.0"]]
    assert [(line["user"], line["service"], line["operation"], line["outcome"]) for line in lines[-3:]] == [
        ("carol@example.org", "BirdBathSchedd", "removeJob", "refused"),
        ("alice@example.org", "Scheduler", "removeJobs", "done"),
        ("alice@example.org", "BirdBathSchedd", "removeJob", "done"),
    ]


def test_the_sites_callout_applies_and_a_commit_that_it_interrupts_is_finished_after_a_kill(pool):
    pool.write("policy.py", CALLOUT)
    pool.environment["PYTHONPATH"] = str(pool.folder)
    pool.configure(f'[accounts]\nshared = "{account_name()}"\n[access]\ncallout = "policy:decide"')
    schedd = Schedd(pool.up().url, pool.user("alice@example.org"))
    old = schedd.queue(requirements=NEVER)
    new = schedd.add(transaction := schedd.begin(), requirements=NEVER)
    ok(schedd.hold(old, transaction))
    outage = pool.write("outage", "")
    assert refused(schedd.commitTransaction(transaction)).startswith("Try again")
    pool.kill()
    outage.unlink()
    pool.up()
    assert (schedd.state(old), schedd.state(new)) == (IDLE, IDLE)
    ok(schedd.commitTransaction(transaction))
    assert (schedd.state(old), schedd.procs(new[0])) == (HELD, [0])
    assert "not today" in refused(schedd.release(old))
