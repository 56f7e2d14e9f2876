"""What a running job may do through Chirp, and which of its own attributes it may set. No I/O.

A job runs on someone else's machine, so whatever it can set, that machine's owner can. It sets nothing that
the pool acts on: that would let it choose the paths and programs that the submit side uses for its owner.
"""

import functools
import re
from typing import NamedTuple

from gridcondor.classad import ClassAd, Expr
from gridcondor.messages.common import ad_to_text

MAX_ATTRIBUTES = 1000  # A job cannot grow its ad past either.
MAX_CHARACTERS = 2**20

_BEGINNINGS = """Acct Accounting All Attempt Bytes Checkpoint Ckpt Cluster Committed Concurrency Container
    Cron Cumulative DAG Deferral Delegated Docker Exception Exit Grid Hold Hosted Java Job Kill Last Limit
    Match Master Max Min Num OnExit Parallel Periodic Preserve Release Remote Remove Request Requeue Require
    Schedd Shadow Should Singularity Stream Submit Success Transfer Universe User Vacate Want When Worker
    X509 ManagedJob Scitokens"""
_ENDINGS = "Provisioned Usage Universe UniverseName"
_NAMES = """Args Arguments AtMostOnce Cmd CompletionDate CurrentHosts EnforceRequestMemory
    EnteredCurrentStatus Env EnvDelim Environment Err FileSystemDomain GlobalJobId ImageSize In Iwd JarFiles
    LeaveJobInQueue Materialized MyType NiceUser Out OutputDestination OutputDirectory Owner ProcId QDate Rank
    IdleSlotsOnly ResidentSetSize Spooled TargetType TotalSuspensions BatchExtraSubmitArgs BatchProject
    BatchQueue BatchRuntime MpiRanks NativeScript PreferSharedFiles RoutedTo StarterHandle"""
_FOR_THE_NEXT_RUN = ("requestmemory", "requestdisk")
# The owner's policy is meant to depend on what the job says of itself.
_POLICY = ("periodic", "onexit", "request", "requirements", "rank", "leavejobinqueue")


class Wants(NamedTuple):
    """With HTCondor's defaults, except that a job that asks for nothing gets nothing."""

    files: bool
    updates: bool
    delayed: bool

    @classmethod
    def of(cls, job: ClassAd) -> "Wants":
        files = job.get_bool("WantIOProxy") or job.get_int("JobUniverse") == 1
        updates = job.get_bool("WantRemoteUpdates", files)
        return cls(files, updates, job.get_bool("WantDelayedUpdates", files or updates))


def is_delayed_name(name: str) -> bool:
    return name.lower().startswith("chirp")


def _is_reserved(name: str) -> bool:
    key = name.lower()
    reserved = key.startswith(_words(_BEGINNINGS)) or key.endswith(_words(_ENDINGS)) or key in _words(_NAMES)
    return reserved and not is_delayed_name(name)


@functools.cache
def _words(text: str) -> tuple[str, ...]:
    return tuple(text.lower().split())


def refusal(job: ClassAd, changes: ClassAd) -> str | None:
    """Why the job may not make these changes to its ad, if it may not."""
    wants, relied_on = Wants.of(job), _relied_on(job)
    for name in changes:
        if not (wants.updates or (wants.delayed and is_delayed_name(name))):
            return f"the job may not set {name}: it was submitted without want_io_proxy"
        if _is_reserved(name) and name.lower() not in _FOR_THE_NEXT_RUN:
            return f"the job may not set {name}: names like that are the pool's; begin it with Chirp"
        if name.lower() in relied_on:
            return f"the job may not set {name}: an attribute that the pool acts on refers to it"
    return None


def excess(job: ClassAd, changes: ClassAd) -> str | None:
    changed = job.copy()
    changed.update(changes)
    if len(changed) > max(MAX_ATTRIBUTES, len(job)) or len(ad_to_text(changed)) > MAX_CHARACTERS:
        return (
            f"the job's ad is at the limit of {MAX_ATTRIBUTES:,} attributes or {MAX_CHARACTERS:,} characters"
        )
    return None


def _relied_on(job: ClassAd) -> set[str]:
    pending = [name for name in job if _is_reserved(name) and not name.lower().startswith(_POLICY)]
    found: set[str] = set()
    while pending:
        value = job.get(pending.pop())
        if isinstance(value, Expr):
            mentioned = set(value.references())
        elif isinstance(value, str) and "$$(" in value:
            mentioned = set(re.findall(r"\w+", value[value.index("$$(") :].lower()))
        else:
            continue
        pending += mentioned - found
        found |= mentioned
    return found
