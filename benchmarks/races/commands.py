"""Whole processes, as a person at a terminal meets them."""

import shutil
import time

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import HELD, IN_PLACE, container, htcondor, median_seconds, seconds_for
from tests.pool import ROOT


def here(sized):
    with container(slots=None) as pool:
        shutil.copytree(ROOT / "examples/hello", pool.folder / "hello")
        cold = seconds_for(pool.cli, "run", "hello/hello.sub")
        pool.up().submit(f"{HELD}queue 10")
        return {"cold": cold, "q": median_seconds(sized(10), pool.cli, "q")}


def in_htcondor(sized):
    began = time.perf_counter()
    with htcondor() as pool:
        pool.run(f"{IN_PLACE}queue 3")
        cold = time.perf_counter() - began
        pool.submit(f"{HELD}queue 10")
        return {"cold": cold, "q": median_seconds(sized(10), pool.site.run, "condor_q", "-allusers")}


RACES = (
    Race(
        "commands",
        {OURS: here, "HTCondor": in_htcondor},
        (
            Row("cold", "Start a pool and run three jobs: `run` of hello", "s", 1.2),
            Row("q", "`q`, the whole process", "s", 0.25),
        ),
    ),
)
