"""Durable submits and queries, through each side's Python client."""

import multiprocessing
import time
from functools import partial

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import HELD, container, htcondor, median_seconds, mib_of, seconds_for

FIVE = ["ClusterId", "ProcId", "JobStatus", "Owner", "QDate"]
CLIENTS = 16


def rate_of(clients, each, submit):
    """Each client is a process, which has connected before the clock starts."""

    def work():
        submit()
        gate.wait()
        for _ in range(each):
            submit()
        gate.wait()

    forking = multiprocessing.get_context("fork")
    gate = forking.Barrier(clients + 1, timeout=300)
    for _ in range(clients):
        forking.Process(target=work, daemon=True).start()
    gate.wait()
    return clients * each / seconds_for(gate.wait)


def submits(start, sized):
    with start() as pool:
        one = partial(pool.submit, f"{HELD}queue")
        return {"one": rate_of(1, sized(500), one), "many": rate_of(CLIENTS, sized(100), one)}


def ads_here(pool, names):
    return pool.api.queue(attributes=names)


def ads_in_htcondor(pool, names):
    """They stay in C++ until they are read."""
    return pool.schedd.query("true", names)


def cluster(start, read, sized):
    def query(names):
        assert len(read(pool, names)) == count + 1

    with start() as pool:
        count = sized(10_000)
        pool.submit(f"{HELD}queue")
        figures = {"cluster": seconds_for(pool.submit, f"{HELD}queue {count}")}
        figures |= {"five": median_seconds(3, query, FIVE), "all": median_seconds(3, query, [])}
        before = mib_of(pool.family())
        for _ in range(5):
            pool.submit(f"{HELD}queue {count}")
        time.sleep(1)
        return figures | {"memory": max(mib_of(pool.family()) - before, 0.01) * 1024 / (5 * count)}


RACES = (
    Race(
        "submits",
        {OURS: partial(submits, container), "HTCondor": partial(submits, htcondor)},
        (
            Row("one", "Durable submits of one job, from one client", "jobs/s", leads={"HTCondor": 2}),
            Row("many", "The same from 16 clients", "jobs/s", leads={"HTCondor": 5}),
        ),
    ),
    Race(
        "queue",
        {
            OURS: partial(cluster, container, ads_here),
            "HTCondor": partial(cluster, htcondor, ads_in_htcondor),
        },
        (
            Row("cluster", "Submit one cluster of 10,000", "s", leads={"HTCondor": 10}),
            Row("five", "Query 10,000 jobs for 5 attributes", "s", leads={"HTCondor": 1}),
            Row("all", "The same for all attributes", "s", leads={"HTCondor": 0.5}),
            Row("memory", "Memory for each queued job of a cluster", "KiB", 1),
        ),
    ),
)
