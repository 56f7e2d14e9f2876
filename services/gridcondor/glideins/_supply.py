"""How many glide-ins a group should have, and what each one's job says of it. No I/O and no clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gridcondor.classad import ClassAd, symmetric_match
from gridcondor.common.resources import requested
from gridcondor.languages.submit import needs_of, unsupported_features
from gridcondor.messages.common import HoldCode, JobStatus

MOST_FAILURES = 5  # In a row. Then an automatic group gives up.
_FIRST_PAUSE_SECONDS = 5
_HELD_ON_PURPOSE = (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD)


@dataclass(frozen=True)
class Stock:
    waiting: int  # Glide-ins that have yet to join.
    joined: int
    free_cpus: int  # Of those that have joined.


def change_wanted(demand: int, stock: Stock, *, cpus: int, cap: int) -> int:
    """For idle jobs that ask for `demand` CPUs: how many to submit or, below 0, to take back."""
    needed = math.ceil(max(demand - stock.free_cpus, 0) / cpus)
    return min(needed, cap - stock.joined) - stock.waiting


def pause_after(failures: int) -> float:
    return float(_FIRST_PAUSE_SECONDS * 3 ** (failures - 1)) if failures else 0


def cpus_wanted(job: ClassAd, sample: ClassAd | None, *, cpus: int, memory: int | None) -> int:
    """0 if a glide-in would not run the job. Until one has shown its slot, only the sizes are known."""
    slot = sample or ClassAd({"Cpus": cpus, "Memory": memory or 0})
    asked = requested(job, slot)
    if sample:
        fits = symmetric_match(job, slot) and all(need.test.is_true(job, slot) for need in needs_of(job))
    else:
        fits = asked["Cpus"] <= cpus and asked["Memory"] <= (memory or math.inf)
    return max(asked["Cpus"], 1) if fits and not unsupported_features(job) else 0


def reason_to_remove(job: ClassAd, *, joined: bool, expired: bool) -> str | None:
    """Of a glide-in's job that is in the queue."""
    status = JobStatus(job.get_int("JobStatus"))
    if status is JobStatus.REMOVED:
        return None
    if status is JobStatus.HELD and job.get_int("HoldReasonCode") not in _HELD_ON_PURPOSE:
        return job.get_str("HoldReason")
    if expired:
        return "it has outlasted its credential" if joined else "it did not start within a day"
    stopped = status is JobStatus.HELD or (status is JobStatus.IDLE and job.get_int("NumJobStarts"))
    return "it was stopped, and its credential is for one start" if joined and stopped else None


def free_cpus(slots: Iterable[ClassAd], joined: Iterable[str], cpus: int) -> int:
    """One that shows no slot is just arriving, or just leaving."""
    free = {slot.get_str("Machine"): slot.get_int("Cpus") for slot in slots}
    return sum(free.get(name, cpus) for name in joined)
