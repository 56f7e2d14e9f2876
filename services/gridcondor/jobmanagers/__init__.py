"""Job managers: the places where a queue can send a job. A plug-in subclasses `JobManager`.

See docs/job-managers.md.
"""

from gridcondor.jobmanagers._api import (
    Completed,
    GridJob,
    JobManager,
    Offer,
    Refused,
    Resource,
    Setup,
    State,
    Status,
    Unreachable,
)
from gridcondor.jobmanagers._catalogue import offers
from gridcondor.messages.common import Chunk, FileInfo, ReadFile
from gridcondor.messages.execution import Ending, Outcome, Stream, Tail

__all__ = [
    "Chunk",
    "Completed",
    "Ending",
    "FileInfo",
    "GridJob",
    "JobManager",
    "Offer",
    "Outcome",
    "ReadFile",
    "Refused",
    "Resource",
    "Setup",
    "State",
    "Status",
    "Stream",
    "Tail",
    "Unreachable",
    "offers",
]
