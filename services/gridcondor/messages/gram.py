"""What users ask of a ManagedJobFactory, its ManagedJobs and their File Streams."""

from enum import Enum
from typing import Annotated

from gridcondor.messages.common import CONDOR, AdText, Chunk, FileInfo
from gridcondor.messages.file_names import FileName
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.messages.wsn import Subscribe
from gridcontainer.soap import WSNT, Request, message

FACTORY = "ManagedJobFactory"
MAX_HANDLES = 1000  # In one survey.

# In the jobs of a ManagedJob: its handle, and which part of the request they are for, from 0.
MANAGED_JOB = "ManagedJob"
MANAGED_PART = "ManagedJobPart"
STAGING = "ManagedJobStaging"  # While it is true, the job cannot be released.
FILES_WITH = "ManagedJobFiles"  # The handle again, if outputs are kept there for the submitter.
NOT_STAGED = "its ManagedJob has not staged its files in yet"
UNRELEASED = "its jobs are yet to be released"  # A part's detail.


class GramState(Enum):
    UNSUBMITTED = "Unsubmitted"
    STAGE_IN = "StageIn"
    PENDING = "Pending"
    ACTIVE = "Active"
    SUSPENDED = "Suspended"
    STAGE_OUT = "StageOut"
    CLEAN_UP = "CleanUp"
    DONE = "Done"
    FAILED = "Failed"

    @property
    def has_ended(self) -> bool:
        return self in (GramState.DONE, GramState.FAILED)


@message(CONDOR, "ManagedJobEvent")
class ManagedJobStatus:
    state: GramState
    holding: bool = False
    exit_code: int | None = None  # The first that is not 0, with 128 + N for signal N.
    fault: FileName | None = None
    parts: int = 1


@message(CONDOR, "JobPartEvent")
class PartStatus:
    """Of one job description: a request has several if it is a multi-request."""

    number: int
    state: GramState
    holding: bool
    manager: str
    cluster_id: int
    job_count: int
    name: FileName | None = None
    exit_code: int | None = None
    fault: FileName | None = None
    detail: FileName | None = None  # Why it waits.
    restarts: int = 0
    stdout: str | None = None  # These two are the handles of File Streams.
    stderr: str | None = None


@message(CONDOR)
class ManagedJobCreated:
    """After a dry run, it has only what was understood and the warnings."""

    handle: str | None = None
    endpoint: EndpointReference | None = None
    status: ManagedJobStatus | None = None
    job_ids: tuple[str, ...] = ()
    descriptions: tuple[AdText, ...] = ()  # What was understood of each part.
    warnings: tuple[FileName, ...] = ()
    sequence: int = 0  # The events of its jobs come after this one.
    repeated: bool = False
    subscription: EndpointReference | None = None
    audited = ("handle", "job_ids", "subscription")


@message(CONDOR)
class CreateManagedJob(Request[ManagedJobCreated]):
    text: FileName
    source: FileName | None = None
    folder: FileName | None = None
    files: tuple[FileInfo, ...] = ()
    variables: tuple[FileName, ...] = ()  # These two are NAME=VALUE.
    overrides: tuple[FileName, ...] = ()
    manager: str | None = None  # For the parts that name none.
    credential: str | None = None  # Likewise.
    hold: bool = False
    dry_run: bool = False
    submission_id: str | None = None
    subscription: Annotated[Subscribe | None, WSNT["Subscribe"]] = None


@message(CONDOR)
class PartPage:
    status: ManagedJobStatus
    parts: tuple[PartStatus, ...]
    version: int


@message(CONDOR)
class QueryManagedJob(Request[PartPage]):
    after: int = 0
    wait: float | None = None


@message(CONDOR)
class SurveyedJob:
    handle: str
    state: GramState
    version: int
    detail: FileName | None = None


@message(CONDOR)
class Survey:
    jobs: tuple[SurveyedJob, ...]


@message(CONDOR)
class SurveyManagedJobs(Request[Survey]):
    handles: tuple[str, ...] = ()  # With none, the caller's that have not ended.
    after: int = 0
    wait: float | None = None


@message(CONDOR)
class ReleaseManagedJob(Request[ManagedJobStatus]):
    parts: tuple[int, ...] = ()  # With none, all.


@message(CONDOR)
class CancelManagedJob(Request[ManagedJobStatus]):
    reason: str | None = None
    parts: tuple[int, ...] = ()


@message(CONDOR)
class JobManagerInfo:
    name: str
    job_types: tuple[str, ...] = ()
    preferred: bool = False  # It gets the requests that name none.


@message(CONDOR, "JobManagerList")
class JobManagerList:
    """In the factory's entry in the Registry."""

    managers: tuple[JobManagerInfo, ...] = ()


@message(CONDOR)
class StreamPiece:
    chunk: Chunk
    ended: bool  # Nothing will come after it.


@message(CONDOR)
class ReadStream(Request[StreamPiece]):
    offset: int | None = None
    length: int | None = None
    wait: float | None = None


@message(CONDOR)
class StreamDelivery:
    url: str  # Without its secrets.
    offset: int  # How far it has been sent.
    done: bool = False
    fault: FileName | None = None


@message(CONDOR)
class StartStreaming(Request[StreamDelivery]):
    url: str
    offset: int = 0


@message(CONDOR)
class StopStreaming(Request[StreamDelivery]):
    url: str
