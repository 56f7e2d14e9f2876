"""What each move of `_states` writes in the job's ad, and the events that it makes. No I/O."""

from collections.abc import Callable
from typing import Any

from gridcondor.classad import UNDEFINED, ClassAd, to_json_object
from gridcondor.common.holds import MAY_HAVE_RUN
from gridcondor.common.universes import UNIVERSE_WITHDRAWN
from gridcondor.engines.embedded._stages import STATUS, Cause, Change, IllegalMove, Stimulus
from gridcondor.machine import HOST
from gridcondor.messages.common import MATERIALIZED, HoldCode, JobStatus
from gridcondor.messages.gram import NOT_STAGED, STAGING

DISCONNECTED_SINCE = "JobDisconnectedDate"

Effect = Callable[[Change, Stimulus], None]

_FIGURES = frozenset({int, bool, float, str})
_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_EXIT = (
    *("ExitBySignal", "ExitCode", "ExitSignal", "JobCoreDumped"),
    *("ExceptionName", "ExceptionType", "ExceptionHierarchy"),
)
_RUN = (
    *("RemoteUserCpu", "RemoteSysCpu", "CpusUsage", "NumPids"),
    *("MemoryUsage", "ResidentSetSize", "BytesSent", "BytesRecvd"),
)
_OF_A_RUN = frozenset(map(str.lower, (*_EXIT, *_RUN)))
_MEASURED = (*_RUN, "ImageSize", "DiskUsage")  # These two begin as estimates, so a new run keeps them.
_NOTES = {"LogNotes": "SubmitEventNotes", "UserNotes": "SubmitEventUserNotes"}
FIRST_EVENT_KEYS = tuple(map(str.lower, ("JobStatus", *_HOLD, *_NOTES.values())))  # All that they depend on.
_USAGE = (
    *_MEASURED,
    *("RemoteWallClockTime", "CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu"),
    *(
        "RequestCpus",
        "RequestMemory",
        "RequestDisk",
        "CpusProvisioned",
        "MemoryProvisioned",
        "DiskProvisioned",
    ),
)


def _figures(ad: ClassAd, *names: str) -> dict[str, Any]:
    return {name: value for name in names if type(value := ad.evaluate(name)) in _FIGURES}


def _count(ad: ClassAd, *names: str) -> None:
    for name in names:
        ad[name] = ad.get_int(name) + 1


def _drop(ad: ClassAd, *names: str) -> None:
    for name in names:
        if name in ad:
            del ad[name]


def _retire(ad: ClassAd, *names: str) -> None:
    for name in names:
        if name in ad:
            ad[f"Last{name}"] = ad.pop(name)


def measured(ad: ClassAd, usage: ClassAd) -> ClassAd:
    """Nothing but figures of usage is taken from a worker."""
    ad = ad.copy()
    ad.update(_figures(usage, *_MEASURED))
    return ad


def first_events(ad: ClassAd) -> list[tuple[str, dict[str, Any]]]:
    notes = {name: note for name, source in _NOTES.items() if (note := ad.get_str(source))}
    held = [("Held", _figures(ad, *_HOLD))] if ad.get("JobStatus") == JobStatus.HELD else []
    return [("Submit", {"SubmitHost": f"<{HOST}>", **notes}), *held]


def materialize(change: Change, stimulus: Stimulus) -> None:
    _drop(change.ad, MATERIALIZED)
    change.ad["EnteredCurrentStatus"] = change.now
    change.events += first_events(change.ad)


def untold(change: Change, stimulus: Stimulus) -> None:
    change.events.clear()


