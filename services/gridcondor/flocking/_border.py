"""What one pool may ask of another. Anything that is not named here is refused. No I/O."""

from collections import Counter
from collections.abc import Callable
from enum import Enum

from gridcondor.classad import ClassAd
from gridcondor.flocking._terms import is_guests
from gridcondor.messages.claims import RequestClaim
from gridcondor.messages.common import ClaimRefused, InvalidJob
from gridcondor.messages.execution import StartJob
from gridcondor.starter import CREDENTIAL_ATTRIBUTE
from gridcontainer.home import GATEWAY
from gridcontainer.hosting import Peer
from gridcontainer.messages.ogsi import CreateService
from gridcontainer.security import Level
from gridcontainer.soap import NotAuthorized

_REMEMBERED_CLAIMS = 100_000


class Side(Enum):
    BORROWER = "borrower"
    LENDER = "lender"


_TO_A_STARTER = ("getStatus", "followJob", "vacate", "vacateWithSignal", "tail", "readFile", "destroy")
_FROM_A_JOB = (
    *("inspectFile", "changeFile", "getJobAttribute", "setJobAttributes", "logJobText"),
    *("storeCheckpoint", "findCheckpoint", "readCheckpoint"),
)

# By kind of service and operation: which side calls it, and the level that the call arrives with.
# A guest has no daemon level at a Starter, so it reaches only those of its own users.
PASSAGES: dict[tuple[str, str], tuple[Side, Level]] = {
    ("Flocking", "reportDemand"): (Side.BORROWER, Level.DAEMON),
    **{
        ("Startd", name): (Side.BORROWER, Level.DAEMON)
        for name in ("requestClaim", "releaseClaim", "createService")
    },
    **{("Starter", name): (Side.BORROWER, Level.WRITE) for name in _TO_A_STARTER},
    ("Flocking", "getResourceRequests"): (Side.LENDER, Level.NEGOTIATOR),
    ("Flocking", "offerMatches"): (Side.LENDER, Level.NEGOTIATOR),
    ("Shadow", "readFile"): (Side.LENDER, Level.DAEMON),
    **{("Shadow", name): (Side.LENDER, Level.DAEMON) for name in _FROM_A_JOB},
    ("Credential", "signProxy"): (Side.LENDER, Level.DAEMON),
}


class GuestClaims:
    """A Startd would take any claim from a scheduler. A guest gets only what it has been offered."""

    def __init__(self) -> None:
        self._attempts: dict[tuple[str, str], str] = {}  # By guest and claim id: the first on it.

    def check_claim(
        self, guest: Peer, startd: str, claim: RequestClaim, offered: Counter[tuple[str, str]]
    ) -> None:
        _require_guests(claim.job, guest)
        if claim.slot_name:  # With none, it only renews a claim that exists.
            if offered[startd, claim.slot_name] <= 0:
                raise ClaimRefused(f"{claim.slot_name} has not been offered to {guest.host}")
            offered[startd, claim.slot_name] -= 1

    def check_start(self, guest: Peer, creation: CreateService, is_theirs: Callable[[str], bool]) -> None:
        order = creation.creation_parameters.value.decode(StartJob) if creation.creation_parameters else None
        if not (order and order.claim_id and order.attempt) or creation.termination_time:
            raise NotAuthorized("another pool can make a Starter only for an attempt at a job, on a claim")
        _require_guests(order.job, guest)
        if order.shadow and not is_theirs(order.shadow):
            raise NotAuthorized(f"{order.shadow} is not in the pool of {guest.host}")
        if CREDENTIAL_ATTRIBUTE in order.job:  # The Starter would ask for it with a worker's authority.
            credential = order.job.get(CREDENTIAL_ATTRIBUTE)
            if not (isinstance(credential, str) and is_theirs(credential)):
                raise InvalidJob(f"{CREDENTIAL_ATTRIBUTE} must be a handle in the pool of {guest.host}")
        # So each job passes both pools' policies, and waits for the lender's users.
        if GATEWAY in guest.roles:
            if self._attempts.setdefault((guest.key, order.claim_id), order.attempt) != order.attempt:
                raise ClaimRefused("a slot is lent for one job at a time")
            if len(self._attempts) > _REMEMBERED_CLAIMS:
                del self._attempts[next(iter(self._attempts))]


def _require_guests(job: ClassAd, guest: Peer) -> None:
    if not is_guests(job, guest.users):
        raise NotAuthorized(f"{guest.host} was not invited to bring the jobs of {job.get_str('User')!r}")
