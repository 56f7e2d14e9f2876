"""What a job's ad and events say of its attempt at running. No I/O."""

from gridcondor.classad import ClassAd
from gridcondor.messages.common import Ad, JobStatus, job_id_of
from gridcondor.messages.execution import Ending, Outcome, Phase
from gridcondor.messages.scheduler import JobEvent

_TRANSFERRING_OUTPUT, _SUSPENDED = 6, 7
_ACTIVE = (JobStatus.RUNNING.value, _TRANSFERRING_OUTPUT, _SUSPENDED)
_UNIVERSES_WITHOUT_A_SLOT = (7, 9, 12)  # Scheduler, grid and local.
_ENDINGS = {
    "Terminated": Ending.EXITED,
    "Evicted": Ending.EVICTED,
    "Aborted": Ending.EVICTED,
    "Held": Ending.FAILED,
    "ShadowException": Ending.NOT_STARTED,
}

IS_ACTIVE = " || ".join(f"JobStatus == {status}" for status in _ACTIVE)
# All that `attempt_of` and `phase_of` read.
PROGRESS = (
    *("ClusterId", "ProcId", "JobStatus", "JobUniverse", "NumShadowStarts"),
    *("JobCurrentStartDate", "JobCurrentStartExecutingDate", "TransferringOutput"),
)


def attempt_of(job: ClassAd | None) -> str | None:
    """The id of its Shadow, if the job should have one."""
    if job is None or job.get_int("JobStatus") not in _ACTIVE:
        return None
    return f"{job_id_of(job).replace('.', '-')}-{job.get_int('NumShadowStarts')}"


def in_this_attempt(job: ClassAd, date: str) -> bool:
    return job.get_int(date, -1) >= job.get_int("JobCurrentStartDate")


def phase_of(job: ClassAd, *, executed: bool) -> Phase:
    """`executed` is whether the event has come, which it does before the ad shows it."""
    if job.get_int("JobStatus") == _TRANSFERRING_OUTPUT or job.get_bool("TransferringOutput"):
        return Phase.STAGING_OUT
    on_a_slot = job.get_int("JobUniverse") not in _UNIVERSES_WITHOUT_A_SLOT
    if on_a_slot and not (executed or in_this_attempt(job, "JobCurrentStartExecutingDate")):
        return Phase.STAGING_IN
    return Phase.RUNNING


def outcome_of(event: JobEvent) -> Outcome | None:
    if (ending := _ENDINGS.get(event.type)) is None:
        return None
    figures = Ad(event.attributes).parsed()
    if ending is Ending.FAILED:
        codes = figures.get_int("HoldReasonCode"), figures.get_int("HoldReasonSubCode")
        return Outcome(ending, event.reason, *codes)
    if event.exit_code is not None:
        figures.update(ExitBySignal=False, ExitCode=event.exit_code)
    elif event.exit_signal is not None:
        figures.update(ExitBySignal=True, ExitSignal=event.exit_signal)
    return Outcome(ending, event.reason, update=figures)
