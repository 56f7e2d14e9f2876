"""HTCondor's SOAP API. Its clients may leave out, or send as nil, whatever was a pointer in the original."""

from enum import Enum
from typing import Annotated, TypeAlias

from gridcondor.messages.file_names import FileName
from gridcontainer.soap import AnyElement, Namespace, Nillable, QName, Request, message

BIRDBATH = Namespace("bb", "urn:condor", qualified=False)


class StatusCode(Enum):
    SUCCESS = "SUCCESS"
    FAIL = "FAIL"
    INVALID_TRANSACTION = "INVALIDTRANSACTION"
    UNKNOWN_CLUSTER = "UNKNOWNCLUSTER"
    UNKNOWN_JOB = "UNKNOWNJOB"
    UNKNOWN_FILE = "UNKNOWNFILE"
    INCOMPLETE = "INCOMPLETE"
    INVALID_OFFSET = "INVALIDOFFSET"
    ALREADY_EXISTS = "ALREADYEXISTS"


@message(BIRDBATH)
class Status:
    code: StatusCode
    message: str


@message(BIRDBATH)
class Transaction:
    id: int = 0
    duration: int = 0


class AttrType(Enum):
    INTEGER = "INTEGER-ATTR"
    FLOAT = "FLOAT-ATTR"
    STRING = "STRING-ATTR"
    EXPRESSION = "EXPRESSION-ATTR"
    BOOLEAN = "BOOLEAN-ATTR"
    UNDEFINED = "UNDEFINED-ATTR"
    ERROR = "ERROR-ATTR"


@message(BIRDBATH)
class Attr:
    name: str
    type: AttrType
    value: str


@message(BIRDBATH)
class AdStruct:
    items: tuple[Nillable[Attr | None], ...]


@message(BIRDBATH)
class Array:
    """Its items are written beforehand, so that a long reply does not hold up other requests."""

    items: tuple[AnyElement, ...]


@message(BIRDBATH)
class SpoolFile:
    name: FileName
    size: int


@message(BIRDBATH)
class Result:
    """Each of the schema's `...AndStatus` types: the status, and at most one of the rest."""

    status: Status
    message: str | None = None
    integer: int | None = None
    transaction: Transaction | None = None
    class_ad: AdStruct | None = None
    class_ad_array: Array | None = None
    requirements: Array | None = None
    info: Array | None = None
    data: bytes | None = None


@message(BIRDBATH)
class ResultReply:
    response: Result


@message(BIRDBATH)
class StatusReply:
    response: Status


OptionalText: TypeAlias = Nillable[str] | None
OptionalTransaction: TypeAlias = Nillable[Transaction] | None


@message(BIRDBATH)
class GetVersionString(Request[ResultReply]):
    pass


@message(BIRDBATH)
class GetPlatformString(Request[ResultReply]):
    pass


# The schedd


@message(BIRDBATH)
class BeginTransaction(Request[ResultReply]):
    duration: int


@message(BIRDBATH)
class CommitTransaction(Request[StatusReply]):
    transaction: Transaction


@message(BIRDBATH)
class AbortTransaction(Request[StatusReply]):
    transaction: Transaction


@message(BIRDBATH)
class ExtendTransaction(Request[ResultReply]):
    transaction: Transaction
    duration: int


@message(BIRDBATH)
class NewCluster(Request[ResultReply]):
    transaction: Transaction


@message(BIRDBATH)
class NewJob(Request[ResultReply]):
    transaction: Transaction
    cluster_id: int


@message(BIRDBATH)
class RemoveCluster(Request[StatusReply]):
    transaction: OptionalTransaction
    cluster_id: int
    reason: OptionalText


@message(BIRDBATH)
class JobRequest:
    transaction: OptionalTransaction
    cluster_id: int
    job_id: int
    audited = ("job_ids",)

    @property
    def job_ids(self) -> tuple[str]:
        return (f"{self.cluster_id}.{self.job_id}",)


@message(BIRDBATH)
class RemoveJob(Request[StatusReply], JobRequest):
    reason: OptionalText
    force_removal: Annotated[bool, QName("", "force-removal")]


