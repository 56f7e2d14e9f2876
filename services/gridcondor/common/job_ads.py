"""Making a job ad from outside whole, and refusing one that could never run."""

from collections.abc import Callable, Iterable

from gridcondor.classad import ClassAd
from gridcondor.common.universes import runs_an_image
from gridcondor.languages import InputError
from gridcondor.languages.submit import (
    complete_job_ad,
    file_list,
    job_arguments,
    job_environment,
    output_remaps,
    unsupported_features,
)
from gridcondor.messages.common import InvalidJob

# The Scheduler's own: refused in an edit, and ignored in a submission, so that an old ad can be sent again.
PROTECTED = frozenset(
    """ClusterId ProcId Owner User MyType Spooled JobStatus LastJobStatus QDate EnteredCurrentStatus
    HoldReason HoldReasonCode HoldReasonSubCode LastHoldReason LastHoldReasonCode LastHoldReasonSubCode
    ReleaseReason LastReleaseReason RemoveReason VacateReason LastVacateTime RemoteHost LastRemoteHost
    ShadowHandle LastMatchTime JobStartDate JobCurrentStartDate CompletionDate JobRunCount NumJobStarts
    NumShadowStarts NumShadowExceptions NumHolds NumVacates ExitBySignal ExitCode ExitSignal JobCoreDumped
    RemoteWallClockTime RemoteUserCpu RemoteSysCpu CumulativeRemoteUserCpu CumulativeRemoteSysCpu
    MemoryUsage ResidentSetSize BytesSent BytesRecvd CpusUsage NumPids NumJobCompletions RequeueReason
    Materialized JobCurrentStartExecutingDate JobDisconnectedDate NumJobReconnects AttemptLeaseDuration
    TotalSuspensions CumulativeSuspensionTime LastSuspensionTime
    RemoteHosts AllRemoteHosts LastRemoteHosts NumNodes MasterHasSlot MasterJobId MasterAttempt WorkerClass
    NumCkpts CheckpointNumber CheckpointSize CheckpointHandle LastCkptSerial JobLastCheckpointTime
    GridJobId GridJobStatus GridJobReason GridResourceUnavailableTime NumSystemHolds StarterHandle RoutedTo
    CommittedTime CpusProvisioned MemoryProvisioned DiskProvisioned GPUsProvisioned""".lower().split()
)
_ALWAYS_IN_A_WHOLE_AD = ("JobUniverse", "Requirements", "RequestCpus", "In", "Out", "Err", "Rank", "JobPrio")
_PATHS = (
    "Cmd",
    "Iwd",
    "In",
    "Out",
    "Err",
    "UserLog",
    "TransferInput",
    "TransferOutput",
    "TransferOutputRemaps",
)


def is_whole(job: ClassAd) -> bool:
    return all(map(job.__contains__, _ALWAYS_IN_A_WHOLE_AD))


def completed(job: ClassAd) -> ClassAd:
    """The ad, with what a silent submit file would add."""
    if is_whole(job):
        return job
    try:
        missing = complete_job_ad(job)
    except InputError as error:
        raise InvalidJob(error.cause) from None
    job = job.copy()
    job.update(missing)
    return job


def _check_program(job: ClassAd) -> None:
    if not job.get_str("Cmd") and not unsupported_features(job) and not runs_an_image(job):
        raise ValueError("the ad needs Cmd, a string that names the program")


def _check_paths(job: ClassAd) -> None:
    for name in _PATHS:
        if name in job and "\0" in job.get_str(name, "\0"):
            raise ValueError(f"{name} must be a string with no NUL in it")
    if not job.get_str("Iwd", "/").startswith("/"):
        raise ValueError("Iwd must be an absolute path")
    for name in ("TransferInput", "TransferOutput"):
        file_list(job.get_str(name))
    output_remaps(job)


_CHECKS: dict[Callable[[ClassAd], object], frozenset[str]] = {
    _check_program: frozenset({"cmd"}),
    _check_paths: frozenset(map(str.lower, _PATHS)),
    job_arguments: frozenset({"args", "arguments"}),
    job_environment: frozenset({"env", "environment", "envdelim"}),
}


def checks_for(changed: Iterable[str] | None) -> list[Callable[[ClassAd], object]]:
    """For a job that differs in these attributes from one that has passed. Each raises ValueError."""
    keys = None if changed is None else set(map(str.lower, changed))
    return [check for check, attributes in _CHECKS.items() if keys is None or not keys.isdisjoint(attributes)]


def checked(job: ClassAd, changed: Iterable[str] | None = None) -> ClassAd:
    try:
        for check in checks_for(changed):
            check(job)
    except ValueError as error:
        raise InvalidJob(str(error)) from None
    return job
