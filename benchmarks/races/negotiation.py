"""One cycle over 10,000 advertised slots and 100,000 idle jobs in 100 shapes.

The slots name the pool's own Startd, which refuses their claims, so the jobs stay idle.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import TRUE, container, seconds_for
from gridcondor.classad import from_json_object
from gridcondor.messages.common import CONDOR, Ad
from gridcondor.messages.matchmaking import Advertise
from gridcontainer.messages.core import ListDeployments

SHAPES = 100


def job_text(shape):
    return f"{TRUE}request_memory = {1000 + shape}\nrequirements = TARGET.Rack >= 0\nrank = TARGET.Memory\n"


def slots_like(real, count, shapes):
    fixed = {name: value for name, value in real.items() if name != "PartitionableSlot"}
    return [
        from_json_object(
            fixed
            | {"Name": f"slot1@n{n}", "Machine": f"n{n}", "Cpus": 1, "Memory": 2000 + n % shapes, "Rack": 1}
        )
        for n in range(count)
    ]


def cycle(shapes, sized):
    """Its seconds, and the slowest call meanwhile."""

    def ask():
        while not done.wait(0.02):
            waits.append(seconds_for(pool.client.call, "Master", ListDeployments()))

    with container(1) as pool:
        slots = slots_like(pool.api.slots()[0], sized(10_000), shapes)
        for shape in range(SHAPES):
            pool.submit(f"{job_text(shape)}queue {sized(1000)}")
        pool.cli("master", "stop", "Negotiator")
        for start in range(0, len(slots), 500):
            pool.client.call(
                "Collector", Advertise(tuple(Ad(text=one) for one in slots[start : start + 500]))
            )
        done, waits = threading.Event(), [0.0]
        with ThreadPoolExecutor(1) as other:
            asking = other.submit(ask)
            try:
                pool.cli("master", "start", "Negotiator")
                while not (durations := pool.client.service_data("Negotiator", CONDOR["lastCycleDuration"])):
                    time.sleep(0.1)
            finally:
                done.set()
            asking.result()  # A call that failed must not pass for a quick one.
        assert pool.client.service_data("Negotiator", CONDOR["matchCount"])[0].decode(int) >= len(slots)
        return durations[0].decode(float), 1000 * max(waits)


def here(sized):
    (alike, wait), (distinct, other_wait) = cycle(50, sized), cycle(10_000, sized)
    return {"alike": alike, "distinct": distinct, "wait": max(wait, other_wait)}


RACES = (
    Race(
        "negotiation",
        {OURS: here},
        (
            Row("alike", "A cycle for 100,000 jobs in 100 shapes and 10,000 slots in 50", "s", 2),
            Row("distinct", "The same with every slot distinct", "s", 15),
            Row("wait", "The slowest call meanwhile", "ms", 100),
        ),
        most_rounds=3,
    ),
)
