"""A few histories at each depth. `python -m tests.simulation` runs more."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.pool import ROOT
from tests.simulation.__main__ import main
from tests.simulation.history import digest, report, simulating
from tests.simulation.plan import MACHINE_FAULTS, MESSAGE_FAULTS
from tests.simulation.planted import BUGS, planted
from tests.simulation.rare_paths import RARE_PATHS

SOON_CAUGHT = (
    "answer-before-commit",
    "survivors-not-counted",
    "impatient-scheduler",
    "silence-told-twice",
    "lease-cut-short",
)


def never_reached(wanted, histories, depth):
    """It runs more histories for what is still wanted, since any change of timing deals them anew."""
    with simulating(depth) as run:
        for world in map(run, range(5 * histories)):
            assert not world.violation, report(world, depth)
            wanted = wanted - set(+world.counts)
            if not wanted and world.seed + 1 >= histories:
                break
    return wanted


def test_the_decisions_keep_every_invariant():
    faults = {*MESSAGE_FAULTS, *MACHINE_FAULTS} - {"service restart", "shutdown"}
    wanted = {*faults, *RARE_PATHS, "lease ran out", "submission repeated", "DAG succeeded", "node retried"}
    assert never_reached(wanted, 150, "decisions") == set()


def test_whole_containers_keep_every_invariant():
    assert never_reached({"crash", "event Reconnected", "event Terminated"}, 6, "services") == set()


@pytest.mark.parametrize("name", SOON_CAUGHT)
def test_a_planted_bug_is_caught(name):
    bug = BUGS[name]
    with planted(bug), simulating(bug.depth) as run:
        failed = (world for world in map(run, range(400)) if world.violation)
        caught = next((world for world in failed if world.violation.invariant == bug.breaks), None)
    assert caught
    with simulating(bug.depth) as run:
        assert not run(caught.seed).violation


def test_every_bug_still_fits_the_product():
    for bug in BUGS.values():
        with planted(bug) as function:
            wrong = function.__code__
        assert function.__code__ is not wrong


@pytest.mark.parametrize(("name", "histories"), [("impatient-scheduler", 40), ("answer-before-commit", 4)])
def test_a_failure_replays_from_its_seed_in_another_process(name, histories, capsys):
    bug = BUGS[name]
    assert main(["--depth", bug.depth, "--plant", name, "--histories", str(histories)]) == 1
    command = capsys.readouterr().out.partition("To replay it: python ")[2].partition("\n")[0]
    arguments = shlex.split(command)
    with planted(bug), simulating(bug.depth) as run:
        here = run(int(arguments[arguments.index("--replay") + 1]), verbose=True)
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    there = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=100
    )
    assert there.returncode == 1
    assert there.stdout.endswith(f"{here.violation} (digest {digest(here)})\n")
