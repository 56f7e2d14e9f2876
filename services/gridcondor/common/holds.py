"""Which holds no rule may lift. The Scheduler and the clients that wait for a job must agree."""

from gridcondor.classad import ClassAd
from gridcondor.messages.common import HoldCode
from gridcondor.messages.gram import MANAGED_JOB

MAY_HAVE_RUN = "MayHaveRun"  # Of an at-most-once job, in the time that a restore has lost. Until its release.

_BEFORE_ANY_START = (
    HoldCode.FAILED_TO_CREATE_PROCESS,
    HoldCode.UNABLE_TO_OPEN_OUTPUT,
    HoldCode.UNABLE_TO_OPEN_INPUT,
    HoldCode.TRANSFER_INPUT,
    HoldCode.INITIAL_FOLDER,
)


def needs_a_person(job: ClassAd) -> bool:
    """A user or its ManagedJob holds it, or it is to run at most once and may have been cut short."""
    code = job.get_int("HoldReasonCode")
    is_managed = code == HoldCode.SUBMITTED_ON_HOLD and MANAGED_JOB in job
    return (
        code == HoldCode.USER_REQUEST
        or is_managed
        or job.get_bool(MAY_HAVE_RUN)
        or (
            job.get_bool("AtMostOnce")
            and job.get_int("NumShadowStarts") > 0
            and ("ExitBySignal" not in job or code == HoldCode.OUT_OF_RESOURCES)
            and code not in _BEFORE_ANY_START
        )
    )
