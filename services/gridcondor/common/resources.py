"""How much of a slot a job takes."""

import math
from collections.abc import Iterable

from gridcondor.classad import ClassAd

STANDARD = ("Cpus", "Memory", "Disk")  # Every job takes at least one unit of each: a CPU, a MiB, a KiB.
DEFAULT_REQUESTS = {"Cpus": 1, "Memory": 128, "Disk": 2**20}  # Of a submit file that makes none.


def chose_memory(job: ClassAd) -> bool:
    return job.get_bool("EnforceRequestMemory") or job.get_int("RequestMemory") != DEFAULT_REQUESTS["Memory"]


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


def divided(slot: ClassAd, job: ClassAd) -> tuple[ClassAd, ClassAd]:
    """The part of a slot that a job takes, and the rest."""
    whole = offered(slot)
    if not slot.get_bool("PartitionableSlot"):
        return ClassAd(whole, parent=slot), ClassAd(dict.fromkeys(whole, 0), parent=slot)
    taken = requested(job, slot)
    part, rest = slot.copy(), slot.copy()
    part.update(taken)
    rest.update({name: max(0, amount - taken[name]) for name, amount in whole.items()})
    return part, rest


def emptied(slots: Iterable[ClassAd]) -> list[tuple[ClassAd, ClassAd]]:
    """Each slot as it is and as it would be when idle. A dynamic slot is only a part of its parent."""
    return [(slot, _emptied(slot)) for slot in slots if not slot.get_bool("DynamicSlot")]


def _emptied(slot: ClassAd) -> ClassAd:
    empty = slot.copy()
    empty.update(State="Unclaimed", Activity="Idle")
    if slot.get_bool("PartitionableSlot"):
        for resource in resources_of(slot):
            if (total := slot.get(f"TotalSlot{resource}")) is not None:
                empty[resource] = total
    return empty
