"""Matching each kind of slot once gives what matching every slot gives."""

import random

import pytest

from gridcondor.classad import parse_expr, symmetric_match
from gridcondor.negotiator import _likeness, _matchmaking
from gridcondor.negotiator._stock import Stock
from tests.community.simulation import demand, negotiate, rules_in, slot

# The first of each is the usual one.
OF_SLOTS = {
    "Cpus": (1, 4),
    "Memory": (100, 200, 100.0),
    "PartitionableSlot": (False, True),
    "Requirements": (True, "Start", "TARGET.Wish", "Rack != TARGET.Shunned"),
    "Start": (True, False, "Fit", "TARGET.Size < Memory"),
    "Fit": (1, True, 1.0, 0, "Deep.Ok"),
    "Deep": ("[Ok = Rack == 1]", "[Ok = Row == 1]"),
    "Rank": (0, "TARGET.Size", "-TARGET.Size * Row"),
    "Tags": ("{1}", "{1.0}", "{Rack}"),
    "Rack": (1, 2),
    "Row": (1, 2),
    "Shelf": (1, 2),
}
OF_JOBS = {
    "Requirements": (True, "Fit =?= 1", "Tags[0] =?= 1", 'Name != "s3"', "Cpus >= 2", 'eval("Shelf") == 1'),
    "Rank": (0, "Memory / 3", "Liking", 'TARGET[strcat("Sh", "elf")]'),
    "Liking": (1, "TARGET.Row", "-TARGET.Cpus"),
    "Wish": (True, "TARGET.Shelf == 2"),
    "Size": (50, 150),
    "Shunned": (0, 1, 2),
    "RequestCpus": (1, 2),
}
POLICIES = ("", "NEGOTIATOR_PRE_JOB_RANK = Shelf", 'NEGOTIATOR_POST_JOB_RANK = eval("Row")')


def chosen(chance, choices, oddness):
    return {
        name: chance.choice(some) if chance.random() < oddness else some[0] for name, some in choices.items()
    }


def matches(seed, rules):
    chance = random.Random(seed)
    oddness = chance.choice((0.1, 0.3, 0.7))
    kinds = [chosen(chance, OF_SLOTS, oddness) for _ in range(4)]
    slots = [
        slot(
            f"s{n}",
            **chance.choice(kinds) | {(odd := chance.choice(list(OF_SLOTS))): chance.choice(OF_SLOTS[odd])},
        )
        for n in range(24)
    ]
    demands = [
        demand(chance.choice("ab"), chance.randint(1, 8), **chosen(chance, OF_JOBS, 0.5)) for _ in range(5)
    ]
    negotiate(rules, slots, demands)
    return [[given["Name"] for given in one.slots] for one in demands]


@pytest.mark.parametrize("policy", POLICIES)
def test_the_matches_are_those_of_trying_every_slot(policy, tmp_path, monkeypatch):
    rules = rules_in(tmp_path, policy)
    quick = [matches(seed, rules) for seed in range(80)]
    monkeypatch.setattr(_likeness.Likeness, "kind", lambda *_: None)
    assert quick == [matches(seed, rules) for seed in range(80)]
    assert sum(len(names) for one in quick for names in one) > 800


def test_a_job_is_tried_once_on_each_kind(tmp_path, monkeypatch):
    tried = []
    monkeypatch.setattr(
        _matchmaking, "symmetric_match", lambda *ads: tried.append(ads) or symmetric_match(*ads)
    )
    slots = [slot(f"s{n}", Memory=n % 3, Load=n) for n in range(30)]
    negotiate(rules_in(tmp_path), slots, [wanted := demand("a", 12, Rank="Memory")])
    assert ([one["Memory"] for one in wanted.slots], len(tried)) == ([2] * 10 + [1] * 2, 3)


def test_what_slots_read_of_jobs_follows_their_expressions_and_their_own_attributes():
    slots = [slot("a", Start="Size > 1"), slot("b", Start="Size > 1", Size=2), slot("c", Start="Age > 1")]
    facts = list((stock := Stock()).take(slots))
    assert [one.form.significant for one in facts] == [("size",), (), ("age",)]
    slots[0] = slots[0].copy()
    slots[0]["Start"] = parse_expr("Owner > time()")
    again = list(stock.take(slots))
    assert (again[0].form.significant, again[0].form.depends_on_time, again[1:]) == (
        ("owner",),
        True,
        facts[1:],
    )
