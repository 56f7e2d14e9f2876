"""What an ad must be to enter the queue, and which of its attributes are the Scheduler's own. No I/O."""

import contextlib
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ads import PROTECTED, checked, checks_for, completed, is_whole
from gridcondor.common.parallel import MAX_NODES, NODE_MARK, PARALLEL_KEYS, is_parallel
from gridcondor.common.references import agree_on
from gridcondor.engines import StagedCluster
from gridcondor.languages.submit import unsupported_features
from gridcondor.machine import HOST
from gridcondor.messages.common import HoldCode, InvalidJob, JobStatus, ad_to_text
from gridcondor.messages.gram import STAGING
from gridcondor.spool import SUBMIT_FOLDER, Manifest
from gridcondor.transfer import TransferError, plan_inputs, submit_path

MAX_AD_CHARACTERS = 4 * 2**20

# Jobs that differ only in these find the same inputs in the spool.
_NOT_OF_INPUTS = frozenset({"procid", "args", "arguments", "env", "environment", "out", "err", "userlog"})
_SUBMITTED_ON_HOLD = {
    "JobStatus": JobStatus.HELD,
    "HoldReason": "submitted on hold at user's request",
    "HoldReasonCode": HoldCode.SUBMITTED_ON_HOLD,
}


def shared_part(jobs: Sequence[ClassAd]) -> ClassAd:
    common = ClassAd(jobs[0])
    for job in jobs[1:]:
        for name in common.difference(job):
            del common[name]
    return common


def cluster_ad(given: ClassAd, cluster_id: int, user: str, *, spooled: bool) -> ClassAd:
    ad = ClassAd({"FileSystemDomain": HOST, **({"Iwd": SUBMIT_FOLDER} if spooled else {})})
    ad.update(_unprotected(given))
    ad.update(MyType="Job", ClusterId=cluster_id, Owner=user.partition("@")[0], User=user)
    ad.update(JobStatus=JobStatus.IDLE, NumJobStarts=0, RemoteWallClockTime=0.0)
    if spooled:
        ad["Spooled"] = True
    return _within_limit(ad)


def job_ads(given: Iterable[Series], cluster: StagedCluster, inputs: Manifest) -> Iterator[ClassAd]:
    """As `job_ad` makes the cluster's next jobs. What is the same for many is done once."""
    start = len(cluster.jobs)
    for series in given:
        procs = range(start, start := start + len(series))
        first = job_ad(series.first, cluster, procs[0], inputs)
        if len(series) == 1:
            yield first
            continue
        own = {key: values for key, values in series.varying.items() if key not in PROTECTED}
        jobs = Series(first, len(series), own | {"procid": procs})
        passed = 0
        if _follow_the_first(series, jobs, cluster):
            checks = checks_for(jobs.keys)
            with contextlib.suppress(ValueError):  # The long way says what is wrong.
                for job in jobs:
                    for check in checks:
                        check(job)
                    yield job
                    passed += 1
        if passed < len(series):
            for proc, ad in zip(procs[passed:], series[passed:], strict=True):
                yield job_ad(ad, cluster, proc, inputs)


def _follow_the_first(given: Series, jobs: Series, cluster: StagedCluster) -> bool:
    """Whether `job_ad` would add to each job just what it added to the first."""
    bare = given.first.copy()
    bare.parent = cluster.common
    of_inputs = (key for key in map(str.lower, jobs.first) if key not in _NOT_OF_INPUTS)
    return (
        is_whole(bare)
        and agree_on(given, ["jobstatus"])
        and agree_on(jobs, [STAGING.lower(), *(of_inputs if cluster.spooled else ())])
        and max(map(len, jobs.texts())) <= MAX_AD_CHARACTERS
    )


