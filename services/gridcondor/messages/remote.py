"""What a running job asks of its Shadow: remote I/O, its own ad, and keeping its checkpoints."""

from enum import StrEnum

from gridcondor.messages.common import CONDOR, AdText, Chunk
from gridcondor.messages.file_names import FileName
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Request, message

INSPECTIONS = frozenset({"stat", "lstat", "statfs", "access", "readlink", "list", "read"})


class JobNews(StrEnum):
    """Notices that a Shadow sends to its Scheduler, each alone in a report whose `usage` has its ad."""

    GENERIC = "Generic"
    EDITED = "Edited"
    CHECKPOINTED = "Checkpointed"
    CHECKPOINTS_PLACED = "CheckpointsPlaced"


@message(CONDOR)
class FileCall:
    verb: str
    path: FileName
    target: FileName | None = None
    flags: str | None = None
    offset: int | None = None
    length: int | None = None
    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    atime: int | None = None
    mtime: int | None = None
    inode: int | None = None
    data: bytes | None = None
    id: str | None = None
    age: float | None = (
        None  # Only in a repeat: seconds since the first try, which may have been carried out.
    )


@message(CONDOR)
class FileResult:
    error: str | None = None
    data: bytes | None = None
    figures: tuple[int, ...] = ()


@message(CONDOR)
class InspectFile(Request[FileResult]):
    call: FileCall


@message(CONDOR)
class ChangeFile(Request[FileResult]):
    call: FileCall


@message(CONDOR)
class JobAttributes:
    attributes: AdText


@message(CONDOR)
class GetJobAttribute(Request[JobAttributes]):
    name: str


@message(CONDOR)
class SetJobAttributes(Request[Done]):
    attributes: AdText


@message(CONDOR)
class LogJobText(Request[Done]):
    text: str
    id: str | None = None


@message(CONDOR)
class Checkpoint:
    serial: int
    size: int
    sha256: str


@message(CONDOR)
class CheckpointProgress:
    received: int


@message(CONDOR)
class StoreCheckpoint(Request[CheckpointProgress]):
    checkpoint: Checkpoint
    offset: int
    data: bytes
    usage: AdText | None = None


@message(CONDOR)
class FoundCheckpoint:
    checkpoint: Checkpoint | None = None


@message(CONDOR)
class FindCheckpoint(Request[FoundCheckpoint]):
    torn: int | None = None


@message(CONDOR)
class ReadCheckpoint(Request[Chunk]):
    serial: int
    offset: int
