"""Apart from the language of DAGs, which a container does not load until one runs."""

from enum import IntEnum
from typing import NamedTuple


class NodeState(IntEnum):
    """HTCondor's numbers."""

    NOT_READY = 0
    READY = 1
    PRERUN = 2
    SUBMITTED = 3
    POSTRUN = 4
    DONE = 5
    ERROR = 6
    FUTILE = 7


class NodeReport(NamedTuple):
    state: NodeState
    retry: int = 0
    detail: str = ""
    queued: int = 0  # Jobs, of which some are idle and some held.
    idle: int = 0
    held: int = 0
