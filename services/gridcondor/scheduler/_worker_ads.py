"""A worker's ad, from its master's. No I/O.

The running master chooses only a class and a number. What a class runs, reads and writes is fixed when the
master is submitted, so the machine that runs it gains no way to queue other work in its owner's name.
"""

from gridcondor.classad import ClassAd, parse_again, unparse
from gridcondor.common.parallel import environment_with
from gridcondor.common.resources import STANDARD
from gridcondor.common.universes import runs_at_home
from gridcondor.languages.submit import DEFAULT_LEASE
from gridcondor.messages.common import InvalidJob

DEFAULT_CLASS = "default"

_LEASE_SECONDS = 60  # A lost worker's task waits this long to be given to another.
_VANILLA = 5
_NOT_INHERITED = tuple(
    """MaxWorkers WorkerClasses HostedBy UserLog SubmitEvent DAG OnExit Periodic Allowed JobMaxRetries
    JobSuccess Deferral Cron JobMaterialize MATCH_ Chirp Last Checkpoint SuccessCheckpoint WantFTOnCheckpoint
    WantCheckpoint TransferCheckpoint CommittedTime NumCkpts TransferOutput OutputDestination
    WhenToTransferOutput AtMostOnce ImageSize""".lower().split()
)
_EXECUTOR = {
    "Cmd": "/bin/sh",
    "TransferExecutable": False,
    "Arguments": "-c 'exec condor_workers serve'",
    "JobUniverse": _VANILLA,
    "JobDescription": "worker of an executor",
}


def worker_ad(master: ClassAd, name: str, *, executor: bool) -> ClassAd:
    if master.get_int("MaxWorkers") <= 0:
        raise InvalidJob("the job may have no workers: its submit file needs max_workers")
    ad = ClassAd({key: value for key, value in master.items() if not key.lower().startswith(_NOT_INHERITED)})
    ad.update(In="/dev/null", Out="/dev/null", Err="/dev/null", TransferOutput="")
    if runs_at_home(master):
        ad.update(JobUniverse=_VANILLA, ShouldTransferFiles="IF_NEEDED", Requirements=True)
    if ad.get_float("JobLeaseDuration", DEFAULT_LEASE) == DEFAULT_LEASE:
        ad["JobLeaseDuration"] = _LEASE_SECONDS
    changes = _class_named(master, name)
    for new, old in (("Args", "Arguments"), ("Env", "Environment")):
        if new in changes:
            ad.pop(old, None)
    ad.update(changes)
    if executor:
        ad.update(_EXECUTOR)
        ad.pop("UniverseName", None)
    requested = (key[7:] for key in changes if key.lower().startswith("request"))
    clauses = [f"TARGET.{one} >= Request{one}" for one in requested if one.title() not in STANDARD]
    if clauses:
        ad["Requirements"] = parse_again(
            " && ".join((f"({unparse(ad.get('Requirements', True))})", *clauses))
        )
    master_id = f"{master.get_int('ClusterId')}.{master.get_int('ProcId')}"
    variables = {"_CONDOR_MASTER_ID": master_id, "_CONDOR_WORKER_CLASS": name}
    ad.update(Environment=environment_with(ad, variables), WantRemoteUpdates=True)
    ad.setdefault("JobBatchName", f"workers of {master_id}")
    return ad


def _class_named(master: ClassAd, name: str) -> ClassAd:
    classes = master.evaluate("WorkerClasses")
    classes = classes if isinstance(classes, ClassAd) else ClassAd()
    if isinstance(found := classes.get(name), ClassAd):
        return found
    if name == DEFAULT_CLASS and found is None:
        return ClassAd()
    known = ", ".join(dict.fromkeys((DEFAULT_CLASS, *classes)))
    raise InvalidJob(f"the job's worker_classes has no ad named {name[:80]!r}; its classes are {known}")
