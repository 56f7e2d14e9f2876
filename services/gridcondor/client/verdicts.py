"""Whether idle jobs can match, asked of the pool and put into words."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gridcondor.analysis import Analysis, Analyst, Clause, Verdict
from gridcondor.classad import ClassAd
from gridcondor.client.gang_verdicts import GANG_ATTRIBUTES, GangAnalysis, with_gangs_judged
from gridcondor.client.glideins import coming_glideins
from gridcondor.client.jobs import ID_ATTRIBUTES, IS_IDLE
from gridcondor.client.lenders import lenders_of
from gridcondor.client.pool import Pool, some_of
from gridcondor.client.words import counted, jobs_named
from gridcondor.common.parallel import is_parallel
from gridcondor.common.universes import for_matching, runs_at_home
from gridcondor.messages.common import MATERIALIZED, job_id_of
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.home import EXECUTE
from gridcontainer.messages.core import ListMembers
from gridcontainer.soap import InvalidRequest

_HEADLINES = {
    Verdict.READY: "{jobs} can start now: {free} of {slots} would take {it}.",
    Verdict.WAITING: "{jobs} {is} waiting {its} turn: {matching} of {slots} would take {it} when free.",
    Verdict.LATER: "{jobs} cannot match now, but may later: what rejects {it} can change.",
    Verdict.NEVER: "{jobs} can never match in this pool.",
    Verdict.SLOTLESS: "{jobs} {is} waiting for the schedd, which starts {it} without a slot.",
}
_NO_SLOT_HERE = "{jobs} cannot match any slot that this pool has now."


@dataclass(frozen=True, eq=False)
class _Unsettled(Analysis):
    """No slot that is known would take it, but there are others."""

    elsewhere: str


def judge_idle_jobs(pool: Pool, ids: Sequence[str], *, latent: bool = False) -> dict[Analysis, list[str]]:
    """The idle ones among these jobs, or in the whole queue, grouped by what is to be said of them."""
    idle = f"{IS_IDLE} && ({MATERIALIZED} =!= false || {str(latent).lower()})"
    sample = list(pool.ads(QueryJobs(tuple(ids), idle), limit=1))
    if not sample:
        return {}
    analyst = Analyst(pool.slots(), lambda: pool.is_embedded)
    # One whole ad mostly shows which few attributes to read of the others.
    analyst.analyse(_as_matched(pool, sample[0]))
    while True:
        read = analyst.attributes
        groups: dict[Analysis, list[str]] = {}
        gangs, users = set(), set()
        for job in pool.ads(
            QueryJobs(tuple(ids), idle, (*ID_ATTRIBUTES, "User", *GANG_ATTRIBUTES, *sorted(read)))
        ):
            users.add(job.get_str("User"))
            gangs |= {job.get_int("ClusterId")} if is_parallel(job) else set()
            groups.setdefault(analyst.analyse(_as_matched(pool, job)), []).append(job_id_of(job))
        if analyst.attributes == read:
            return _unless_elsewhere(pool, with_gangs_judged(pool, groups, gangs), users)


def _as_matched(pool: Pool, job: ClassAd) -> ClassAd:
    return (
        for_matching(job, f"gsh://{pool.container_id}/Startd")
        if runs_at_home(job) and pool.is_embedded
        else job
    )


def _unless_elsewhere(
    pool: Pool, groups: dict[Analysis, list[str]], users: set[str]
) -> dict[Analysis, list[str]]:
    doubtful = {one for one in groups if one.verdict is Verdict.NEVER and not one.unsupported}
    if not doubtful or not (elsewhere := " ".join(_unseen_slots(pool, doubtful, users))):
        return groups
    unsettled: dict[str, Any] = {"verdict": Verdict.LATER, "elsewhere": elsewhere}
    return {
        _Unsettled(**vars(one) | unsettled) if one in doubtful else one: ids for one, ids in groups.items()
    }


def _unseen_slots(pool: Pool, jobs: set[Analysis], users: set[str]) -> Iterator[str]:
    if not all(isinstance(one, GangAnalysis) for one in jobs) and (lenders := lenders_of(pool)):
        yield f"It may flock to {some_of(lenders)}, whose slots are not known here."
    if resources := coming_glideins(pool, users):
        yield f"It may suit the glide-ins from {some_of(resources)}."
    with contextlib.suppress(InvalidRequest):  # A container from before there were roles.
        members = pool.call(ListMembers(), "Master").members
        if away := [one.name for one in members if EXECUTE in one.roles and not one.linked]:
            yield f"It may suit {some_of(away)}, with which the pool is out of touch."


def explanation(analysis: Analysis, job_ids: Sequence[str]) -> str:
    pronouns = ("is", "it", "its") if len(job_ids) == 1 else ("are", "them", "their")
    unsettled = isinstance(analysis, _Unsettled)
    headline = (_NO_SLOT_HERE if unsettled else _HEADLINES[analysis.verdict]).format(
        jobs=jobs_named(job_ids),
        slots=counted(analysis.slots, "slot"),
        free=analysis.free,
        matching=analysis.matching,
        **dict(zip(("is", "it", "its"), pronouns, strict=True)),
    )
    return "\n  ".join((headline, *_reasons(analysis)))


def _reasons(analysis: Analysis) -> Iterator[str]:
    for feature in analysis.unsupported:
        yield f"{feature.command}: {feature.reason}"
    yield from analysis.lacking
    if not analysis.slots and analysis.verdict is not Verdict.SLOTLESS:
        yield "The pool has no slots."
    rejecting = [clause for clause in analysis.clauses if clause.rejected]
    for clause in rejecting:
        yield from _rejection(clause.text, clause, analysis.slots)
    for clause in analysis.refusals:
        yield from _rejection(f"The slots' {clause.attribute} clause {clause.text}", clause, analysis.slots)
    counts = [clause.rejected for clause in (*rejecting, *analysis.refusals)]
    if not analysis.matching and not analysis.unsupported and counts and max(counts) < analysis.slots:
        yield "No slot passes all of these at once."
    if isinstance(analysis, _Unsettled):
        yield analysis.elsewhere


def _rejection(subject: str, clause: Clause, slots: int) -> Iterator[str]:
    yield f"{subject} rejects {clause.rejected:,} of {counted(slots, 'slot')}"
    if clause.job_values:
        yield f"  job:   {_listed(clause.job_values)}"
    if clause.slot_values:
        yield f"  slots: {_listed(clause.slot_values)}"


def _listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name} is {value}" for name, value in values.items())
