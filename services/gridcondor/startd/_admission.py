"""Who may use a claim, and what becomes of the job that they bring. No I/O."""

from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.job_ads import checked, completed
from gridcondor.common.ownership import user_named
from gridcondor.common.submitters import CHARGING_ATTRIBUTES
from gridcondor.messages.claims import Preemption
from gridcondor.messages.common import ClaimRefused, InvalidJob
from gridcondor.messages.execution import StartJob
from gridcondor.startd._claims import Claim
from gridcontainer.security import Caller, Level, matches
from gridcontainer.soap import NotAuthorized


def is_daemon(caller: Caller) -> bool:
    return Level.DAEMON in caller.levels


def require_holder(caller: Caller, claim: Claim) -> None:
    if not (is_daemon(caller) or user_named(caller.name) == claim.user or caller.speaks_for(claim.user)):
        raise NotAuthorized(f"the claim does not belong to {caller.name}")


def require_on_demand_user(caller: Caller, valid: list[str]) -> None:
    """A bare name is not enough: it would let in its namesakes from every domain."""
    if Level.ADMINISTRATOR not in caller.levels and not matches(caller.name, map(user_named, valid)):
        raise NotAuthorized(f"{caller.name} is not in this machine's VALID_COD_USERS")


def admitted(order: StartJob, claim: Claim | None, caller: Caller) -> StartJob:
    """A Scheduler's job is run as it comes. A client's is made whole, and charged as its claim is."""
    if order.claim_id and not claim:
        raise ClaimRefused("the claim has lapsed or been released")
    if not (claim and not is_daemon(caller)):
        caller.require(Level.DAEMON)
        if claim and not claim.direct:
            return order
        job = _charged_to(claim, order.job) if claim and "User" not in order.job else order.job
        return replace(order, job=checked(completed(job)))
    require_holder(caller, claim)
    if caller.identity.limited:
        raise NotAuthorized("a limited proxy may move files, but not start jobs")
    if order.shadow:  # It would be read with this container's authority.
        raise InvalidJob("only a daemon may name a shadow; send the inputs with their data")
    return replace(order, job=checked(completed(_charged_to(claim, order.job))))


def _charged_to(claim: Claim, given: ClassAd) -> ClassAd:
    """It also asks for what the claim did, where it is silent."""
    job = ClassAd(given)
    for name in CHARGING_ATTRIBUTES:
        job.pop(name, None)
        if value := claim.request.get_str(name, "", claim.ad):
            job[name] = value
    for name in (f"Request{resource}" for resource in claim.share.amounts):
        if name not in job and name in claim.request:
            job[name] = claim.request.evaluate(name, claim.ad)
    job["Owner"] = claim.user.partition("@")[0]
    return job


def check_preemption(claim: Claim, job: ClassAd, reason: Preemption) -> None:
    """The Negotiator went by an ad, which may be out of date."""
    ad = claim.ad
    gain = ad.get_float("Rank", 0.0, job) - ad.get_float("CurrentRank") if "CurrentRank" in ad else 0
    if reason is Preemption.RANK and not gain > 0:
        raise ClaimRefused(f"the RANK of {claim.name} does not prefer that job to the one that it has")
    if reason is Preemption.PRIORITY and gain < 0:
        raise ClaimRefused(f"the RANK of {claim.name} prefers the job that it has")
