"""A job's ad as the other queue gets it, and what that queue's ad says of the job. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import replace

from gridcondor.bindings.errand import CUT_SHORT
from gridcondor.classad import ClassAd
from gridcondor.common.grid import HOPS, next_hop
from gridcondor.common.job_ads import PROTECTED
from gridcondor.jobmanagers import Ending, GridJob, Outcome, Refused, State, Status
from gridcondor.languages.submit import REMOTE, UNIVERSE_NAME
from gridcondor.messages.common import OUTCOME_UNKNOWN, SUSPENDED_STATUS, HoldCode, JobStatus

ATTEMPT = "SubmitterAttempt"  # An id may be another job's after the other side has lost its queue.
JOB_TYPES = ("single", "mpi", "java", "python", "perl")

_VANILLA, _GRID = 5, 9
_UNIVERSES = {"": _VANILLA, "single": _VANILLA, "multiple": _VANILLA, "java": 10, "mpi": 11}
# The log, the policy, the schedule and the credentials stay with the queue that the user submitted to.
_STAYING = re.compile(
    r"""Periodic\w+ | OnExit\w+ | Allowed(Job|Execute)Duration | Job(MaxRetries|SuccessExitCode) | TimerRemove
    | Cron\w+ | Deferral\w+ | JobMaterialize\w+ | LeaveJobInQueue | JobNotification | NotifyUser
    | UserLog\w* | SubmitEvent\w+ | DAG\w+ | ManagedJob\w* | HostedBy | GridContainer\w+ | GlobalJobId
    | GridResource | JobGridType | Remote(Schedd|Pool) | GlobusResource | jobmanager_type
    | x509userproxy | UseX509UserProxy | ScitokensFile | UseScitokens | DelegatedCredential
    | FileSystemDomain | ScheddName | MATCH_\w+ | DiskUsage_RAW""",
    re.IGNORECASE | re.VERBOSE,
)
_USAGE = ("RemoteUserCpu", "RemoteSysCpu", "ResidentSetSize", "MemoryUsage", "ImageSize", "DiskUsage")
_RESULT = ("ExitBySignal", "ExitCode", "ExitSignal", "JobCoreDumped", "BytesSent", "BytesRecvd")
FOLLOWED = (
    *("ClusterId", "ProcId", ATTEMPT, "JobStatus", "RemoteHost", "LastRemoteHost", "JobCurrentStartDate"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason", "GridJobReason"),
    *("RemoteWallClockTime", *_USAGE, *_RESULT),
)
_SPOOLING = 16  # HTCondor's HoldReasonCode while it takes a job's inputs.


def forwarded(job: ClassAd, attempt: str, scheduler: str) -> ClassAd:
    """Its paths are still this side's. Each `Remote_NAME` has become NAME, and beats all else."""
    try:
        hops = next_hop(job)
    except ValueError as error:
        raise Refused(str(error)) from None
    wishes = {name[len(REMOTE) :]: value for name, value in job.items() if name.lower().startswith("remote_")}
    ad = ClassAd(
        {
            name: value
            for name, value in job.items()
            if not (
                name.lower() in PROTECTED or name.lower().startswith("remote_") or _STAYING.fullmatch(name)
            )
        }
    )
    if job.get("JobUniverse") == _GRID and job.get(f"{REMOTE}JobUniverse") != _GRID:
        _leave_the_grid(ad)
    ad.update(wishes)
    ad.update({ATTEMPT: attempt, HOPS: hops})
    ad["SubmitterGlobalJobId"] = f"{scheduler}#{job.get_int('ClusterId')}.{job.get_int('ProcId')}"
    return ad


def _leave_the_grid(ad: ClassAd) -> None:
    if ad.get_bool("NativeScript"):
        raise Refused("a native script is for a batch system; a submit file can be submitted as it is")
    kind = ad.get_str("GridJobType").lower()
    ad.pop("GridJobType", None)
    ad["JobUniverse"] = _UNIVERSES.get(kind, _VANILLA)
    if kind not in _UNIVERSES:
        ad[UNIVERSE_NAME] = kind
    if kind == "mpi":
        ad["WantIOProxy"] = True


def is_spooling(remote: ClassAd) -> bool:
    return remote.get("JobStatus") == JobStatus.HELD and remote.get("HoldReasonCode") == _SPOOLING


def status_of(remote: ClassAd | None) -> Status:
    """None is a job that the other queue does not know."""
    if remote is None:
        return Status(State.ENDED, "Lost")
    number = remote.get_int("JobStatus")
    status, usage = JobStatus(number), _some(remote, _USAGE)
    if status is JobStatus.IDLE or is_spooling(remote):
        return Status(State.PENDING, "Idle", remote.get_str("GridJobReason"))
    running = State.SUSPENDED if number == SUSPENDED_STATUS else State.RUNNING
    return Status(
        running if status is JobStatus.RUNNING else State.ENDED,
        "Suspended" if number == SUSPENDED_STATUS else status.name.title(),
        host=remote.get_str("RemoteHost") or remote.get_str("LastRemoteHost"),
        since=remote.get_int("JobCurrentStartDate") or None,
        usage=usage if status is JobStatus.RUNNING else None,
    )


def unheard(jobs: Iterable[GridJob], error: Exception) -> dict[str, Status]:
    """Jobs whose own credential has stopped working stand as they did, and say so."""
    return {job.attempt: replace(job.status, reason=str(error)) for job in jobs if job.status}


def outcome_of(remote: ClassAd | None, where: str) -> Outcome:
    """Of a job that has ended there, without its outputs."""
    if remote is None:
        return Outcome(Ending.EVICTED, f"{where} has lost the job", update=ClassAd({OUTCOME_UNKNOWN: True}))
    status, usage = JobStatus(remote.get_int("JobStatus")), _some(remote, (*_USAGE, "RemoteWallClockTime"))
    if status is JobStatus.REMOVED and CUT_SHORT in remote.get_str("RemoveReason"):
        return Outcome(Ending.EVICTED, f"{where} lost the job's inputs before it ran")
    if status is JobStatus.REMOVED:
        return Outcome(
            Ending.FAILED, f"it was removed at {where}: {remote.get_str('RemoveReason')}", 0, 0, usage
        )
    code = remote.get_int("HoldReasonCode")
    if status is JobStatus.COMPLETED or code == HoldCode.TRANSFER_OUTPUT:
        usage.update(_some(remote, _RESULT))
        usage.pop("ExitCode" if remote.get_bool("ExitBySignal") else "ExitSignal", None)
    if status is JobStatus.COMPLETED:
        return Outcome(Ending.EXITED, update=usage)
    reason = f"it was held at {where}: {remote.get_str('HoldReason')}"
    return Outcome(Ending.FAILED, reason, code, remote.get_int("HoldReasonSubCode"), usage)


def _some(remote: ClassAd, names: tuple[str, ...]) -> ClassAd:
    """Numbers and truth values alone: the other side must not put expressions into our ad."""
    values = ((name, remote.evaluate(name)) for name in names)
    return ClassAd({name: value for name, value in values if isinstance(value, int | float)})
