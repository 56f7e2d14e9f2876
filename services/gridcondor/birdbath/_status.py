"""Success and faults as the statuses that replies carry."""

from gridcondor.messages.birdbath import Status, StatusCode
from gridcondor.messages.common import UnknownFile, UnknownJob, UnknownTransaction
from gridcontainer.soap import Fault, NotAuthorized, Unavailable


class UnknownCluster(Fault):
    pass


class Incomplete(Fault):
    pass


class InvalidOffset(Fault):
    pass


class AlreadyExists(Fault):
    pass


_CODES: dict[type[Fault], StatusCode] = {
    UnknownTransaction: StatusCode.INVALID_TRANSACTION,
    UnknownCluster: StatusCode.UNKNOWN_CLUSTER,
    UnknownJob: StatusCode.UNKNOWN_JOB,
    UnknownFile: StatusCode.UNKNOWN_FILE,
    Incomplete: StatusCode.INCOMPLETE,
    InvalidOffset: StatusCode.INVALID_OFFSET,
    AlreadyExists: StatusCode.ALREADY_EXISTS,
}
_OPENINGS: dict[type[Fault], str] = {NotAuthorized: "Permission denied: ", Unavailable: "Try again: "}


def success(*remarks: str) -> Status:
    return Status(StatusCode.SUCCESS, "; ".join(("Success", *remarks)))


def failure(fault: Fault) -> Status:
    code = next((code for kind, code in _CODES.items() if isinstance(fault, kind)), StatusCode.FAIL)
    opening = next((text for kind, text in _OPENINGS.items() if isinstance(fault, kind)), "")
    return Status(code, opening + fault.description)
