"""The decisions alone, on random graphs, with the container dying at random moments."""

import copy
import random
from collections import Counter
from dataclasses import replace

import pytest

from gridcondor.dagman._board import first_runs
from gridcondor.dagman._facts import Course, Phase, RunScript, Submit
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages.dag import NodeState
from tests.dag.test_language import read

MOST_SUBMITTED, MOST_IN_CATEGORY = 4, 2


def random_dag(chance):
    lines = ["MAXJOBS c 2"]
    for n in range(size := chance.randint(1, 14)):
        lines += [f"JOB n{n} s{' NOOP' * (chance.random() < 0.1)}", f"RETRY n{n} {chance.randint(0, 2)}"]
        lines += [f"SCRIPT {kind} n{n} p" for kind in ("PRE", "POST") if chance.random() < 0.3]
        lines += [f"CATEGORY n{n} c"] * (chance.random() < 0.5)
    for _ in range(size - 1):
        cut = chance.randrange(1, size)
        above, below = (chance.choices(side, k=2) for side in (range(cut), range(cut, size)))
        lines.append(f"PARENT n{above[0]} n{above[1]} CHILD n{below[0]} n{below[1]}")
    return read("\n".join(lines), {"DAGMAN_MAX_JOBS_SUBMITTED": str(MOST_SUBMITTED)})


def play(seed, crashes):
    """What each step returns depends on the seed and the step, and not on the order."""
    dag, chance = random_dag(random.Random(seed)), random.Random(f"{seed} {crashes}")
    workflow, under_way, steps = Workflow(dag, first_runs(dag), Course()), [], set()
    while True:
        for action in workflow.advance(0):
            if isinstance(action, Submit | RunScript):
                above = [one for link in action.node.links_in for one in dag.links[link].parents]
                assert all(workflow.board.runs[one].state is NodeState.DONE for one in above)
                under_way.append(action)
        if workflow.course.phase is Phase.OVER:
            return [(run.state, run.retry) for run in workflow.board.runs], workflow.course.exit_code, steps
        queued = Counter(one.node.category for one in under_way if isinstance(one, Submit))
        assert queued.total() <= MOST_SUBMITTED
        assert queued["c"] <= MOST_IN_CATEGORY
        if crashes and chance.random() < 0.2:
            runs = [replace(run, jobs=None) for run in workflow.board.runs]
            workflow, under_way = Workflow(dag, runs, copy.copy(workflow.course)), []
            continue
        action = under_way.pop(chance.randrange(len(under_way)))
        step = (action.node.name, type(action).__name__, action[-1])
        assert step not in steps, "it is done twice"
        steps.add(step)
        returned = int(random.Random(f"{seed} {step}").random() < 0.25)
        if isinstance(action, Submit):
            workflow.submitted(action.node, len(steps), 1)
            workflow.job_ended(action.node, 0, returned, "")
        else:
            workflow.script_ended(action, returned, "", 0)


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_crashes_change_nothing_of_how_a_dag_ends(first):
    for seed in range(first, first + 100):
        states, exit_code, _ = calm = play(seed, crashes=False)
        assert play(seed, crashes=True) == calm, seed
        ends = {state for state, _ in states}
        assert ends <= {NodeState.DONE, NodeState.ERROR, NodeState.FUTILE}
        assert exit_code == (ends != {NodeState.DONE})