def take_attributes(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(stimulus.attributes)


def relay(change: Change, stimulus: Stimulus) -> None:
    change.events += stimulus.events


def grid_news(change: Change, stimulus: Stimulus) -> None:
    """An attribute that is undefined goes."""
    change.ad.update(stimulus.attributes)
    _drop(change.ad, *(name for name, value in stimulus.attributes.items() if value is UNDEFINED))


def edit(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(stimulus.attributes)
    change.events.append(("Edited", {"EditedAttributes": ",".join(stimulus.attributes)}))


def begin(change: Change, stimulus: Stimulus) -> None:
    if change.ad.has_any(_OF_A_RUN):
        _drop(change.ad, *_EXIT, *_RUN)
    change.ad.update(stimulus.attributes, LastMatchTime=change.now)
    _count(change.ad, "NumShadowStarts", "JobRunCount")


def execute(change: Change, stimulus: Stimulus) -> None:
    ad, started = change.ad, ClassAd(stimulus.attributes)
    ad["JobCurrentStartDate"] = began = started.get_int("JobCurrentStartDate", change.now)
    ad.setdefault("JobStartDate", began)
    ad["JobCurrentStartExecutingDate"] = max(
        min(began, change.now), ad.get_int("LastMatchTime")
    )  # By our clock.
    _count(ad, "NumJobStarts")
    change.events.append(("Execute", to_json_object(started)))


def node_execute(change: Change, stimulus: Stimulus) -> None:
    change.events.append(("NodeExecute", to_json_object(ClassAd(stimulus.attributes))))


def node_terminate(change: Change, stimulus: Stimulus) -> None:
    change.events.append(("NodeTerminated", _figures(ClassAd(stimulus.attributes), "Node", *_EXIT, *_RUN)))


def stop(change: Change, stimulus: Stimulus) -> None:
    change.stop = stimulus.reason
    name = {JobStatus.HELD: "HoldKillSig", JobStatus.REMOVED: "RemoveKillSig"}.get(STATUS[change.stage])
    if name and isinstance(signal := change.ad.evaluate(name), int | str):
        change.signal = str(signal)


def suspend(change: Change, stimulus: Stimulus) -> None:
    _count(change.ad, "TotalSuspensions")
    change.ad["LastSuspensionTime"] = stimulus.when or change.now
    change.events.append(("Suspended", _reason(stimulus) | _figures(change.ad, "NumPids")))


def unsuspend(change: Change, stimulus: Stimulus) -> None:
    _end_suspension(change.ad, stimulus.when or change.now)
    change.events.append(("Unsuspended", _reason(stimulus)))


def _end_suspension(ad: ClassAd, now: int) -> None:
    if since := ad.get_int("LastSuspensionTime"):
        total = ad.get_int("CumulativeSuspensionTime") + max(now - since, 0)
        ad.update(CumulativeSuspensionTime=total, LastSuspensionTime=0)


def _reason(stimulus: Stimulus) -> dict[str, Any]:
    return {"Reason": stimulus.reason} if stimulus.reason else {}


def _tell(change: Change, event_type: str, stimulus: Stimulus) -> None:
    change.events.append((event_type, _reason(stimulus) | {"StartdName": change.ad.get_str("RemoteHost")}))


def violation(change: Change, stimulus: Stimulus) -> None:
    _tell(change, "PolicyViolation", stimulus)


def disconnect(change: Change, stimulus: Stimulus) -> None:
    change.ad[DISCONNECTED_SINCE] = change.now
    _tell(change, "Disconnected", stimulus)


def reconnect(change: Change, stimulus: Stimulus) -> None:
    _drop(change.ad, DISCONNECTED_SINCE)
    _count(change.ad, "NumJobReconnects")
    _tell(change, "Reconnected", stimulus)


def reconnect_failed(change: Change, stimulus: Stimulus) -> None:
    _drop(change.ad, DISCONNECTED_SINCE)
    _tell(change, "ReconnectFailed", stimulus)


def evict(change: Change, stimulus: Stimulus) -> None:
    _count(change.ad, "NumVacates")
    change.ad.update(LastVacateTime=change.now, VacateReason=stimulus.reason)
    change.events.append(("Evicted", {"Reason": stimulus.reason, **_figures(change.ad, *_USAGE)}))


def account(change: Change, stimulus: Stimulus) -> None:
    ad, run = change.ad, ClassAd(stimulus.attributes)
    totals = {
        total: round(ad.get_float(total) + run.get_float(name), 3)
        for name, total in (
            ("RemoteWallClockTime", "RemoteWallClockTime"),
            ("RemoteUserCpu", "CumulativeRemoteUserCpu"),
            ("RemoteSysCpu", "CumulativeRemoteSysCpu"),
        )
    }
    ad.update(_figures(run, *_MEASURED), **totals)
    _end_suspension(ad, change.now)
    _retire(ad, "RemoteHost")
    if "AllRemoteHosts" in ad:
        _retire(ad, "RemoteHosts")
        _drop(ad, "AllRemoteHosts")
        ad["CurrentHosts"] = 0
    _drop(ad, "ShadowHandle", DISCONNECTED_SINCE)
    if stimulus.cause is not Cause.NOT_STARTED:
        _drop(ad, "NumShadowExceptions")


def keep_exit(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(_figures(ClassAd(stimulus.attributes), *_EXIT))


def complete(change: Change, stimulus: Stimulus) -> None:
    _count(change.ad, "NumJobCompletions")


def requeue(change: Change, stimulus: Stimulus) -> None:
    change.ad["RequeueReason"] = stimulus.reason
    details = {"Reason": stimulus.reason, "TerminatedAndRequeued": True}
    change.events.append(("Evicted", details | _figures(change.ad, *_EXIT, *_USAGE)))


def terminate(change: Change, stimulus: Stimulus) -> None:
    change.ad["CompletionDate"] = change.now
    change.events.append(("Terminated", _figures(change.ad, *_EXIT, *_USAGE)))


def shadow_exception(change: Change, stimulus: Stimulus) -> None:
    if UNIVERSE_WITHDRAWN not in stimulus.attributes:  # That worker will not be matched again.
        _count(change.ad, "NumShadowExceptions")
    change.events.append(("ShadowException", {"Message": stimulus.reason}))


def hold(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(zip(_HOLD, (stimulus.reason, stimulus.hold_code, stimulus.hold_subcode), strict=True))
    _count(change.ad, "NumHolds")
    if stimulus.hold_code != HoldCode.USER_REQUEST:
        _count(change.ad, "NumSystemHolds")
    _retire(change.ad, "ReleaseReason")
    exit = _EXIT if stimulus.cause in (Cause.FAILED, Cause.HELD_AT_EXIT) else ()
    change.events.append(("Held", _figures(change.ad, *_HOLD, *exit)))


def release(change: Change, stimulus: Stimulus) -> None:
    if change.ad.get_bool(STAGING):
        raise IllegalMove(NOT_STAGED)
    _retire(change.ad, *_HOLD)
    _drop(change.ad, MAY_HAVE_RUN)
    change.ad["ReleaseReason"] = stimulus.reason
    change.events.append(("Released", {"Reason": stimulus.reason}))


def remove(change: Change, stimulus: Stimulus) -> None:
    _retire(change.ad, *_HOLD)
    change.ad["RemoveReason"] = stimulus.reason


def abort(change: Change, stimulus: Stimulus) -> None:
    change.events.append(("Aborted", {"Reason": change.ad.get_str("RemoveReason")}))