def job_ad(given: ClassAd, cluster: StagedCluster, proc: int, inputs: Manifest) -> ClassAd:
    """`given` has only what is not in the cluster's ad."""
    job = _unprotected(given)
    job.parent, job["ProcId"] = cluster.common, proc
    if given.get_int("JobStatus", JobStatus.HELD if cluster.held else 0) == JobStatus.HELD:
        job.update(_SUBMITTED_ON_HOLD)
        if job.get_bool(STAGING):
            job["HoldReason"] = "waiting for its ManagedJob to stage its files in and release it"
    try:
        job = completed(job)
        if cluster.spooled:
            _place_in_spool(job, inputs)
        elif "Iwd" not in job:
            raise InvalidJob("the ad needs Iwd, the folder that its paths start from, unless it is spooled")
        own = _within_limit(job.own())
        checked(job, own if proc else None)
    except InvalidJob as fault:
        raise InvalidJob(f"job {proc}: {fault}") from None
    return job


def may_be_parallel(cluster: StagedCluster, given: Iterable[Series]) -> bool:
    assert cluster.common is not None
    return is_parallel(cluster.common) or any(key in one.first for one in given for key in PARALLEL_KEYS)


def check_gang(earlier: Sequence[ClassAd], added: Sequence[ClassAd]) -> None:
    """For the embedded engine."""
    if any(map(is_parallel, added)):
        counts = [job.get_int("MaxHosts") for job in filter(is_parallel, (*earlier, *added))]
        if min(counts) < 1 or sum(counts) > MAX_NODES:
            raise InvalidJob(
                f"machine_count, or MaxHosts, must be from 1 to {MAX_NODES:,}. That is for the whole cluster,"
                " whose jobs all run together"
            )


def _unprotected(ad: ClassAd) -> ClassAd:
    kept = ClassAd(ad)
    for key in PROTECTED.intersection(map(str.lower, kept)):
        del kept[key]
    return kept


def _within_limit(ad: ClassAd) -> ClassAd:
    if len(ad_to_text(ad)) > MAX_AD_CHARACTERS:
        raise InvalidJob(f"the ad is past the limit of {MAX_AD_CHARACTERS:,} characters")
    return ad


def _place_in_spool(job: ClassAd, inputs: Manifest) -> None:
    if job.get_str("ShouldTransferFiles").upper() == "NO":
        raise InvalidJob("a spooled job has no folder here to run in, so should_transfer_files cannot be NO")
    if NODE_MARK in job.get_str("Iwd"):
        raise InvalidJob("a spooled job has one folder, so its initialdir cannot depend on $(Node)")
    program, moves = job.get_str("Cmd"), job.get_bool("TransferExecutable", True)
    if not (folder := job.get_str("Iwd", "/")).startswith("/"):
        job["Iwd"] = posixpath.join(SUBMIT_FOLDER, folder)
        if moves and program:  # As in a submit file, initialdir does not apply to the program.
            job["Cmd"] = posixpath.join(SUBMIT_FOLDER, program)
    tree = inputs.seen_by(job)
    if moves and program.startswith("/") and "$$(" not in program and NODE_MARK not in program:
        try:
            tree.describe(submit_path(job, program))
        except OSError:
            job["TransferExecutable"] = False  # Not sent, so it is one that the slot's machine has.
    named = (job.get_str(name) for name in ("Cmd", "Iwd", "In", "TransferInput"))
    if (
        program
        and not any("$$(" in text or NODE_MARK in text for text in named)
        and not unsupported_features(job)
    ):
        try:
            plan_inputs(job, tree)
        except TransferError as error:
            raise InvalidJob(error.message) from None


def check_edit(changes: ClassAd) -> None:
    if not changes:
        raise InvalidJob("give at least one attribute to set")
    if protected := [
        name for name in changes if name.lower() in PROTECTED or name.lower() == HOSTED_BY.lower()
    ]:
        raise InvalidJob(f"{protected[0]} is set by the scheduler, and cannot be edited")


def check_edited(job: ClassAd, changes: ClassAd) -> None:
    edited = job.copy()
    edited.update(changes)
    _within_limit(checked(edited, changes).own())
