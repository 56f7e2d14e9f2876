"""What is said to a Scheduler, wherever it is, about the jobs that it has been sent.

An attempt's id is its submission id, which the other Scheduler remembers for good. So a submission that may
have got through is simply made again.
"""

import asyncio
import contextlib
import hashlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gridcondor.classad import ClassAd, unparse
from gridcondor.condor_c._ads import ATTEMPT, FOLLOWED, forwarded, outcome_of, status_of, unheard
from gridcondor.condor_c._files import as_sent, travels_with_files
from gridcondor.jobmanagers import (
    GridJob,
    JobManager,
    Refused,
    Resource,
    State,
    Status,
    Unreachable,
)
from gridcondor.jobmanagers.remote import Remote
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdFormat, Chunk, FileInfo, HoldCode, JobStatus, ReadFile, job_id_of
from gridcondor.messages.execution import Outcome, Tail
from gridcondor.transfer import verified
from gridcontainer.soap import Fault, Request, Unavailable

T = TypeVar("T")

_SURVEY_SECONDS = 30  # Usage, and why a job waits, make no events.
_PAGE = 5000
_INLINE_BYTES = 4 * 2**20  # Of one job's small inputs. The rest are uploaded apart.


@dataclass
class _View:
    """What one caller knows of its jobs there."""

    after: int | None = None  # The last event that has been seen. None: ask about every job.
    current: set[str] = field(default_factory=set)  # The ids of which no event has come since they were read.
    surveyed: float = 0


