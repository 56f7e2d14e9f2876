"""What a job manager's word does to a job. No I/O, and the time is passed in."""

from collections.abc import Iterator

from gridcondor.classad import UNDEFINED, ClassAd, Value
from gridcondor.common.grid import DOWN_SINCE
from gridcondor.engines.embedded._stages import EXECUTING, Cause, Stage, Stimulus
from gridcondor.jobmanagers import State, Status
from gridcondor.messages.scheduler import MAX_REASON_CHARACTERS

_OF_AN_ATTEMPT = ("GridJobId", "GridJobStatus", "GridJobReason", "StarterHandle", DOWN_SINCE)
_LONGEST_WORD = 200


def sent() -> Stimulus:
    return Stimulus(Cause.SENT, attributes=dict.fromkeys(_OF_AN_ATTEMPT, UNDEFINED))


def submitted(resource: str, remote_id: str) -> Stimulus:
    facts = {"GridJobId": f"{resource} {remote_id}"}
    return Stimulus(Cause.GRID_NEWS, "", facts, events=(("GridSubmit", {"GridResource": resource, **facts}),))


def reachability(ad: ClassAd, resource: str, trouble: str | None, now: int) -> Iterator[Stimulus]:
    """The log has the beginning and the end of an outage, and not each try."""
    if trouble is not None and DOWN_SINCE not in ad:
        reason = trouble[:MAX_REASON_CHARACTERS]
        event = ("GridResourceDown", {"GridResource": resource, "Reason": reason})
        yield Stimulus(Cause.GRID_NEWS, "", {DOWN_SINCE: now, "GridJobReason": reason}, events=(event,))
    elif trouble is None and DOWN_SINCE in ad:
        over = dict.fromkeys((DOWN_SINCE, "GridJobReason"), UNDEFINED)
        yield Stimulus(Cause.GRID_NEWS, "", over, events=(("GridResourceUp", {"GridResource": resource}),))


def heard(stage: Stage, ad: ClassAd, resource: str, status: Status, now: int) -> Iterator[Stimulus]:
    """Nothing, if the job stands as it did."""
    shown: dict[str, Value] = {
        "GridJobStatus": status.text[:_LONGEST_WORD] or status.state.name,
        "GridJobReason": status.reason[:MAX_REASON_CHARACTERS] or UNDEFINED,
    }
    if any(ad.get(name, UNDEFINED) != value for name, value in shown.items()):
        yield Stimulus(Cause.GRID_NEWS, attributes=shown)
    has_run = status.since is not None if status.state is State.ENDED else status.state is not State.PENDING
    if stage is Stage.PENDING and has_run:
        yield from started(ad, resource, status, now)
        stage = Stage.RUNNING
    if stage is Stage.RUNNING and status.state is State.SUSPENDED:
        yield Stimulus(Cause.SUSPENDED, status.reason[:MAX_REASON_CHARACTERS])
    elif stage is Stage.SUSPENDED and status.state is State.RUNNING:
        yield Stimulus(Cause.UNSUSPENDED)
    elif stage in EXECUTING and status.state is State.PENDING:
        reason = f"{resource} has put the job back in its queue"
        yield Stimulus(Cause.PENDING_AGAIN, reason, {"RemoteWallClockTime": running_time(ad, now)})


def started(ad: ClassAd, resource: str, status: Status | None, now: int) -> Iterator[Stimulus]:
    """The other side's clock is believed only between the job's sending and now."""
    since = min(max((status and status.since) or now, ad.get_int("LastMatchTime")), now)
    host = status.host[:_LONGEST_WORD] if status else ""
    yield Stimulus(Cause.GRID_NEWS, attributes={"LastMatchTime": since, "RemoteHost": host or resource})
    facts: dict[str, Value] = {"ExecuteHost": f"<{host}>" if host else resource, "JobCurrentStartDate": since}
    yield Stimulus(Cause.STARTED, attributes=facts)


def running_time(ad: ClassAd, now: int) -> float:
    is_running = "RemoteHost" in ad
    return float(max(now - ad.get_int("JobCurrentStartDate", now), 0) if is_running else 0)
