"""What the endings of a gang's nodes come to, in every order."""

import pytest

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._gang_rules import Node, conclusion
from gridcondor.engines.embedded._stages import Cause, Stage, Stimulus

CAUSES = {"lost": Cause.EVICTED, "told": Cause.EVICTED, "refused": Cause.NOT_STARTED, "unfit": Cause.FAILED}


def nodes_of(story):
    """`1:lost 0:3` is node 1 being evicted, and then node 0 exiting 3."""
    for order, (number, how) in enumerate((word.split(":") for word in story.split()), 1):
        yield Node(
            JobId(1, int(number)),
            Stage.IDLE,
            job_id=JobId(1, 0),
            ad=ClassAd({"ExitCode": int(how)} if how.isdigit() else {}),
            started=how != "refused",
            ending=Stimulus(CAUSES.get(how, Cause.EXITED), how),
            order=order,
            dismissed=how == "told",
        )


@pytest.mark.parametrize(
    ("story", "for_node_0", "for_all"),
    [
        ("0:0 1:0", 0, 0),
        ("1:3 0:told", 3, 3),
        ("0:0 1:3", 3, 3),
        ("1:4 0:5", 4, 4),
        ("0:1 1:lost", "node 1: lost", "node 1: lost"),
        ("1:lost 0:0", "node 1: lost", "node 1: lost"),
        ("0:0 1:lost", 0, "node 1: lost"),
        ("0:0 1:refused", "node 1: refused", "node 1: refused"),
        ("1:unfit 0:told", "node 1: unfit", "node 1: unfit"),
        ("0:unfit 1:lost", "node 1: lost", "node 1: lost"),
    ],
)
def test_one_ending_stands_for_all(story, for_node_0, for_all):
    nodes = sorted(nodes_of(story), key=lambda node: node.number)
    endings = (conclusion(nodes, None, waits_for_all=policy) for policy in (False, True))
    told = [one.attributes["ExitCode"] if one.cause is Cause.EXITED else one.reason for one in endings]
    assert told == [for_node_0, for_all]


def test_a_failure_that_a_vacate_caused_is_not_the_jobs():
    ending = conclusion(list(nodes_of("0:1 1:told")), "vacated", waits_for_all=False)
    assert (ending.cause, ending.reason) == (Cause.EVICTED, "vacated")
