"""Runs a race, with each contender in a new process."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from benchmarks.races import RACES
from benchmarks.races.model import OURS


def contend(race, contender, scale):
    """Its figures, or why it cannot run here."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A peer may print, and only the table belongs there.
    try:
        return RACES[race].contenders[contender](lambda count: max(round(count * scale), 1))
    except pytest.skip.Exception as reason:
        return str(reason)


def run(race, rounds, scale, with_peers):
    """Contenders take turns, so that each round's ratio is of one state of the machine."""
    results = {name: [] for name in race.contenders if with_peers or name == OURS}
    for _ in range(min(rounds, race.most_rounds)):
        for name in list(results):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(contend, race.name, name, scale).result()
            if isinstance(figures, str):
                print(f"{name} is left out of {race.name}: {figures}", file=sys.stderr)
                del results[name]
            else:
                results[name].append(figures)
    return results
