"""Facts read from a job's ad."""

import re
import signal
import time
from collections.abc import Iterable

from gridcondor.classad import ClassAd
from gridcondor.messages.common import MATERIALIZED, SUSPENDED_STATUS, JobStatus

JOB_ID_PATTERN = re.compile(r"[0-9]{1,10}(\.[0-9]{1,10})?")
ID_ATTRIBUTES = ("ClusterId", "ProcId")
EXIT_ATTRIBUTES = ("ExitCode", "ExitBySignal", "ExitSignal")
RUN_TIME_ATTRIBUTES = ("RemoteWallClockTime", "JobCurrentStartDate")
IS_IDLE = f"JobStatus == {JobStatus.IDLE:d}"


def checked_job_id(text: str) -> str:
    if not JOB_ID_PATTERN.fullmatch(text):
        raise ValueError(f"{text!r} is not a job id such as 12 or 12.3")
    return ".".join(str(int(part)) for part in text.split("."))


def id_order(job: ClassAd) -> tuple[int, int]:
    return job.get_int("ClusterId"), job.get_int("ProcId")


def clusters_of(job_ids: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(job_id.partition(".")[0] for job_id in job_ids))


def status_of(job: ClassAd) -> JobStatus:
    return JobStatus(job.get_int("JobStatus", JobStatus.IDLE))


def is_latent(job: ClassAd) -> bool:
    """Accepted, but kept out of the queue for now by max_materialize or max_idle."""
    return job.get(MATERIALIZED) is False


def state_name(job: ClassAd) -> str:
    if is_latent(job):
        return "latent"
    return "suspended" if job.get_int("JobStatus") == SUSPENDED_STATUS else status_of(job).name.lower()


def is_active(job: ClassAd) -> bool:
    """Whether it can still move on by itself."""
    return status_of(job) in (JobStatus.IDLE, JobStatus.RUNNING)


def reason_of(job: ClassAd) -> str | None:
    attribute = {JobStatus.HELD: "HoldReason", JobStatus.REMOVED: "RemoveReason"}.get(status_of(job))
    return job.get_str(attribute) if attribute else None


def exit_code(job: ClassAd) -> int | None:
    return job.get_int("ExitCode") if "ExitCode" in job and not job.get_bool("ExitBySignal") else None


def exit_signal(job: ClassAd) -> int | None:
    return job.get_int("ExitSignal") if job.get_bool("ExitBySignal") else None


def how_it_ended(code: int | None, signal_number: int | None) -> str:
    """A phrase such as `exited with code 3`, or nothing if the program has not ended."""
    if signal_number is not None:
        name = f" ({signal.Signals(signal_number).name})" if signal_number in set(signal.Signals) else ""
        return f"was killed by signal {signal_number}{name}"
    return "" if code is None else f"exited with code {code}"


def run_time(job: ClassAd) -> float:
    started = job.get_int("JobCurrentStartDate") if status_of(job) is JobStatus.RUNNING else 0
    return job.get_float("RemoteWallClockTime") + (time.time() - started if started else 0)
