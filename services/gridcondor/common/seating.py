"""Finding slots for all the nodes of a gang, or for none. No I/O.

Nodes are packed onto few machines, since they talk to each other. If all are alike, a seating is found
whenever there is one. For unlike parts that would be bin packing, so only some orders of them are tried.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gridcondor.classad import ClassAd, symmetric_match
from gridcondor.common.resources import divided

_MOST_ORDERS = 24


class Part(NamedTuple):
    job: ClassAd
    nodes: int


Seating = list[list[int]]  # For each part, the place of each node's slot.
Preference = Callable[[ClassAd, int], tuple[float, ...]]  # Of a job for a place. The least is best.


def room(job: ClassAd, slot: ClassAd, most: int) -> int:
    """How many such nodes the slot would take."""
    return sum(1 for _ in itertools.islice(_carvings(job, slot), most))


def _carvings(job: ClassAd, slot: ClassAd) -> Iterator[ClassAd]:
    """What is left after each node."""
    while slot.get_int("Cpus") > 0 and symmetric_match(job, slot):
        yield (slot := divided(slot, job)[1])


def seat(
    parts: Sequence[Part], slots: Mapping[int, ClassAd], preference: Preference = lambda job, place: ()
) -> Seating | None:
    for some in _allowed_sets(parts, slots):
        if sum(slot.get_int("Cpus") for slot in some.values()) < sum(part.nodes for part in parts):
            continue
        rooms = [
            {place: count for place, slot in some.items() if (count := room(job, slot, nodes))}
            for job, nodes in parts
        ]
        spare = [sum(one.values()) - part.nodes for one, part in zip(rooms, parts, strict=True)]
        if min(spare) < 0:
            continue
        tightest_first = sorted(range(len(parts)), key=spare.__getitem__)
        for order in itertools.islice(itertools.permutations(tightest_first), _MOST_ORDERS):
            if seating := _in_order(order, parts, some, rooms, preference):
                return seating
    return None


def wants_one_group(parts: Sequence[Part]) -> bool:
    return parts[0].job.get_bool("WantParallelSchedulingGroups")


def _allowed_sets(parts: Sequence[Part], slots: Mapping[int, ClassAd]) -> list[Mapping[int, ClassAd]]:
    if not wants_one_group(parts):
        return [slots]
    groups: dict[str, dict[int, ClassAd]] = {}
    for place, slot in slots.items():
        if group := slot.get_str("ParallelSchedulingGroup"):
            groups.setdefault(group, {})[place] = slot
    return [groups[name] for name in sorted(groups)]


def _in_order(
    order: Sequence[int],
    parts: Sequence[Part],
    slots: Mapping[int, ClassAd],
    rooms: Sequence[Mapping[int, int]],
    preference: Preference,
) -> Seating | None:
    left = dict(slots)
    seating: Seating = [[] for _ in parts]
    for turn, index in enumerate(order):
        (job, nodes), places = parts[index], seating[index]
        ranked = (
            (sum(place in rooms[later] for later in order[turn + 1 :]), preference(job, place), -count, place)
            for place, count in rooms[index].items()
        )
        for *_, place in sorted(ranked):
            for rest in itertools.islice(_carvings(job, left[place]), nodes - len(places)):
                left[place] = rest
                places.append(place)
        if len(places) < nodes:
            return None
    return seating
