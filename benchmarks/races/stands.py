"""Containers and peers, started for one round. Each contender has a process of its own."""

import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from gridcondor import PoolClient
from tests.htcondor.site import ALICE, Site, public_folder
from tests.pool import Pool

SLOTS = 8
TRUE = "executable = /bin/true\ntransfer_executable = false\n"
IN_PLACE = TRUE + "should_transfer_files = NO\n"
HELD = TRUE + "arguments = $(Process)\nhold = true\n"


@contextlib.contextmanager
def folder():
    """Under the working directory, since /tmp may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="race-", dir=".") as name:
        yield Path(name).absolute()


class Stand(Pool):
    """A container with the shipped defaults."""

    def __init__(self, root):
        super().__init__(root)
        self.environment = {**os.environ, "GRIDCONTAINER_HOME": str(self.home.path), "GRIDCONTAINER_URL": ""}
        self.api = PoolClient(home=self.home.path)

    @property
    def process(self):
        return psutil.Process(self.home.address().pid)

    def family(self):
        return [self.process, *self.process.children()]

    def submit(self, text):
        return self.api.submit(text, folder=self.folder)

    def run(self, text):
        outcomes = self.api.wait(self.submit(text))
        assert all(outcome.succeeded for outcome in outcomes), outcomes[:3]

    def until_its_event(self, text):
        assert any(event.type == "Terminated" for event in self.api.events(self.submit(text)))


@contextlib.contextmanager
def container(slots=SLOTS, *options):
    with folder() as root, contextlib.closing(Stand(root)) as stand:
        yield stand.up("--slots", slots, *options) if slots else stand


class Condor:
    """Through its own bindings, as a user's token. A process keeps the first pool that it meets."""

    def __init__(self, site):
        self.site, self.folder = site, public_folder(site.folder)
        token = site.token_for(ALICE)
        os.environ |= {"CONDOR_CONFIG": str(site.config), "_CONDOR_SEC_TOKEN_DIRECTORY": str(token.parent)}
        import htcondor2

        htcondor2.reload_config()
        self.bindings, self.schedd = htcondor2, htcondor2.Schedd()

    def family(self):
        master = psutil.Process(self.site.master.pid)
        return [one for one in (master, *master.children(recursive=True)) if one.name().startswith("condor")]

    def submit(self, text):
        return self.schedd.submit(self.bindings.Submit(f"initialdir = {self.folder}\n{text}"))

    def run(self, text):
        log = self.folder / f"{time.monotonic_ns()}.log"
        left = self.submit(f"log = {log}\n{text}").num_procs()
        self.schedd.reschedule()
        events = self.bindings.JobEventLog(str(log))
        while left:
            for event in events.events(0):
                assert event.type != self.bindings.JobEventType.JOB_HELD, dict(event)
                left -= event.type == self.bindings.JobEventType.JOB_TERMINATED
            time.sleep(0.005)

    until_its_event = run


@contextlib.contextmanager
def htcondor(slots=SLOTS):
    """With the quickest settings known, which the tests' pools have too."""
    with Site(
        "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\nDAGMAN_USE_STRICT = 0", slots=slots, event_log=False
    ) as site:
        yield Condor(site)


def seconds_for(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def median_seconds(times, work, *arguments):
    return statistics.median(seconds_for(work, *arguments) for _ in range(times))


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def mib_of(processes):
    """Pages that are shared count in proportion."""
    return sum(process.memory_full_info().pss for process in processes) / 2**20
