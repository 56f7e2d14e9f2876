"""Cutting jobs written for another site down to what this pool has."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gridcondor.analysis._clauses import changes_with_time, clauses_of, may_hold, slot_clauses
from gridcondor.analysis._gang_fit import fit_gang
from gridcondor.analysis._matching import SLOTLESS_UNIVERSES
from gridcondor.analysis._shapes import Shapes
from gridcondor.analysis._units import as_written, readable
from gridcondor.classad import ClassAd, Expr, Value, parse_again, parse_expr
from gridcondor.common.resources import STANDARD, emptied, resources_of
from gridcondor.languages.submit import Unsupported, needs_of, unsupported_features

_REQUEST = "Request"


@dataclass(frozen=True)
class Fitted:
    jobs: list[ClassAd]
    changes: list[str]  # Each once, however many jobs it touched.
    unmended: list[str]  # Why some jobs still cannot match.


@dataclass
class _Mend:
    """The work on one shape of job."""

    job: ClassAd
    edits: dict[str, Value | Expr | None] = field(default_factory=dict)  # None removes the attribute.
    changes: list[str] = field(default_factory=list)
    unmended: list[str] = field(default_factory=list)
    shortfall: float = 0.0  # The sum of the fractions cut from requests.

    def branch(self) -> "_Mend":
        return _Mend(self.job.copy(), dict(self.edits), list(self.changes), list(self.unmended))

    def edit(self, edits: Mapping[str, Value | Expr | None]) -> None:
        self.edits.update(edits)
        _apply(edits, self.job)

    def drop_clauses(self, dropped: Sequence[Expr]) -> None:
        if dropped:
            kept = [f"({clause})" for clause in clauses_of(self.job) if clause not in dropped]
            self.edit({"Requirements": parse_again(" && ".join(kept) or "true")})


def fit_jobs(jobs: Sequence[ClassAd], slots: Iterable[ClassAd], *, embedded: bool = True) -> Fitted:
    """Fit one cluster. The ads given are not changed, and a job that can match as it is stays as it is."""
    empty_slots = [empty for _, empty in emptied(slots)]
    shapes = Shapes(empty_slots)
    known: dict[Hashable, _Mend] = {}
    mends = []
    for job in jobs:
        shape = shapes.of(job)
        if shape not in known:
            known[shape] = _mend(job, empty_slots, embedded=embedded)
        mends.append(known[shape])
    distinct = list(known.values())
    fitted = _edited(jobs, mends, distinct) if any(mend.edits for mend in distinct) else list(jobs)
    cuts, crowded = fit_gang(fitted, empty_slots) if embedded else ([], [])
    return Fitted(
        fitted,
        [*dict.fromkeys(change for mend in distinct for change in mend.changes), *cuts],
        [*dict.fromkeys(reason for mend in distinct for reason in mend.unmended), *crowded],
    )


def _edited(jobs: Sequence[ClassAd], mends: list[_Mend], distinct: list[_Mend]) -> list[ClassAd]:
    """An edit that every job needs goes into the ad that they share."""
    shared = {
        name: value
        for name, value in distinct[0].edits.items()
        if all(name in mend.edits and mend.edits[name] == value for mend in distinct)
    }
    common = ClassAd(jobs[0].parent)
    _apply(shared, common)
    result = []
    for job, mend in zip(jobs, mends, strict=True):
        edited = job.own()
        _apply(dict.fromkeys(shared), edited)
        edited.parent = common
        _apply({name: value for name, value in mend.edits.items() if name not in shared}, edited)
        result.append(edited)
    return result


def _apply(edits: Mapping[str, Value | Expr | None], ad: ClassAd) -> None:
    for name, value in edits.items():
        if value is not None:
            ad[name] = value
        elif name in ad:
            del ad[name]


def _mend(job: ClassAd, slots: list[ClassAd], *, embedded: bool) -> _Mend:
    mend = _Mend(ClassAd(job))
    if not embedded and job.get_int("JobUniverse") in SLOTLESS_UNIVERSES:
        return mend
    # The scheduler sets this when it queues the job.
    mend.job.setdefault("FileSystemDomain", parse_expr("TARGET.FileSystemDomain"))
    _drop_features(mend, partial(_missing_here if embedded else _missing_in_htcondor, slots))
    if not slots:
        mend.unmended.append("this pool has no slots")
    if mend.unmended:
        return mend
    return min(
        (_fit_to(mend.branch(), slot) for slot in slots),
        key=lambda fit: (len(fit.unmended), len(fit.changes), fit.shortfall),
    )


def _missing_here(slots: list[ClassAd], job: ClassAd) -> Iterator[Unsupported]:
    yield from unsupported_features(job)
    for need in needs_of(job):
        if slots and not any(may_hold(need.test, job, slot) for slot in slots):
            yield need.feature


def _missing_in_htcondor(slots: list[ClassAd], job: ClassAd) -> Iterator[Unsupported]:
    """HTCondor has every feature, though a pool may have no slot that offers it."""
    for feature in (*unsupported_features(job), *(need.feature for need in needs_of(job))):
        if slots and not any(all(may_hold(one, job, slot) for one in feature.clauses) for slot in slots):
            yield replace(feature, reason="no slot offers it")


def _drop_features(mend: _Mend, lacking: Callable[[ClassAd], Iterable[Unsupported]]) -> None:
    # One at a time, since dropping an image also drops its URL from the inputs.
    dropped = set()
    while feature := next((f for f in lacking(mend.job) if f.droppable and f.command not in dropped), None):
        dropped.add(feature.command)
        mend.edit({**dict.fromkeys(feature.attributes), **feature.replacements})
        mend.drop_clauses(feature.clauses)
        mend.changes.append(f"dropped {feature.command}: {feature.reason}")
    mend.unmended += (f"{left.command}: {left.reason}" for left in lacking(mend.job))


def _fit_to(mend: _Mend, slot: ClassAd) -> _Mend:
    _clamp_requests(mend, slot)
    job = mend.job
    for clause in clauses_of(job):
        if may_hold(clause, job, slot):
            continue
        if clause.target_references(job):
            mend.drop_clauses([clause])
            mend.changes.append(f"dropped the requirement {as_written(clause)}")
        else:
            mend.unmended.append(f"the requirement {as_written(clause)} is not true on any machine")
    for attribute, clause in slot_clauses(slot):
        if not clause.is_true(slot, job) and not changes_with_time(clause, slot, job):
            mend.unmended.append(f"the slots refuse the job, by {attribute}: {as_written(clause)}")
    return mend


def _clamp_requests(mend: _Mend, slot: ClassAd) -> None:
    job = mend.job
    offered = {resource.lower() for resource in resources_of(slot)}
    for name in [name for name in job if name.lower().startswith(_REQUEST.lower())]:
        resource = name[len(_REQUEST) :]
        wanted, available = job.get_float(name, target=slot), slot.get_int(resource)
        asking = [clause for clause in clauses_of(job) if name.lower() in clause.references()]
        if wanted <= available or not (asking or resource.lower() in offered):
            continue
        amount = readable(name, job.evaluate(name, slot))
        if available:
            mend.edit({name: available})
            mend.changes.append(f"lowered {name} from {amount} to {readable(name, available)}")
        elif resource.title() in STANDARD:
            mend.unmended.append(f"the slots offer no {resource}")
        else:
            mend.edit({name: None})
            mend.drop_clauses(asking)
            mend.changes.append(f"dropped {name} = {amount}: the slots offer no {resource}")
        mend.shortfall += 1 - available / wanted
