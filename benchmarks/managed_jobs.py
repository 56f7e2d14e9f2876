"""One trivial managed job, and a multi-request of many, through the published operations."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gridcondor.messages.gram import FACTORY, CreateManagedJob, GramState, QueryManagedJob
from gridcontainer.client import Client
from gridcontainer.home import Home

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))
JOB = "&(executable=/bin/cp)(arguments=in out)(stagein=in)(stageout=out)"


def seconds_to_run(client, folder, text):
    """Until the answer, and until the end."""
    began = time.perf_counter()
    handle = client.call(FACTORY, CreateManagedJob(text, folder=folder)).handle
    answered = time.perf_counter()
    while not (status := client.call(handle, QueryManagedJob(2**60, 60)).status).state.has_ended:
        pass
    assert (status.state, status.exit_code) == (GramState.DONE, 0), status
    return answered - began, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder, "home"))
        Path(folder, "in").write_text("hello\n")
        environment = {**os.environ, "GRIDCONTAINER_HOME": str(home.path), "TMPDIR": folder}
        subprocess.run([COMMAND, "up", "--detach", "--slots", "8"], env=environment, check=True)
        try:
            client = Client(home=home)
            seconds_to_run(client, folder, JOB)  # The first loads the code.
            ones = [seconds_to_run(client, folder, JOB)[1] for _ in range(options.rounds)]
            print(f"One job: {statistics.median(ones):.2f} s ({min(ones):.2f} to {max(ones):.2f})")
            answer, end = seconds_to_run(client, folder, "+" + f"({JOB})" * options.parts)
            print(f"{options.parts:,} parts: {answer:.1f} s to the answer, and {end:.1f} s to the end")
        finally:
            subprocess.run([COMMAND, "down"], env=environment, check=True)


if __name__ == "__main__":
    main()
