"""Backup, restore and pruning of a large history, through the command: python benchmarks/backup.py"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gridcondor.messages.scheduler import QueryHistory, RemoveJobs, Submit
from gridcontainer.client import Client
from gridcontainer.home import Home

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))
JOB = "executable = /bin/true\ntransfer_executable = false\narguments = $(Process)\nqueue {}"
PER_CLUSTER = 1000


def start(home, *arguments):
    environment = {**os.environ, "GRIDCONTAINER_HOME": str(home.path), "GRIDCONTAINER_URL": ""}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([COMMAND, *map(str, arguments)], env=environment, **quiet)


def timed(home, *arguments):
    began = time.monotonic()
    assert start(home, *arguments).wait() == 0, arguments
    return time.monotonic() - began


def while_submitting(client, is_over):
    """How long it took, and the median and the worst time of a durable submission meanwhile."""
    began, waits = time.monotonic(), []
    while not is_over():
        asked = time.monotonic()
        client.call("Scheduler", Submit(JOB.format(1), hold=True))
        waits.append(1000 * (time.monotonic() - asked))
        time.sleep(0.02)
    waits.sort()
    median, worst = waits[len(waits) // 2], waits[-1]
    return f"{time.monotonic() - began:.1f} s; a submit took {median:.0f} ms, and {worst:.0f} at worst"


def fill(client, jobs):
    for _ in range(jobs // PER_CLUSTER):
        first = client.call("Scheduler", Submit(JOB.format(PER_CLUSTER), hold=True)).job_ids[0]
        client.call("Scheduler", RemoveJobs((first.partition(".")[0],)))


def measure(folder, jobs):
    home, fresh, file = Home(folder / "home"), Home(folder / "fresh"), folder / "backup.zip"
    client = Client(home=home)
    try:
        timed(home, "up", "--detach")
        fill(client, jobs)
        until = time.monotonic() + 3
        print("at rest:", while_submitting(client, lambda: time.monotonic() > until))
        backup = start(home, "backup", file)
        print("backup:", while_submitting(client, lambda: backup.poll() is not None))
        print(
            f"store {home.store.stat().st_size / 2**20:.0f} MiB, backup {file.stat().st_size / 2**20:.1f} MiB"
        )
        print(f"verify: {timed(home, 'backup', '--verify', file):.1f} s")
        print(f"restore: {timed(fresh, 'restore', file):.1f} s")
        home.config.write_text("[history]\nkeep_jobs = 0\ngrace_minutes = 0\n")
        timed(home, "master", "reload")
        print(
            "pruning:",
            while_submitting(client, lambda: not client.call("Scheduler", QueryHistory(limit=1)).ads),
        )
    finally:
        client.close()
        timed(home, "down")
    try:
        print(f"first start: {timed(fresh, 'up', '--detach'):.1f} s")
    finally:
        timed(fresh, "down")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as name:
        measure(Path(name).absolute(), parser.parse_args().jobs)
