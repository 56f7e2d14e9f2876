"""Fair share, quotas, limits and preemption, in a real pool."""

import pytest

from gridcondor.messages.common import Ad
from gridcontainer.security import account_name
from tests.community.support import as_user
from tests.pool import ROOT, eventually
from tests.services.support import Condor

pytestmark = pytest.mark.slow


def up(pool, policy, slots, *more):
    pool.configure(f'[accounts]\nshared = "{account_name()}"')
    started = pool.cli(
        "up", "--detach", "--slots", slots, "--policy", pool.write("policy.conf", policy), *more
    )
    return Condor(pool), started.stderr


def crowd(condor, who, count, more=""):
    """Jobs that run until they are let go, charged to this name."""
    condor.gated("warm-up", "hold = true", running=False)
    return condor.submit_all(
        f"executable = gated.sh\narguments = {condor.folder}/{who}$(Process)\n"
        f"accounting_group_user = {who}\n{more}\nqueue {count}"
    )


def running(condor):
    names = [job["AccountingGroup"] for job in condor.queue(constraint="JobStatus == 2")]
    return {name: names.count(name) for name in names}


def test_a_newcomer_gets_the_slots_that_her_factor_earns_as_jobs_end(pool):
    condor, _ = up(pool, "", 4)
    crowd(condor, "bob", 12)
    eventually(lambda: running(condor) == {"bob": 4})
    (bob,) = eventually(lambda: pool.json("userprio"))
    assert (bob["PriorityFactor"], bob["AccountingGroup"]) == (1000, "<none>")
    pool.cli("userprio", bob["Name"], "--set-factor", 1700)
    crowd(condor, "alice", 12)
    eventually(lambda: sum("PreemptingUser" in slot for slot in condor.slots().values()) >= 3)
    assert running(condor) == {"bob": 4}
    for number in range(4):
        condor.let_go(f"bob{number}")
    eventually(lambda: running(condor) == {"alice": 3, "bob": 1})
    assert "Evicted" not in [event.type for event in condor.events()]

    pool.cli("down")
    pool.up()
    kept = pool.json("userprio", bob["Name"])[0]
    assert kept["PriorityFactor"] == 1700
    assert kept["WeightedAccumulatedUsage"] > 0


def test_priority_and_rank_preempt_and_the_victim_runs_again(pool):
    policy = """
        PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio
        RANK = TARGET.AcctGroupUser =?= "owner"
    """
    condor, _ = up(pool, policy, 1)
    (nice,) = crowd(condor, "nice", 1, "nice_user = true")
    condor.until_started(nice, "nice0")
    (usual,) = crowd(condor, "usual", 1)
    condor.until_started(usual, "usual0")
    (owners,) = crowd(condor, "owner", 1, "nice_user = true")
    condor.until_started(owners, "owner0")
    for name in "owner0", "usual0", "nice0":
        condor.let_go(name)
    for job_id in nice, usual:
        condor.finish(job_id)
        assert condor.types(job_id) == ["Submit", "Execute", "Evicted", "Execute", "Terminated"]
    assert condor.types(owners) == ["Submit", "Execute", "Terminated"]


def test_quotas_and_limits_hold_are_explained_and_change_at_a_reload(pool):
    policy = "GROUP_NAMES = physics\nGROUP_QUOTA_physics = 2\nGROUP_PRIO_FACTOR_physics = 5\nDB_LIMIT = 1\n"
    condor, warnings = up(pool, policy + "GROUP_QUOTA_physiks = 9", 6)
    assert "policy.conf:5: warning: GROUP_QUOTA_physiks has no effect" in warnings
    crowd(condor, "ada", 4, "accounting_group = physics")
    crowd(condor, "bob", 3, "concurrency_limits = db")
    eventually(lambda: running(condor) == {"physics.ada": 2, "bob": 1})
    eventually(lambda: len(condor.data("Negotiator", "obstacle", Ad)) == 2)
    explained = pool.cli("why").stdout
    assert "the group physics is at its quota" in explained
    assert "the concurrency limit db of 1 is reached" in explained
    (group,) = pool.json("userprio", "--groups")
    assert (group["Name"], group["EffectiveQuota"], group["WeightedResourcesUsed"]) == ("physics", 2, 2)
    assert [one["PriorityFactor"] for one in pool.json("userprio")] == [5, 1000]
    assert running(condor) == {"physics.ada": 2, "bob": 1}

    pool.write("policy.conf", policy + "DB_LIMIT = 1 +")
    assert "policy.conf:5: DB_LIMIT" in pool.cli("master", "reload", expect=2).stderr
    pool.write("policy.conf", policy + "DB_LIMIT = $(DB_LIMIT) + 1\nGROUP_ACCEPT_SURPLUS = true")
    assert not pool.cli("master", "reload").stderr
    eventually(lambda: running(condor) == {"physics.ada": 4, "bob": 2})
    assert condor.data("Negotiator", "rules", Ad)[0].parsed()["DB_LIMIT"] == 2
    assert condor.data("Accountant", "rules", Ad)[0].parsed()["PRIORITY_HALFLIFE"] == 86_400


def test_the_example_accountant_takes_the_place_of_the_usual_one(pool):
    condor, _ = up(pool, "", 1, "--service", ROOT / "examples/accountant/budgets.py:Accountant")
    first = condor.gated()
    pool.write("job.sub", "executable = /bin/true\nqueue 3")
    for name in "guest", "payer":
        pool.cli("submit", "job.sub", env=as_user(pool, f"{name}@example.org"))
    eventually(lambda: any("PreemptingUser" in slot for slot in condor.slots().values()))
    condor.let_go()
    condor.finish(first)
    eventually(lambda: not condor.queue())
    started = [event.owner for event in condor.events() if event.type == "Execute"]
    assert started[1:] == ["payer"] * 3 + ["guest"] * 3
