"""The experiment of Foster and others, "The Managed Computation and its Application to EGEE and OSG
Requirements" (2005), section 6: each of so many client threads keeps so many managed jobs in flight.

A cell counts the jobs that end in a window, once the first have. Any failure ends the round.
"""

import contextlib
import os
import shutil
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import Stand, folder
from gridcondor.messages.gram import FACTORY, CreateManagedJob, GramState, QueryManagedJob
from gridcontainer.client import Client
from gridcontainer.messages import ogsi
from tests.pki import Grid, secure

SLOTS = 512
CELLS = (*((2**n, 2**n) for n in range(8)), (1, 128), (128, 1))
SLEEP = "&(executable=/bin/sleep)(arguments=5)(maxMemory=1)"
STAGED = "&(executable=echo)(arguments=hello)(stagein=echo)(stdout=out)(stderr=err)(maxMemory=1)"
WORKLOADS = {"plain": (SLEEP, False), "delegated": (SLEEP, True), "staged": (STAGED, True)}
WINDOW_SECONDS = 20


def keep_in_flight(client, request, load, ends, enough):
    """Like jobs end in order, so it waits for its oldest."""
    flying = deque()
    while flying or not enough.is_set():
        while len(flying) < load and not enough.is_set():
            flying.append(client.call(FACTORY, request).handle)
        if flying:
            job = flying.popleft()
            while not (status := client.call(job, QueryManagedJob(2**60, 60)).status).state.has_ended:
                pass
            assert (status.state, status.exit_code) == (GramState.DONE, 0), status
            ends.append(time.perf_counter())
            client.call(job, ogsi.Destroy())


def per_minute(connect, request, threads, load, seconds):
    ends, enough = [], threading.Event()
    with ThreadPoolExecutor(threads) as clients:
        work = [
            clients.submit(keep_in_flight, connect(), request, load, ends, enough) for _ in range(threads)
        ]
        while not ends and not any(one.done() for one in work):
            time.sleep(0.05)
        time.sleep(seconds)
        enough.set()
        for one in work:
            one.result()
    return 60 * sum(ends[0] < end <= ends[0] + seconds for end in ends) / seconds


def table(text, delegates, sized):
    with folder() as root, contextlib.closing(Stand(root)) as pool:
        (root / "grid").mkdir()
        secure(pool, grid := Grid(root / "grid")).up("--slots", SLOTS)
        shutil.copy("/bin/echo", pool.folder)
        alice = {
            "X509_CERT_DIR": str(grid.folder),
            "X509_USER_PROXY": str(grid.file(grid.proxy(grid.user("alice")))),
        }
        os.environ |= alice
        credential = (
            pool.cli("delegate", env=alice | {"GRIDCONTAINER_URL": pool.url}).stdout.strip()
            if delegates
            else None
        )
        request = CreateManagedJob(text, folder=str(pool.folder), credential=credential)
        connect = partial(Client, url=pool.url)
        return {
            f"{threads} {load}": per_minute(
                connect, request, threads, sized(load), max(sized(WINDOW_SECONDS), 6)
            )
            for threads, load in CELLS
        }


RACES = tuple(
    Race(
        f"gram-{name}",
        {OURS: partial(table, *workload)},
        tuple(
            Row(f"{threads} {load}", f"Managed jobs, {name}: {threads} threads with {load} each", "jobs/min")
            for threads, load in CELLS
        ),
        most_rounds=1,
    )
    for name, workload in WORKLOADS.items()
)