@message(BIRDBATH)
class HoldJob(Request[StatusReply], JobRequest):
    reason: OptionalText
    email_user: Annotated[bool, QName("", "email-user")]
    email_admin: Annotated[bool, QName("", "email-admin")]
    system_hold: Annotated[bool, QName("", "system-hold")]


@message(BIRDBATH)
class ReleaseJob(Request[StatusReply], JobRequest):
    reason: OptionalText
    email_user: Annotated[bool, QName("", "email-user")]
    email_admin: Annotated[bool, QName("", "email-admin")]


@message(BIRDBATH)
class Submit(Request[ResultReply], JobRequest):
    transaction: Transaction
    job_ad: Nillable[AdStruct] | None


@message(BIRDBATH)
class GetJobAds(Request[ResultReply]):
    transaction: OptionalTransaction
    constraint: OptionalText


@message(BIRDBATH)
class GetJobAd(Request[ResultReply], JobRequest):
    pass


class HashType(Enum):
    NONE = "NOHASH"
    MD5 = "MD5HASH"


@message(BIRDBATH)
class DeclareFile(Request[StatusReply], JobRequest):
    transaction: Transaction
    name: Nillable[FileName] | None
    size: int
    hash_type: HashType
    hash: OptionalText


@message(BIRDBATH)
class SendFile(Request[StatusReply], JobRequest):
    transaction: Transaction
    name: Nillable[FileName] | None
    offset: int
    data: Nillable[bytes] | None


@message(BIRDBATH)
class GetFile(Request[ResultReply], JobRequest):
    name: Nillable[FileName] | None
    offset: int
    length: int


@message(BIRDBATH)
class CloseSpool(Request[StatusReply], JobRequest):
    pass


@message(BIRDBATH)
class ListSpool(Request[ResultReply], JobRequest):
    pass


@message(BIRDBATH)
class RequestReschedule(Request[StatusReply]):
    pass


@message(BIRDBATH)
class DiscoverJobRequirements(Request[ResultReply]):
    job_ad: Nillable[AdStruct] | None


class Universe(Enum):
    STANDARD = "STANDARD"
    VANILLA = "VANILLA"
    SCHEDULER = "SCHEDULER"
    MPI = "MPI"
    GRID = "GRID"
    JAVA = "JAVA"
    PARALLEL = "PARALLEL"
    LOCAL = "LOCAL"
    VM = "VM"


@message(BIRDBATH)
class CreateJobTemplate(Request[ResultReply]):
    cluster_id: int
    job_id: int
    owner: OptionalText
    type: Universe
    cmd: OptionalText
    args: OptionalText
    requirements: OptionalText


# The collector


class AdType(Enum):
    STARTD = "STARTD-AD-TYPE"
    QUILL = "QUILL-AD-TYPE"
    SCHEDD = "SCHEDD-AD-TYPE"
    SUBMITTOR = "SUBMITTOR-AD-TYPE"
    LICENSE = "LICENSE-AD-TYPE"
    MASTER = "MASTER-AD-TYPE"
    CKPTSRVR = "CKPTSRVR-AD-TYPE"
    COLLECTOR = "COLLECTOR-AD-TYPE"
    STORAGE = "STORAGE-AD-TYPE"
    NEGOTIATOR = "NEGOTIATOR-AD-TYPE"
    HAD = "HAD-AD-TYPE"
    GENERIC = "GENERIC-AD-TYPE"


@message(BIRDBATH)
class InsertReply:
    status: Status


@message(BIRDBATH)
class InsertAd(Request[InsertReply]):
    type: AdType
    ad: AdStruct


@message(BIRDBATH)
class AdsReply:
    result: Array


@message(BIRDBATH)
class QueryAnyAds(Request[AdsReply]):
    constraint: OptionalText


@message(BIRDBATH)
class QueryStartdAds(QueryAnyAds):
    pass


@message(BIRDBATH)
class QueryScheddAds(QueryAnyAds):
    pass


@message(BIRDBATH)
class QueryMasterAds(QueryAnyAds):
    pass


@message(BIRDBATH)
class QuerySubmittorAds(QueryAnyAds):
    pass


@message(BIRDBATH)
class QueryLicenseAds(QueryAnyAds):
    pass


@message(BIRDBATH)
class QueryStorageAds(QueryAnyAds):
    pass
