"""Getting a slot, and giving it up."""

from enum import Enum

from gridcondor.messages.common import CONDOR, AdText
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Request, message


@message(CONDOR)
class Claimed:
    slot: AdText


@message(CONDOR)
class RequestClaim(Request[Claimed]):
    claim_id: str
    slot_name: str
    job: AdText


@message(CONDOR)
class ReleaseClaim(Request[Done]):
    claim_id: str


@message(CONDOR)
class NotifyMatch(Request[Done]):
    claim_id: str
    slot_name: str
    job: AdText


class Preemption(Enum):
    RANK = "Rank"
    PRIORITY = "Priority"
    YIELD = "Yield"  # The job finishes undisturbed, and the claim then ends.


@message(CONDOR)
class PreemptClaim(Request[Done]):
    slot_name: str
    job: AdText
    reason: Preemption


class DrainSpeed(Enum):
    GRACEFUL = "graceful"  # Jobs have their retirement time, and then their time to vacate.
    QUICK = "quick"  # Only their time to vacate.
    FAST = "fast"


@message(CONDOR)
class DrainJobs(Request[Done]):
    speed: DrainSpeed | None = None
    resume_on_completion: bool = False
    reason: str | None = None


@message(CONDOR)
class CancelDrain(Request[Done]):
    pass


@message(CONDOR)
class ClaimOnDemand(Request[Claimed]):
    claim_id: str
    slot_name: str | None = None
