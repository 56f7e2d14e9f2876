"""Facts read from a job's ad."""

import signal
import time

from gridcondor.classad import ClassAd
from gridcondor.messages.common import JobStatus

ID_ATTRIBUTES = ("ClusterId", "ProcId")
EXIT_ATTRIBUTES = ("ExitCode", "ExitBySignal", "ExitSignal")
RUN_TIME_ATTRIBUTES = ("RemoteWallClockTime", "JobCurrentStartDate")
IS_IDLE = f"JobStatus == {JobStatus.IDLE:d}"


def id_order(job: ClassAd) -> tuple[int, int]:
    return job.get_int("ClusterId"), job.get_int("ProcId")


def status_of(job: ClassAd) -> JobStatus:
    return JobStatus(job.get_int("JobStatus", JobStatus.IDLE))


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
