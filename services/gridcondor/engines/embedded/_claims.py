"""A claim that the Scheduler holds, and which jobs it is good for. No I/O."""

from dataclasses import dataclass
from typing import NamedTuple

from gridcondor.classad import ClassAd, Expr, symmetric_match
from gridcondor.common.job_ids import JobId
from gridcondor.common.references import are_volatile, reachable
from gridcondor.common.resources import offered, requested, resources_of
from gridcondor.common.submitters import CHARGING_ATTRIBUTES, submitter_of, submitter_on
from gridcondor.messages.scheduler import ClaimState, HeldClaim


class Charge(NamedTuple):
    """What the Negotiator counts a claim against."""

    user: str
    submitter: str
    limits: str

    @classmethod
    def of(cls, job: ClassAd, slot: ClassAd) -> "Charge":
        return cls(job.get_str("User"), submitter_of(job), job.get_str("ConcurrencyLimits", "", slot).lower())

    @classmethod
    def on(cls, slot: ClassAd) -> "Charge":
        return cls(slot.get_str("RemoteUser"), submitter_on(slot), slot.get_str("ConcurrencyLimits").lower())


@dataclass(eq=False)
class Claim:
    id: str
    startd: str
    slot: ClassAd
    charge: Charge
    used: bool = False
    job_id: JobId | None = None
    state: ClaimState = ClaimState.HELD

    def accepts(self, job: ClassAd) -> bool:
        return (
            Charge.of(job, self.slot) == self.charge
            and all(amount <= self.slot.get_int(name) for name, amount in requested(job, self.slot).items())
            and symmetric_match(job, self.slot)
        )

    def is_as_good_as_new(self, job: ClassAd, *, has_rivals: bool) -> bool:
        """Whether the Negotiator could do no better with the slot, for this submitter."""
        if has_rivals and isinstance(self.slot.get("Rank"), Expr):
            return False
        if self.slot.get_bool("DynamicSlot") and requested(job, self.slot) != offered(self.slot):
            return False
        return Charge.of(job, self.slot) == self.charge and symmetric_match(job, self.slot)

    def judges_by_shape(self, job: ClassAd) -> bool:
        """Whether `is_as_good_as_new` says the same of every job of this one's shape, at any time."""
        requests = (f"Request{name}" for name in resources_of(self.slot))
        read = map(str.lower, ("Requirements", *CHARGING_ATTRIBUTES, *requests))
        return not are_volatile(reachable(read, job, self.slot), job, self.slot)

    def message(self) -> HeldClaim:
        job_id = str(self.job_id) if self.job_id else None
        name = self.slot.get_str("Name")
        return HeldClaim(self.id, self.startd, name, self.charge.user, self.state.value, self.slot, job_id)
