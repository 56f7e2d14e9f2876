"""Whether a job can match, and which clause stands in its way."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from gridcondor.analysis._clauses import changes_with_time, clauses_of, may_hold, slot_clauses, values_in
from gridcondor.analysis._shapes import Shapes
from gridcondor.analysis._units import as_written
from gridcondor.classad import ClassAd, Expr, symmetric_match
from gridcondor.common.grid import is_grid
from gridcondor.common.resources import emptied
from gridcondor.languages.submit import Need, Unsupported, needs_of, unsupported_features

SLOTLESS_UNIVERSES = (7, 9, 12)  # In HTCondor: scheduler, grid and local.


class Verdict(Enum):
    READY = "ready"  # A slot would take it as things stand.
    WAITING = "waiting"  # A slot would take it, but for other jobs.
    LATER = "later"  # Only clauses that change with time reject it, or the pool is empty.
    NEVER = "never"
    SLOTLESS = "slotless"  # The schedd starts it, or sends it on, with no match.


@dataclass(frozen=True)
class Clause:
    attribute: str  # Requirements, or the part of a slot's that holds the clause, such as START.
    text: str
    rejected: int  # A number of slots. The rest describes those slots alone.
    changes_with_time: bool
    job_values: dict[str, str]
    slot_values: dict[str, str]


@dataclass(frozen=True, eq=False)
class Analysis:
    """Jobs of one shape share one of these, so it serves to group them."""

    verdict: Verdict
    slots: int
    matching: int  # Slots that would take the job if they were idle.
    free: int  # Slots that would take it now.
    clauses: tuple[Clause, ...]  # The job's, less those that its unsupported features bring.
    refusals: tuple[Clause, ...]  # The slots' clauses that reject it.
    unsupported: tuple[Unsupported, ...]
    lacking: tuple[str, ...]  # What the job needs and no worker has, in words.


class Analyst:
    """Judges jobs against one snapshot of a pool."""

    def __init__(self, slots: Iterable[ClassAd], is_embedded: Callable[[], bool] = lambda: True) -> None:
        self._is_embedded = is_embedded
        self._slots = emptied(slots)
        self._shapes = Shapes(empty for _, empty in self._slots)
        self._known: dict[Hashable, Analysis] = {}

    @property
    def attributes(self) -> frozenset[str]:
        """What an ad must hold to be judged rightly. If judging it adds to this, read the ad again."""
        return self._shapes.attributes

    def analyse(self, job: ClassAd) -> Analysis:
        shape = self._shapes.of(job)
        if shape not in self._known:
            self._known[shape] = self._analyse(job)
        return self._known[shape]

    def _analyse(self, job: ClassAd) -> Analysis:
        if is_grid(job) or (job.get_int("JobUniverse") in SLOTLESS_UNIVERSES and not self._is_embedded()):
            return Analysis(Verdict.SLOTLESS, len(self._slots), 0, 0, (), (), (), ())
        needs = needs if (needs := needs_of(job)) and self._is_embedded() else []
        tests = (clause for need in needs for clause in need.test.conjuncts())
        rejecting: dict[Expr, list[ClassAd]] = {clause: [] for clause in (*clauses_of(job), *tests)}
        refusing: dict[tuple[str, Expr], list[ClassAd]] = {}
        matching = free = hopeful = 0
        for slot, empty in self._slots:
            failed = [clause for clause in rejecting if not clause.is_true(job, empty)]
            refused = [pair for pair in slot_clauses(empty) if not pair[1].is_true(empty, job)]
            for clause in failed:
                rejecting[clause].append(empty)
            for attribute, clause in dict.fromkeys(refused):
                # These limits mirror the job's own clauses, which have said it already.
                if not (failed and attribute.lower() == "withinresourcelimits"):
                    refusing.setdefault((attribute, clause), []).append(empty)
            matching += not failed and not refused
            is_free = slot.get_str("State", "Unclaimed") == "Unclaimed"
            free += (
                is_free and symmetric_match(job, slot) and all(one.test.is_true(job, slot) for one in needs)
            )
            hopeful += all(changes_with_time(clause, job, empty) for clause in failed) and all(
                changes_with_time(clause, empty, job) for _, clause in refused
            )
        hopeful += not self._slots  # A stopped Startd may be started.
        unsupported = tuple(unsupported_features(job))
        if unsupported and not self._is_embedded():
            unsupported = ()
        if unsupported:
            matching = free = hopeful = 0
        slots = [empty for _, empty in self._slots]
        lacking = [need for need in needs if slots and not any(need.test.is_true(job, one) for one in slots)]
        explained = {clause for feature in unsupported for clause in feature.clauses}
        explained.update(
            clause for one in lacking for clause in (*one.test.conjuncts(), *one.feature.clauses)
        )
        rejecting = {clause: slots for clause, slots in rejecting.items() if clause not in explained}
        counts = ((free, Verdict.READY), (matching, Verdict.WAITING), (hopeful, Verdict.LATER))
        return Analysis(
            verdict=next((verdict for count, verdict in counts if count), Verdict.NEVER),
            slots=len(self._slots),
            matching=matching,
            free=free,
            clauses=tuple(_job_clause(clause, job, slots) for clause, slots in rejecting.items()),
            refusals=tuple(_slot_clause(*pair, job, slots) for pair, slots in refusing.items()),
            unsupported=unsupported,
            lacking=tuple(dict.fromkeys(_in_words(need, slots) for need in lacking)),
        )


def lacked_by(slots: Sequence[ClassAd], jobs: Iterable[ClassAd]) -> list[str]:
    """What these jobs need and no worker has or is about to have, in words."""
    needs = {str(need.test): (need, job) for job in jobs for need in needs_of(job)}
    return [
        _in_words(need, slots)
        for need, job in needs.values()
        if slots and not any(may_hold(need.test, job, slot) for slot in slots)
    ]


def _in_words(need: Need, slots: Sequence[ClassAd]) -> str:
    text = f"{need.feature.command}: {need.feature.reason}"
    for slot in slots if need.universe else ():
        if reason := slot.get_str(f"{need.universe}OfflineReason"):
            return f"{text} ({slot.get_str('Machine')}: {reason})"
    return text


def _job_clause(clause: Expr, job: ClassAd, slots: list[ClassAd]) -> Clause:
    if not slots:
        return Clause("Requirements", as_written(clause), 0, False, {}, {})
    job_values, slot_values = values_in(clause, [(job, slot) for slot in slots])
    changes = any(changes_with_time(clause, job, slot) for slot in slots)
    return Clause("Requirements", as_written(clause), len(slots), changes, job_values, slot_values)


def _slot_clause(attribute: str, clause: Expr, job: ClassAd, slots: list[ClassAd]) -> Clause:
    slot_values, job_values = values_in(clause, [(slot, job) for slot in slots])
    changes = any(changes_with_time(clause, slot, job) for slot in slots)
    return Clause(attribute, as_written(clause), len(slots), changes, job_values, slot_values)
