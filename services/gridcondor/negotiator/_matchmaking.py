"""One round of matchmaking: demands and slots in, matches out. No I/O.

Submitters take turns by their shares, and each one's demands are served in the order given. A demand takes
the slots that its own Rank prefers, but none whose Rank prefers a demand that is still waiting. A
partitionable slot stays in the round with what is left of it.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gridcondor.classad import ClassAd, Expr, symmetric_match
from gridcondor.common.resources import divided
from gridcondor.common.submitters import submitter_of, submitter_on
from gridcondor.messages.accounting import Standing
from gridcondor.negotiator._likeness import Likeness
from gridcondor.negotiator._rules import Rules, limits_of
from gridcondor.negotiator._shares import Shares
from gridcondor.negotiator._stock import Facts, is_choosy, weight_of

Ranks = tuple[float, ...]  # How good a slot is. The least is best.
Choice = tuple[Ranks, int]  # With the slot's place.

_RANKS_OF_THE_POOL = ("NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK")


@dataclass(eq=False)
class Demand:
    """For `count` jobs like this one."""

    job: ClassAd
    count: int
    slots: list[ClassAd] = field(default_factory=list)  # Those that it has been given.
    obstacle: str | None = None  # The rule that last kept it from a slot that suits it.

    def __post_init__(self) -> None:
        self.submitter = submitter_of(self.job)

    @property
    def unserved(self) -> int:
        return self.count - len(self.slots)


def score(expression: Expr | None, slot: ClassAd, job: ClassAd) -> float:
    value = expression.evaluate(slot, job) if expression else 0.0
    return float(value) if isinstance(value, (int, float)) else 0.0


class Round:
    def __init__(
        self,
        slots: Sequence[ClassAd],
        rules: Rules,
        standings: Mapping[str, Standing],
        facts_of: Callable[[ClassAd], Facts] = Facts,
    ) -> None:
        """`standings` has every submitter with a slot or a demand."""
        self.rules, self.facts_of, facts = rules, facts_of, list(map(facts_of, slots))
        self.taken = [one.slot for one in facts if one.holder]
        self.unclaimed = dict(enumerate(one.slot for one in facts if one.state == "Unclaimed"))
        self.shares = Shares(rules.groups, sum(one.weight for one in facts), standings)
        self._limits: dict[str, float] = defaultdict(float)
        for one in facts:
            if one.holder:
                self._charge(one.holder, one.weight, one.limits)
        self._free = {place: slot for place, slot in self.unclaimed.items() if slot.get_int("Cpus") > 0}
        self._pools_ranks = tuple(map(rules.expressions.get, _RANKS_OF_THE_POOL))
        self._likeness = Likeness(self._free, filter(None, self._pools_ranks))
        self._verdicts: dict[tuple[Demand, object], Ranks | None] = {}  # By kind of slot.
        self._choices: dict[Demand, list[Choice]] = {}
        self._waiting: dict[Demand, None] = {}

    @property
    def free(self) -> Iterable[ClassAd]:
        return self._free.values()

    def in_turn(
        self,
        demands: Iterable[Demand],
        serve: Callable[[Demand], bool],
        prepare: Callable[[Demand], Iterable[None]] = lambda demand: (),
    ) -> Iterator[None]:
        """Offer each demand one slot at a time, until `serve` says that it is to have no more."""
        queues: dict[str, deque[Demand]] = defaultdict(deque)
        for demand in demands:
            queues[demand.submitter].append(demand)
        while queues:
            queue = queues[submitter := min(queues, key=self.shares.turn)]
            yield from prepare(queue[0])
            if not serve(queue[0]):
                queue.popleft()
                if not queue:
                    del queues[submitter]
            yield

    def match(self, demands: Iterable[Demand]) -> Iterator[None]:
        """Yields between steps, so that the caller can do other work."""
        self._waiting = dict.fromkeys(demands)
        while self._waiting and self._goes_on():
            before = len(self._waiting)
            yield from self.in_turn(list(self._waiting), self._serve, self._list_choices)
            if len(self._waiting) == before:  # Ranks that change as they are read could go on for ever.
                break

    def _goes_on(self) -> bool:
        return bool(self._free)

    def _list_choices(self, demand: Demand) -> Iterator[None]:
        if demand not in self._choices:
            choices = self._choices[demand] = []
            yield from self._likeness.learn(demand.job)
            for place in self._free:
                if choice := self._choice(demand, place):
                    heapq.heappush(choices, choice)
                yield

    def _serve(self, demand: Demand) -> bool:
        choices, wanted_by_others = self._choices[demand], []
        while choices and demand.unserved:
            _, place = listed = heapq.heappop(choices)
            if (choice := place in self._free and self._choice(demand, place)) != listed:
                if choice and choice > listed:
                    heapq.heappush(choices, choice)
                if not choice or choice > listed:
                    continue
            if self._prefers_another(self._free[place], demand):
                wanted_by_others.append(listed)
            elif self._give(place, demand):
                for again in (listed, *wanted_by_others):
                    heapq.heappush(choices, again)
                return True
        choices[:] = sorted(wanted_by_others)
        if not choices or not demand.unserved:
            del self._waiting[demand]
        return False

    def _choice(self, demand: Demand, place: int) -> Choice | None:
        kind = self._likeness.kind(job := demand.job, place)
        if kind is None or (demand, kind) not in self._verdicts:
            slot = self._free[place]
            self._verdicts[demand, kind] = self._ranks(job, slot) if symmetric_match(job, slot) else None
        return (ranks, place) if (ranks := self._verdicts[demand, kind]) else None

    def _ranks(self, job: ClassAd, slot: ClassAd) -> Ranks:
        before, after = self._pools_ranks
        ranks = (
            score(before, slot, job),
            job.get_float("Rank", 0.0, slot),
            score(after, slot, job),
            slot.get_float("Rank", 0.0, job),
            -slot.get_int("Cpus"),  # The fullest, which leaves room elsewhere for large jobs.
        )
        return tuple(-rank if rank == rank else 0.0 for rank in ranks)

    def _prefers_another(self, slot: ClassAd, demand: Demand) -> bool:
        if not is_choosy(slot):
            return False
        ours = slot.get_float("Rank", 0.0, demand.job)
        return any(
            other.unserved
            and slot.get_float("Rank", 0.0, other.job) > ours
            and symmetric_match(other.job, slot)
            for other in self._waiting
        )

    def _give(self, place: int, demand: Demand) -> bool:
        slot = self._free[place]
        part, rest = divided(slot, demand.job)
        if not self.admit(demand, part):
            return False
        demand.slots.append(slot)
        self._leave(place, rest)
        return True

    def _leave(self, place: int, rest: ClassAd) -> None:
        self.unclaimed[place] = self._free[place] = rest
        self._likeness.forget(place)
        if rest.get_int("Cpus") <= 0:
            del self._free[place]

    def admit(self, demand: Demand, part: ClassAd, instead_of: ClassAd | None = None) -> bool:
        """Charge a slot to a demand, unless a quota or a limit is in the way."""
        weight, wanted = weight_of(part), limits_of(demand.job, part)
        holder, freed = (submitter_on(instead_of), limits_of(instead_of)) if instead_of else (None, {})
        if group := self.shares.full_group(demand.submitter, weight, holder):
            demand.obstacle = f"the group {group} is at its quota"
            return False
        for name, amount in wanted.items():
            if self._limits[name] - freed.get(name, 0) + amount > (most := self.rules.limit(name)):
                demand.obstacle = f"the concurrency limit {name} of {most:g} is reached"
                return False
        self._charge(demand.submitter, weight, wanted)
        if instead_of:
            self._charge(
                submitter_on(instead_of), -weight_of(instead_of), {name: -one for name, one in freed.items()}
            )
        return True

    def charge_for(self, demand: Demand, part: ClassAd, times: int = 1) -> None:
        """As `admit` does, whatever is in the way."""
        limits = {name: amount * times for name, amount in limits_of(demand.job, part).items()}
        self._charge(demand.submitter, weight_of(part) * times, limits)

    def _charge(self, submitter: str, weight: float, limits: Mapping[str, float]) -> None:
        self.shares.charge(submitter, weight)
        for name, amount in limits.items():
            self._limits[name] += amount
