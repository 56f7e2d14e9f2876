"""Job managers: the places where a queue can send a job. A plug-in subclasses `JobManager`.

See docs/job-managers.md.
"""

from gridcondor.jobmanagers._api import GridJob, JobManager, Offer, State, Status
from gridcondor.jobmanagers._errors import Refused, Unreachable
from gridcondor.jobmanagers._resource import Completed, Resource, Setup
from gridcondor.jobmanagers.catalogue import offers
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
