"""A claim, and what it has in common with a slot: a stage and an ad. No I/O, and no clock."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.common.submitters import submitter_of
from gridcondor.messages.claims import Preemption
from gridcondor.messages.common import job_id_of
from gridcondor.startd._states import Eviction, Haste, Stage

if TYPE_CHECKING:
    from gridcondor.startd._slots import Slot


@dataclass(frozen=True)
class Share:
    amounts: dict[str, int]
    devices: dict[str, list[str]]  # The ids, for resources that have them.

    def attributes(self) -> dict[str, int | str]:
        assigned = {f"Assigned{name}": ",".join(ids) for name, ids in self.devices.items() if ids}
        return {**self.amounts, **assigned}

    def totals(self) -> dict[str, int]:
        return {f"TotalSlot{name}": amount for name, amount in self.amounts.items()}


class Place(ABC):
    """Has a slot ad, which is one object until `touch`: that is how the Advertiser sees a change."""

    def __init__(self, stage: Stage, now: float) -> None:
        self.stage, self.entered_state, self.entered_activity = stage, now, now
        self.readings = ClassAd()
        self.busy_since: float | None = None  # For CpuBusyTime.
        self._ad: ClassAd | None = None

    def enter(self, stage: Stage, now: float) -> None:
        if stage.state != self.stage.state:
            self.entered_state = now
        self.stage, self.entered_activity, self._ad = stage, now, None

    def touch(self) -> None:
        self._ad = None

    @property
    def ad(self) -> ClassAd:
        if self._ad is None:
            self._ad = ad = self._describe()
            ad["State"], ad["Activity"] = self.stage.state, self.stage.activity
            ad["EnteredCurrentState"] = int(self.entered_state)
            ad["EnteredCurrentActivity"] = int(self.entered_activity)
        return self._ad

    @abstractmethod
    def _describe(self) -> ClassAd: ...


@dataclass
class Tenant:
    """The job on a claim."""

    starter_id: str
    job: ClassAd
    began: float
    usage: ClassAd = field(default_factory=ClassAd)  # As of the last poll.
    suspended_seconds: float = 0.0
    suspended_since: float | None = None

    @property
    def measured(self) -> ClassAd:
        return ClassAd(self.usage, parent=self.job)

    def note_suspension(self, suspended: bool, now: float) -> None:
        if self.suspended_since is not None:
            self.suspended_seconds += now - self.suspended_since
        self.suspended_since = now if suspended else None

    def seconds_run(self, now: float) -> float:
        return (self.suspended_since or now) - self.began - self.suspended_seconds


class Successor(NamedTuple):
    """For whom the Negotiator wants a claim to end."""

    user: str
    reason: Preemption

    @property
    def eviction(self) -> Eviction | None:
        reason = f"preempted by {self.reason.value.lower()}, for a job of {self.user}"
        return None if self.reason is Preemption.YIELD else Eviction(Haste.RETIRE, reason)


class Claim(Place):
    def __init__(
        self, claim_id: str, slot: "Slot", part: int, share: Share, request: ClassAd, now: float
    ) -> None:
        """`part` is the 3 of slot1_3, and 0 for a whole slot."""
        super().__init__(Stage.MATCHED, now)
        self.id, self.slot, self.part, self.share, self.began = claim_id, slot, part, share, now
        self.request = request  # The job that it was made for, or last ran: it says who is charged.
        self.readings = slot.readings
        self.scheduler = request.get_str("ScheddName")
        self.tenant: Tenant | None = None
        self.lapses = math.inf  # If it is unused.
        self.clock_jumped: float | None = None  # How far the clock had been set, by its times.
        self.eviction: Eviction | None = None
        self.successor: Successor | None = None
        self.direct = False  # Made for a client, whose jobs no Scheduler has checked.
        self.on_demand = False  # Laid over the slot or the part, and taking nothing from it.
        self.accepted = self.used = self.paused_by_owner = False
        self.last_job = False  # No one will release it, so it ends with its job.

    @property
    def name(self) -> str:
        return self.slot.name_of(self.part)

    @property
    def user(self) -> str:
        return self.request.get_str("User")

    @property
    def displaced(self) -> bool:
        return not self.on_demand and any(one.tenant for one in self.slot.demands_on(self.part))

    def _describe(self) -> ClassAd:
        ad, job = self.slot.describe(self.share, self.share, self.part, self.readings), self.request
        ad["RemoteUser"], ad["RemoteOwner"] = self.user, self.user
        if job.get_str("AccountingGroup"):
            ad["AccountingGroup"] = submitter_of(job)
        if limits := job.get_str("ConcurrencyLimits", "", ad):
            ad["ConcurrencyLimits"] = limits
        if self.slot.rank_preempts:
            ad["CurrentRank"] = ad.get_float("Rank", 0.0, job)
        if self.scheduler:
            ad["RemoteScheddName"] = self.scheduler
        if self.successor:
            ad["PreemptingUser"], ad["PreemptingReason"] = self.successor.user, self.successor.reason.value
        if self.tenant:
            ad["JobStart"] = int(self.tenant.began)
            if job_id := job_id_of(self.tenant.job):
                ad["JobId"] = job_id
        return ad

    def record(self) -> list[Any]:
        """Plain data for `Slots.restore`. An earlier release wrote only the first six."""
        share, more = self.share, {"on_demand": self.on_demand, "scheduler": self.scheduler}
        return [self.id, self.slot.number, self.part, share.amounts, share.devices, self.user, more]
