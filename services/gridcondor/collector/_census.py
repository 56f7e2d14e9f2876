"""The pool's slots, in figures for `/metrics`."""

from collections.abc import Iterable

from gridcondor.classad import ClassAd
from gridcontainer.hosting import Metric, sliced

# Anyone who may advertise chooses a slot's State, so only these become labels.
_STATES = ("owner", "unclaimed", "matched", "claimed", "preempting", "backfill", "drained", "other")


async def census(slots: Iterable[ClassAd]) -> list[Metric]:
    """A partitionable slot's ad has what is left of it, so nothing counts twice."""
    labels: list[tuple[str, ...]] = [(state,) for state in _STATES]
    counts, cpus, memory = (dict.fromkeys(labels, 0) for _ in range(3))
    async for slot in sliced(slots):
        state = (slot.get_str("State").lower(),)
        key = state if state in counts else labels[-1]
        counts[key] += 1
        cpus[key] += slot.get_int("Cpus")
        memory[key] += slot.get_int("Memory") * 2**20
    return [
        Metric("slots", "Slots in the pool.", counts, ("state",)),
        Metric("slot_cpus", "Their CPUs.", cpus, ("state",)),
        Metric("slot_memory_bytes", "Their memory.", memory, ("state",)),
    ]
