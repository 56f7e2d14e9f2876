"""Choosing the claims that are to make way for the demands that free slots did not serve. No I/O.

Nothing is reserved. The order of a round gives a slot, once it is free, to the demand that it was freed for.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from gridcondor.classad import ClassAd, symmetric_match
from gridcondor.common.resources import divided, offered
from gridcondor.common.submitters import submitter_on
from gridcondor.messages.claims import Preemption
from gridcondor.negotiator._matchmaking import Demand, Round, score
from gridcondor.negotiator._stock import is_choosy, weight_of

_FORCE = {Preemption.RANK: 2, Preemption.PRIORITY: 1, Preemption.YIELD: 0}


class Eviction(NamedTuple):
    slot: ClassAd
    job: ClassAd
    reason: Preemption


class Preempting:
    def __init__(self, current: Round) -> None:
        self._round, self._rules, self._shares = current, current.rules, current.shares
        self._claims = dict(enumerate(current.taken))
        self._origins = {
            _origin(slot): slot for slot in current.unclaimed.values() if slot.get_bool("PartitionableSlot")
        }
        self._rooms: dict[tuple[str, int], float] = {}  # Origins that gain room, and for a job of what rank.
        self._candidates: dict[Demand, list[int]] = {}
        self._promised: Counter[Demand] = Counter()
        self.evictions: list[Eviction] = []  # Those that the Startds have yet to be told of.

    def choose(self, demands: Iterable[Demand]) -> Iterator[None]:
        """A gateway's requests are for idle slots only."""
        wanting = (one for one in demands if one.unserved and not one.job.get_bool("IdleSlotsOnly"))
        yield from self._round.in_turn(wanting, self._make_way)
        self.evictions += (  # A job that is retiring for one that no longer waits may finish after all.
            Eviction(slot, ClassAd({"User": slot.get_str("PreemptingUser")}), Preemption.YIELD)
            for slot in self._claims.values()
            if _is_going(slot, Preemption.RANK) and slot.get_str("State") == "Claimed"
        )

    def _make_way(self, demand: Demand) -> bool:
        served = self._promised[demand] < demand.unserved and (self._use_room(demand) or self._evict(demand))
        self._promised[demand] += served
        return served

    def _use_room(self, demand: Demand) -> bool:
        """A large claim makes way for as many small jobs as fit."""
        for key, rank in self._rooms.items():
            room = self._origins[key]
            if room.get_float("Rank", 0.0, demand.job) >= rank and symmetric_match(demand.job, room):
                part, rest = divided(room, demand.job)
                if self._round.admit(demand, part):
                    self._leave(key, rest, rank)
                    return True
        return False

    def _leave(self, key: tuple[str, int], rest: ClassAd, rank: float) -> None:
        self._origins[key], self._rooms[key] = rest, rank
        if rest.get_int("Cpus") <= 0:
            del self._rooms[key]

    def _evict(self, demand: Demand) -> bool:
        if demand not in self._candidates:
            found = ((self._merit(demand, slot), place) for place, slot in self._contested(demand))
            self._candidates[demand] = [place for _, place in sorted(one for one in found if one[0])]
        places = self._candidates[demand]
        while places:
            slot = self._claims.get(place := places.pop())
            if slot is None or not (reason := self._reason(demand, slot)):
                continue
            part, rest = divided(self._once_free(slot), demand.job)
            if self._round.admit(demand, part, instead_of=slot):
                del self._claims[place]
                if _origin(slot) in self._origins:
                    self._leave(_origin(slot), rest, rest.get_float("Rank", 0.0, demand.job))
                if not _is_going(slot, reason):
                    self.evictions.append(Eviction(slot, demand.job, reason))
                return True
        return False

    def _contested(self, demand: Demand) -> Iterator[tuple[int, ClassAd]]:
        """The claims that it could have a reason against. Mostly there is none."""
        is_owed = cache(partial(self._shares.is_owed, demand.submitter))
        for place, slot in self._claims.items():
            if (facts := self._round.facts_of(slot)).is_choosy or is_owed(facts.holder, facts.weight):
                yield place, slot

    def _merit(self, demand: Demand, slot: ClassAd) -> tuple[float, ...] | None:
        """The greatest goes first."""
        if not (reason := self._reason(demand, slot)):
            return None
        if reason is Preemption.YIELD:  # A job that began lately is the likeliest to end soon.
            return 0, slot.get_float("JobStart", float("inf"))
        job, slot = self._with_figures(demand, slot)
        rank = score(self._rules.expressions["PREEMPTION_RANK"], slot, job)
        return 1, _is_going(slot, reason), job.get_float("Rank", 0.0, slot), _FORCE[reason], rank

    def _reason(self, demand: Demand, slot: ClassAd) -> Preemption | None:
        ranks = is_choosy(slot) and "CurrentRank" in slot
        gain = slot.get_float("Rank", 0.0, demand.job) - slot.get_float("CurrentRank") if ranks else 0
        owed = gain == 0 and self._shares.is_owed(demand.submitter, submitter_on(slot), weight_of(slot))
        if not (gain > 0 or owed) or not self._suits(demand, slot):
            return None
        if not self._rules.preempts:
            return Preemption.YIELD
        if gain > 0:
            return Preemption.RANK
        job, slot = self._with_figures(demand, slot)
        allowed = score(self._rules.expressions["PREEMPTION_REQUIREMENTS"], slot, job)
        return Preemption.PRIORITY if allowed else Preemption.YIELD

    def _suits(self, demand: Demand, slot: ClassAd) -> bool:
        closed = slot.get_bool("DynamicSlot") and _origin(slot) not in self._origins  # As by its owner.
        return not closed and symmetric_match(demand.job, self._once_free(slot))

    def _once_free(self, slot: ClassAd) -> ClassAd:
        """A dynamic slot goes back to the one that it was carved from."""
        if (origin := self._origins.get(_origin(slot))) is None:
            emptying = slot.get_str("State") == "Preempting"
            return ClassAd({"State": "Unclaimed", "Activity": "Idle"}, parent=slot) if emptying else slot
        merged = origin.copy()
        merged.update({name: amount + slot.get_int(name) for name, amount in offered(origin).items()})
        return merged

    def _with_figures(self, demand: Demand, slot: ClassAd) -> tuple[ClassAd, ClassAd]:
        job, slot = demand.job.copy(), slot.copy()
        job.update(self._shares.figures(demand.submitter, "Submitter"))
        job["SubmittorPrio"] = job["SubmitterUserPrio"]  # As old files spell it.
        slot.update(self._shares.figures(submitter_on(slot), "Remote"))
        return job, slot


def _origin(slot: ClassAd) -> tuple[str, int]:
    return slot.get_str("MyAddress"), slot.get_int("SlotID")


def _is_going(slot: ClassAd, reason: Preemption) -> bool:
    given = slot.get_str("PreemptingReason")
    return given in ("Rank", "Priority") or given == reason.value
