"""What slots could offer if nothing ran on them."""

from collections.abc import Iterable

from gridcondor.classad import ClassAd
from gridcondor.common.resources import resources_of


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
