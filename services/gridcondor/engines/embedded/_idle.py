"""Idle jobs in the order to run them, grouped into shapes: jobs that any slot treats alike. No I/O."""

import bisect
import heapq
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcondor.classad import ClassAd, unparse
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import is_parallel
from gridcondor.common.references import reachable
from gridcondor.common.submitters import CHARGING_ATTRIBUTES, submitter_of
from gridcondor.common.universes import needed_of_a_worker
from gridcondor.languages.submit import unsupported_features

_ALWAYS_SIGNIFICANT = frozenset(
    map(str.lower, ("Requirements", "Rank", "JobUniverse", "MasterJobId", "MaxWorkers", *CHARGING_ATTRIBUTES))
)


class Turn(NamedTuple):
    """Sorts by priority, then by age."""

    urgency: int
    job_id: JobId


@dataclass(eq=False)
class Shape:
    id: int
    signature: Hashable
    submitter: str
    is_parallel: bool = False  # Then it has one job.
    waiting: list[Turn] = field(default_factory=list)

    @property
    def first(self) -> JobId:
        return self.waiting[0].job_id


class Mark(NamedTuple):
    """The queue when a claim was matched. What was ahead of its job then, the negotiator passed over."""

    turn: Turn
    shape: int
    newest_shape: int
    submitter: str


class IdleJobs:
    def __init__(self) -> None:
        self._significant = _ALWAYS_SIGNIFICANT
        self._places: dict[JobId, tuple[Shape, Turn]] = {}
        self._by_signature: dict[Hashable, Shape] = {}
        self._by_id: dict[int, Shape] = {}
        self._orders: dict[str, list[tuple[Turn, int]]] = {}  # By submitter: each shape's first turn and id.
        self._last_shape = 0
        self._last_cluster: tuple[ClassAd | None, frozenset[str], Hashable] = (None, frozenset(), ())

    def __contains__(self, job_id: JobId) -> bool:
        return job_id in self._places

    def widen(self, names: Iterable[str]) -> list[JobId]:
        """Tell shapes apart by these attributes too. Returns the jobs to add again."""
        news = {key for name in names if not _is_request(key := name.lower())} - self._significant
        if not news:
            return []
        self._significant |= news
        self._last_cluster = (None, frozenset(), ())
        return list(self._places)

    def add(self, job_id: JobId, ad: ClassAd) -> None:
        self.discard(job_id)
        if unsupported_features(ad):
            return
        parallel, turn = is_parallel(ad), Turn(-ad.get_int("JobPrio"), job_id)
        signature = job_id if parallel else (self._signature(ad), needed_of_a_worker(ad))
        if (shape := self._by_signature.get(signature)) is None:
            self._last_shape += 1
            shape = self._by_signature[signature] = self._by_id[self._last_shape] = Shape(
                self._last_shape, signature, submitter_of(ad), parallel
            )
        self._places[job_id] = (shape, turn)
        if shape.waiting and turn > shape.waiting[0]:
            bisect.insort(shape.waiting, turn)
        else:
            self._unlist(shape)
            shape.waiting.insert(0, turn)
            self._list(shape)

    def discard(self, job_id: JobId) -> None:
        if job_id in self._places:
            shape, turn = self._places.pop(job_id)
            self._unlist(shape)
            del shape.waiting[bisect.bisect_left(shape.waiting, turn)]
            self._list(shape)

    def _unlist(self, shape: Shape) -> None:
        if shape.waiting:
            order = self._orders[shape.submitter]
            del order[bisect.bisect_left(order, (shape.waiting[0], shape.id))]
            if not order:
                del self._orders[shape.submitter]

    def _list(self, shape: Shape) -> None:
        if shape.waiting:
            bisect.insort(self._orders.setdefault(shape.submitter, []), (shape.waiting[0], shape.id))
        else:
            del self._by_signature[shape.signature], self._by_id[shape.id]

    def _signature(self, ad: ClassAd) -> Hashable:
        """A cluster's jobs mostly differ in nothing that matters, and then share their parent's."""
        if ad.parent is not None:
            if self._last_cluster[0] is not ad.parent:
                self._last_cluster = (ad.parent, *_describe(ad.parent, self._significant))
            _, names, signature = self._last_cluster
            if not any(key in names or _is_request(key) for key in map(str.lower, ad.own())):
                return signature
        return _describe(ad, self._significant)[1]

    def shape(self, shape_id: int) -> Shape | None:
        return self._by_id.get(shape_id)

    def shapes(self, submitter: str | None = None) -> list[Shape]:
        order = heapq.merge(*self._orders.values()) if submitter is None else self._orders.get(submitter, ())
        return [self._by_id[shape_id] for _, shape_id in order]

    def shape_count(self) -> int:
        return len(self._by_id)

    def mark(self, shape: Shape) -> Mark:
        return Mark(shape.waiting[0], shape.id, self._last_shape, shape.submitter)

    def next_for(self, mark: Mark, fits: Callable[[JobId], bool]) -> JobId | None:
        """The submitter's job whose turn it is, if the claim suits it. If not, the negotiator must decide."""
        for turn, shape_id in self._orders.get(mark.submitter, ()):
            if turn >= mark.turn or shape_id > mark.newest_shape or shape_id == mark.shape:
                return turn.job_id if not self._by_id[shape_id].is_parallel and fits(turn.job_id) else None
        return None


def _is_request(key: str) -> bool:
    return key.startswith("request")


def _describe(ad: ClassAd, significant: frozenset[str]) -> tuple[frozenset[str], Hashable]:
    """The attributes that a match can depend on, and their values."""
    names = reachable((*significant, *filter(_is_request, map(str.lower, ad))), ad)
    return frozenset(names), tuple((name, unparse(ad[name])) for name in sorted(names) if name in ad)
