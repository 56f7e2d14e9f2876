"""The executor's overhead, and the time to start a gang: python benchmarks/executor.py"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gridcondor import PoolClient, PoolExecutor

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))
MEBIBYTE = 2**20


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(home, tasks, nodes):
    with PoolExecutor(4, home=home) as pool:
        yield "First result, s", timed(lambda: pool.submit(int).result())
        yield "One task at a time, ms", timed(lambda: [pool.submit(int).result() for _ in range(100)]) * 10
        list(pool.map(time.sleep, [0.1] * 40))
        yield "Tasks/s on 4 workers", tasks / timed(lambda: list(pool.map(abs, range(tasks))))
        calls = 100 * tasks
        yield (
            "Calls/s in chunks of 100",
            calls / timed(lambda: list(pool.map(abs, range(calls), chunksize=100))),
        )
        data = os.urandom(32 * MEBIBYTE)
        yield "An argument, MiB/s", 32 / timed(lambda: pool.submit(len, data).result())
    gang = f"universe = parallel\nmachine_count = {nodes}\nexecutable = /bin/true\nqueue"
    with PoolClient(home=home) as client:
        yield f"A gang of {nodes} trivial nodes, s", timed(lambda: client.wait(client.submit(gang)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options, figures = parser.parse_args(), {}
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        home = os.path.abspath(f"{folder}/home")
        environment = {**os.environ, "GRIDCONTAINER_HOME": home, "GRIDCONTAINER_URL": ""}
        up = [COMMAND, "up", "--detach", "--port", "0", "--slots", str(max(options.nodes, 4))]
        subprocess.run(up, env=environment, check=True, capture_output=True)
        try:
            for _ in range(options.rounds):
                for name, figure in measure(home, options.tasks, options.nodes):
                    figures.setdefault(name, []).append(figure)
        finally:
            subprocess.run([COMMAND, "down"], env=environment, check=True, capture_output=True)
    for name, values in figures.items():
        print(f"{name}: {statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})")


if __name__ == "__main__":
    main()
