"""What an open transaction has been asked to do. Nobody else sees any of it before the commit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from gridcondor.birdbath._files import DeclaredFile
from gridcondor.birdbath._job_ads import for_client, for_scheduler
from gridcondor.birdbath._status import AlreadyExists, UnknownCluster
from gridcondor.classad import ClassAd
from gridcondor.common.job_ads import checked, completed
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import user_named
from gridcondor.messages.birdbath import DeclareFile
from gridcondor.messages.common import JobStatus, UnknownFile, UnknownJob, WrongState, ad_to_text
from gridcondor.messages.scheduler import MAX_REASON_CHARACTERS
from gridcontainer.soap import LimitExceeded

LIMITS = {"jobs": 100_000, "files": 100_000, "steered jobs": 100_000, "characters of ads and reasons": 2**27}


class Verb(StrEnum):
    HOLD = "hold"
    RELEASE = "release"
    REMOVE = "remove"
    CLOSE = "close"


class Step(NamedTuple):
    verb: Verb
    job_ids: list[str]
    reason: str | None = None


@dataclass
class NewJob:
    id: JobId
    ad: ClassAd | None = None  # As it was submitted.
    files: dict[str, DeclaredFile] = field(default_factory=dict)
    removed: bool = False
    closed: bool = False

    @property
    def live_ad(self) -> ClassAd | None:
        """None if the job is not to run."""
        return None if self.removed else self.ad

    def file(self, name: str) -> DeclaredFile:
        if name not in self.files:
            raise UnknownFile(f"no file {name[:300]} has been declared for job {self.id}")
        return self.files[name]


@dataclass
class Draft:
    owner: str
    folder: Path  # Of its declared files.
    clusters: dict[int, list[NewJob]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)  # For jobs that are queued already.
    steps_by_job: dict[JobId, list[Step]] = field(default_factory=dict)
    sealed: bool = False  # Some of it is with the Scheduler, which takes nothing back.
    declared_bytes: int = 0
    _spent: Counter[str] = field(default_factory=Counter)

    def check_unsealed(self) -> None:
        if self.sealed:
            raise WrongState("the transaction's commit has begun; commit it again, or abort it")

    def _spend(self, what: str, amount: int = 1) -> None:
        if self._spent[what] + amount > LIMITS[what]:
            raise LimitExceeded(f"the transaction is at its limit of {LIMITS[what]:,} {what}")
        self._spent[what] += amount

    def add_job(self, cluster: int) -> NewJob:
        if (jobs := self.clusters.get(cluster)) is None:
            raise UnknownCluster(f"cluster {cluster} is not one that newCluster gave this transaction")
        self._spend("jobs")
        jobs.append(NewJob(JobId(cluster, len(jobs))))
        return jobs[-1]

    def job(self, job_id: JobId) -> NewJob:
        jobs = self.clusters.get(job_id.cluster, [])
        if not 0 <= job_id.proc < len(jobs) or jobs[job_id.proc].removed:
            raise UnknownJob(f"job {job_id} is not one that newJob gave this transaction, or it was removed")
        return jobs[job_id.proc]

    def submit(self, job: NewJob, ad: ClassAd) -> None:
        checked(completed(ad))
        self._spend("characters of ads and reasons", len(ad_to_text(ad)))
        job.ad = ad

    def declare(self, job: NewJob, request: DeclareFile) -> None:
        if request.name in job.files:
            raise AlreadyExists(f"the file {request.name} has been declared for job {job.id} already")
        self._spend("files")
        file = DeclaredFile(request, self.folder)
        job.files[file.name] = file
        self.declared_bytes += file.size

    def steer(self, job: NewJob, verb: Verb) -> None:
        self.check_unsealed()
        if verb is Verb.REMOVE or job.ad is None:
            job.removed = True
        elif verb is Verb.CLOSE:
            job.closed = job.ad["FilesRetrieved"] = True
        else:
            job.ad["JobStatus"] = JobStatus.HELD if verb is Verb.HOLD else JobStatus.IDLE

    def add_step(self, step: Step) -> None:
        self.check_unsealed()
        if len(step.reason or "") > MAX_REASON_CHARACTERS:
            raise LimitExceeded(f"the reason is past the limit of {MAX_REASON_CHARACTERS:,} characters")
        self._spend("characters of ads and reasons", len(step.reason or ""))
        self._spend("steered jobs", len(step.job_ids))
        self.steps.append(step)
        for job_id in step.job_ids:
            self.steps_by_job.setdefault(JobId.parse(job_id), []).append(step)

    def submitted(self) -> Iterator[NewJob]:
        return (job for jobs in self.clusters.values() for job in jobs if job.live_ad)

    def preview(self, job: NewJob) -> ClassAd:
        """Its ad, much as it will be in the queue."""
        if job.ad is None:
            raise UnknownJob(f"job {job.id} has not been submitted")
        ad, user = for_client(completed(for_scheduler(job.id, job.ad, job.files))), user_named(self.owner)
        held = ad.get_int("JobStatus") == JobStatus.HELD
        ad.update(MyType="Job", ClusterId=job.id.cluster, ProcId=job.id.proc, User=user)
        ad.update(Owner=user.partition("@")[0], JobStatus=JobStatus.HELD if held else JobStatus.IDLE)
        return ad
