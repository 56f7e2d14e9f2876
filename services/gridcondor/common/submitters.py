"""Whose account a job's use of the pool is charged to."""

from gridcondor.classad import ClassAd

# Jobs that differ in these never share a resource request, or a claim.
CHARGING_ATTRIBUTES = ("User", "AccountingGroup", "ConcurrencyLimits")


def submitter_of(job: ClassAd) -> str:
    """`user@domain`, or `group.user@domain`. A slot has it as AccountingGroup, or else as RemoteUser."""
    user = job.get_str("User")
    name, at, domain = user.partition("@")
    return (job.get_str("AccountingGroup") or name) + at + domain


def submitter_on(slot: ClassAd) -> str:
    return slot.get_str("AccountingGroup") or slot.get_str("RemoteUser")
