#!/usr/bin/env python3
"""A parameter search that loses half its workers on the way, and still tries every point.

Run it as a script, `python search.py`, or as a job, `gridcontainer run search.sub`.
"""

import itertools
import math
import os
import signal
import socket
import time

from gridcondor import PoolExecutor

TARGET = 100  # Metres.


def distance(angle, speed):
    """How far a ball flies against the air."""
    x, y, step = 0.0, 0.0, 0.005
    across, up = speed * math.cos(math.radians(angle)), speed * math.sin(math.radians(angle))
    while y >= 0:
        drag = 0.005 * math.hypot(across, up)
        across, up = across - drag * across * step, up - (9.81 + drag * up) * step
        x, y = x + across * step, y + up * step
    time.sleep(0.05)  # A real simulation takes longer.
    return x


def trial(angle, speed, doomed):
    worker = socket.gethostname(), os.getpid()
    if worker in doomed:  # As if its machine had failed, in the middle of a task.
        os.kill(os.getpid(), signal.SIGKILL)
    return abs(distance(angle, speed) - TARGET), angle, speed, worker


def search(pool, angles, speeds, doomed=()):
    futures = [pool.submit(trial, *point, doomed) for point in itertools.product(angles, speeds)]
    results = [future.result() for future in futures]
    miss, angle, speed, _ = min(results)
    print(f"of {len(results)} throws, the best is at {angle} degrees and {speed} m/s, off by {miss:.2f} m")
    return angle, speed, sorted({worker for *_, worker in results})


if __name__ == "__main__":
    with PoolExecutor(max_workers=4) as pool:
        angle, speed, workers = search(pool, range(20, 70, 10), range(30, 60, 5))
        doomed = workers[::2]
        print(f"killing {len(doomed)} of {len(workers)} workers")
        search(pool, range(angle - 2, angle + 3), range(speed - 2, speed + 3), doomed)
