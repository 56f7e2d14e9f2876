"""Where jobs' checkpoints are kept: in a Shadow's container, or at a CheckpointServer. Private."""

from gridcondor.checkpoint._attributes import (
    HANDLE,
    SERIAL,
    SERIALS_IN_A_RUN,
    Checkpointing,
    calls_its_shadow,
    serial_of,
)
from gridcondor.checkpoint._janitor import Janitor
from gridcondor.checkpoint._keepers import AtServer, Keeper, OnDisk, open_at_server
from gridcondor.checkpoint._shelf import Shelf

__all__ = [
    "HANDLE",
    "SERIAL",
    "SERIALS_IN_A_RUN",
    "AtServer",
    "Checkpointing",
    "Janitor",
    "Keeper",
    "OnDisk",
    "Shelf",
    "calls_its_shadow",
    "open_at_server",
    "serial_of",
]
