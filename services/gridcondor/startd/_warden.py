"""Carrying out what the tables of `_states` decide, on the Starters."""

import time
from collections.abc import Callable

from gridcondor.classad import ClassAd
from gridcondor.messages.execution import NoticeType
from gridcondor.runner import Usage
from gridcondor.startd._claims import Claim, Tenant
from gridcondor.startd._drains import Drain, StoredDrain
from gridcondor.startd._rules import Rules
from gridcondor.startd._situation import Situation
from gridcondor.startd._slots import Slot, Slots
from gridcondor.startd._states import Eviction, Stage, ground_against, next_stage, vacant_stage
from gridcondor.starter import Note, Seat, Starter
from gridcontainer.hosting import Container, jumped

UNUSED_CLAIM_SECONDS = 60
_ACTIVITY_DELAY_SECONDS = 0.25
_ROUTINE = (Stage.IDLE, Stage.BUSY)  # No match waits for a move between these.


class Warden:
    def __init__(
        self, container: Container, slots: Slots, rules: Rules, changed: Callable[[float], None]
    ) -> None:
        """`changed` has the slots advertised within so many seconds."""
        self._deadlines, self._stored_drain = container.deadlines, StoredDrain(container)
        self._slots, self._rules, self._changed = slots, rules, changed
        self.starters: dict[str, Starter] = {}
        self.drain: Drain | None = None
        self.inherited_suspensions = False

    # Orders

    def accept(self, claim: Claim) -> None:
        _follow_clock(claim)
        claim.accepted, claim.lapses = True, time.time() + UNUSED_CLAIM_SECONDS
        self.review(claim)

    def evict(self, claim: Claim, eviction: Eviction) -> None:
        _add_eviction(claim, eviction)
        self.review(claim)

    def set_drain(self, drain: Drain | None) -> None:
        if drain != self.drain:
            self._stored_drain.save(drain)
            self._apply(drain)

    def _apply(self, drain: Drain | None) -> None:
        self.drain = drain
        for slot in self._slots.all:
            slot.drain = drain
            slot.touch_all()
        self.review_all()
        self._changed(0.0)

    # Jobs coming and going

    def seat(self, claim: Claim, starter_id: str, job: ClassAd) -> Seat:
        """The Starter is listed already."""
        _follow_clock(claim)
        claim.request = job if "User" in job else claim.request
        seat = self._occupy(claim, Tenant(starter_id, job, time.time()))
        self.review(claim)
        return seat

    def reseat(self, note: Note, starter_id: str, usage: Usage) -> Seat:
        """For a job that was found running. `resume` follows once all have their seats."""
        now = time.time()
        claim = self._slots.restore(note.claim, note.job, now)
        tenant = Tenant(starter_id, note.job, note.started.get_float("JobCurrentStartDate", now))
        tenant.suspended_seconds, tenant.suspended_since = (
            usage.suspended_seconds,
            usage.suspended_since or None,
        )
        claim.enter(Stage.SUSPENDED if usage.suspended_since else Stage.BUSY, usage.suspended_since or now)
        return self._occupy(claim, tenant)

    def resume(self) -> None:
        for claim in self._slots.claims.values():
            claim.paused_by_owner = claim.stage is Stage.SUSPENDED and not claim.displaced
            self.inherited_suspensions |= claim.paused_by_owner
        self._apply(self._stored_drain.load())

    def _occupy(self, claim: Claim, tenant: Tenant) -> Seat:
        def leave() -> None:
            claim.tenant = None
            self.accept(claim)

        claim.tenant, claim.used, claim.accepted = tenant, True, True
        return Seat(lambda: self._rules.over(claim.ad), claim.record(), leave, metered=not claim.on_demand)

    # Decisions

    def review_all(self, *, polled: bool = False) -> None:
        for claim in list(self._slots.claims.values()):
            self.review(claim, polled=polled)
        self._review_vacancies(self._slots.all)

    def review(self, claim: Claim, *, polled: bool = False) -> None:
        _follow_clock(claim)
        now, first = time.time(), claim.stage
        if first is Stage.GONE:
            return
        situation = Situation(claim, self._rules, now, polled=polled)
        if polled and claim.tenant and (knob := ground_against(first, situation)):
            self._accuse(claim, situation.eviction_for(knob))
            situation = Situation(claim, self._rules, now, polled=True)
        while stage := next_stage(claim.stage, situation):
            self._move(claim, stage, situation, now)
            situation = Situation(claim, self._rules, now, polled=False)
        if (
            polled
            and (starter := self.checkpointer_on(claim))
            and situation.wants_checkpoint(starter.last_checkpoint)
        ):
            starter.ask_for_checkpoint()
        self._deadlines.set(claim, situation.next_look(), lambda: self.review(claim))
        if claim.stage is not first:
            self._follow_up(claim, first, now)

    def checkpointer_on(self, claim: Claim) -> Starter | None:
        starter = self.starters.get(claim.tenant.starter_id) if claim.tenant else None
        return starter if starter and starter.takes_checkpoint_signal else None

    def _accuse(self, claim: Claim, eviction: Eviction) -> None:
        if _add_eviction(claim, eviction) and claim.tenant:
            self.starters[claim.tenant.starter_id].tell(NoticeType.POLICY_VIOLATION, eviction.reason)

    def _move(self, claim: Claim, stage: Stage, situation: Situation, now: float) -> None:
        left = claim.stage
        claim.enter(stage, now)
        if not (tenant := claim.tenant):
            return
        starter = self.starters[tenant.starter_id]
        tenant.note_suspension(stage is Stage.SUSPENDED, now)
        claim.paused_by_owner = stage is Stage.SUSPENDED and not situation.displaced
        if claim.paused_by_owner:
            starter.tell(NoticeType.POLICY_VIOLATION, complaint := situation.complaint("SUSPEND"))
            starter.suspend(complaint)
        elif stage is Stage.SUSPENDED:
            starter.suspend("work on demand has its slot")
        elif stage in (Stage.VACATING, Stage.KILLING):
            eviction = situation.eviction  # None if the drain that began this was cancelled.
            reason, hold = (eviction.reason, eviction.hold) if eviction else ("the job was vacated", None)
            starter.revoke(reason, hard=stage is Stage.KILLING, hold=hold)
        elif left is Stage.SUSPENDED:
            starter.resume()

    def _follow_up(self, claim: Claim, first: Stage, now: float) -> None:
        if claim.stage is Stage.GONE:
            self._slots.release(claim, now)
            self._review_vacancies(self._slots.all if self.drain and not self._slots.claims else [claim.slot])
        if claim.on_demand:
            claim.slot.touch_all()
            for under in list(claim.slot.claims):
                self.review(under)
        routine = first in _ROUTINE and claim.stage in _ROUTINE and not claim.on_demand
        self._changed(_ACTIVITY_DELAY_SECONDS if routine else 0.0)

    def _review_vacancies(self, slots: list[Slot]) -> None:
        empty = not self._slots.claims
        if self.drain and self.drain.resumes and empty:
            return self.set_drain(None)
        for slot in slots:
            is_owner = self._rules.over(slot.ad).get_bool("IS_OWNER")
            stage = vacant_stage(draining=bool(self.drain), machine_is_empty=empty, is_owner=is_owner)
            if stage is not slot.stage:
                slot.enter(stage, time.time())
                self._changed(0.0)
        return None


def _follow_clock(claim: Claim) -> None:
    """When the clock is set, a claim's times move with it, so that it neither ages nor grows young."""
    before, claim.clock_jumped = claim.clock_jumped, jumped()
    if before is not None and (jump := claim.clock_jumped - before):
        claim.began, claim.lapses = claim.began + jump, claim.lapses + jump
        claim.entered_state += jump
        claim.entered_activity += jump
        if tenant := claim.tenant:
            tenant.began += jump
            tenant.suspended_since = tenant.suspended_since and tenant.suspended_since + jump
        claim.touch()


def _add_eviction(claim: Claim, eviction: Eviction) -> bool:
    """Only a hastier one replaces another."""
    if added := not claim.eviction or eviction.haste > claim.eviction.haste:
        claim.eviction = eviction
    return added
