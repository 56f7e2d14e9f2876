"""Whose a job is, and what others may see of it. No I/O."""

from gridcondor.classad import ClassAd
from gridcondor.machine import HOST
from gridcontainer.security import Caller

USER = "GridContainerUser"  # On HTCondor, the container's name for a job's owner. `User` is the schedd's.
PRIVATE = frozenset({"env", "environment", "match_exp_env", "match_exp_environment"})


def user_named(name: str) -> str:
    """A caller as a job's `User`. The home's token has no domain of its own."""
    return name if "@" in name else f"{name}@{HOST}"


def may_steer(caller: Caller, job: ClassAd) -> bool:
    return caller.owns(job.get_str("User"))


def is_own(caller: Caller, job: ClassAd) -> bool:
    """Submitted by the caller, or by a portal's client. An administrator may steer more than these."""
    if "@" not in caller.name:  # The host's name may have changed since.
        return job.get_str("Owner") == caller.name
    return caller.speaks_for(job.get_str("User"))


def as_seen_by(caller: Caller, job: ClassAd) -> ClassAd:
    """Apply a stranger's constraint to this too, or it could ask about what it may not see."""
    return job if may_steer(caller, job) else without_secrets(job)


def without_secrets(job: ClassAd) -> ClassAd:
    return ClassAd({name: value for name, value in job.items() if name.lower() not in PRIVATE})
