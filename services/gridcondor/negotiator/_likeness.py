"""Which slots a job cannot tell apart, so that it is matched with each kind once. No I/O."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.references import expressions_in, reachable

_FEWEST_SLOTS = 4
_MOST_NAMES = 200  # Past this, comparing slots would cost more than matching them.
_EQUAL_ONLY_TO_ITS_OWN = frozenset({type(None), str, int, Expr})


def exactly(values: Iterable[object]) -> tuple[Hashable, ...]:
    """As a key, in which 1, 1.0 and true differ."""
    return tuple([one if type(one) in _EQUAL_ONLY_TO_ITS_OWN else (repr(one),) for one in values])


class Likeness:
    """Slots of one kind agree on every attribute that the jobs so far, the rules or they themselves read."""

    def __init__(self, slots: Mapping[int, ClassAd], rules: Iterable[Expr]) -> None:
        self._slots, self._rules = slots, tuple(rules)
        self._names = {"requirements", "rank", "cpus"}.union(*(one.references() for one in self._rules))
        self._sorted_by: frozenset[str] = frozenset()
        self._kinds: dict[int, object] = {}
        self._known: set[int] = set()  # The ids of the jobs that the kinds hold for.

    def learn(self, job: ClassAd) -> Iterator[None]:
        """Sort the slots finely enough for this job too. Yields between steps."""
        while len(self._slots) >= _FEWEST_SLOTS:
            if len(names := reachable(self._names, job, next(iter(self._slots.values())))) > _MOST_NAMES:
                return
            if any(one.volatile for one in expressions_in((*self._rules, *map(job.get, names)))):
                return
            if names == self._sorted_by:
                self._known.add(id(job))
                return
            yield from self._sort(frozenset(names))

    def _sort(self, names: frozenset[str]) -> Iterator[None]:
        """If the slots read further names, it only notes those."""
        wider, kinds, by_values = set(names), {}, dict[Hashable, object]()
        for place, slot in self._slots.items():
            if (key := exactly(values := tuple(map(slot.get, names)))) not in by_values:
                expressions = list(expressions_in(values))
                if not all(one.references() <= wider for one in expressions):
                    wider |= reachable(names, slot)
                by_values[key] = None if any(one.volatile for one in expressions) else object()
            kinds[place] = by_values[key]
            yield
        self._names = wider
        if wider == names:
            sizes = Counter(kinds.values())
            self._sorted_by = names
            self._kinds = {place: kind for place, kind in kinds.items() if sizes[kind] > 1}

    def forget(self, place: int) -> None:
        """The slot has changed."""
        self._kinds.pop(place, None)

    def kind(self, job: ClassAd, place: int) -> object:
        """None for a slot that the job must be matched with by itself."""
        return self._kinds.get(place) if id(job) in self._known else None
