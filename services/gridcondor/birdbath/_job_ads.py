"""Templates, and the ad that the Scheduler is given for the one that a client sent. No I/O."""

import posixpath
import time
from collections.abc import Collection, Iterator

from gridcondor.birdbath._ads import read_value
from gridcondor.classad import ClassAd, parse_expr
from gridcondor.common.job_ads import checked, completed
from gridcondor.common.job_ids import JobId
from gridcondor.languages.submit import file_list
from gridcondor.messages.birdbath import CreateJobTemplate
from gridcondor.messages.common import InvalidJob, JobStatus
from gridcondor.transfer import standard_stream

_UNIVERSES = {"VANILLA": 5, "SCHEDULER": 7, "GRID": 9, "JAVA": 10, "PARALLEL": 11, "LOCAL": 12, "VM": 13}
_SUCCESSORS = {"STANDARD": "VANILLA", "MPI": "PARALLEL"}
# A finished job is kept in view here and not by the engine, which must see it leave its queue.
_LEAVE, _STORED_LEAVE = "LeaveJobInQueue", "BirdBathLeaveJobInQueue"


def template(request: CreateJobTemplate, caller_name: str) -> ClassAd:
    if successor := _SUCCESSORS.get(universe := request.type.name):
        raise InvalidJob(f"the {universe} universe no longer exists; use {successor}")
    ad = ClassAd(
        {
            "ClusterId": request.cluster_id,
            "ProcId": request.job_id,
            "Owner": request.owner or caller_name.partition("@")[0],
            "QDate": int(time.time()),
            "JobStatus": JobStatus.IDLE,
            "JobUniverse": _UNIVERSES[universe],
            "Cmd": request.cmd or "",
            "Arguments": request.args or "",
            "Requirements": read_value((request.requirements or "").strip() or "true", "requirements"),
            "ShouldTransferFiles": "YES",
            "WhenToTransferOutput": "ON_EXIT",
            "FilesRetrieved": False,
            _LEAVE: parse_expr("FilesRetrieved =?= false"),
        }
    )
    ad = checked(completed(ad), ("Arguments",))
    # These follow from the null streams, and would silence the files that clients go on to name.
    for name in ("TransferIn", "TransferOut", "TransferErr"):
        ad.pop(name, None)
    # Some toolkits read an empty value as none, and then refuse to send the ad back.
    return ClassAd({name: value for name, value in ad.items() if value != ""})


def required_files(ad: ClassAd) -> list[str]:
    paths = file_list(checked(ad, ("TransferInput",)).get_str("TransferInput"))
    if ad.get_bool("TransferIn", True):
        paths.append(standard_stream(ad, "In") or "")
    if ad.get_bool("TransferExecutable", True):
        paths.append(ad.get_str("Cmd"))
    return [path for path in dict.fromkeys(paths) if path and "://" not in path]


def is_spooled(ad: ClassAd, declared: Collection[str]) -> bool:
    return bool(declared) or "Iwd" not in ad or ad.get_bool("Spooled")


def missing_files(ad: ClassAd, declared: Collection[str]) -> list[str]:
    """A program with an absolute path need not be sent, and only a match settles a `$$()` macro."""
    program = ad.get_str("Cmd")
    return [
        path
        for path in (required_files(ad) if is_spooled(ad, declared) else ())
        if posixpath.basename(path) not in declared
        and "$$(" not in path
        and not (path == program and path.startswith("/"))
    ]


def overridden(ad: ClassAd, declared: Collection[str], caller_name: str) -> Iterator[str]:
    """What to tell a client of the parts of its ad that will not count."""
    if ad.get_str("Owner", caller_name) not in (caller_name, caller_name.partition("@")[0]):
        yield f"Owner has no effect: the job belongs to {caller_name}"
    if declared and "Iwd" in ad:
        yield "Iwd has no effect: a job with declared files runs from the spool"
    if is_spooled(ad, declared) and ad.get_str("ShouldTransferFiles").upper() == "NO":
        yield "ShouldTransferFiles has no effect: the job runs from the spool"


def spool_folder(job_id: JobId) -> str:
    """The Scheduler keeps files by cluster, so a folder for each job keeps like names apart."""
    return f"/birdbath-spool/{job_id}"


def for_scheduler(job_id: JobId, sent: ClassAd, declared: Collection[str]) -> ClassAd:
    ad = sent.copy()
    ad[_STORED_LEAVE] = ad.pop(_LEAVE, True)
    for name in ("StageInStart", "StageInFinish"):  # The original's templates had them for its own spool.
        ad.pop(name, None)
    if not is_spooled(ad, declared):
        return ad

    def placed(path: str) -> str:
        return name if (name := posixpath.basename(path)) in declared else path

    ad.update(Iwd=spool_folder(job_id), ShouldTransferFiles="YES")
    ad.update({name: placed(ad.get_str(name)) for name in ("Cmd", "In") if name in ad})
    if inputs := file_list(ad.get_str("TransferInput")) or declared:
        ad["TransferInput"] = ",".join(map(placed, inputs))
    return ad


def placeholder(job_id: JobId, *, spooled: bool) -> ClassAd:
    """Takes up the id of a job that was dropped before the commit, so that later jobs keep theirs."""
    ad = ClassAd({"Cmd": "/bin/false", "TransferExecutable": False, "JobStatus": JobStatus.HELD})
    ad["Iwd"] = spool_folder(job_id) if spooled else "/"
    return ad


def for_client(ad: ClassAd) -> ClassAd:
    if _STORED_LEAVE in ad:
        ad[_LEAVE] = ad.pop(_STORED_LEAVE)
    return ad


def wants_to_stay(finished: ClassAd) -> bool:
    return ClassAd({"ServerTime": int(time.time())}, parent=finished).get_bool(_LEAVE)
