"""The Collector in front of a large pool, whose slots are copies of a real one.

Run as root from the repository's root, after .ci/htcondor: python -m benchmarks.htcondor_collector
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import time

import psutil

from gridcondor.client.pool import Pool
from gridcondor.messages.common import AdFormat
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.soap import Unavailable
from tests.htcondor.front import Front
from tests.htcondor.site import SERVICE, Site
from tests.pool import eventually

SLOTS_ON_A_MACHINE = 16
SLOT_FIGURES = (
    "EnteredCurrentState",
    "EnteredCurrentActivity",
    "JobStarts",
    "TotalTimeUnclaimedIdle",
    "Disk",
)


def advertise(config, token, slots):
    """Their address is the real startd's, and they are in a state that no job can claim."""
    os.environ |= {"CONDOR_CONFIG": str(config), "_CONDOR_SEC_TOKEN_DIRECTORY": str(token.parent)}
    import htcondor2

    collector = htcondor2.Collector()
    (model,) = collector.query(htcondor2.AdType.Startd)
    del model["LastHeardFrom"]
    for machine in range(slots // SLOTS_ON_A_MACHINE):
        model.update({name: random.getrandbits(30) for name in model if name.startswith("Monitor")})
        model.update({"Machine": f"node{machine}.pool.test", "State": "Owner"})
        ads = [htcondor2.classad.ClassAd(repr(model)) for _ in range(SLOTS_ON_A_MACHINE)]
        for number, ad in enumerate(ads, 1):
            ad.update({name: random.getrandbits(30) for name in SLOT_FIGURES})
            ad["Name"] = f"slot{number}@{ad['Machine']}"
        collector.advertise(ads, "UPDATE_STARTD_AD")


def timed(title, work):
    began = time.perf_counter()
    work()
    print(f"{title:44}{time.perf_counter() - began:8.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=50_000)
    slots = parser.parse_args().slots
    with Site("DAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD", slots=1) as site:
        arguments = site.config, site.token_for(SERVICE), slots
        sender = multiprocessing.get_context("spawn").Process(target=advertise, args=arguments)
        sender.start()
        sender.join()
        with contextlib.closing(Front(site)) as front:
            measure(front.up())


def measure(front):
    def ask(constraint, *projection):
        return front.client.call("Collector", QueryAds("Machine", constraint, projection, AdFormat.JSON))

    def answers():
        with contextlib.suppress(Unavailable):
            return front.client.call("Collector", QueryAds("Machine", limit=1))

    container, pool = psutil.Process(front.home.address().pid), Pool(front.client)
    timed("First answer after a start", lambda: eventually(answers, 600))
    timed("A page of 1,000 whole ads", lambda: ask(None))
    timed("A constraint that no slot meets", lambda: ask('State == "Drained"'))
    timed("Five attributes of every slot", lambda: list(pool.ads(QueryAds("Machine", None, SLOT_FIGURES))))
    print(f"{'Processor time so far':44}{sum(container.cpu_times()[:2]):8.2f} s")
    family = [container, *container.children()]
    before, began = sum(sum(one.cpu_times()[:2]) for one in family), time.monotonic()
    time.sleep(45)
    busy = (sum(sum(one.cpu_times()[:2]) for one in family) - before) / (time.monotonic() - began)
    print(f"{'Processor, with no clients':44}{busy:8.0%}")
    print(f"{'Memory of the container':44}{container.memory_info().rss / 2**20:8.0f} MiB")
    print(f"{'Memory of its workers':44}{sum(one.memory_info().rss for one in family[1:]) / 2**20:8.0f} MiB")


if __name__ == "__main__":
    main()
