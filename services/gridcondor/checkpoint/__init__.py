"""Where jobs' checkpoints are kept: in a Shadow's container, or at a CheckpointServer. Private.

`keepers` and `shelf` are imported on use, so that a container starts without them.
"""

from gridcondor.checkpoint._attributes import (
    HANDLE,
    SERIAL,
    SERIALS_IN_A_RUN,
    Checkpointing,
    calls_its_shadow,
    serial_of,
)
from gridcondor.checkpoint._janitor import Janitor

__all__ = [
    "HANDLE",
    "SERIAL",
    "SERIALS_IN_A_RUN",
    "Checkpointing",
    "Janitor",
    "calls_its_shadow",
    "serial_of",
]
