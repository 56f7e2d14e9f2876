"""What users ask of the Scheduler."""

from enum import Enum
from typing import Annotated

from gridcondor.messages.common import CONDOR, Ad, AdAttribute, AdFormat, AdPage, Ads, AdText, Chunk, FileInfo
from gridcondor.messages.execution import Notice, Stream
from gridcondor.messages.file_names import FileName
from gridcontainer.messages.ogsi import Done
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.messages.wsn import Subscribe
from gridcontainer.soap import WSNT, Instant, Request, message

MAX_REASON_CHARACTERS = 8000


@message(CONDOR)
class Submitted:
    job_ids: tuple[str, ...]
    sequence: int
    repeated: bool = False
    warnings: tuple[str, ...] = ()
    subscription: EndpointReference | None = None
    audited = ("job_ids", "subscription")


@message(CONDOR)
class Submit(Request[Submitted]):
    submit_text: str | None = None
    jobs: tuple[Ad, ...] = ()
    files: tuple[FileInfo, ...] = ()
    submission_id: str | None = None
    hold: bool = False
    subscription: Annotated[Subscribe | None, WSNT["Subscribe"]] = None


@message(CONDOR)
class Transaction:
    transaction_id: str
    expires: Instant
    prepared: bool = False
    committed: bool = False


@message(CONDOR)
class BeginTransaction(Request[Transaction]):
    duration: int | None = None
    submission_id: str | None = None


@message(CONDOR)
class ExtendTransaction(Request[Transaction]):
    transaction_id: str
    duration: int | None = None


@message(CONDOR)
class Cluster:
    cluster_id: int


@message(CONDOR)
class NewCluster(Request[Cluster]):
    transaction_id: str


@message(CONDOR)
class AddJobs(Request[Done]):
    transaction_id: str
    cluster_id: int
    first_proc_id: int = 0
    common: Ad | None = None
    jobs: tuple[Ads | Ad, ...] = ()
    spool: bool = False
    files: tuple[FileInfo, ...] = ()


@message(CONDOR)
class PrepareTransaction(Request[Transaction]):
    transaction_id: str
    duration: int | None = None


@message(CONDOR)
class CommitTransaction(Request[Submitted]):
    transaction_id: str
    subscription: Annotated[Subscribe | None, WSNT["Subscribe"]] = None


@message(CONDOR)
class AbortTransaction(Request[Done]):
    transaction_id: str


@message(CONDOR)
class Refusal:
    job_id: str
    reason: str


@message(CONDOR)
class Acted:
    job_ids: tuple[str, ...]
    refusals: tuple[Refusal, ...]
    audited = ("job_ids",)


@message(CONDOR)
class HoldJobs(Request[Acted]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    reason: str | None = None
    audited = ("job_ids",)


@message(CONDOR)
class ReleaseJobs(Request[Acted]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    reason: str | None = None
    audited = ("job_ids",)


@message(CONDOR)
class RemoveJobs(Request[Acted]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    reason: str | None = None
    audited = ("job_ids",)


@message(CONDOR)
class VacateJobs(Request[Acted]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    reason: str | None = None
    audited = ("job_ids",)


@message(CONDOR)
class EditJobs(Request[Acted]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    attributes: tuple[AdAttribute, ...] = ()
    audited = ("job_ids",)


@message(CONDOR)
class QueryJobs(Request[AdPage]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    projections: tuple[str, ...] = ()
    format: AdFormat | None = None
    limit: int | None = None
    cursor: str | None = None
    own: bool = False


@message(CONDOR)
class QueryHistory(Request[AdPage]):
    job_ids: tuple[str, ...] = ()
    constraint: str | None = None
    projections: tuple[str, ...] = ()
    format: AdFormat | None = None
    limit: int | None = None
    cursor: str | None = None


class JobStateName(Enum):
    IDLE = "Idle"
    RUNNING = "Running"
    REMOVED = "Removed"
    COMPLETED = "Completed"
    HELD = "Held"


@message(CONDOR)
class JobState:
    job_id: str
    state: JobStateName
    exit_code: int | None = None
    exit_signal: int | None = None
    reason: str | None = None


@message(CONDOR)
class WaitForJob(Request[JobState]):
    job_id: str
    wait: float | None = None


@message(CONDOR, "JobEvent")
class JobEvent:
    sequence: int
    job_id: str
    type: str
    time: Instant
    owner: str
    exit_code: int | None = None
    exit_signal: int | None = None
    reason: str | None = None
    shadow: str | None = None
    attributes: tuple[AdAttribute, ...] = ()


@message(CONDOR)
class JobEvents:
    events: tuple[JobEvent, ...]
    sequence: int


@message(CONDOR, "GetEvents")
class GetEvents(Request[JobEvents]):
    after: int = 0
    wait: float | None = None
    job_ids: tuple[str, ...] = ()
    limit: int | None = None
    brief: bool = False
    projections: tuple[str, ...] = ()


@message(CONDOR)
class Upload:
    sha256: str
    received: int
    complete: bool


@message(CONDOR)
class Uploads:
    uploads: tuple[Upload, ...]


@message(CONDOR)
class CheckUploads(Request[Uploads]):
    checksums: tuple[str, ...]
    user: str | None = None


@message(CONDOR)
class UploadChunk(Request[Upload]):
    sha256: str
    size: int
    offset: int
    data: bytes
    user: str | None = None


@message(CONDOR)
class Files:
    files: tuple[FileInfo, ...]


@message(CONDOR)
class ListJobFiles(Request[Files]):
    job_id: str
    audited = ("job_id",)


@message(CONDOR)
class ReadJobFile(Request[Chunk]):
    job_id: str
    name: FileName
    offset: int = 0
    length: int | None = None
    audited = ("job_id",)


@message(CONDOR)
class TailJob(Request[Chunk]):
    job_id: str
    stream: Stream | None = None
    offset: int | None = None
    length: int | None = None
    wait: float | None = None


@message(CONDOR)
class ReadUpload(Request[Chunk]):
    sha256: str
    offset: int = 0
    length: int | None = None
    user: str | None = None


@message(CONDOR)
class Heard:
    current: bool


@message(CONDOR)
class ReportProgress(Request[Heard]):
    job_id: str
    attempt: str
    started: AdText | None = None
    usage: AdText | None = None
    notices: tuple[Notice, ...] = ()
    silence: str | None = None  # Why the worker has not answered. Without it, the worker has.


@message(CONDOR)
class ReportHostedJob(Request[Done]):
    job_id: str
    service: str
    attributes: AdText
    exit_code: int | None = None


class ClaimState(Enum):
    HELD = "Held"
    LEAVING = "Leaving"
    HANDED_OUT = "HandedOut"
    RELEASED = "Released"


@message(CONDOR)
class HeldClaim:
    claim_id: str
    startd: str
    slot_name: str
    user: str
    state: str
    slot: AdText
    job_id: str | None = None
    audited = ("slot_name",)


@message(CONDOR)
class HeldClaims:
    claims: tuple[HeldClaim, ...]


@message(CONDOR)
class ListClaims(Request[HeldClaims]):
    pass


@message(CONDOR)
class ImportClaim(Request[HeldClaim]):
    claim_id: str
    startd: str


@message(CONDOR)
class ExportClaim(Request[HeldClaim]):
    claim_id: str
    wait: float | None = None
