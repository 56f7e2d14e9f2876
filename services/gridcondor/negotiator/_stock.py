"""What a cycle needs to know of each slot's ad, worked out once for as long as the ad lasts. No I/O."""

import weakref
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.references import MAY_REFER, significant_attributes
from gridcondor.common.submitters import submitter_on
from gridcondor.negotiator._likeness import exactly
from gridcondor.negotiator._rules import limits_of

_IN_USE = ("Matched", "Claimed", "Preempting")


def depends_on_time(ad: ClassAd) -> bool:
    return any(isinstance(value, Expr) and value.volatile for _, value in ad.items())


def is_choosy(slot: ClassAd) -> bool:
    return isinstance(slot.get("Rank"), Expr)


def weight_of(slot: ClassAd) -> float:
    weight = slot.get_float("SlotWeight", slot.get_float("Cpus", 1.0))
    return weight if 0 <= weight < 1e12 else 1.0


class Form:
    """What slots have in common that differ only in their plain values."""

    def __init__(self, slot: ClassAd) -> None:
        self.significant = significant_attributes((slot,))
        self.depends_on_time = depends_on_time(slot)


_forms: weakref.WeakValueDictionary[Hashable, Form] = weakref.WeakValueDictionary()


class Facts:
    def __init__(self, slot: ClassAd) -> None:
        self.slot, self.state, self.weight = slot, slot.get_str("State"), weight_of(slot)
        self.holder = submitter_on(slot) if self.state in _IN_USE else ""  # Empty unless it is in use.
        self.limits = limits_of(slot) if self.holder else {}
        self.is_choosy, self.has_address = is_choosy(slot), isinstance(slot.evaluate("MyAddress"), str)

    @cached_property
    def form(self) -> Form:
        expressions = {name: value for name, value in self.slot.items() if type(value) in MAY_REFER}
        key = tuple(self.slot), tuple(expressions), exactly(expressions.values())
        return _forms.get(key) or _forms.setdefault(key, Form(self.slot))


class Stock:
    """The Collector never changes an ad, but replaces it. So an ad is known by its identity."""

    def __init__(self) -> None:
        self._known: dict[int, Facts] = {}

    def take(self, slots: Iterable[ClassAd]) -> Iterator[Facts]:
        """In place of the last cycle's, once all have been taken."""
        known = {}
        for slot in slots:
            known[id(slot)] = facts = self.of(slot)
            yield facts
        self._known = known

    def of(self, slot: ClassAd) -> Facts:
        return self._known.get(id(slot)) or Facts(slot)
