"""The first release's clients fail on an unknown JobStatus. What they ask for tells them apart."""

from collections.abc import Sequence

from gridcondor.classad import ClassAd
from gridcondor.messages.common import SUSPENDED_STATUS, JobStatus

# Of q; of run, wait and why; and of fetch.
_PROJECTIONS = frozenset(
    ("ClusterId", "ProcId", *names.split())
    for names in (
        "RemoteWallClockTime JobCurrentStartDate Owner JobStatus Cmd Args Arguments QDate HoldReason",
        "JobStatus HoldReason RemoveReason ExitCode ExitBySignal ExitSignal",
        "JobStatus Iwd Spooled UserLog",
    )
)


def as_understood(ad: ClassAd, projection: Sequence[str]) -> ClassAd:
    if ad.get("JobStatus") == SUSPENDED_STATUS and tuple(projection) in _PROJECTIONS:
        ad = ad.copy()
        ad["JobStatus"] = JobStatus.RUNNING
    return ad
