"""Masters, their workers, and letters between the processes of one piece of work.

Each request names an attempt at a job. A Shadow fills that in with its own.
"""

from enum import StrEnum

from gridcondor.messages.common import CONDOR, AdText
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Request, message

MASTER = "master"  # The address by which a worker knows its master.
CLIENT_HOST = "urn:gridcontainer:client"  # The HostedBy of a master that is its owner's own process.
MAX_LETTER_BYTES = 2**20


class LetterType(StrEnum):
    MESSAGE = "Message"
    JOINED = "Joined"
    LEFT = "Left"
    FAILED = "Failed"  # A worker was held or removed before it could join.


@message(CONDOR)
class Letter:
    number: int
    type: str
    sender: str
    data: bytes | None = None
    about: AdText | None = None


@message(CONDOR)
class Letters:
    letters: tuple[Letter, ...]


@message(CONDOR)
class ReceiveLetters(Request[Letters]):
    after: int
    wait: float | None = None
    job_id: str | None = None
    attempt: str | None = None


@message(CONDOR)
class Sent:
    accepted: bool
    gone: bool = False


@message(CONDOR)
class SendLetter(Request[Sent]):
    to: str
    data: bytes
    key: str | None = None
    wait: float | None = None
    job_id: str | None = None
    attempt: str | None = None


@message(CONDOR)
class Workers:
    wanted: int
    job_ids: tuple[str, ...] = ()


@message(CONDOR)
class RequestWorkers(Request[Workers]):
    count: int
    worker_class: str | None = None
    executor: bool = False
    job_id: str | None = None
    attempt: str | None = None


@message(CONDOR)
class DismissWorker(Request[Done]):
    worker: str
    job_id: str | None = None
    attempt: str | None = None


@message(CONDOR)
class MasterBegun:
    attempt: str


@message(CONDOR)
class BeginMaster(Request[MasterBegun]):
    job_id: str


@message(CONDOR)
class EndMaster(Request[Done]):
    job_id: str
    exit_code: int
