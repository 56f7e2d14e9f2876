"""Dividing a machine among its slots, by the settings or by HTCondor's slot types. No I/O."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from gridcondor.policy import Policy
from gridcondor.startd._claims import Share
from gridcondor.startd._settings import MAX_CPUS, StartdSettings

SWAP = "VirtualMemory"  # Advertised, but no job requests it.

_COUNT = r"NUM_(SLOT|VIRTUAL_MACHINE)S_TYPE_([0-9]{1,9})"
_BY_INITIAL = {"c": "Cpus", "r": "Memory", "m": "Memory", "d": "Disk", "s": SWAP, "v": SWAP}
_AMOUNT = re.compile(r"([0-9]{1,15})|([0-9]{1,3}(?:\.[0-9]{1,9})?) *%|([0-9]{1,9}) */ *([1-9][0-9]{0,8})")
_REST = ""

Amount = int | Fraction | None  # So many, a part of the machine's, or an equal part of what others leave.


class SlotType(NamedTuple):
    knob: str
    number: int
    slots: int
    partitionable: bool
    amounts: dict[str, Amount]  # By the name as written, in lower case.


class Portion(NamedTuple):
    share: Share
    partitionable: bool
    attributes: dict[str, int]


class Layout:
    def __init__(self, policy: Policy, settings: StartdSettings) -> None:
        self._policy, self._static = policy, settings.static_slots
        self._types = [] if self._static else _slot_types(policy)
        for knob in ("NUM_SLOTS", "NUM_VIRTUAL_MACHINES"):
            if not (self._static or self._types):
                self._static = int(policy.number(knob, 0, least=1, most=MAX_CPUS)) or None
        self.slots = self._static or sum(one.slots for one in self._types) or 1

    def divide(self, whole: Share, swap_kib: Callable[[], int]) -> list[Portion]:
        if self._types:
            return self._by_type(Share({**whole.amounts, SWAP: swap_kib()}, whole.devices))
        if self._static is None:
            return [Portion(whole, True, {})]
        if self._static > whole.amounts["Cpus"]:
            cause = f"each of {self._static} slots needs a CPU, and there are {whole.amounts['Cpus']}"
            raise self._policy.error("NUM_SLOTS", cause)
        return [Portion(_dealt(whole, index, self._static), False, {}) for index in range(self._static)]

    def _by_type(self, whole: Share) -> list[Portion]:
        wanted = [self._by_resource(one, whole) for one in self._types]
        columns = {
            name: self._amounts(name, total, [one.get(name, one.get(_REST)) for one in wanted])
            for name, total in whole.amounts.items()
        }
        spare, portions = {name: iter(ids) for name, ids in whole.devices.items()}, []
        for row, kind in enumerate(self._types):
            amounts = {name: column[row] for name, column in columns.items()}
            attributes = {"SlotTypeID": kind.number, SWAP: amounts.pop(SWAP)}
            for _ in range(kind.slots):
                devices = {name: [next(ids) for _ in range(amounts[name])] for name, ids in spare.items()}
                portions.append(Portion(Share(amounts, devices), kind.partitionable, attributes))
        return portions

    def _by_resource(self, kind: SlotType, whole: Share) -> dict[str, Amount]:
        known = {_REST: _REST, **{name.lower(): name for name in whole.amounts}}
        amounts = {}
        for written, amount in kind.amounts.items():
            if (name := known.get(written, _BY_INITIAL.get(written[:1]))) is None:
                raise self._policy.error(kind.knob, f"this machine has no resource '{written}'")
            amounts[name] = amount
        return amounts

    def _amounts(self, name: str, total: int, wanted: list[Amount]) -> list[int]:
        """What each slot of each type gets of one resource."""
        fixed = [int(one * total) if isinstance(one, Fraction) else one for one in wanted]
        left = total - sum((one or 0) * kind.slots for one, kind in zip(fixed, self._types, strict=True))
        sharers = sum(kind.slots for one, kind in zip(fixed, self._types, strict=True) if one is None)
        if left < 0:
            cause = f"the slots take {total - left:,} of {name}, and the machine has {total:,}"
            raise self._policy.error(self._types[-1].knob, cause)
        amounts = [left // sharers if one is None else one for one in fixed]
        if name in ("Cpus", "Memory", "Disk") and 0 in amounts:
            cause = f"its slots would get no {name}, of the machine's {total:,}"
            raise self._policy.error(self._types[amounts.index(0)].knob, cause)
        return amounts


def _dealt(whole: Share, index: int, count: int) -> Share:
    """Like cards, so that nothing is left over."""
    return Share(
        {name: len(range(index, amount, count)) for name, amount in whole.amounts.items()},
        {name: ids[index::count] for name, ids in whole.devices.items()},
    )


def _slot_types(policy: Policy) -> list[SlotType]:
    types: list[SlotType] = []
    for found in sorted(policy.names(_COUNT), key=lambda found: int(found[2])):
        number, count = int(found[2]), int(policy.number(found[0], 0, most=MAX_CPUS))
        knobs = (f"SLOT_TYPE_{number}", f"VIRTUAL_MACHINE_TYPE_{number}")
        knob = next((one for one in knobs if policy.text(one)), found[0])
        amounts = {} if knob == found[0] else _written_amounts(policy, knob)
        if count:
            partitionable = policy.flag(f"SLOT_TYPE_{number}_PARTITIONABLE", False)
            types.append(SlotType(knob, number, count, partitionable, amounts))
        if sum(one.slots for one in types) > MAX_CPUS:
            raise policy.error(found[0], f"there are more slots than the limit of {MAX_CPUS:,}")
    return types


def _written_amounts(policy: Policy, knob: str) -> dict[str, Amount]:
    amounts: dict[str, Amount] = {}
    text = re.sub(r"\s*([=/])\s*|\s+(%)", r"\1\2", policy.text(knob).lower())
    for item in text.replace(",", " ").split():
        name, _, written = item.rpartition("=")
        if written == "auto":
            amounts[name] = None
        elif not (found := _AMOUNT.fullmatch(written)) or (found[1] and not name):
            raise policy.error(knob, f"'{item}' is not like cpus=2, ram=25%, disk=1/4, swap=auto or 25%")
        elif found[1]:
            amounts[name] = int(found[1])
        else:
            amounts[name] = Fraction(found[2]) / 100 if found[2] else Fraction(int(found[3]), int(found[4]))
    return amounts
