"""Slots and the claims on them. No I/O, and no clock.

A static slot is claimed whole. A partitionable one stays unclaimed and shrinks: each claim is a dynamic
slot carved from it. What is free is always worked out from the claims, so the two cannot disagree.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from gridcondor.classad import ClassAd, parse_expr, symmetric_match
from gridcondor.common.resources import DEFAULT_REQUESTS, requested
from gridcondor.messages.common import ClaimRefused
from gridcondor.startd._claims import Claim, Place, Share
from gridcondor.startd._drains import Drain
from gridcondor.startd._states import Stage

_NOT_WHILE_DRAINING = parse_expr("!Draining")
_NOT_WHILE_OWNED = parse_expr("!IsOwner")
_NOT_WHILE_IN_DEMAND = parse_expr("!RunningCODJob")


class Slot(Place):
    def __init__(
        self,
        number: int,
        machine: ClassAd,
        whole: Share,
        now: float,
        *,
        partitionable: bool,
        rank_preempts: bool,
    ) -> None:
        super().__init__(Stage.UNCLAIMED, now)
        self.number, self.partitionable, self.rank_preempts = number, partitionable, rank_preempts
        self.claims: list[Claim] = []
        self.demands: list[Claim] = []  # The claims on demand.
        self.drain: Drain | None = None
        self._machine, self.whole, self._host = machine, whole, machine.get_str("Machine")
        self._free = whole

    def recount(self) -> None:
        shares = [claim.share for claim in self.claims]
        used = {(name, id) for share in shares for name, ids in share.devices.items() for id in ids}
        self._free = Share(
            {
                name: max(0, amount - sum(share.amounts.get(name, 0) for share in shares))
                for name, amount in self.whole.amounts.items()
            },
            {name: [id for id in ids if (name, id) not in used] for name, ids in self.whole.devices.items()},
        )
        self.touch()

    def touch_all(self) -> None:
        for place in (self, *self.claims):
            place.touch()

    def name_of(self, part: int) -> str:
        return f"slot{self.number}_{part}@{self._host}" if part else f"slot{self.number}@{self._host}"

    def demands_on(self, part: int) -> list[Claim]:
        return [one for one in self.demands if one.part in (0, part)]

    def _describe(self) -> ClassAd:
        ad = self.describe(self._free, self.whole, 0, self.readings)
        if self.partitionable:
            ad.update(PartitionableSlot=True, NumDynamicSlots=len(self.claims))
        if self.stage is Stage.OWNER:
            ad.update(IsOwner=True, Requirements=_NOT_WHILE_OWNED)
        return ad

    def still_accepts(self, claim: Claim, job: ClassAd) -> bool:
        """Judged as it was for the match: a START such as `Memory > 1000` may be false of the part."""
        ad = self.ad.copy()
        ad.update({name: ad.get_int(name) + amount for name, amount in claim.share.amounts.items()})
        if self.partitionable:
            ad["NumDynamicSlots"] = len(self.claims) - 1
        return claim.ad.get_bool("WithinResourceLimits", False, job) and ad.get_bool(
            "Requirements", False, job
        )

    def describe(self, share: Share, whole: Share, part: int, readings: ClassAd) -> ClassAd:
        ad = readings.copy()
        ad.parent = self._machine
        ad.update({**share.attributes(), **whole.totals()})
        ad.update(
            Name=self.name_of(part),
            SlotID=self.number,
            SlotType="Dynamic" if part else "Partitionable" if self.partitionable else "Static",
        )
        if part:
            ad["DynamicSlot"] = True
        if demands := self.demands_on(part) if part else self.demands:
            ad["NumCODClaims"] = len(demands)
            if any(one.tenant for one in demands):
                ad.update(RunningCODJob=True, Requirements=_NOT_WHILE_IN_DEMAND)
        if self.drain:
            ad.update(Draining=True, DrainReason=self.drain.reason, Requirements=_NOT_WHILE_DRAINING)
        return ad

    @property
    def open(self) -> bool:
        return self.partitionable or not self.claims

    def carve(self, job: ClassAd, *, room_for_a_default_job: bool) -> tuple[int, Share]:
        if not self.partitionable:
            return 0, self.whole
        amounts = requested(job, self.ad)
        if any(amount > self._free.amounts[name] for name, amount in amounts.items()):
            raise ClaimRefused(f"{self.name_of(0)} has less than the job requests")
        for name, amount in DEFAULT_REQUESTS.items():
            if room_for_a_default_job and f"Request{name}" not in job:
                amounts[name] = min(amount, self._free.amounts[name])
        devices = {name: ids[: amounts[name]] for name, ids in self._free.devices.items()}
        return self.free_part(), Share(amounts, devices)

    def free_part(self, first: int = 1) -> int:
        parts = {claim.part for claim in self.claims}
        return next(part for part in itertools.count(first) if part not in parts)


class Slots:
    def __init__(self, slots: list[Slot]) -> None:
        self.all = slots
        self._by_name = {slot.name_of(0).lower(): slot for slot in slots}
        self.claims: dict[str, Claim] = {}

    def places(self) -> Iterator[Place]:
        for slot in self.all:
            if slot.open:
                yield slot
            yield from slot.claims

    def ads(self) -> Iterator[ClassAd]:
        return (place.ad for place in self.places())

    def claim_named(self, name: str) -> Claim | None:
        named = (one for one in self.claims.values() if one.name.lower() == name.lower())
        return next((one for one in named if not one.on_demand), None)

    def claim(
        self, claim_id: str, slot_name: str, job: ClassAd, now: float, *, direct: bool = False
    ) -> Claim:
        slot = self._by_name.get(slot_name.lower())
        if slot is None or not slot.open:
            raise ClaimRefused(f"there is no unclaimed slot {slot_name}")
        if slot.stage is not Stage.UNCLAIMED:
            raise ClaimRefused(f"{slot_name} is in the state {slot.stage.state}")
        if not symmetric_match(job, slot.ad):
            raise ClaimRefused(f"the job and {slot_name} do not match now")
        claim = Claim(claim_id, slot, *slot.carve(job, room_for_a_default_job=direct), job, now)
        claim.direct = direct
        return self._add(claim)

    def claim_any(self, claim_id: str, job: ClassAd, now: float) -> Claim:
        for slot in self.all:
            if slot.open and slot.stage is Stage.UNCLAIMED and symmetric_match(job, slot.ad):
                claim = self.claim(claim_id, slot.name_of(0), job, now)
                claim.last_job = True
                return claim
        raise ClaimRefused("no unclaimed slot matches the job")

    def claim_on_demand(self, claim_id: str, slot_name: str | None, user: str, now: float) -> Claim:
        """With no name, on the slot where it disturbs the fewest."""
        if slot_name is None:
            slot_name = min(self.all, key=lambda slot: (len(slot.claims), len(slot.demands))).name_of(0)
        if slot := self._by_name.get(slot_name.lower()):
            part, share = 0, slot.whole
        elif under := self.claim_named(slot_name):
            slot, part, share = under.slot, under.part, under.share
        else:
            raise ClaimRefused(f"there is no slot {slot_name}")
        if slot.drain:
            raise ClaimRefused(f"{slot_name} is being drained")
        claim = Claim(claim_id, slot, part, share, ClassAd({"User": user}), now)
        claim.direct = claim.on_demand = True
        return self._add(claim)

    def usable(self, claim_id: str, job: ClassAd) -> Claim:
        claim = self.claims.get(claim_id)
        if claim is None or claim.tenant:
            raise ClaimRefused("the claim is in use" if claim else "the claim has lapsed or been released")
        accepted = claim.on_demand or claim.ad.get_bool("Requirements", False, job)
        if not (accepted or (not claim.used and claim.slot.still_accepts(claim, job))):
            raise ClaimRefused(f"{claim.name} does not accept the job")
        return claim

    def restore(self, record: list[Any], job: ClassAd, now: float) -> Claim:
        """Account for a job found running. The slots may have been set up otherwise since it began."""
        claim_id, number, part, amounts, devices, _, *rest = record
        more = rest[0] if rest else {}
        if on_demand := more.get("on_demand", False):
            slot = min(self.all, key=lambda slot: slot.number != number)
        else:
            slot = min(self.all, key=lambda slot: (not slot.open, slot.number != number))
            part = slot.free_part(part or 1) if slot.partitionable or slot.claims else 0
        claim = Claim(claim_id, slot, part, Share(amounts, devices), job, now)
        claim.last_job, claim.on_demand, claim.scheduler = True, on_demand, more.get("scheduler", "")
        return self._add(claim)

    def _add(self, claim: Claim) -> Claim:
        self.claims[claim.id] = claim
        (claim.slot.demands if claim.on_demand else claim.slot.claims).append(claim)
        claim.slot.recount()
        return claim

    def release(self, claim: Claim, now: float) -> None:
        del self.claims[claim.id]
        (claim.slot.demands if claim.on_demand else claim.slot.claims).remove(claim)
        claim.slot.recount()
        if not (claim.slot.partitionable or claim.on_demand):
            claim.slot.entered_state = claim.slot.entered_activity = now
