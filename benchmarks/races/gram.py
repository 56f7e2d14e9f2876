"""The experiment of Foster and others, "The Managed Computation and its Application to EGEE and OSG
Requirements" (2005), section 6: each of so many client threads keeps so many managed jobs in flight.

A job counts once its client has seen it done. Any failure gives the cells of its container a rate of 0.

A cell with more jobs than slots has a container of its own. Its jobs are made before any may start, so that
all are in flight at once. Those in flight at its end are checked for failures, and go with the container.

GRAM_FINISH=1 sees those through too. GRAM_CELLS="128x128 1x1" runs only those cells, each as threads by jobs.
"""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import Stand, folder
from gridcondor.messages.gram import FACTORY, CreateManagedJob, GramState, QueryManagedJob, SurveyManagedJobs
from gridcontainer.client import Client
from gridcontainer.messages import ogsi
from tests.pki import Grid, secure

SLOTS = 512
CELLS = [tuple(map(int, cell.split("x"))) for cell in os.environ.get("GRAM_CELLS", "").split()] or [
    *((2**n, 2**n) for n in range(8)),
    (1, 128),
    (128, 1),
]
FINISH = bool(os.environ.get("GRAM_FINISH"))
BACKLOG = "from a backlog made beforehand" + ("" if FINISH else ", with the last jobs left in flight")
SLEEP = "&(executable=/bin/sleep)(arguments=5)(maxMemory=1)"
STAGED = "&(executable=echo)(arguments=hello)(stagein=echo)(stdout=out)(stderr=err)(maxMemory=1)"
WORKLOADS = {"plain": (SLEEP, False), "delegated": (SLEEP, True), "staged": (STAGED, True)}
LEAST_WINDOW_SECONDS = 5
PATIENCE_MINUTES = 2


class Window:
    """Jobs that start together end together, so it is a whole number of waves, and at least two."""

    def __init__(self, jobs):
        self._wave, self._ends, self._turn = min(jobs, SLOTS), [], threading.Lock()
        self.per_minute = None

    def note_end(self):
        with self._turn:
            self._ends.append(now := time.perf_counter())
            waves, rest = divmod(len(self._ends) - 1, self._wave)
        if self.per_minute is not None or waves < 2 or rest:
            return
        if (seconds := now - self._ends[0]) >= LEAST_WINDOW_SECONDS:
            self.per_minute = 60 * waves * self._wave / seconds


class Thread:
    """Like jobs end in order, so it waits for its oldest."""

    def __init__(self, client, request, load):
        self.client, self.request, self.load, self.flying = client, request, load, deque()

    def fill(self):
        while len(self.flying) < self.load:
            self.flying.append(self.client.call(FACTORY, self.request).handle)

    def collect(self):
        job = self.flying.popleft()
        for _ in range(PATIENCE_MINUTES):
            if (status := self.client.call(job, QueryManagedJob(2**60, 60)).status).state.has_ended:
                break
        assert (status.state, status.exit_code) == (GramState.DONE, 0), status
        self.client.call(job, ogsi.Destroy())

    def sustain(self, window):
        try:
            while window.per_minute is None:
                self.fill()
                self.collect()
                window.note_end()
        except Exception:
            window.per_minute = 0  # Which stops the others.
            raise

    def finish(self):
        while self.flying:
            self.collect()

    def check(self):
        if self.flying:
            jobs = self.client.call(FACTORY, SurveyManagedJobs(tuple(self.flying))).jobs
            assert sum(job.state is not GramState.FAILED for job in jobs) == len(self.flying), jobs
            for job in jobs:
                if job.state is GramState.DONE:  # As it is with any exit code.
                    assert (
                        status := self.client.call(job.handle, QueryManagedJob()).status
                    ).exit_code == 0, status


def has_backlog(threads, load):
    return threads * load > SLOTS


def together(work, threads):
    with ThreadPoolExecutor(len(threads)) as running:
        list(running.map(work, threads))


def log_in(grid):
    os.environ["X509_CERT_DIR"] = str(grid.folder)
    os.environ["X509_USER_PROXY"] = str(grid.file(grid.proxy(grid.user("alice"))))


class Site(Stand):
    """A pool with TLS, and a user's request to it."""

    def open(self, grid, text, delegates):
        self.environment["TMPDIR"] = str(self.scratch)  # So the folders of unfinished jobs go too.
        secure(self, grid).up("--slots", SLOTS)
        shutil.copy("/bin/echo", self.folder)
        delegated = delegates and self.cli("delegate", env={"GRIDCONTAINER_URL": self.url}).stdout.strip()
        self.request = CreateManagedJob(text, folder=str(self.folder), credential=delegated or None)

    def threads(self, count, load):
        return [Thread(Client(url=self.url), self.request, load) for _ in range(count)]

    def backlog(self, count, load):
        self.cli("master", "stop", "Negotiator")
        together(Thread.fill, threads := self.threads(count, load))
        return threads


def per_minute(threads, ending):
    window = Window(len(threads) * threads[0].load)
    together(partial(Thread.sustain, window=window), threads)
    together(ending, threads)
    left = sum(len(thread.flying) for thread in threads)
    for thread in threads:
        thread.client.close()
    cell = f"{time.strftime('%X')} {len(threads)} x {threads[0].load}"
    print(f"{cell}: {window.per_minute:,.0f}, with {left:,} jobs left in flight", file=sys.stderr)
    return window.per_minute


def table(text, delegates, sized):
    @contextlib.contextmanager
    def site():
        """Its files stay until the last cell, which removing so many would disturb."""
        with contextlib.closing(Site(Path(tempfile.mkdtemp(dir=root)))) as pool:
            pool.open(grid, text, delegates)
            yield pool
            pool.kill()

    @contextlib.contextmanager
    def failing(*cells):
        """The other cells take too long to lose."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            rates.update(dict.fromkeys(cells, 0))

    rates, loads = {}, {cell: (cell[0], sized(cell[1])) for cell in CELLS}
    large = {
        cell: contextlib.ExitStack() for cell in sorted(CELLS, reverse=True) if has_backlog(*loads[cell])
    }
    with folder() as root, contextlib.ExitStack() as everything:
        log_in(grid := Grid(root))
        if small := [cell for cell in CELLS if cell not in large]:
            with failing(*small), site() as pool:
                rates |= {cell: per_minute(pool.threads(*loads[cell]), Thread.finish) for cell in small}
        pools = {cell: everything.enter_context(own).enter_context(site()) for cell, own in large.items()}
        with ThreadPoolExecutor() as filling:  # Which is not timed.
            backlogs = {cell: filling.submit(pool.backlog, *loads[cell]) for cell, pool in pools.items()}
        for cell, pool in pools.items():
            with failing(cell), large[cell]:
                pool.cli("master", "start", "Negotiator")
                rates[cell] = per_minute(backlogs[cell].result(), Thread.finish if FINISH else Thread.check)
    return rates


RACES = tuple(
    Race(
        f"gram-{name}",
        {OURS: partial(table, *workload)},
        tuple(
            Row(
                (threads, load),
                f"Managed jobs, {name}: {threads} threads with {load} each"
                + (f", {BACKLOG}" if has_backlog(threads, load) else ""),
                "jobs/min",
                1,
            )
            for threads, load in CELLS
        ),
        most_rounds=1,
    )
    for name, workload in WORKLOADS.items()
)
