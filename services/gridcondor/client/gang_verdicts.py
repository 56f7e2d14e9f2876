"""Whether the pool has room for all the nodes of a parallel job at once."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from gridcondor.analysis import Analysis, Verdict
from gridcondor.classad import ClassAd
from gridcondor.client.pool import Pool
from gridcondor.client.words import counted
from gridcondor.common.parallel import is_parallel, node_count
from gridcondor.common.resources import emptied
from gridcondor.common.seating import Part, room, seat, wants_one_group
from gridcondor.common.universes import for_matching
from gridcondor.messages.common import job_id_of
from gridcondor.messages.scheduler import QueryJobs

GANG_ATTRIBUTES = ("JobUniverse", "WantParallelScheduling")
_WORST_FIRST = (Verdict.NEVER, Verdict.LATER, Verdict.WAITING, Verdict.READY)


@dataclass(frozen=True, eq=False)
class GangAnalysis(Analysis):
    """Of jobs that run together, and so only in this pool."""


def with_gangs_judged(
    pool: Pool, groups: dict[Analysis, list[str]], clusters: Collection[int]
) -> dict[Analysis, list[str]]:
    """`groups` has judged each job of these clusters as if it needed one slot."""
    if not clusters or not pool.is_embedded:
        return groups
    alone = {job_id: analysis for analysis, job_ids in groups.items() for job_id in job_ids}
    gangs: dict[int, list[ClassAd]] = defaultdict(list)
    for job in filter(is_parallel, pool.ads(QueryJobs(tuple(map(str, clusters))))):
        gangs[job.get_int("ClusterId")].append(job)
    slots, judged = pool.slots(), {}
    for jobs in gangs.values():
        if job_ids := [job_id for job_id in map(job_id_of, jobs) if job_id in alone]:
            worst = min((alone.pop(one) for one in job_ids), key=lambda one: _WORST_FIRST.index(one.verdict))
            judged[_judge(jobs, worst, slots)] = job_ids
    rest = {one: left for one, ids in groups.items() if (left := list(filter(alone.__contains__, ids)))}
    return {**rest, **judged}


def _judge(jobs: Sequence[ClassAd], worst: Analysis, slots: Sequence[ClassAd]) -> Analysis:
    parts = [Part(for_matching(job, ""), node_count(job)) for job in jobs]
    free = [slot for slot in slots if slot.get_str("State") == "Unclaimed"]
    idle = [empty for _, empty in emptied(slots)]
    verdict, why = worst.verdict, None
    if verdict in (Verdict.READY, Verdict.WAITING) and not seat(parts, dict(enumerate(free))):
        if seat(parts, dict(enumerate(idle))):
            verdict, why = Verdict.WAITING, _shortfall(parts, free, "there is room now")
        else:
            hopeful = list(map(_if_willing, idle))
            verdict = Verdict.LATER if seat(parts, dict(enumerate(hopeful))) else Verdict.NEVER
            why = _shortfall(parts, idle, "an empty pool would have room")
    changes: dict[str, Any] = {"verdict": verdict, "lacking": (*worst.lacking, why) if why else worst.lacking}
    return GangAnalysis(**vars(worst) | changes)


def _if_willing(slot: ClassAd) -> ClassAd:
    """A machine that is drained, or in use by its owner, may come back."""
    closed = any(map(slot.get_bool, ("Draining", "IsOwner", "RunningCODJob")))
    return ClassAd({"Requirements": slot.get("WithinResourceLimits", True)}, parent=slot) if closed else slot


def _shortfall(parts: Sequence[Part], slots: Sequence[ClassAd], state: str) -> str:
    total = sum(part.nodes for part in parts)
    need = f"machine_count: it needs {counted(total, 'slot')} at once"
    for job, nodes in parts:
        if (found := sum(room(job, slot, nodes) for slot in slots)) < nodes:
            whose = f" of the {nodes:,} for job {job_id_of(job)}" if parts[1:] else ""
            return f"{need}, and {state} for {found:,}{whose}"
    together = "in one ParallelSchedulingGroup" if wants_one_group(parts) else "together"
    return f"{need}, and its nodes do not fit {together}"
