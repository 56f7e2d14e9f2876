"""From what HTCondor logs to what subscribers are told. No I/O.

Each event is judged against what has been told of its job so far. So one that comes twice, from the log and
from a query, is told once, and one that implies another is preceded by it.
"""

from enum import Enum
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.messages.common import HoldCode, JobStatus

Details = dict[str, Any]
Told = list[tuple[str, Details]]

_FIRST_VACATE_CODE = 1000  # An eviction with a lower code is the prelude to a hold.
_EXIT = ("ExitBySignal", "ExitCode", "ExitSignal", "JobCoreDumped")
_USAGE = """RemoteUserCpu RemoteSysCpu MemoryUsage ResidentSetSize BytesSent BytesRecvd RemoteWallClockTime
    CumulativeRemoteUserCpu CumulativeRemoteSysCpu RequestCpus RequestMemory RequestDisk CpusProvisioned
    MemoryProvisioned DiskProvisioned"""
_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")


class Stage(Enum):
    """What has been told. The values are stored."""

    IDLE = "idle"
    RUNNING = "running"
    HELD = "held"
    COMPLETED = "completed"
    REMOVED = "removed"

    @property
    def status(self) -> JobStatus:
        return JobStatus[self.name]


def opening(ad: ClassAd) -> tuple[Stage, Told]:
    """HTCondor logs no Held for a job that is submitted on hold."""
    notes = {"LogNotes": ad.get_str("SubmitEventNotes"), "UserNotes": ad.get_str("SubmitEventUserNotes")}
    host = ad.get_str("GlobalJobId").partition("#")[0]
    told: Told = [
        ("Submit", {"SubmitHost": f"<{host}>", **{name: one for name, one in notes.items() if one}})
    ]
    if HoldCode.SUBMITTED_ON_HOLD not in (ad.get("HoldReasonCode"), ad.get("LastHoldReasonCode")):
        return Stage.IDLE, told
    held = {"HoldReason": "submitted on hold at user's request", "HoldReasonCode": HoldCode.SUBMITTED_ON_HOLD}
    return Stage.HELD, [*told, ("Held", held)]


def follow(stage: Stage, kind: str, details: Details) -> tuple[Stage, Told]:
    event: Told = [(kind, details)]
    evicted: Told = [("Evicted", {"Reason": details.get("Reason") or details.get("HoldReason") or ""})]
    released: Told = [("Released", {})] if stage is Stage.HELD else []
    running = stage is Stage.RUNNING
    match kind:
        case "Execute":
            return Stage.RUNNING, [*released, *(evicted if running else ()), *event]
        case "Evicted" if running and not _precedes_a_hold(details):
            return Stage.IDLE, event
        case "ShadowException" if stage is not Stage.HELD:
            return Stage.IDLE, event
        case "Held" if stage is not Stage.HELD:
            return Stage.HELD, [
                *(evicted if running and details.get("HoldReasonCode") == HoldCode.USER_REQUEST else ()),
                *event,
            ]
        case "Released" if stage is Stage.HELD:
            return Stage.IDLE, event
        case "Terminated":
            return Stage.COMPLETED, [*released, *(() if running else [("Execute", {})]), *event]
        case "Aborted":
            return Stage.REMOVED, [*(evicted if running else ()), *event]
    return stage, []


def _precedes_a_hold(eviction: Details) -> bool:
    return 0 < int(eviction.get("ReasonCode", 0)) < _FIRST_VACATE_CODE


def stage_shown(status: int, executing: bool) -> Stage | None:
    """None for a job that is ending, or has a slot and may not have begun."""
    stage = Stage[JobStatus(status).name]
    return stage if stage in (Stage.IDLE, Stage.HELD) or (stage is Stage.RUNNING and executing) else None


def inferred(stage: Stage, shown: Stage, ad: ClassAd) -> tuple[str, Details]:
    """The event that must have happened, for a job to be as its ad shows."""
    if shown is Stage.HELD:
        return "Held", figures(ad, *_HOLD)
    if shown is Stage.RUNNING:
        return "Execute", {"SlotName": ad.get_str("RemoteHost")}
    if stage is Stage.HELD:
        return "Released", {"Reason": ad.get_str("ReleaseReason")}
    return "Evicted", {"Reason": ad.get_str("VacateReason")}


def ending(logged: tuple[str, Details] | None, last_ad: ClassAd | None) -> tuple[str, Details]:
    """From the log's last word on a job and its final ad, either of which may be lacking."""
    ad, (kind, details) = last_ad or ClassAd(), logged or ("", {})
    if kind == "Terminated" or (not kind and ad.get("JobStatus") == JobStatus.COMPLETED):
        told = figures(ad, *_EXIT, *_USAGE.split())
        if "TerminatedNormally" in details:
            told["ExitBySignal"] = not details["TerminatedNormally"]
            told |= {"ExitCode": details.get("ReturnValue"), "ExitSignal": details.get("TerminatedBySignal")}
        told.pop("ExitCode" if told.get("ExitBySignal") else "ExitSignal", None)
        return "Terminated", told
    unknown = "" if kind or last_ad else "it has left HTCondor's queue, and is not in its history"
    return "Aborted", {"Reason": details.get("Reason") or ad.get_str("RemoveReason") or unknown}


def hides_moves(stage: Stage, told: ClassAd, last: ClassAd | None) -> bool:
    """Whether a job that has ended unseen was held or evicted first, or may have been."""
    if last is None:
        return True
    moves = sum(last.get_int(name) - told.get_int(name) for name in ("NumHolds", "NumShadowStarts"))
    return moves > (stage is not Stage.RUNNING and last.get("JobStatus") == JobStatus.COMPLETED)


def marked(ad: ClassAd, stage: Stage, told: Told, moment: float) -> ClassAd:
    """The schedd's ad may be ahead of the events, or behind them."""
    ad = ad.copy()
    if stage in (Stage.COMPLETED, Stage.REMOVED) and ad.get("JobStatus") != stage.status:
        ad["EnteredCurrentStatus"] = int(moment)  # Its last ad was not to be had.
        if stage is Stage.COMPLETED:
            ad["CompletionDate"] = int(moment)
    ad["JobStatus"] = stage.status
    for kind, details in told:
        if kind in ("Held", "Terminated"):
            ad.update({name: details[name] for name in (*_EXIT, *_HOLD) if name in details})
        elif kind == "Execute":
            ad["NumJobStarts"] = max(ad.get_int("NumJobStarts"), 1)
        elif kind == "Aborted":
            ad["RemoveReason"] = details["Reason"]
    return ad


def figures(ad: ClassAd, *names: str) -> Details:
    values = {name: ad.evaluate(name) for name in names}
    return {name: value for name, value in values.items() if isinstance(value, int | float | str)}
