"""A job's life as a table. No I/O, and the time is passed in.

A stage is a JobStatus together with whether an attempt is under way. The two differ because a user's
hold or removal counts at once, while the process takes time to go. Until its attempt has ended a job
is not matched again and does not leave the queue, so it never has two, and whatever a stopped attempt
reports counts for nothing but its usage. A vacated job stays Running, and may yet finish by itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from gridcondor.classad import ClassAd, Expr, Value, to_json_object
from gridcondor.messages.common import HoldCode, JobStatus
from gridcondor.messages.execution import Ending, Outcome

MAX_SHADOW_EXCEPTIONS = 5  # In a row, before the job is held.


class Stage(Enum):
    """The values are stored."""

    IDLE = "idle"
    STARTING = "starting"
    RUNNING = "running"
    HELD = "held"
    STOPPING_TO_IDLE = "stopping to idle"
    STOPPING_TO_HELD = "stopping to held"
    STOPPING_TO_REMOVED = "stopping to removed"
    COMPLETED = "completed"
    REMOVED = "removed"


STATUS = {
    Stage.IDLE: JobStatus.IDLE,
    Stage.STARTING: JobStatus.RUNNING,
    Stage.RUNNING: JobStatus.RUNNING,
    Stage.HELD: JobStatus.HELD,
    Stage.STOPPING_TO_IDLE: JobStatus.IDLE,
    Stage.STOPPING_TO_HELD: JobStatus.HELD,
    Stage.STOPPING_TO_REMOVED: JobStatus.REMOVED,
    Stage.COMPLETED: JobStatus.COMPLETED,
    Stage.REMOVED: JobStatus.REMOVED,
}
FINAL = frozenset({Stage.COMPLETED, Stage.REMOVED})
WITHOUT_ATTEMPT = FINAL | {Stage.IDLE, Stage.HELD}


class Cause(Enum):
    # From users.
    HOLD = auto()
    RELEASE = auto()
    REMOVE = auto()
    VACATE = auto()
    EDIT = auto()
    # From the job's attempt.
    MATCHED = auto()
    SHADOWED = auto()
    STARTED = auto()
    EXITED = auto()
    EVICTED = auto()
    FAILED = auto()
    NOT_STARTED = auto()


@dataclass(frozen=True, slots=True)
class Stimulus:
    cause: Cause
    reason: str = ""
    attributes: Mapping[str, Value | Expr] = field(default_factory=dict)
    hold_code: int = HoldCode.UNSPECIFIED
    hold_subcode: int = 0


@dataclass(slots=True)
class Change:
    stage: Stage
    ad: ClassAd
    now: int
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    stop: str | None = None  # The attempt is to be stopped, for this reason.


class IllegalMove(Exception):
    pass


def ending_of(outcome: Outcome, job: ClassAd) -> Stimulus:
    cause, reason = Cause[outcome.ending.name], outcome.reason or ""
    if (
        outcome.ending is Ending.NOT_STARTED
        and job.get_int("NumShadowExceptions") + 1 >= MAX_SHADOW_EXCEPTIONS
    ):
        cause, reason = (
            Cause.FAILED,
            f"the job failed to start {MAX_SHADOW_EXCEPTIONS} times in a row: {reason}",
        )
    return Stimulus(cause, reason, outcome.update or {}, outcome.hold_code or 0, outcome.hold_subcode or 0)


def decide(stage: Stage, ad: ClassAd, stimulus: Stimulus, now: int) -> Change:
    """The ad given is left as it is."""
    if (stage, stimulus.cause) not in _MOVES:
        raise IllegalMove(f"the job is {STATUS[stage].name.lower()}")
    target, effects = _MOVES[stage, stimulus.cause]
    change = Change(target, ad.copy(), now)
    if STATUS[target] != STATUS[stage]:
        change.ad.update(JobStatus=STATUS[target], LastJobStatus=STATUS[stage], EnteredCurrentStatus=now)
    for effect in effects:
        effect(change, stimulus)
    return change


# Effects

Effect = Callable[[Change, Stimulus], None]

_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_EXIT = ("ExitBySignal", "ExitCode", "ExitSignal", "JobCoreDumped")
_RUN = ("RemoteUserCpu", "RemoteSysCpu", "MemoryUsage", "ResidentSetSize", "BytesSent", "BytesRecvd")
_USAGE = (
    *_RUN,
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
    values = {name: ad.evaluate(name) for name in names}
    return {name: value for name, value in values.items() if isinstance(value, int | float | str)}


def _count(ad: ClassAd, *names: str) -> None:
    for name in names:
        ad[name] = ad.get_int(name) + 1


def _drop(ad: ClassAd, *names: str) -> None:
    for name in names:
        ad.pop(name, None)


def _retire(ad: ClassAd, *names: str) -> None:
    for name in names:
        if name in ad:
            ad[f"Last{name}"] = ad.pop(name)


def _set(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(stimulus.attributes)


def _edit(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(stimulus.attributes)
    change.events.append(("Edited", {"EditedAttributes": ",".join(stimulus.attributes)}))


def _begin(change: Change, stimulus: Stimulus) -> None:
    _drop(change.ad, *_EXIT, *_RUN)
    change.ad.update(stimulus.attributes, LastMatchTime=change.now)
    _count(change.ad, "NumShadowStarts", "JobRunCount")


def _execute(change: Change, stimulus: Stimulus) -> None:
    ad, started = change.ad, ClassAd(stimulus.attributes)
    ad["JobCurrentStartDate"] = began = started.get_int("JobCurrentStartDate", change.now)
    ad.setdefault("JobStartDate", began)
    _count(ad, "NumJobStarts")
    change.events.append(("Execute", to_json_object(started)))


def _stop(change: Change, stimulus: Stimulus) -> None:
    change.stop = stimulus.reason


def _evict(change: Change, stimulus: Stimulus) -> None:
    _count(change.ad, "NumVacates")
    change.ad.update(LastVacateTime=change.now, VacateReason=stimulus.reason)
    change.events.append(("Evicted", {"Reason": stimulus.reason, **_figures(change.ad, *_USAGE)}))


def _account(change: Change, stimulus: Stimulus) -> None:
    ad, run = change.ad, ClassAd(stimulus.attributes)
    totals = {
        total: round(ad.get_float(total) + run.get_float(name), 3)
        for name, total in (
            ("RemoteWallClockTime", "RemoteWallClockTime"),
            ("RemoteUserCpu", "CumulativeRemoteUserCpu"),
            ("RemoteSysCpu", "CumulativeRemoteSysCpu"),
        )
    }
    ad.update(_figures(run, *_RUN), **totals)
    _retire(ad, "RemoteHost")
    _drop(ad, "ShadowHandle", *(() if stimulus.cause is Cause.NOT_STARTED else ("NumShadowExceptions",)))


def _keep_exit(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(_figures(ClassAd(stimulus.attributes), *_EXIT))


def _terminate(change: Change, stimulus: Stimulus) -> None:
    change.ad["CompletionDate"] = change.now
    change.events.append(("Terminated", _figures(change.ad, *_EXIT, *_USAGE)))


def _shadow_exception(change: Change, stimulus: Stimulus) -> None:
    _count(change.ad, "NumShadowExceptions")
    change.events.append(("ShadowException", {"Message": stimulus.reason}))


def _hold(change: Change, stimulus: Stimulus) -> None:
    change.ad.update(zip(_HOLD, (stimulus.reason, stimulus.hold_code, stimulus.hold_subcode), strict=True))
    _count(change.ad, "NumHolds")
    _retire(change.ad, "ReleaseReason")
    exit = _EXIT if stimulus.cause is Cause.FAILED else ()
    change.events.append(("Held", _figures(change.ad, *_HOLD, *exit)))


def _release(change: Change, stimulus: Stimulus) -> None:
    _retire(change.ad, *_HOLD)
    change.ad["ReleaseReason"] = stimulus.reason
    change.events.append(("Released", {"Reason": stimulus.reason}))


def _remove(change: Change, stimulus: Stimulus) -> None:
    _retire(change.ad, *_HOLD)
    change.ad["RemoveReason"] = stimulus.reason


def _abort(change: Change, stimulus: Stimulus) -> None:
    change.events.append(("Aborted", {"Reason": change.ad.get_str("RemoveReason")}))


# The table

_MOVES: dict[tuple[Stage, Cause], tuple[Stage, tuple[Effect, ...]]] = {
    (Stage.IDLE, Cause.HOLD): (Stage.HELD, (_hold,)),
    (Stage.IDLE, Cause.REMOVE): (Stage.REMOVED, (_remove, _abort)),
    (Stage.IDLE, Cause.MATCHED): (Stage.STARTING, (_begin,)),
    (Stage.HELD, Cause.RELEASE): (Stage.IDLE, (_release,)),
    (Stage.HELD, Cause.REMOVE): (Stage.REMOVED, (_remove, _abort)),
    (Stage.STARTING, Cause.HOLD): (Stage.STOPPING_TO_HELD, (_stop, _hold)),
    (Stage.STARTING, Cause.REMOVE): (Stage.STOPPING_TO_REMOVED, (_stop, _remove)),
    (Stage.STARTING, Cause.VACATE): (Stage.STARTING, (_stop,)),
    (Stage.STARTING, Cause.STARTED): (Stage.RUNNING, (_execute,)),
    (Stage.STARTING, Cause.EVICTED): (Stage.IDLE, (_account,)),
    (Stage.RUNNING, Cause.HOLD): (Stage.STOPPING_TO_HELD, (_stop, _evict, _hold)),
    (Stage.RUNNING, Cause.REMOVE): (Stage.STOPPING_TO_REMOVED, (_stop, _evict, _remove)),
    (Stage.RUNNING, Cause.VACATE): (Stage.RUNNING, (_stop,)),
    (Stage.RUNNING, Cause.STARTED): (Stage.RUNNING, ()),
    (Stage.RUNNING, Cause.EVICTED): (Stage.IDLE, (_account, _evict)),
    (Stage.STOPPING_TO_IDLE, Cause.HOLD): (Stage.STOPPING_TO_HELD, (_hold,)),
    (Stage.STOPPING_TO_IDLE, Cause.REMOVE): (Stage.STOPPING_TO_REMOVED, (_remove,)),
    (Stage.STOPPING_TO_HELD, Cause.RELEASE): (Stage.STOPPING_TO_IDLE, (_release,)),
    (Stage.STOPPING_TO_HELD, Cause.REMOVE): (Stage.STOPPING_TO_REMOVED, (_remove,)),
}
for _stage in (Stage.STARTING, Stage.RUNNING):
    _MOVES[_stage, Cause.EXITED] = (Stage.COMPLETED, (_account, _keep_exit, _terminate))
    _MOVES[_stage, Cause.FAILED] = (Stage.HELD, (_account, _keep_exit, _hold))
    _MOVES[_stage, Cause.NOT_STARTED] = (Stage.IDLE, (_account, _shadow_exception))
for _stage, _end in (
    (Stage.STOPPING_TO_IDLE, (Stage.IDLE, (_account,))),
    (Stage.STOPPING_TO_HELD, (Stage.HELD, (_account,))),
    (Stage.STOPPING_TO_REMOVED, (Stage.REMOVED, (_account, _abort))),
):
    _MOVES[_stage, Cause.STARTED] = (_stage, ())
    _MOVES.update({(_stage, Cause[ending.name]): _end for ending in Ending})
_MOVES.update({(stage, Cause.SHADOWED): (stage, (_set,)) for stage in set(Stage) - WITHOUT_ATTEMPT})
_MOVES.update({(stage, Cause.EDIT): (stage, (_edit,)) for stage in set(Stage) - FINAL})
