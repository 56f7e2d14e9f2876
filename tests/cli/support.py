"""Jobs that a test can hold at a chosen point, and quick looks at the queue."""

import itertools
import re

from gridcondor.messages.common import AdFormat
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from tests.pool import eventually

IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)

_numbers = itertools.count()


class Case:
    """A folder of one test's own, in a pool that others may share."""

    def __init__(self, pool):
        self.pool = pool
        self.name = f"case{next(_numbers)}"
        self.folder = pool.folder / self.name
        self.folder.mkdir()
        # Bounded, so that a failed test leaves nothing running for long.
        self.pause = f'for _ in $(seq 3000); do [ -e "{self.folder}/go" ] && break; sleep 0.02; done'

    def go(self):
        """Let the jobs past their `pause`."""
        (self.folder / "go").touch()

    def write(self, name, text, executable=False):
        return self.pool.write(f"{self.name}/{name}", text, executable)

    def read(self, name):
        return (self.folder / name).read_text()

    def job(self, script, *lines, queue="queue"):
        self.write("job.sh", f"#!/bin/sh\n{script}\n", executable=True)
        self.write("job.sub", "\n".join(("executable = job.sh", "request_disk = 1MB", *lines, queue, "")))

    def cli(self, *arguments, **options):
        return self.pool.cli(*arguments, **{"cwd": self.folder, **options})

    def popen(self, *arguments, **options):
        return self.pool.popen(*arguments, cwd=self.folder, **options)

    def submit(self, *arguments, **options):
        return cluster_in(self.cli("submit", "job.sub", *arguments, **options).stdout)

    @property
    def remote(self):
        """The environment of a client on another machine."""
        return {
            "GRIDCONTAINER_URL": self.pool.url,
            "GRIDCONTAINER_TOKEN": self.pool.token,
            "GRIDCONTAINER_HOME": str(self.folder / "no-home"),
        }

    def queued(self, *ids):
        return self.pool.client.call("Scheduler", QueryJobs(ids, format=AdFormat.JSON)).parsed()

    def finished(self, *ids):
        return self.pool.client.call("Scheduler", QueryHistory(ids, format=AdFormat.JSON)).parsed()

    def statuses(self, *ids):
        return [job["JobStatus"] for job in self.queued(*ids)]

    def wait_until_started(self, job_id, times=1):
        eventually(lambda: all(job.get_int("NumJobStarts") == times for job in self.queued(job_id)))


def cluster_in(text):
    return re.search(r"submitted to cluster (\d+)\.", text)[1]


def read_until(stream, text):
    """All the lines up to the first that holds the text."""
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, f"{text!r} never came after:\n{seen}"
        seen += line
    return seen
