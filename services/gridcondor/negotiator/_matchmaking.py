"""One round of matchmaking: requests and free slots in, matches out.

Requests are served in the order given, except that those which some slot's Rank prefers go first. Each
takes the slots that its own Rank prefers. A partitionable slot stays in the round with what is left of it.
"""

import heapq
from collections.abc import Sequence

from gridcondor.classad import ClassAd, Expr, symmetric_match
from gridcondor.common.resources import offered, requested


def depends_on_time(ad: ClassAd) -> bool:
    return any(isinstance(value, Expr) and value.volatile for _, value in ad.items())


class Round:
    def __init__(self, slots: Sequence[ClassAd]) -> None:
        self.free = dict(enumerate(slots))
        self._choosy = [slot for slot in slots if isinstance(slot.get("Rank"), Expr)]

    def welcome(self, job: ClassAd) -> float:
        """How much the slots want this job."""
        ranks = (slot.get_float("Rank", 0.0, job) for slot in self._choosy if symmetric_match(job, slot))
        return max(ranks, default=0.0)

    def serve(self, job: ClassAd, count: int) -> list[ClassAd]:
        """Slots for up to `count` jobs like this one, the best first."""
        best = [choice for index in self.free if (choice := self._choice(job, index))]
        heapq.heapify(best)
        matched: list[ClassAd] = []
        while best and len(matched) < count:
            index = heapq.heappop(best)[-1]
            matched.append(slot := self.free.pop(index))
            if rest := _rest_of(slot, job):
                self.free[index] = rest
                if choice := self._choice(job, index):
                    heapq.heappush(best, choice)
        return matched

    def _choice(self, job: ClassAd, index: int) -> tuple[float, float, int, int] | None:
        slot = self.free[index]
        if not symmetric_match(job, slot):
            return None
        # Among equals, the fullest slot, which leaves room elsewhere for large jobs.
        return (
            -job.get_float("Rank", 0.0, slot),
            -slot.get_float("Rank", 0.0, job),
            slot.get_int("Cpus"),
            index,
        )


def _rest_of(slot: ClassAd, job: ClassAd) -> ClassAd | None:
    if not slot.get_bool("PartitionableSlot"):
        return None
    taken, rest = requested(job, slot), slot.copy()
    rest.update({name: max(0, amount - taken[name]) for name, amount in offered(slot).items()})
    return rest if rest.get_int("Cpus") > 0 else None
