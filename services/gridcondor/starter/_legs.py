"""A job that exits to take a checkpoint runs in legs: one process after another, in one scratch folder.

What the end of a leg means, and how the legs add up. No I/O.
"""

import signal
from dataclasses import replace
from enum import Enum, auto

from gridcondor.checkpoint import Checkpointing
from gridcondor.classad import ClassAd
from gridcondor.runner import Exit, Usage
from gridcondor.starter._process import kill_signal, signal_named


class Next(Enum):
    END = auto()  # As any job's exit.
    GO_ON = auto()  # Save a checkpoint, and start the next leg.
    MOVE = auto()  # Save a checkpoint, and leave the slot.
    HOLD = auto()  # It does not know its checkpoint signal.


def process_name(starter_id: str, leg: int) -> str:
    """The runner's name for a leg. No attempt id has a plus sign."""
    return f"{starter_id}+{leg}" if leg else starter_id


def checkpoint_signal(job: ClassAd) -> int:
    return signal_named(job.get_str("CheckpointSig") or str(job.get_int("CheckpointSig"))) or kill_signal(job)


def took_checkpoint(job: ClassAd, exit: Exit) -> bool:
    how = Checkpointing.of(job)
    if not (how.on_exit or (how.on_signal and (exit.prompted or exit.signalled_by_us))):
        return False
    if job.get_bool("SuccessCheckpointExitBySignal"):
        name = "SuccessCheckpointExitSignal"
        return exit.signal is not None and exit.signal == signal_named(
            job.get_str(name) or str(job.get_int(name))
        )
    return exit.exit_code == job.get_int("SuccessCheckpointExitCode")


def as_judged(exit: Exit, status: ClassAd | None) -> Exit:
    """The program's own status, where its universe wraps it in another process."""
    if status is None:
        return exit
    by_signal = status.get_bool("ExitBySignal")
    code, signal = (None, status.get_int("ExitSignal")) if by_signal else (status.get_int("ExitCode"), None)
    return (
        exit
        if (code, signal) == (exit.exit_code, exit.signal)
        else replace(exit, exit_code=code, signal=signal)
    )


def what_next(job: ClassAd, exit: Exit, *, stopping: bool, rebooted: bool) -> Next:
    """Files are trusted only if the program had its chance to finish them."""
    if exit.lost or exit.lease_expired or exit.exceeded_kib or rebooted:
        return Next.END
    if took_checkpoint(job, exit):
        return Next.MOVE if stopping or exit.signalled_by_us else Next.GO_ON
    if exit.signalled_by_us:
        return Next.MOVE if Checkpointing.of(job).on_eviction and exit.signal != signal.SIGKILL else Next.END
    return Next.HOLD if exit.prompted and exit.signal == checkpoint_signal(job) else Next.END


def with_earlier(earlier: Usage, now: Usage, exit: Exit | None = None) -> Usage:
    """An exit has the exact CPU time, and the peak of the largest process, which samples can miss."""
    ended: list[Usage | Exit] = [now, exit] if exit else [now]
    return replace(
        now,
        user_cpu=earlier.user_cpu + max(one.user_cpu for one in ended),
        system_cpu=earlier.system_cpu + max(one.system_cpu for one in ended),
        max_rss_kib=max(one.max_rss_kib for one in (earlier, *ended)),
        image_kib=max(earlier.image_kib, now.image_kib),
        suspensions=earlier.suspensions + now.suspensions,
        suspended_seconds=earlier.suspended_seconds + now.suspended_seconds,
    )
