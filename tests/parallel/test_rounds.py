"""The Negotiator's decisions on gangs, without a pool."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.common.seating import Part, seat
from gridcondor.common.submitters import submitter_on
from gridcondor.messages.accounting import Standing
from gridcondor.negotiator._gangs import GangRound, in_gangs
from gridcondor.negotiator._reservation import Reservation
from tests.community.simulation import ad, demand, rules_in, slot


class Rounds:
    def __init__(self, rules):
        self.rules, self.reservation = rules, Reservation(rules)

    def run(self, slots, *wants, now=0, **weights):
        """A want is a user, a count, and the key of its gang or None. Returns the slots that each got."""
        parts = [demand(user, count, **(more[0] if more else {})) for user, count, _, *more in wants]
        names = {one.submitter for one in parts} | set(map(submitter_on, slots))
        standings = {name: Standing(name, 1, weights.get(name, 1)) for name in names}
        self.round = GangRound(slots, self.rules, standings, self.reservation, now)
        list(self.round.match(in_gangs(zip(parts, (want[2] for want in wants), strict=True))))
        return [[one["Name"] for one in part.slots] for part in parts]

    def counts(self, *arguments, **options):
        return list(map(len, self.run(*arguments, **options)))


@pytest.fixture
def rounds(tmp_path):
    return Rounds(rules_in(tmp_path, "DB_LIMIT = 3"))


def pool(*users):
    return [slot(f"s{n}", user, **({"JobStart": 1} if user else {})) for n, user in enumerate(users)]


def test_a_gang_gets_all_its_slots_or_none(rounds):
    assert rounds.counts(pool(*[None] * 4), ("a", 3, 1), ("b", 3, 2)) == [3, 0]


def test_what_comes_free_is_kept_and_claims_yield(rounds):
    assert rounds.counts(pool("a", "a", None), ("a", 9, None), ("b", 3, 1)) == [0, 0]
    assert [one.slot["Name"] for one in rounds.round.yields] == ["s0", "s1"]
    assert rounds.counts(pool("a", None, None), ("a", 9, None), ("b", 3, 1), a=1000) == [0, 0]
    assert rounds.counts(pool(None, None, None), ("a", 9, None), ("b", 3, 1), a=1000) == [0, 3]


def test_only_what_the_gang_needs_is_kept(rounds):
    slots = [*pool("a", None), slot("other", Small=True)]
    wants = ("b", 2, 1, {"Requirements": "TARGET.Small =!= true"}), ("c", 9, None)
    assert rounds.run(slots, *wants) == [[], ["other"]]


def test_a_gang_that_can_never_run_keeps_nothing(rounds):
    assert rounds.counts(pool("c", None, None), ("a", 4, 1), ("b", 9, None)) == [0, 2]
    limited = ("a", 4, 2, {"ConcurrencyLimits": '"db"'})
    assert rounds.counts(pool(*[None] * 5), limited, ("b", 9, None, limited[3])) == [0, 3]


def test_a_stream_of_gangs_lets_small_jobs_have_their_turn(rounds):
    assert rounds.counts(pool("b", "b"), ("a", 1, None), ("b", 2, 1)) == [0, 0]
    assert rounds.counts(pool(None, None), ("a", 1, None), ("b", 2, 1)) == [1, 0]


def test_a_gang_that_is_always_passed_over_gets_the_reservation_in_the_end(rounds):
    wants = ("a", 9, None), ("b", 2, 1)
    assert rounds.counts(pool("a", None), *wants, a=1000) == [1, 0]
    assert rounds.counts(pool("a", None), *wants, a=1000, now=599) == [1, 0]
    assert rounds.counts(pool("a", None), *wants, a=1000, now=601) == [0, 0]


def test_a_reservation_lapses_for_a_while_and_then_lasts_twice_as_long(rounds):
    times = (0, 3599, 3600, 4199, 4200, 4200 + 7199, 4200 + 7200)
    served = [rounds.counts(pool("c", None), ("a", 2, 1), ("b", 1, None), now=now)[1] for now in times]
    assert served == [0, 0, 1, 1, 0, 0, 1]


def test_the_workers_of_a_master_that_holds_a_slot_may_use_what_is_kept(rounds):
    wants = ("a", 3, 1), ("b", 9, None), ("c", 9, None, {"MasterHasSlot": True})
    assert rounds.counts(pool("c", None, None), *wants) == [0, 0, 2]


def test_unlike_parts_and_scheduling_groups():
    slots = {0: slot("x", Gpu=True), 1: slot("y"), 2: slot("z")}
    anywhere, choosy = ad(Requirements=True), ad(Requirements="TARGET.Gpu =?= true")
    assert seat([Part(anywhere, 2), Part(choosy, 1)], slots) == [[1, 2], [0]]
    assert seat([Part(anywhere, 1), Part(choosy, 2)], slots) is None
    for place, group in enumerate("abb"):
        slots[place]["ParallelSchedulingGroup"] = group
    grouped = ad(Requirements=True, WantParallelSchedulingGroups=True)
    assert (seat([Part(grouped, 2)], slots), seat([Part(grouped, 3)], slots)) == ([[1, 2]], None)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), min_size=1, max_size=5), st.randoms())
def test_every_gang_runs_however_long_the_stream(tmp_path_factory, gangs, random):
    rounds, waiting = Rounds(rules_in(tmp_path_factory.getbasetemp())), dict(enumerate(gangs))
    users, ends = [None] * 4, [0] * 4
    for step in range(100):
        users = [user if end > step else None for user, end in zip(users, ends, strict=True)]
        wants = [("stream", 99, None), *((user, size, key) for key, (user, size) in waiting.items())]
        for (user, size, key), names in zip(
            wants, rounds.run(pool(*users), *wants, now=100 * step, stream=100), strict=True
        ):
            assert key is None or len(names) in (0, size)
            for name in names:
                place = int(name[1:])
                assert users[place] is None
                users[place], ends[place] = user, step + random.randint(1, 4)
                waiting.pop(key, None)
        if not waiting:
            return
    pytest.fail(f"{waiting} never ran")
