"""Measure the runner beside bare spawning: python benchmarks/runner.py"""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import uvloop

from gridcondor.runner import Runner, Spawn

JOBS = 1280
ROUNDS = 5


async def through_runner(slots):
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as directory:
        runner = await Runner.connect(Path(directory))

        async def fill(slot):
            for turn in range(JOBS // slots):
                attempt = f"{slot}.{turn}"
                await runner.start(Spawn(attempt, "/bin/true", ("true",), {}, "/", note="n" * 1000))
                await runner.wait(attempt)
                runner.acknowledge(attempt)

        began = time.perf_counter()
        await asyncio.gather(*map(fill, range(slots)))
        elapsed = time.perf_counter() - began
        await runner.close()
    return JOBS / elapsed


def bare():
    began = time.perf_counter()
    for _ in range(JOBS):
        subprocess.run(["/bin/true"], env={})
    return JOBS / (time.perf_counter() - began)


def main():
    names = ["subprocess.run, one at a time", "1 slot", "8 slots", "64 slots"]
    rounds = [[bare(), *(uvloop.run(through_runner(slots)) for slots in (1, 8, 64))] for _ in range(ROUNDS)]
    for name, rates in zip(names, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(rates):.0f} jobs/s ({min(rates):.0f} to {max(rates):.0f})")


if __name__ == "__main__":
    main()
