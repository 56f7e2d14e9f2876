"""Matching parallel jobs. No I/O, and the time is passed in.

A gang takes its turn in a round like any demand, and gets all its slots or none. So no Scheduler holds some
slots while it waits for others, and there is no deadlock.

That alone would let small jobs take each slot as it came free. So one gang at a time has the reservation: it
goes first in every round, and until it fits, whatever is free of the slots that it needs is given to no one.
Running jobs are left to finish. A gang gets the reservation in its turn, unless a demand that was ahead of it
is waiting for the same slots, which keeps a stream of gangs from starving small jobs. `_reservation` has
the exceptions.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gridcondor.classad import ClassAd, symmetric_match
from gridcondor.common.resources import divided, emptied, offered
from gridcondor.common.seating import Part, Seating, room, seat
from gridcondor.messages.accounting import Standing
from gridcondor.messages.claims import Preemption
from gridcondor.negotiator._matchmaking import Demand, Round
from gridcondor.negotiator._preemption import Eviction
from gridcondor.negotiator._reservation import Reservation
from gridcondor.negotiator._rules import Rules
from gridcondor.negotiator._stock import Facts


@dataclass(eq=False)
class Gang(Demand):
    """It stands in a round for its parts, whose slots it fills in."""

    key: Hashable = None
    parts: list[Demand] = field(default_factory=list)

    @property
    def wanted(self) -> list[Part]:
        return [Part(one.job, one.count) for one in self.parts]

    def suits(self, slot: ClassAd) -> bool:
        return any(symmetric_match(one.job, slot) for one in self.parts)


def in_gangs(demands: Iterable[tuple[Demand, Hashable | None]]) -> list[Demand]:
    """Those with the same key become one gang, in the place of the first."""
    whole: list[Demand] = []
    gangs: dict[Hashable, Gang] = {}
    for demand, key in demands:
        if key is None:
            whole.append(demand)
            continue
        if key not in gangs:
            whole.append(gangs.setdefault(key, Gang(demand.job, 0, key=key)))
        gangs[key].parts.append(demand)
        gangs[key].count += demand.count
    return whole


class GangRound(Round):
    def __init__(
        self,
        slots: Sequence[ClassAd],
        rules: Rules,
        standings: Mapping[str, Standing],
        reservation: Reservation,
        now: float,
        facts_of: Callable[[ClassAd], Facts] = Facts,
    ) -> None:
        super().__init__(slots, rules, standings, facts_of)
        self._slots, self._standings, self._reservation, self._now = slots, standings, reservation, now
        self.holder: Gang | None = None
        self._passed: list[Demand] = []  # Those that have had their turn, and still want more.
        self._charged: list[tuple[Demand, ClassAd]] = []  # For the holder, as is this, by place:
        self._withheld: dict[int, Counter[str]] = defaultdict(Counter)
        self.yields: list[Eviction] = []  # Claims that are not to go on to another job.

    def match(self, demands: Iterable[Demand]) -> Iterator[None]:
        demands = list(demands)
        gangs = {one.key: one for one in demands if isinstance(one, Gang)}
        for key in self._reservation.claimants(gangs, self._now):
            if self.holder is None:
                self._serve_gang(gangs[key])
                demands.remove(gangs[key])
                yield
        yield from super().match(demands)
        if self.holder:
            yield from self._let_workers_in(demands)
            self._reservation.give(self.holder.key)
        elif not (last := gangs.get(self._reservation.holder)) or last.unserved:
            self._reservation.give(None)  # One that was seated keeps it for now: its claims may be refused.

    def _goes_on(self) -> bool:
        """With no slot free, a gang may still get the reservation."""
        return super()._goes_on() or any(isinstance(one, Gang) for one in self._waiting)

    def _list_choices(self, demand: Demand) -> Iterator[None]:
        return iter(()) if isinstance(demand, Gang) else super()._list_choices(demand)

    def _serve(self, demand: Demand) -> bool:
        if isinstance(demand, Gang):
            del self._waiting[demand]
            self._serve_gang(demand)
            return False
        if not (served := super()._serve(demand)) and demand.unserved and not demand.obstacle:
            self._passed.append(demand)
        return served

    def _serve_gang(self, gang: Gang) -> None:
        if self._seat(gang) or self.holder or not self._reservation.is_open_to(gang.key):
            return
        if not (plan := self._plan(gang)):
            return
        needed = [self._idle[place] for place in {place for places in plan for place in places}]
        if not any(symmetric_match(one.job, slot) for one in self._passed for slot in needed):
            self._reserve(gang, plan)

    def _seat(self, gang: Gang) -> bool:
        seating = seat(gang.wanted, self._free, self._preference)
        if seating is None or not self._admit_all(gang, seating, self._free):
            return False
        for part, place in _nodes(gang, seating):
            part.slots.append(self._free[place])
            gang.slots.append(self._free[place])
            self._leave(place, divided(self._free[place], part.job)[1])
        return True

    def _preference(self, job: ClassAd, place: int) -> tuple[float, ...]:
        """The ranks, but not the liking for the fullest slot, which would spread the nodes."""
        return self._ranks(job, self._free[place])[:-1]

    def _admit_all(self, gang: Gang, seating: Seating, slots: Mapping[int, ClassAd]) -> bool:
        admitted: list[tuple[Demand, ClassAd]] = []
        for part, place in _nodes(gang, seating):
            if not self.admit(part, share := divided(slots[place], part.job)[0]):
                gang.obstacle = part.obstacle
                for one in admitted:
                    self.charge_for(*one, times=-1)
                return False
            admitted.append((part, share))
        return True

    # The reservation

    @cached_property
    def _idle(self) -> dict[int, ClassAd]:
        """The pool as it would be if nothing ran."""
        usable = (slot for slot in self._slots if slot.get_str("State") not in ("Owner", "Drained"))
        return dict(enumerate(empty for _, empty in emptied(usable)))

    @cached_property
    def _places(self) -> dict[int, int]:
        """For each of those slots that is unclaimed, its place in the round."""
        places = {_identity(slot): place for place, slot in self.unclaimed.items()}
        return {key: places[_identity(slot)] for key, slot in self._idle.items() if _identity(slot) in places}

    def _plan(self, gang: Gang) -> Seating | None:
        """Where it would sit once enough jobs have ended, if it ever could. The freest slots are chosen, so
        what has been kept for it in one round is kept in the next."""

        def preference(job: ClassAd, key: int) -> tuple[float, ...]:
            if (slot := self._free.get(self._places.get(key, -1))) is None:
                return 0, 0
            return -room(job, slot, gang.count), -slot.get_int("Cpus") / self._idle[key].get_int("Cpus")

        if plan := seat(gang.wanted, self._idle, preference):
            alone = GangRound(list(self._idle.values()), self.rules, self._standings, self._reservation, 0)
            return plan if alone._admit_all(gang, plan, self._idle) else None
        return None

    def _reserve(self, gang: Gang, plan: Seating) -> None:
        self.holder, kept = gang, set()
        for part, key in _nodes(gang, plan):
            self._charged.append((part, divided(self._idle[key], part.job)[0]))
            self.charge_for(*self._charged[-1])  # Quotas and limits are kept for it too.
            kept.add(_origin(self._idle[key]))
            if (place := self._places.get(key, -1)) in self._free:
                before = offered(self._free[place])
                self._leave(place, divided(self._free[place], part.job)[1])
                self._withheld[place] += Counter(before) - Counter(offered(self.unclaimed[place]))
        suitable = {_origin(slot) for slot in self._idle.values() if gang.suits(slot)}
        self.yields = [
            Eviction(slot, gang.job, Preemption.YIELD)
            for slot in self.taken
            if "JobStart" in slot
            and "PreemptingReason" not in slot
            and (_origin(slot) in suitable or gang.obstacle)
        ]
        # To preempt one of these for another job would only give it to the gang.
        self.taken = [slot for slot in self.taken if _origin(slot) not in kept or "PreemptingReason" in slot]

    def _let_workers_in(self, demands: Sequence[Demand]) -> Iterator[None]:
        """The gang may be waiting for the slot of their master, which is waiting for them."""
        if workers := [one for one in demands if one.unserved and one.job.get_bool("MasterHasSlot")]:
            for charge in self._charged:
                self.charge_for(*charge, times=-1)
            for place, amounts in self._withheld.items():
                slot = self.unclaimed[place].copy()
                slot.update({name: slot.get_int(name) + amount for name, amount in amounts.items()})
                self._leave(place, slot)
            self._choices.clear()
            yield from super().match(workers)


def _nodes(gang: Gang, seating: Seating) -> Iterator[tuple[Demand, int]]:
    return ((part, place) for part, places in zip(gang.parts, seating, strict=True) for place in places)


def _identity(slot: ClassAd) -> tuple[str, str]:
    return slot.get_str("MyAddress"), slot.get_str("Name")


def _origin(slot: ClassAd) -> tuple[str, int | str]:
    """A dynamic slot's is that of the slot that it was carved from."""
    return slot.get_str("MyAddress"), slot.get_int("SlotID") or slot.get_str("Name")
