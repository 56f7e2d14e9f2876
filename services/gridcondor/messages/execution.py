"""One attempt at a job, as it passes between Scheduler, Shadow and Starter."""

from enum import Enum, StrEnum

from gridcondor.messages.common import CONDOR, AdText, Chunk, FileInfo
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Instant, Request, message

LEASE_ATTRIBUTE = (
    "AttemptLeaseDuration"  # In the ad of `StartJob`: seconds that each echoed stamp is good for.
)


class Ending(Enum):
    EXITED = "Exited"  # The program ended by itself.
    EVICTED = "Evicted"  # It was stopped, or lost, and may run again.
    NOT_STARTED = "NotStarted"  # The slot would not take it.
    FAILED = "Failed"  # It cannot run as it stands: hold it.


@message(CONDOR)
class Outcome:
    ending: Ending
    reason: str | None = None
    hold_code: int | None = None
    hold_subcode: int | None = None
    update: AdText | None = None  # Exit status and usage, for the job's ad.
    outputs: tuple[FileInfo, ...] = ()


class Phase(Enum):
    IDLE = "Idle"
    STAGING_IN = "StagingIn"
    RUNNING = "Running"
    STAGING_OUT = "StagingOut"
    ENDED = "Ended"


@message(CONDOR)
class AttemptStatus:
    phase: Phase
    job_id: str | None = None
    started: AdText | None = None  # Where and when it began, once it has.
    outcome: Outcome | None = None


@message(CONDOR)
class GetStatus(Request[AttemptStatus]):
    known_phase: Phase | None = None
    wait: float | None = None


@message(CONDOR)
class Vacate(Request[Done]):
    reason: str | None = None


@message(CONDOR)
class VacateWithSignal(Request[Done]):
    reason: str | None
    signal: str


class NoticeType(StrEnum):
    SUSPENDED = "Suspended"
    UNSUSPENDED = "Unsuspended"
    POLICY_VIOLATION = "PolicyViolation"


@message(CONDOR)
class Notice:
    number: int
    type: str
    time: Instant
    reason: str | None = None


@message(CONDOR)
class Progress:
    status: AttemptStatus
    stamp: float  # Of the Starter's own clock.
    usage: AdText | None = None
    notices: tuple[Notice, ...] = ()


@message(CONDOR)
class FollowJob(Request[Progress]):
    known_phase: Phase | None = None
    wait: float | None = None
    after: int = 0
    stamp: float | None = None


class Stream(Enum):
    STDOUT = "stdout"
    STDERR = "stderr"


@message(CONDOR)
class Tail(Request[Chunk]):
    stream: Stream | None = None
    offset: int | None = None
    length: int | None = None
    wait: float | None = None


@message(CONDOR)
class AssignJob(Request[Done]):
    attempt: str
    job: AdText
    scheduler: str
    startd: str
    claim_id: str
    resume: bool = False
    spooled: bool = False
    inputs: tuple[FileInfo, ...] = ()


@message(CONDOR)
class StartJob(Request[Done]):
    job: AdText
    attempt: str | None = None
    claim_id: str | None = None
    shadow: str | None = None
    transfer: bool = True
    inputs: tuple[FileInfo, ...] = ()


@message(CONDOR)
class ReportAttempt(Request[Done]):
    job_id: str
    attempt: str
    started: AdText | None = None
    outcome: Outcome | None = None
