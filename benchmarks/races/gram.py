"""The experiment of Foster and others, "The Managed Computation and its Application to EGEE and OSG
Requirements" (2005), section 6: each of so many client threads keeps so many managed jobs in flight.

A job counts once its client has seen it done, and any failure ends the round. The cells go from the most
jobs in flight to the fewest, and each takes over the jobs of the last. The first cell's are made before any
may start, so that no window counts jobs that ended earlier.

GRAM_CELLS="128x128 1x1" runs only those cells, each as threads by jobs.
"""

import contextlib
import itertools
import os
import shutil
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import Stand, folder
from gridcondor.messages.gram import FACTORY, CreateManagedJob, GramState, QueryManagedJob
from gridcontainer.client import Client
from gridcontainer.messages import ogsi
from tests.pki import Grid, secure

SLOTS = 512
CELLS = [tuple(map(int, cell.split("x"))) for cell in os.environ.get("GRAM_CELLS", "").split()] or [
    *((2**n, 2**n) for n in range(8)),
    (1, 128),
    (128, 1),
]
SLEEP = "&(executable=/bin/sleep)(arguments=5)(maxMemory=1)"
STAGED = "&(executable=echo)(arguments=hello)(stagein=echo)(stdout=out)(stderr=err)(maxMemory=1)"
WORKLOADS = {"plain": (SLEEP, False), "delegated": (SLEEP, True), "staged": (STAGED, True)}
LEAST_WINDOW_SECONDS = 5


class Thread:
    """Like jobs end in order, so it waits for its oldest."""

    def __init__(self, client, request, load, flying):
        self.client, self.request, self.load, self.flying = client, request, load, deque(flying)
        self.has_its_load = False

    def fill(self):
        while len(self.flying) < self.load:
            self.flying.append(self.client.call(FACTORY, self.request).handle)

    def collect(self):
        job = self.flying.popleft()
        while not (status := self.client.call(job, QueryManagedJob(2**60, 60)).status).state.has_ended:
            pass
        assert (status.state, status.exit_code) == (GramState.DONE, 0), status
        self.client.call(job, ogsi.Destroy())

    def sustain(self, ends, enough):
        while not enough.is_set():
            self.fill()
            self.has_its_load = len(self.flying) == self.load
            self.collect()
            ends.append(time.perf_counter())


def steady_rate(ends, wave):
    """Jobs a minute, or None if it is too soon. Jobs that start together end together, so the window is a
    whole number of waves, and at least two. The first wave is left out: it may have begun at another load."""
    for waves in range(2, (len(ends) - 1) // wave):
        if (seconds := ends[wave + waves * wave] - ends[wave]) >= LEAST_WINDOW_SECONDS:
            return 60 * waves * wave / seconds
    return None


def per_minute(threads, wave):
    ends, enough = [], threading.Event()

    def once(condition):
        while not (result := condition()):
            for failed in wait(work, 0.1, "FIRST_EXCEPTION").done:
                failed.result()
        return result

    with ThreadPoolExecutor(len(threads)) as running:
        work = [running.submit(thread.sustain, ends, enough) for thread in threads]
        try:
            once(lambda: all(thread.has_its_load for thread in threads))
            before = len(ends)
            rate = once(lambda: steady_rate(ends[before:], wave))
        finally:
            enough.set()
    for one in work:
        one.result()
    return rate


def oldest_first(threads):
    return [job for jobs in itertools.zip_longest(*(one.flying for one in threads)) for job in jobs if job]


@contextlib.contextmanager
def site(text, delegates):
    """A pool with TLS, and a user's request to it."""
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
        yield pool, CreateManagedJob(text, folder=str(pool.folder), credential=credential)


def table(text, delegates, sized):
    rates, threads = {}, []
    with site(text, delegates) as (pool, request):
        clients = [Client(url=pool.url) for _ in range(max(count for count, _ in CELLS))]
        for count, load in sorted(CELLS, key=lambda cell: -cell[0] * sized(cell[1])):
            flying = oldest_first(threads)
            threads = [Thread(clients[n], request, sized(load), flying[n::count]) for n in range(count)]
            if not rates:
                pool.cli("master", "stop", "Negotiator")
                with ThreadPoolExecutor(count) as running:
                    list(running.map(Thread.fill, threads))
                pool.cli("master", "start", "Negotiator")
            rates[f"{count} {load}"] = per_minute(threads, min(count * sized(load), SLOTS))
        for thread in threads:
            while thread.flying:
                thread.collect()
    return rates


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
