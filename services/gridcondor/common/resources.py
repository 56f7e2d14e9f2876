"""How much of a slot a job takes."""

import math

from gridcondor.classad import ClassAd

STANDARD = ("Cpus", "Memory", "Disk")  # Every job takes at least one unit of each: a CPU, a MiB, a KiB.
DEFAULT_REQUESTS = {"Cpus": 1, "Memory": 128, "Disk": 2**20}  # Of a submit file that makes none.


def resources_of(slot: ClassAd) -> list[str]:
    return slot.get_str("MachineResources", " ".join(STANDARD)).replace(",", " ").split()


def offered(slot: ClassAd) -> dict[str, int]:
    return {name: slot.get_int(name) for name in resources_of(slot)}


def requested(job: ClassAd, slot: ClassAd) -> dict[str, int]:
    amounts = {}
    for name in resources_of(slot):
        request = job.get_float(f"Request{name}", 0.0, slot)
        amounts[name] = max(math.ceil(request) if abs(request) < 2**62 else 0, int(name in STANDARD))
    return amounts
