"""Slots and the claims on them. No I/O, and no clock.

A static slot is claimed whole. A partitionable one stays unclaimed and shrinks: each claim is a dynamic
slot carved from it. What is free is always worked out from the claims, so the two cannot disagree.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gridcondor.classad import ClassAd, symmetric_match
from gridcondor.common.resources import requested
from gridcondor.messages.common import ClaimRefused


@dataclass(frozen=True)
class Share:
    amounts: dict[str, int]
    devices: dict[str, list[str]]  # The ids, for resources that have them.

    def attributes(self) -> dict[str, int | str]:
        assigned = {f"Assigned{name}": ",".join(ids) for name, ids in self.devices.items() if ids}
        return {**self.amounts, **assigned}

    def totals(self) -> dict[str, int]:
        return {f"TotalSlot{name}": amount for name, amount in self.amounts.items()}


@dataclass(eq=False)
class Claim:
    id: str
    slot: "Slot"
    part: int  # The 3 of slot1_3; 0 for a whole static slot.
    share: Share
    user: str
    single_use: bool  # No one will release it, so it ends with its job.
    jobs: dict[str, str] = field(default_factory=dict)  # Job ids by Starter.
    ad: ClassAd = field(init=False)

    def __post_init__(self) -> None:
        self._describe()

    def occupy(self, starter: str, job_id: str) -> None:
        self.jobs[starter] = job_id
        self._describe()

    def leave(self, starter: str) -> None:
        del self.jobs[starter]
        self._describe()

    def _describe(self) -> None:
        self.ad = ad = self.slot.describe(self.share, self.share, self.part)
        ad.update(State="Claimed", Activity="Busy" if self.jobs else "Idle", RemoteUser=self.user)
        if job_id := next(iter(self.jobs.values()), ""):
            ad["JobId"] = job_id

    def record(self) -> list[Any]:
        """Plain data for `Slots.restore`."""
        return [self.id, self.slot.number, self.part, self.share.amounts, self.share.devices, self.user]


class Slot:
    def __init__(self, number: int, machine: ClassAd, whole: Share, *, partitionable: bool) -> None:
        self.number, self.partitionable = number, partitionable
        self.claims: list[Claim] = []
        self._machine, self._whole = machine, whole
        self.recount()

    def recount(self) -> None:
        shares = [claim.share for claim in self.claims]
        used = {(name, id) for share in shares for name, ids in share.devices.items() for id in ids}
        self._free = Share(
            {
                name: max(0, amount - sum(share.amounts.get(name, 0) for share in shares))
                for name, amount in self._whole.amounts.items()
            },
            {name: [id for id in ids if (name, id) not in used] for name, ids in self._whole.devices.items()},
        )
        self.ad = self.describe(self._free, self._whole, 0)
        self.ad.update(State="Unclaimed", Activity="Idle")
        if self.partitionable:
            self.ad.update(PartitionableSlot=True, NumDynamicSlots=len(self.claims))

    def describe(self, share: Share, whole: Share, part: int) -> ClassAd:
        name = f"slot{self.number}_{part}" if part else f"slot{self.number}"
        ad = ClassAd({**share.attributes(), **whole.totals()}, parent=self._machine)
        ad.update(
            Name=f"{name}@{self._machine.get_str('Machine')}",
            SlotID=self.number,
            SlotType="Dynamic" if part else "Partitionable" if self.partitionable else "Static",
        )
        if part:
            ad["DynamicSlot"] = True
        return ad

    @property
    def open(self) -> bool:
        return self.partitionable or not self.claims

    def carve(self, job: ClassAd) -> tuple[int, Share]:
        if not self.partitionable:
            return 0, self._whole
        amounts = requested(job, self.ad)
        if any(amount > self._free.amounts[name] for name, amount in amounts.items()):
            raise ClaimRefused(f"{self.ad.get_str('Name')} has less than the job requests")
        parts = {claim.part for claim in self.claims}
        part = next(part for part in itertools.count(1) if part not in parts)
        return part, Share(amounts, {name: ids[: amounts[name]] for name, ids in self._free.devices.items()})


class Slots:
    def __init__(self, slots: list[Slot]) -> None:
        self._slots = {slot.ad.get_str("Name").lower(): slot for slot in slots}
        self.claims: dict[str, Claim] = {}

    def ads(self) -> Iterator[ClassAd]:
        for slot in self._slots.values():
            if slot.open:
                yield slot.ad
            yield from (claim.ad for claim in slot.claims)

    def claim(self, claim_id: str, slot_name: str, job: ClassAd) -> Claim:
        if claim_id in self.claims:
            return self.claims[claim_id]
        slot = self._slots.get(slot_name.lower())
        if slot is None or not slot.open:
            raise ClaimRefused(f"there is no unclaimed slot {slot_name}")
        if not symmetric_match(job, slot.ad):
            raise ClaimRefused(f"the job and {slot_name} do not match now")
        return self._add(Claim(claim_id, slot, *slot.carve(job), job.get_str("User"), single_use=False))

    def claim_any(self, claim_id: str, job: ClassAd) -> Claim:
        for slot in self._slots.values():
            if slot.open and symmetric_match(job, slot.ad):
                return self._add(
                    Claim(claim_id, slot, *slot.carve(job), job.get_str("User"), single_use=True)
                )
        raise ClaimRefused("no unclaimed slot matches the job")

    def usable(self, claim_id: str, job: ClassAd) -> Claim:
        claim = self.claims.get(claim_id)
        if claim is None or claim.jobs or claim.single_use:
            raise ClaimRefused("the claim is in use" if claim else "the claim has lapsed or been released")
        if not claim.ad.get_bool("Requirements", False, job):
            raise ClaimRefused(f"{claim.ad.get_str('Name')} does not accept the job")
        return claim

    def restore(self, record: list[Any]) -> Claim:
        """Account for a job found running. The slots may have been set up otherwise since it began."""
        claim_id, number, part, amounts, devices, user = record
        if claim_id in self.claims:
            return self.claims[claim_id]
        slot = min(self._slots.values(), key=lambda slot: (not slot.open, slot.number != number))
        if slot.partitionable or slot.claims:
            parts = {claim.part for claim in slot.claims}
            part = next(part for part in itertools.count(part or 1) if part not in parts)
        else:
            part = 0
        return self._add(Claim(claim_id, slot, part, Share(amounts, devices), user, single_use=True))

    def _add(self, claim: Claim) -> Claim:
        self.claims[claim.id] = claim
        claim.slot.claims.append(claim)
        claim.slot.recount()
        return claim

    def release(self, claim: Claim) -> None:
        del self.claims[claim.id]
        claim.slot.claims.remove(claim)
        claim.slot.recount()
