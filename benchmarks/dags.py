"""Running a wide DAG and loading a large one, through the published operations."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.races.files import peak_mib
from gridcondor.messages.scheduler import RemoveJobs
from gridcondor.messages.workflows import DagState, QueryNodes, StartDag
from gridcontainer.client import Client
from gridcontainer.home import Home
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))


def start(client, folder, text):
    (folder / "x.dag").write_text(text)
    began, request = time.perf_counter(), StartDag("x.dag", str(folder), force=True)
    creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(request)))
    return began, client.call("DAGManFactory", creation).locator.handles[0]


def end_of(client, dagman):
    while not (status := client.call(dagman, QueryNodes(2**60, 60)).status).state.has_ended:
        pass
    return status


def seconds_to_run(client, folder, text):
    began, dagman = start(client, folder, text)
    assert end_of(client, dagman).state is DagState.SUCCEEDED
    return time.perf_counter() - began


def jobs(count):
    return "".join(f"JOB n{n} true.sub\n" for n in range(count))


def tree(count):
    details = "".join(f'VARS n{n} part="part{n}.dat"\nRETRY n{n} 2\n' for n in range(count))
    return jobs(count) + details + "".join(f"PARENT n{(n - 1) // 2} CHILD n{n}\n" for n in range(1, count))


def load(client, folder, count):
    """Until its first node is done, by when every node is on disk."""
    began, dagman = start(client, folder, tree(count))
    while not (status := client.call(dagman, QueryNodes(-1)).status).counts.done:
        assert not status.state.has_ended
        time.sleep(0.02)
    seconds = time.perf_counter() - began
    client.call("Scheduler", RemoveJobs((status.job_id,)))
    end_of(client, dagman)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide", type=int, default=1000)
    parser.add_argument("--large", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, home = Path(name), Home(Path(name) / "home")
        (folder / "true.sub").write_text("executable = /bin/true\nqueue\n")

        def command(*words):
            environment = {**psutil.Process().environ(), "GRIDCONTAINER_HOME": str(home.path)}
            began = time.perf_counter()
            subprocess.run([COMMAND, *words], env=environment, cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - began

        command("up", "--detach", "--slots", "8")
        try:
            client = Client(home=home)
            seconds = seconds_to_run(client, folder, jobs(options.wide))
            print(f"{options.wide:,} nodes side by side: {seconds:.1f} s")
            seconds, peak = load(client, folder, options.large), peak_mib(psutil.Process(home.address().pid))
            print(f"Loading {options.large:,} nodes: {seconds:.1f} s, and {peak:.0f} MiB at most")
            seconds = command("submit", "x.dag", "--hold", "--force")
            print(f"The same by `submit`, which reads it too: {seconds:.1f} s")
        finally:
            command("down")


if __name__ == "__main__":
    main()
