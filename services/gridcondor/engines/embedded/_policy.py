"""What a job's own policy, and the site's, want done with it. No I/O, and the time is passed in.

A job is reviewed after each change to its ad. A review that finds nothing to do says when to look again,
which is never unless something depends on the clock. As in HTCondor, an expression that is undefined or an
error asks for nothing, and the first rule that holds wins.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gridcondor.classad import UNDEFINED, ClassAd, Expr, parse_expr, unparse
from gridcondor.classad.series import Series
from gridcondor.common.holds import MAY_HAVE_RUN, needs_a_person
from gridcondor.common.references import agree_on, depends_on_clock
from gridcondor.engines.embedded._deferral import DEFERRAL_KEYS, review_deferral
from gridcondor.engines.embedded._stages import EXECUTING, UNDER_WAY, Cause, Review, Stage, Stimulus
from gridcondor.engines.embedded._states import decide
from gridcondor.languages.submit import AT_MOST_ONCE
from gridcondor.messages.common import OUTCOME_UNKNOWN, HoldCode, JobStatus
from gridcondor.messages.scheduler import MAX_REASON_CHARACTERS
from gridcondor.policy import Policy

_HOLDABLE = UNDER_WAY | {Stage.IDLE, Stage.STOPPING_TO_IDLE}
_PERIODIC = {
    "Hold": (Cause.POLICY_HOLD, _HOLDABLE),
    "Release": (Cause.RELEASE, frozenset({Stage.HELD})),
    "Remove": (Cause.POLICY_REMOVE, _HOLDABLE | {Stage.HELD, Stage.STOPPING_TO_HELD}),
    "Vacate": (Cause.VACATE, EXECUTING),
}
_AT_EXIT = {Cause.POLICY_HOLD: Cause.HELD_AT_EXIT, Cause.POLICY_REMOVE: Cause.REMOVED_AT_EXIT}
_DURATIONS = (
    ("AllowedJobDuration", "job", "LastMatchTime", UNDER_WAY - {Stage.PENDING}, HoldCode.JOB_DURATION),
    (
        "AllowedExecuteDuration",
        "execute",
        "JobCurrentStartExecutingDate",
        EXECUTING,
        HoldCode.EXECUTE_DURATION,
    ),
)
_REVIEWED = DEFERRAL_KEYS.union(
    (f"periodic{verb.lower()}" for verb in _PERIODIC), (row[0].lower() for row in _DURATIONS)
)
_JUDGED_AT_EXIT = _REVIEWED | {"onexithold", "onexitremove"}


class Rule(NamedTuple):
    name: str
    cause: Cause
    stages: frozenset[Stage]
    condition: Expr
    reason: Expr | None
    subcode: Expr | None
    is_sites: bool = False

    def stimulus(self, ad: ClassAd, value: str = "TRUE") -> Stimulus:
        source, text, code = (
            ("system macro", self.condition, HoldCode.SYSTEM_POLICY)
            if self.is_sites
            else ("job attribute", unparse(ad[self.name]), HoldCode.JOB_POLICY)
        )
        reason, subcode = (one and one.evaluate(ad) for one in (self.reason, self.subcode))
        if not (isinstance(reason, str) and reason):
            reason = f"The {source} {self.name} expression '{text}' evaluated to {value}"
        subcode = int(subcode) if isinstance(subcode, int | float) and abs(subcode) < 2**31 else 0
        return Stimulus(self.cause, reason[:MAX_REASON_CHARACTERS], {}, code, subcode)


def _own_rule(name: str, cause: Cause, stages: frozenset[Stage]) -> Rule:
    condition, reason, subcode = (parse_expr(name + part) for part in ("", "Reason", "SubCode"))
    return Rule(name, cause, stages, condition, reason, subcode)


def _rules(knobs: Policy) -> Iterator[Rule]:
    for verb, (cause, stages) in _PERIODIC.items():
        yield _own_rule(f"Periodic{verb}", cause, stages)
        stem = f"SYSTEM_PERIODIC_{verb.upper()}"
        for name in (*(f"{stem}_{tag}" for tag in knobs.words(f"{stem}_NAMES")), stem):
            if condition := knobs.expression(name):
                subcode = knobs.expression(f"{name}_SUBCODE") if cause is Cause.POLICY_HOLD else None
                yield Rule(name, cause, stages, condition, knobs.expression(f"{name}_REASON"), subcode, True)


class JobPolicy:
    def __init__(self, knobs: Policy) -> None:
        self._interval = knobs.number("PERIODIC_EXPR_INTERVAL", 60, least=1)
        self._rules = list(_rules(knobs))
        self._has_site_rules = any(rule.is_sites for rule in self._rules)
        self._on_exit_hold = _own_rule("OnExitHold", Cause.HELD_AT_EXIT, UNDER_WAY)
        self._on_exit_remove = _own_rule("OnExitRemove", Cause.REQUEUED, UNDER_WAY)

    def published(self) -> ClassAd:
        conditions = {rule.name: rule.condition for rule in self._rules if rule.is_sites}
        return ClassAd({"PERIODIC_EXPR_INTERVAL": self._interval, **conditions})

    def concerns(self, ad: ClassAd) -> bool:
        return self._has_site_rules or ad.has_any(_REVIEWED)

    def spares(self, stage: Stage, ads: Series) -> bool:
        """Whether it is plain, with no review of each, that it wants nothing of these waiting jobs."""
        if ads.first.has_any(DEFERRAL_KEYS):
            return False
        rules = (rule for rule in self._rules if rule.is_sites or rule.name in ads.first)
        return all(
            agree_on(ads, rule.condition.references())
            and not (depends_on_clock(rule.condition, ads.first) or rule.condition.is_true(ads.first))
            for rule in rules
            if stage in rule.stages
        )

    def review(self, stage: Stage, ad: ClassAd, now: float, *, vacating: bool = False) -> Review:
        again = math.inf
        for found in self._reviews(stage, ad, now, vacating):
            if found.stimulus:
                return found
            again = min(again, found.again)
        return Review(again=again)

    def _reviews(self, stage: Stage, ad: ClassAd, now: float, vacating: bool) -> Iterator[Review]:
        for attribute, kind, since, stages, code in _DURATIONS:
            if stage in stages and (allowed := ad.get_int(attribute, -1)) >= 0:
                reason = f"The job exceeded allowed {kind} duration of {_duration(allowed)}"
                # The start is in whole seconds, rounded down.
                yield _from(
                    ad.get_int(since) + allowed + 1, now, Stimulus(Cause.POLICY_HOLD, reason, {}, code)
                )
        for rule in self._rules:
            if stage in rule.stages and (rule.is_sites or rule.name in ad):
                if (earliest := self._earliest(rule.cause, ad, vacating)) == math.inf:
                    continue
                if rule.condition.is_true(ad):
                    yield _from(earliest, now, rule.stimulus(ad))
                elif depends_on_clock(rule.condition, ad):
                    age = now - ad.get_int("EnteredCurrentStatus")
                    yield Review(again=now + min(max(age / 2, 1), self._interval))
        if stage is Stage.IDLE:
            yield review_deferral(ad, now)

    def _earliest(self, cause: Cause, ad: ClassAd, vacating: bool) -> float:
        """Moves that lead round in a circle are spaced out more each time."""
        if cause is Cause.RELEASE:
            never, rounds = needs_a_person(ad), ad.get_int("NumHolds")
        elif cause is Cause.VACATE:
            never, rounds = vacating, ad.get_int("NumVacates")
        else:
            return 0
        pause = min(1 << min(max(rounds, 0), 30), self._interval)
        return math.inf if never else ad.get_int("EnteredCurrentStatus") + pause

    def at_end(self, stage: Stage, ad: ClassAd, ending: Stimulus, now: int) -> Stimulus:
        """What the end of an attempt comes to."""
        if stage not in UNDER_WAY or ending.cause is Cause.FAILED:
            return ending
        if ending.cause is Cause.EXITED:
            if not (self._has_site_rules or ad.has_any(_JUDGED_AT_EXIT)):
                return ending
            exited = decide(stage, ad, ending, now).ad
            for name in ("LastJobStatus", "EnteredCurrentStatus", "CompletionDate"):
                exited[name] = ad.get(name, UNDEFINED)
            exited["JobStatus"] = JobStatus.RUNNING
            found = self._at_exit(exited)
            return replace(found, attributes=ending.attributes) if found else ending
        may_have_run = stage in EXECUTING or ending.attributes.get(OUTCOME_UNKNOWN) or MAY_HAVE_RUN in ad
        if may_have_run and ad.get_bool(AT_MOST_ONCE):
            reason = f"The job is to run at most once, and may have run: {ending.reason or 'it was evicted'}"
            return Stimulus(Cause.HELD_AT_EVICTION, reason, ending.attributes, HoldCode.JOB_POLICY)
        return ending

    def _at_exit(self, ad: ClassAd) -> Stimulus | None:
        for rule in self._rules:
            if rule.cause in _AT_EXIT and rule.condition.is_true(ad):
                return replace(rule.stimulus(ad), cause=_AT_EXIT[rule.cause])
        if self._on_exit_hold.condition.is_true(ad):
            return self._on_exit_hold.stimulus(ad)
        if self._on_exit_remove.condition.evaluate(ad) == 0:
            return self._on_exit_remove.stimulus(ad, "FALSE")
        return None


def _from(moment: float, now: float, stimulus: Stimulus) -> Review:
    return Review(stimulus) if now >= moment else Review(again=moment)


def _duration(seconds: int) -> str:
    days, hours, minutes = seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60
    return (
        f"{f'{days}+' if days else ''}{f'{hours:02}:' if days or hours else ''}{minutes:02}:{seconds % 60:02}"
    )
