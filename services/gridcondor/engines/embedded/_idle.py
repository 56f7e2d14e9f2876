"""Idle jobs in the order to run them, grouped into shapes: jobs that any slot treats alike. No I/O.

Neighbours in a cluster are kept as one span, so neither time nor memory grows with a cluster's size.
"""

import bisect
import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from gridcondor.classad import ClassAd, unparse
from gridcondor.classad.series import Series
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import PARALLEL_KEYS, is_parallel
from gridcondor.common.references import agree_on, reachable
from gridcondor.common.submitters import CHARGING_ATTRIBUTES, submitter_of
from gridcondor.common.universes import have_same_needs, needed_of_a_worker
from gridcondor.engines.embedded._batches import Batch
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
    waiting: int = 0
    spans: list["_Span"] = field(default_factory=list)  # In turn.

    @property
    def turn(self) -> Turn:
        span = self.spans[0]
        return Turn(span.urgency, JobId(span.cluster, span.start))

    @property
    def first(self) -> JobId:
        return JobId(self.spans[0].cluster, self.spans[0].start)


@dataclass(eq=False, slots=True)
class _Span:
    shape: Shape
    urgency: int
    cluster: int
    start: int
    stop: int
    keys: frozenset[str]  # Its jobs differ in no other attribute.


_START, _TURN = attrgetter("start"), attrgetter("urgency", "cluster", "start")


class Mark(NamedTuple):
    """The queue when a claim was matched. What was ahead of its job then, the negotiator passed over."""

    turn: Turn
    shape: int
    newest_shape: int
    submitter: str


