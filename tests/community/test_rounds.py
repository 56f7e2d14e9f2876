"""The Negotiator's decisions, without a pool."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcondor.accountant._accounts import Account, aged
from gridcontainer.settings import SettingsError
from tests.community.simulation import Simulation, demand, negotiate, rules_in, slot

HOUR = 3600


@pytest.fixture
def shared_out(tmp_path):
    def counts(policy, size, *demands, held=(), **priorities):
        slots = [slot(f"free{n}") for n in range(size)] + [slot(f"held{n}", u) for n, u in enumerate(held)]
        negotiate(rules_in(tmp_path, policy), slots, demands, **priorities)
        return [len(one.slots) for one in demands]

    return counts


@pytest.fixture
def evicted(tmp_path):
    def reasons(policy, slots, *demands, **priorities):
        evictions = negotiate(rules_in(tmp_path, policy), slots, demands, **priorities)
        return {one.slot["Name"]: one.reason.value for one in evictions}

    return reasons


@pytest.mark.parametrize("size", [4, 10, 40])
def test_factors_of_1_and_3_converge_to_3_to_1(tmp_path, size):
    pool = Simulation(rules_in(tmp_path), size, half_life=4 * HOUR)
    pool.join("bob", 3)
    assert pool.run(8 * HOUR) == {"bob": size * 8 * HOUR}
    pool.join("alice", 1)
    pool.run(24 * HOUR)
    got = pool.run(24 * HOUR)
    assert got["alice"] / got["bob"] == pytest.approx(3, rel=0.1)
    assert got.total() == size * 24 * HOUR


def test_a_newcomer_is_ahead_until_the_others_usage_has_faded(tmp_path):
    pool = Simulation(rules_in(tmp_path), 20, half_life=4 * HOUR)
    pool.join("bob", 1)
    pool.run(12 * HOUR)
    pool.join("alice", 1)
    early, _, late = pool.run(3 * HOUR), pool.run(20 * HOUR), pool.run(6 * HOUR)
    assert early["alice"] > 1.5 * early["bob"]
    assert late["alice"] == pytest.approx(late["bob"], rel=0.1)


def test_usage_halves_in_a_half_life_down_to_a_floor():
    idle = Account("a", 1, real_priority=10)
    assert [aged(idle, days, 1).real_priority for days in (1, 2, 10)] == [5, 2.5, 0.5]
    busy = aged(Account("a", 1, slots=2, weight=8), 100, 1)
    assert (busy.real_priority, busy.slot_seconds, busy.weighted_seconds) == (8, 200, 800)


def test_slots_go_in_inverse_proportion_to_priority(shared_out):
    users = [demand(name, 100) for name in "abc"]
    assert shared_out("", 70, *users, a=5, b=10, c=20) == [40, 20, 10]


def test_what_one_cannot_use_goes_to_the_rest_and_what_one_holds_counts(shared_out):
    assert shared_out("", 12, demand("a", 2), demand("b", 50), demand("c", 50)) == [2, 5, 5]
    assert shared_out("", 6, demand("a", 50), demand("b", 50), held="aaaa") == [1, 5]


def test_a_slot_weighs_its_cpus(tmp_path):
    whole = slot("whole", Cpus=16, Memory=99, Disk=99, PartitionableSlot=True, SlotWeight="Cpus")
    whole["Requirements"] = slot("", Requirements="RequestCpus <= Cpus")["Requirements"]
    wide, narrow = demand("a", 9, RequestCpus=4), demand("b", 99, RequestCpus=1)
    negotiate(rules_in(tmp_path), [whole], [wide, narrow])
    assert (len(wide.slots), len(narrow.slots)) == (2, 8)


def test_a_slots_rank_outweighs_shares_on_that_slot_alone(tmp_path):
    slots = [slot("hers", Rank='User == "b"'), slot("x"), slot("y")]
    first, favourite = demand("a", 9), demand("b", 9)
    negotiate(rules_in(tmp_path), slots, [first, favourite], a=1, b=1000)
    assert [[one["Name"] for one in who.slots] for who in (first, favourite)] == [["x", "y"], ["hers"]]


def test_the_pools_ranks_come_before_and_after_the_jobs(tmp_path):
    slots = [slot(f"{a}{b}{c}", A=a, B=b, C=c) for a in (0, 1) for b in (0, 1) for c in (0, 1)]
    rules = rules_in(tmp_path, "NEGOTIATOR_PRE_JOB_RANK = A\nNEGOTIATOR_POST_JOB_RANK = C")
    negotiate(rules, slots, [job := demand("a", 5, Rank="B")])
    assert [one["Name"] for one in job.slots] == ["111", "110", "101", "100", "011"]


GROUPS = """
GROUP_NAMES = physics, physics.lab, chemistry
GROUP_QUOTA_physics = 12
GROUP_QUOTA_DYNAMIC_physics.lab = 0.25
GROUP_QUOTA_DYNAMIC_chemistry = 0.2
"""


@pytest.mark.parametrize(
    ("more", "wanted", "expected"),
    [
        ("", (99, 99, 99, 99), [9, 3, 4, 4]),
        ("", (99, 0, 99, 0), [12, 0, 4, 0]),
        ("", (0, 99, 99, 0), [0, 3, 4, 0]),
        ("", (2, 0, 0, 99), [2, 0, 0, 18]),
        ("GROUP_ACCEPT_SURPLUS_physics.lab = true", (0, 99, 99, 0), [0, 12, 4, 0]),
        ("GROUP_ACCEPT_SURPLUS = true", (99, 0, 99, 0), [15, 0, 5, 0]),
        ("GROUP_ACCEPT_SURPLUS = true\nGROUP_ACCEPT_SURPLUS_physics = false", (99, 0, 99, 0), [12, 0, 8, 0]),
    ],
)
def test_groups_get_their_quotas_and_then_any_surplus(shared_out, more, wanted, expected):
    names = ("physics.ada@x", "Physics.Lab.bob@x", "chemistry.unlisted.cy@x", "dee@x")
    assert shared_out(GROUPS + more, 20, *map(demand, names, wanted)) == expected


def test_concurrency_limits_count_claims_and_amounts(tmp_path):
    rules = rules_in(
        tmp_path, "XSW_LIMIT = 5\nCONCURRENCY_LIMIT_DEFAULT_DB = 2\nCONCURRENCY_LIMIT_DEFAULT = 3"
    )
    slots = [slot("held", "z", ConcurrencyLimits='"xsw"'), *(slot(f"s{n}") for n in range(20))]
    demands = [
        demand("a", 9, ConcurrencyLimits=f'"{text}"') for text in ("XSW:2", "db.one", "db.two, x", "x")
    ]
    negotiate(rules, slots, demands)
    assert [len(one.slots) for one in demands] == [2, 2, 2, 1]
    assert demands[0].obstacle == "the concurrency limit xsw of 5 is reached"


def test_by_default_claims_only_yield_and_only_down_to_their_share(evicted):
    slots = [slot(f"s{n}", "a", JobStart=n) for n in range(4)]
    assert evicted("", slots, demand("b", 9)) == {"s3": "Yield", "s2": "Yield"}
    assert evicted("", slots, demand("a", 9)) == {}
    assert evicted("", slots, demand("b", 9, Requirements=False)) == {}


def test_priority_preempts_under_the_requirements_and_in_order_of_the_rank(evicted):
    policy = "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio && Age > 1"
    policy += "\nPREEMPTION_RANK = -Age"
    slots = [slot(f"s{age}", "a", Age=age) for age in range(1, 5)]
    assert evicted(policy, slots, demand("b", 1), a=2, b=1) == {"s2": "Priority"}
    assert set(evicted(policy, slots, demand("b", 1), a=1.1, b=1).values()) == {"Yield"}
    never = f"{policy}\nNEGOTIATOR_CONSIDER_PREEMPTION = false"
    assert set(evicted(never, slots, demand("b", 1), a=2, b=1).values()) == {"Yield"}


def test_rank_preempts_whatever_the_priorities_and_protects_too(evicted):
    policy, rank = "PREEMPTION_REQUIREMENTS = true", 'User == "owner"'
    assert evicted("", [slot("s", "a", Rank=rank, CurrentRank=0)], demand("owner", 1), owner=99) == {
        "s": "Rank"
    }
    assert evicted(policy, [slot("s", "owner", Rank=rank, CurrentRank=1)], demand("a", 1), owner=99) == {}


def test_a_slot_that_is_already_going_is_counted_on(evicted):
    going = slot("going", "a", PreemptingUser='"b"', PreemptingReason='"Priority"')
    slots = [slot("s1", "a"), going, slot("s2", "a"), slot("s3", "a")]
    assert evicted("PREEMPTION_REQUIREMENTS = true", slots, demand("b", 1)) == {}


def carved(*parts, state="Unclaimed", **values):
    """A partitionable slot that is all given out to `a`, in parts of so many CPUs."""
    values |= {"Requirements": "RequestCpus <= Cpus", "Memory": 99, "Disk": 99}
    whole = slot("whole", Cpus=0, PartitionableSlot=True, **values)
    whole["State"] = state
    return [
        whole,
        *(slot(f"s{n}", "a", Cpus=cpus, DynamicSlot=True, **values) for n, cpus in enumerate(parts)),
    ]


@pytest.mark.parametrize(("jobs", "claims"), [(1, 1), (4, 1), (5, 2), (99, 3)])
def test_a_large_claim_makes_way_for_as_many_small_jobs_as_fit(evicted, jobs, claims):
    slots = carved(4, 4, 4, Rank='User == "b"', CurrentRank=0)
    assert len(evicted("", slots, demand("a", 9, RequestCpus=1), demand("b", jobs, RequestCpus=1))) == claims


def test_nothing_is_preempted_for_a_job_that_would_not_then_get_the_slot(evicted):
    policy, wanting = "PREEMPTION_REQUIREMENTS = true", demand("b", 1, RequestCpus=4)
    assert evicted(policy, carved(4, state="Owner", Rank='User == "b"', CurrentRank=0), wanting) == {}
    slots = [slot("hers", "b", Cpus=4), slot("his", "a", Cpus=4)]
    assert evicted(policy, slots, wanting, demand("a", 1), a=4, b=1) == {}
    assert evicted(policy, slots, wanting, demand("a", 1), a=10, b=1) == {"his": "Priority"}


def test_a_job_that_cannot_use_a_slot_that_is_going_does_not_cost_another(evicted):
    going = slot("going", "a", PreemptingUser='"b"', PreemptingReason='"Priority"')
    going["State"] = "Preempting"
    slots, unmatched = [going, *(slot(f"s{n}", "a") for n in range(5))], demand("b", 1, Requirements=False)
    assert evicted("PREEMPTION_REQUIREMENTS = true", slots, unmatched, demand("b", 1)) == {}


def test_a_group_under_its_quota_takes_slots_back(evicted):
    policy = f"{GROUPS}PREEMPTION_REQUIREMENTS = SubmitterGroupResourcesInUse < SubmitterGroupQuota"
    slots = [slot(f"s{n}", "dee@x") for n in range(20)]
    assert list(evicted(policy, slots, demand("chemistry.cy@x", 9)).values()) == ["Priority"] * 4


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4), st.integers(0, 9)), max_size=6),
    st.lists(st.tuples(st.integers(1, 8), st.sampled_from([0, 'User == "a"', "RequestCpus"])), max_size=4),
)
def test_no_slot_is_overfilled_and_none_is_left_that_a_job_could_have(tmp_path_factory, wants, machines):
    common = {"Memory": 99, "Disk": 99, "PartitionableSlot": True, "Requirements": "RequestCpus <= Cpus"}
    slots = [slot(str(n), Cpus=cpus, Rank=rank, **common) for n, (cpus, rank) in enumerate(machines)]
    demands = [demand(user, count, RequestCpus=cpus) for user, cpus, count in wants]
    negotiate(rules_in(tmp_path_factory.getbasetemp()), slots, demands)
    left = [cpus for cpus, _ in machines]
    for one in demands:
        for given_slot in one.slots:
            left[int(given_slot["Name"])] -= one.job["RequestCpus"]
    assert min(left, default=0) >= 0
    assert all(one.unserved == 0 or one.job["RequestCpus"] > max(left, default=0) for one in demands)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\nPREEMPTION_RANK = 1 +", "policy:2: PREEMPTION_RANK: "),
        ("GROUP_NAMES = a.b", "policy:1: GROUP_NAMES: a.b is part of a, which is not listed"),
        ("GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 2", "policy:2: .*must be a number from 0 to 1, not '2'"),
        ("X_LIMIT = many", "policy:1: X_LIMIT: must be a number"),
        ("NEGOTIATOR_CONSIDER_PREEMPTION = maybe", "must be true or false"),
        ("A = $(B)\nB = $(A)\nX_LIMIT = $(A)", "loop"),
        ("START true", "policy:1: expected NAME = VALUE"),
    ],
)
def test_a_bad_policy_names_its_line(tmp_path, text, error):
    with pytest.raises(SettingsError, match=error):
        rules_in(tmp_path, text)
