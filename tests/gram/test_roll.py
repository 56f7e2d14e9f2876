"""How many ManagedJobs one user may have under way, and which ended ones are kept."""

import math

import pytest

from gridcondor.gram._roll import OLD_SECONDS, Roll
from gridcondor.gram._states import Part
from gridcondor.gram._terms import Terms
from gridcontainer.soap import LimitExceeded


class Record:
    def __init__(self, owner="alice", parts=1, folder="/home", **fields):
        self.terms, self.parts = Terms(owner, (), "/root", folder), [Part(0, "pool", **fields)] * parts


def ended(roll, records, now=0):
    for record in records:
        roll.add(record)
        roll.note_end(record, now)
    return records


def test_parts_count_until_their_request_ends_or_goes():
    roll, first, second = Roll(), Record(parts=19_000), Record(parts=1000, service=True)
    roll.add(first)
    roll.add(second)
    assert (roll.under_way("alice"), roll.under_way("bob"), roll.with_services) == (
        [first, second],
        [],
        {second},
    )
    with pytest.raises(LimitExceeded, match="20,000 for one user"):
        roll.check_room("alice", 1)
    roll.note_end(second, 0)
    roll.remove(second)
    roll.check_room("alice", 1000)
    assert (roll.under_way("alice"), roll.with_services) == ([first], set())
    for other in "bcde":
        roll.add(Record(other, 20_000))
    roll.check_room("frank", 1000)
    with pytest.raises(LimitExceeded, match="100,000 in all"):
        roll.check_room("frank", 1001)


def test_all_that_could_be_under_way_can_be_asked_about_for_an_hour():
    roll = Roll()
    ended(roll, [Record(folder=None), Record(keeps_files=True), Record("bob")])
    records = ended(roll, [Record() for _ in range(20_002)])
    roll.remove(records.pop(0))
    assert list(roll.take_spent("alice", OLD_SECONDS)) == records[:1]
    assert list(roll.take_spent("alice", OLD_SECONDS + 1)) == records[1:-500]


@pytest.mark.parametrize(("quota", "kept"), [(1000, 500), (20_700, 700), (math.inf, 1000), (None, 1000)])
def test_ended_ones_leave_a_quota_to_new_ones(quota, kept):
    records = ended(roll := Roll(), [Record() for _ in range(1000)])
    assert list(roll.take_spent("alice", 0, quota)) == records[:-kept]