class IdleJobs:
    def __init__(self) -> None:
        self._significant = _ALWAYS_SIGNIFICANT
        self._spans: dict[int, list[_Span]] = {}  # By cluster, in order.
        self._by_signature: dict[Hashable, Shape] = {}
        self._by_id: dict[int, Shape] = {}
        self._orders: dict[str, list[tuple[Turn, int]]] = {}  # By submitter: each shape's first turn and id.
        self._last_shape = 0
        self._last_cluster: tuple[ClassAd | None, frozenset[str], Hashable] = (None, frozenset(), ())

    def __contains__(self, job_id: JobId) -> bool:
        return self._span_at(*job_id) is not None

    def _span_at(self, cluster: int, proc: int) -> _Span | None:
        if (spans := self._spans.get(cluster)) and (after := bisect.bisect(spans, proc, key=_START)):
            return spans[after - 1] if proc < spans[after - 1].stop else None
        return None

    def widen(self, names: Iterable[str], ad_of: Callable[[JobId], ClassAd]) -> Iterator[None]:
        """Tell shapes apart by these attributes too. Jobs may come and go between its steps."""
        news = {key for name in names if not _is_request(key := name.lower())} - self._significant
        if not news:
            return
        self._significant |= news
        self._last_cluster = (None, frozenset(), ())
        stretches = [(one.cluster, one.start, one.stop) for spans in self._spans.values() for one in spans]
        for cluster, start, end in stretches:
            while start < end:
                stop = start + 1
                if span := self._span_at(cluster, start):
                    ad = ad_of(JobId(cluster, start))
                    if span.stop > stop and span.keys.isdisjoint(reachable(news, ad)):
                        stop = min(span.stop, end)
                    self._reshape(span, start, stop, ad)
                start = stop
                yield

    def _reshape(self, span: _Span, start: int, stop: int, ad: ClassAd) -> None:
        if not span.shape.is_parallel and self._signature(ad, span.keys) != span.shape.signature:
            self._cut(span, start, stop)
            self._place(span.cluster, start, stop, ad, span.keys)

    def add(self, job_id: JobId, ad: ClassAd) -> None:
        self.discard(job_id)
        self._place(job_id.cluster, job_id.proc, job_id.proc + 1, ad, _set_of(Series(ad).keys))

    def add_all(self, batch: Batch) -> None:
        """None of them is here yet."""
        keys = _set_of(batch.ads.keys)
        for part in [batch] if self._are_alike(batch.ads) else batch.singly():
            self._place(part.cluster, part.procs.start, part.procs.stop, part.ad, keys)

    def _are_alike(self, ads: Series) -> bool:
        return len(ads) == 1 or (
            not is_parallel(ads.first)
            and agree_on(ads, ("jobprio", *PARALLEL_KEYS))
            and have_same_needs(ads)
            and _matched_on(ads.first, self._significant).isdisjoint(ads.varying)
        )

    def _place(self, cluster: int, start: int, stop: int, ad: ClassAd, keys: frozenset[str]) -> None:
        if unsupported_features(ad):
            return
        parallel, urgency = is_parallel(ad), -ad.get_int("JobPrio")
        signature = JobId(cluster, start) if parallel else self._signature(ad, keys)
        if (shape := self._by_signature.get(signature)) is None:
            self._last_shape += 1
            shape = self._by_signature[signature] = self._by_id[self._last_shape] = Shape(
                self._last_shape, signature, submitter_of(ad), parallel
            )
        before = self._span_at(cluster, start - 1)
        if before and (before.shape, before.urgency, before.keys) == (shape, urgency, keys):
            before.stop = stop
        else:
            self._unlist(shape)
            self._insert(_Span(shape, urgency, cluster, start, stop, keys))
            self._list(shape)
        shape.waiting += stop - start

    def _insert(self, span: _Span) -> None:
        bisect.insort(self._spans.setdefault(span.cluster, []), span, key=_START)
        bisect.insort(span.shape.spans, span, key=_TURN)

    def discard(self, job_id: JobId) -> None:
        if span := self._span_at(*job_id):
            self._cut(span, job_id.proc, job_id.proc + 1)

    def _cut(self, span: _Span, start: int, stop: int) -> None:
        self._unlist(shape := span.shape)
        shape.waiting -= stop - start
        if start > span.start:
            if stop < span.stop:
                self._insert(replace(span, start=stop))
            span.stop = start
        elif stop < span.stop:
            span.start = stop
        else:
            spans = self._spans[span.cluster]
            del spans[bisect.bisect_left(spans, start, key=_START)]
            del shape.spans[bisect.bisect_left(shape.spans, _TURN(span), key=_TURN)]
            if not spans:
                del self._spans[span.cluster]
        self._list(shape)

    def _unlist(self, shape: Shape) -> None:
        if shape.spans:
            order = self._orders[shape.submitter]
            del order[bisect.bisect_left(order, (shape.turn, shape.id))]
            if not order:
                del self._orders[shape.submitter]

    def _list(self, shape: Shape) -> None:
        if shape.spans:
            bisect.insort(self._orders.setdefault(shape.submitter, []), (shape.turn, shape.id))
        else:
            del self._by_signature[shape.signature], self._by_id[shape.id]

    def _signature(self, ad: ClassAd, own_keys: frozenset[str]) -> Hashable:
        """A cluster's jobs mostly differ in nothing that matters, and then share their parent's."""
        if ad.parent is not None:
            if self._last_cluster[0] is not ad.parent:
                self._last_cluster = (ad.parent, *_describe(ad.parent, self._significant))
            _, names, signature = self._last_cluster
            if names.isdisjoint(own_keys) and not any(map(_is_request, own_keys)):
                return signature, needed_of_a_worker(ad)
        return _describe(ad, self._significant)[1], needed_of_a_worker(ad)

    def shape(self, shape_id: int) -> Shape | None:
        return self._by_id.get(shape_id)

    def shape_of(self, job_id: JobId) -> Shape:
        span = self._span_at(*job_id)
        assert span, "the job is idle"
        return span.shape

    def shapes(self, submitter: str | None = None) -> list[Shape]:
        order = heapq.merge(*self._orders.values()) if submitter is None else self._orders.get(submitter, ())
        return [self._by_id[shape_id] for _, shape_id in order]

    def shape_count(self) -> int:
        return len(self._by_id)

    def mark(self, shape: Shape) -> Mark:
        return Mark(shape.turn, shape.id, self._last_shape, shape.submitter)

    def next_for(self, mark: Mark, fits: Callable[[JobId], bool]) -> JobId | None:
        """The submitter's job whose turn it is, if the claim suits it. If not, the negotiator must decide."""
        for turn, shape_id in self._orders.get(mark.submitter, ()):
            if turn >= mark.turn or shape_id > mark.newest_shape or shape_id == mark.shape:
                return turn.job_id if not self._by_id[shape_id].is_parallel and fits(turn.job_id) else None
        return None


def _is_request(key: str) -> bool:
    return key.startswith("request")


@lru_cache(256)
def _set_of(keys: tuple[str, ...]) -> frozenset[str]:
    """One set for all the spans that have these."""
    return frozenset(keys)


def _matched_on(ad: ClassAd, significant: frozenset[str]) -> set[str]:
    return reachable((*significant, *filter(_is_request, map(str.lower, ad))), ad)


def _describe(ad: ClassAd, significant: frozenset[str]) -> tuple[frozenset[str], Hashable]:
    """The attributes that a match can depend on, and their values."""
    names = _matched_on(ad, significant)
    return frozenset(names), tuple((name, unparse(ad[name])) for name in sorted(names) if name in ad)
