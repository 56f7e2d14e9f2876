"""The sieve passes over no job that meets the constraint."""

import json

import pytest

from gridcondor.classad import ClassAd, from_json_object, parse_expr
from gridcondor.engines.embedded._sieve import Sieve

SHARED = {
    "Kind": '"a"',
    "Twice": "2 * ProcId",
    "List": "{ProcId, [Id = Twice]}",
    "Box": "[Id = ProcId; Inner = [Id = Twice]]",
    "Lookup": '[Id = eval("ProcId")]',
}


def is_passed_over(constraint, own):
    common = ClassAd({name: parse_expr(text) for name, text in SHARED.items()})
    sieve = Sieve(expression := parse_expr(constraint), lambda _: common)
    verdict = [sieve.rules_out(1, json.dumps(own)) for _ in range(2)][-1]  # It lets a cluster's first by.
    assert verdict != expression.is_true(from_json_object(own, parent=common))
    return verdict


@pytest.mark.parametrize(
    "constraint",
    ["Twice == 4", "List[0] == 2", "List[1].Id == 4", "Box.Id == 2", "Box.Inner.Id == 4", "Lookup.Id == 2"],
)
def test_a_shared_value_may_refer_to_the_jobs_own(constraint):
    assert not is_passed_over(constraint, {"ProcId": 2})


def test_a_job_fails_with_its_cluster_unless_it_differs():
    assert is_passed_over('Kind == "b"', {"ProcId": 2})
    assert not is_passed_over('Kind == "b"', {"KIND": "b"})
