"""The facts that the tables of `_states` ask for, from a claim and the rules. No I/O, and no clock."""

import math

from gridcondor.classad import ClassAd, unparse
from gridcondor.messages.common import HoldCode
from gridcondor.startd._claims import Claim
from gridcondor.startd._rules import Rules
from gridcondor.startd._states import Eviction, Haste, Stage
from gridcondor.starter import vacate_seconds

_LONGEST_REASON = 4000


class Situation:
    def __init__(self, claim: Claim, rules: Rules, now: float, *, polled: bool) -> None:
        self._claim, self._rules, self._now, self._polled = claim, rules, now, polled
        causes = (one.eviction for one in (claim, claim.successor, claim.slot.drain) if one and one.eviction)
        self.eviction = max(causes, key=lambda one: one.haste, default=None)
        self.has_job, self.evicted = claim.tenant is not None, self.eviction is not None
        self.accepted, self.displaced = claim.accepted, claim.displaced
        self.paused_by_owner = claim.paused_by_owner

    @property
    def _slot(self) -> ClassAd:
        return self._rules.over(self._claim.ad)

    @property
    def _job(self) -> ClassAd:
        return self._claim.tenant.measured if self._claim.tenant else self._claim.request

    def says(self, knob: str) -> bool:
        """Undefined and error, as from 0/0, are false. Work on demand answers to no policy."""
        return self._polled and not self._claim.on_demand and self._slot.get_bool(knob, False, self._job)

    def wants_checkpoint(self, last: float) -> bool:
        slot = ClassAd({"LastPeriodicCheckpoint": int(last)}, parent=self._slot)
        return self._rules.periodic_checkpoint.is_true(slot, self._job)

    def complaint(self, knob: str) -> str:
        written = unparse(self._slot[knob], old_syntax=True)[:_LONGEST_REASON]
        return f"the {knob} expression of {self._claim.name} is true: {written}"

    def eviction_for(self, knob: str) -> Eviction:
        if knob == "PREEMPT":
            return Eviction(Haste.RETIRE, self.complaint(knob))
        reason = self._slot.get_str("WANT_HOLD_REASON", "", self._job)[:_LONGEST_REASON]
        subcode = self._slot.get_int("WANT_HOLD_SUBCODE", 0, self._job)
        hold = (HoldCode.STARTD_HELD_JOB.value, subcode if abs(subcode) < 2**31 else 0)
        return Eviction(Haste.VACATE, reason or self.complaint(knob), hold)

    def is_over(self) -> bool:
        claim = self._claim
        worn_out = claim.used and not claim.on_demand and self._now >= claim.began + self._rules.worklife
        unwanted = self.evicted or claim.last_job or claim.successor is not None
        return unwanted or worn_out or self._now >= claim.lapses or self._owner_is_back()

    def _owner_is_back(self) -> bool:
        """Asked after each job too: no poll would find a claim unused while it has a stream of them."""
        claim = self._claim
        asked = (self._polled or claim.used) and not claim.on_demand and self._rules.can_be_owned
        return asked and self._slot.get_bool("IS_OWNER", False, self._job)

    def has_retired(self) -> bool:
        return self._retirement_left() <= 0

    def may_vacate(self) -> bool:
        return not self._in_haste() and self._slot.get_bool("WANT_VACATE", True, self._job)

    def has_had_its_grace(self) -> bool:
        return self._in_haste() or self._now >= self._grace_ends()

    def _in_haste(self) -> bool:
        return self.eviction is not None and self.eviction.haste is Haste.KILL

    def _grace_ends(self) -> float:
        return self._claim.entered_activity + vacate_seconds(self._job, self._slot)

    def _retirement_left(self) -> float:
        """It counts from the job's start, but not while it is suspended, and includes the time to vacate."""
        if not (self.eviction and (tenant := self._claim.tenant)):
            return math.inf
        if self.eviction.haste is not Haste.RETIRE:
            return 0
        slot, job = self._slot, self._job
        given = slot.get_int("MaxJobRetirementTime", 0, job)
        seconds = min(given, job.get_int("MaxJobRetirementTime", given, slot))
        grace = vacate_seconds(job, slot) if self.may_vacate() else 0
        return seconds - grace - tenant.seconds_run(self._now)

    def next_look(self) -> float:
        """When the mere passing of time would move the claim."""
        match self._claim.stage:
            case Stage.MATCHED | Stage.IDLE:
                return self._claim.lapses
            case Stage.RETIRING:
                return self._now + self._retirement_left()
            case Stage.VACATING:
                return self._grace_ends()
        return math.inf
