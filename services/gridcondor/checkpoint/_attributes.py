"""What a job's ad says about its checkpoints. No I/O."""

from typing import NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.common.job_attributes import Wants

HANDLE = "CheckpointHandle"  # Its instance at a CheckpointServer.
SERIAL = "LastCkptSerial"

SERIALS_IN_A_RUN = 10**9


def serial_of(job: ClassAd, leg: int) -> int:
    """It rises from attempt to attempt, and within one, with no counter that a crash could set back."""
    return job.get_int("NumShadowStarts") * SERIALS_IN_A_RUN + leg


def calls_its_shadow(job: ClassAd) -> bool:
    """Such a job's Shadow must stay where its folders and checkpoints are, under one handle."""
    return any(Wants.of(job)) or any(Checkpointing.of(job))


class Checkpointing(NamedTuple):
    on_exit: bool  # The program exits in the agreed way whenever it has written one.
    on_signal: bool  # It does so when it is sent its checkpoint signal.
    on_eviction: bool  # Whatever it leaves when it is vacated is one.

    @classmethod
    def of(cls, job: ClassAd) -> "Checkpointing":
        return cls(
            job.get_bool("WantFTOnCheckpoint"),
            job.get_bool("WantCheckpointSignal"),
            job.get_str("WhenToTransferOutput").upper() == "ON_EXIT_OR_EVICT",
        )