class SchedulerManager(JobManager, ABC):
    where: str
    _service = "Scheduler"

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self._views: dict[object, _View] = defaultdict(_View)
        self._ended: dict[str, ClassAd | None] = {}  # By attempt.

    @abstractmethod
    async def _remote(self, job: GridJob) -> Remote: ...

    def _caller(self, job: GridJob) -> object:
        return None

    @abstractmethod
    async def _credential(self, job: GridJob) -> str | None:
        """The handle that the job's delegated credential has there."""

    def _takes_files(self, job: GridJob) -> bool:
        return travels_with_files(job.ad)

    async def _call(self, job: GridJob, request: Request[T]) -> T:
        return await (await self._remote(job)).call(self._service, request)

    # Submitting

    async def submit(self, job: GridJob) -> str:
        if (sent := job.notes.get("sent")) and (known := await self._submitted_before(job)):
            return known
        ad = forwarded(job.ad, job.attempt, self.resource.scheduler)
        files: tuple[FileInfo, ...] = ()
        if self._takes_files(job):
            ad, files = as_sent(ad, await self._upload(job))
        if credential := await self._credential(job):
            ad["DelegatedCredential"] = credential
        await job.note(sent=True, files=self._takes_files(job))
        try:
            submitted = await self._call(job, messages.Submit(None, (Ad(text=ad),), files, job.attempt))
        except Unavailable:
            raise
        except (Fault, Refused) as refusal:
            await job.note(sent=bool(sent))
            if isinstance(refusal, Refused):
                raise
            raise Refused(f"{self.where} refuses the job: {refusal}") from None
        return submitted.job_ids[0]

    async def _submitted_before(self, job: GridJob) -> str | None:
        """Asked first, since the job's inputs may have changed or gone since."""
        transaction = await self._call(job, messages.BeginTransaction(submission_id=job.attempt))
        if not transaction.committed:
            await self._call(job, messages.AbortTransaction(transaction.transaction_id))
            return None
        return (await self._call(job, messages.CommitTransaction(transaction.transaction_id))).job_ids[0]

    async def _upload(self, job: GridJob) -> list[FileInfo]:
        """The other side keeps content by its checksum, so what many jobs share is sent once."""
        files, room = [], _INLINE_BYTES
        for file in await job.inputs():
            if not file.directory and (file.data is None or (room := room - len(file.data)) < 0):
                file = replace(file, sha256=file.sha256 or await _checksum(job, file), data=None)
            files.append(file)
        apart = {file.sha256: file for file in files if file.sha256 and file.data is None}
        for upload in (await self._call(job, messages.CheckUploads(tuple(apart)))).uploads:
            while not upload.complete:
                name, offset = apart[upload.sha256].name, upload.received
                chunk = await job.read_input(ReadFile(name, offset))
                piece = messages.UploadChunk(upload.sha256, chunk.size, offset, verified(chunk))
                upload = await self._call(job, piece)
                if upload.received == offset and not upload.complete:
                    raise Refused(f"the input {name} shrank while it was being sent", HoldCode.TRANSFER_INPUT)
        return files

    # Following

    def _by_caller(self, jobs: Sequence[GridJob]) -> dict[object, list[GridJob]]:
        groups: dict[object, list[GridJob]] = defaultdict(list)
        for job in jobs:
            groups[self._caller(job)].append(job)
        return groups

    async def poll(self, jobs: Sequence[GridJob]) -> Mapping[str, Status]:
        """One credential that has stopped working must not hide the jobs of another."""
        statuses: dict[str, Status] = {}
        groups, failures = self._by_caller(jobs), []
        for caller, some in groups.items():
            try:
                statuses |= await self._poll(self._views[caller], some)
            except (Fault, Refused, Unreachable) as error:
                del self._views[caller]
                failures.append(error)
                statuses |= unheard(some, error)
        if failures and len(failures) == len(groups):
            raise failures[0]
        return statuses

    async def _poll(self, view: _View, jobs: list[GridJob]) -> dict[str, Status]:
        if view.after is None or time.monotonic() - view.surveyed > _SURVEY_SECONDS:
            view.current, view.surveyed = set(), time.monotonic()
        statuses, stale = {}, [job for job in jobs if job.id not in view.current]
        for some in (stale[start : start + _PAGE] for start in range(0, len(stale), _PAGE)):
            ids = tuple(job.id or "" for job in some)
            found, sequence = await self._ads(some[0], messages.QueryJobs(ids))
            view.after = sequence if view.after is None else view.after
            # In this order, a job that ends meanwhile is seen twice and not missed.
            if left := tuple(job.id or "" for job in some if job.attempt not in found):
                found |= (await self._ads(some[0], messages.QueryHistory(left)))[0]
            for job in some:
                statuses[job.attempt] = status = status_of(found.get(job.attempt))
                if status.state is State.ENDED:
                    self._ended[job.attempt] = found.get(job.attempt)
                else:
                    view.current.add(job.id or "")
        return statuses

    async def _ads(
        self, job: GridJob, query: messages.QueryJobs | messages.QueryHistory
    ) -> tuple[dict[str, ClassAd], int]:
        """By attempt, with the event after which they may have changed."""
        query = replace(query, projections=FOLLOWED, format=AdFormat.JSON, limit=_PAGE)
        page = first = await self._call(job, query)
        ads = page.parsed()
        while page.next:
            ads += (page := await self._call(job, replace(query, cursor=page.next))).parsed()
        return {ad.get_str(ATTEMPT): ad for ad in ads}, first.sequence or 0

    async def wait(self, jobs: Sequence[GridJob], seconds: float) -> None:
        groups = self._by_caller(jobs)
        waits = [asyncio.create_task(self._hear(caller, some, seconds)) for caller, some in groups.items()]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    async def _hear(self, caller: object, jobs: list[GridJob], seconds: float) -> None:
        view = self._views[caller]
        if view.after is not None:
            with contextlib.suppress(Fault, Refused, Unreachable):  # The next poll says what is wrong.
                ids = tuple(job.id or "" for job in jobs)
                answer = await self._call(
                    jobs[0], messages.GetEvents(view.after, _SURVEY_SECONDS, ids, brief=True)
                )
                view.after = None if any(event.type == "Gap" for event in answer.events) else answer.sequence
                view.current -= {event.job_id for event in answer.events}
                return
        view.after = None
        await asyncio.sleep(seconds)

    async def tail(self, job: GridJob, request: Tail) -> Chunk:
        tail = messages.TailJob(job.id or "", request.stream, request.offset, request.length, request.wait)
        return await self._call(job, tail)

    # Ending

    async def collect(self, job: GridJob) -> Outcome:
        remote = self._ended[job.attempt]
        outcome = outcome_of(remote, self.where)
        if remote is None or not job.notes.get("files"):
            return outcome
        return replace(
            outcome, outputs=(await self._call(job, messages.ListJobFiles(job_id_of(remote)))).files
        )

    async def read_output(self, job: GridJob, request: ReadFile) -> Chunk:
        return await self._call(
            job, messages.ReadJobFile(job.id or "", request.name, request.offset, request.length)
        )

    async def cancel(self, job: GridJob) -> None:
        if job.id is None and not job.notes.get("sent"):
            return
        job_id = job.id or await self._take_the_submission_id(job)
        ours = f"{ATTEMPT} =?= {unparse(job.attempt)}"
        await self._call(job, messages.RemoveJobs((job_id,), ours, "the queue that sent it has given it up"))
        while True:  # It stays in the queue until its processes have gone.
            queued, sequence = await self._ads(job, messages.QueryJobs((job_id,), ours))
            if not queued:
                return
            await self._call(job, messages.GetEvents(sequence, _SURVEY_SECONDS, (job_id,), brief=True))

    async def _take_the_submission_id(self, job: GridJob) -> str:
        """A submission may still be on its way. Either it has the id, or this held job gets it for good."""
        stand_in = Ad(text=ClassAd({"Cmd": "/bin/true", ATTEMPT: job.attempt}))
        return (
            await self._call(job, messages.Submit(None, (stand_in,), (), job.attempt, hold=True))
        ).job_ids[0]

    async def forget(self, job: GridJob) -> None:
        """One that was held there is still in that queue."""
        remote = self._ended.get(job.attempt)
        if job.id and (remote is None or remote.get("JobStatus") == JobStatus.HELD):
            await self.cancel(job)
        self._ended.pop(job.attempt, None)


async def _checksum(job: GridJob, file: FileInfo) -> str:
    digest, offset = hashlib.sha256(file.data or b""), 0
    while file.data is None and (data := verified(await job.read_input(ReadFile(file.name, offset)))):
        digest.update(data)
        offset += len(data)
    return digest.hexdigest()
