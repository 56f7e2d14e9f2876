"""The job manager `gt4 URL [MANAGER]`: each attempt is a ManagedJob of another container's factory.

The attempt's id is the submission id, so a repeated submit finds the ManagedJob that the first one made.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from gridcondor.classad import ClassAd
from gridcondor.gram._rsl_writing import rsl_for, takes_files
from gridcondor.jobmanagers import GridJob, JobManager, Offer, Refused, Resource, Setup, State, Status
from gridcondor.jobmanagers.remote import OnwardCredentials, Remotes, container_url, site_credentials
from gridcondor.messages import gram
from gridcondor.messages.common import Chunk, FileInfo, InvalidJob, ReadFile, UnknownFile
from gridcondor.messages.execution import Ending, Outcome, Stream, Tail
from gridcondor.messages.gram import GramState
from gridcondor.messages.scheduler import CheckUploads, ListJobFiles, QueryHistory, ReadJobFile, UploadChunk
from gridcondor.transfer import verified
from gridcontainer.hosting import split_handle
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault, Request, Unavailable

T = TypeVar("T")

_WAIT_SECONDS = 50
_TAIL_BYTES = 65_536
_STATES = {
    **dict.fromkeys((GramState.ACTIVE, GramState.STAGE_OUT), State.RUNNING),
    GramState.SUSPENDED: State.SUSPENDED,
    **dict.fromkeys((GramState.DONE, GramState.FAILED), State.ENDED),
}
_RESULT = (
    *("ExitBySignal", "ExitCode", "ExitSignal", "RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu"),
    *("ResidentSetSize", "MemoryUsage"),
)
# It takes an attempt's submission id and runs nothing, so that a submit still on its way cannot.
_FENCE = "&(executable=/bin/true)(hold_state=StageIn)"


class Gt4(JobManager):
    options = ("credentials",)

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        site_credentials(setup.options)
        return ()

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        if not 1 <= len(resource.words) <= 2:
            raise Refused("grid_resource must be `gt4 URL`, or `gt4 URL MANAGER`")
        url, *manager = resource.words
        self._manager = manager[0].lower() if manager else None
        self._remotes = Remotes(resource, container_url(url)[0])
        self._credentials = OnwardCredentials(self._remotes)
        self._versions: dict[str, int] = {}  # By attempt.

    async def _call(self, job: GridJob, service: str, request: Request[T]) -> T:
        return await (await self._remotes.for_job(job)).call(service, request)

    async def submit(self, job: GridJob) -> str:
        inputs = await job.inputs() if takes_files(job.ad) else ()
        try:
            text = rsl_for(job.ad, inputs, self._manager)
        except ValueError as error:
            raise Refused(str(error)) from None
        files = tuple([await self._upload(job, file) for file in inputs])
        credential = await self._credentials.delegate(job)
        request = gram.CreateManagedJob(
            text, "RSL", files=files, credential=credential, submission_id=job.attempt
        )
        sent = job.notes.get("sent")
        await job.note(sent=True)
        try:
            created = await self._call(job, gram.FACTORY, request)
        except Refused:  # Its credential or certificate was, so this request made nothing.
            await job.note(sent=bool(sent))
            raise
        except InvalidJob as refusal:
            await job.note(sent=False)
            raise Refused(f"{self._remotes.url} refuses the job: {refusal}") from None
        await job.note(handle=created.handle, jobs=created.job_ids[:1])
        return f"{self._remotes.url}/services/{_path(job)}"

    async def _upload(self, job: GridJob, file: FileInfo) -> FileInfo:
        if file.directory or file.data is not None:
            return file
        file = await _with_checksum(file, job.read_input)
        (upload,) = (await self._call(job, "Scheduler", CheckUploads((file.sha256 or "",)))).uploads
        while not upload.complete:
            chunk = await job.read_input(ReadFile(file.name, upload.received))
            if chunk.size != file.size:
                raise Refused(f"the input {file.name} changed while it was being sent")
            sending = UploadChunk(upload.sha256, chunk.size, chunk.offset, verified(chunk))
            upload = await self._call(job, "Scheduler", sending)
        return file

    async def reattach(self, job: GridJob) -> None:
        self._credentials.recall(job)

    async def refresh(self, job: GridJob) -> None:
        await self._credentials.delegate(job)

    def _by_caller(self, jobs: Sequence[GridJob]) -> list[list[GridJob]]:
        groups: dict[object, list[GridJob]] = {}
        for job in jobs:
            groups.setdefault(self._remotes.origin(job), []).append(job)
        size = gram.MAX_HANDLES
        return [
            group[start : start + size] for group in groups.values() for start in range(0, len(group), size)
        ]

    async def _survey(self, jobs: Sequence[GridJob], wait: float) -> dict[str, gram.SurveyedJob]:
        after = sum(self._versions.get(job.attempt, 0) for job in jobs)
        request = gram.SurveyManagedJobs(tuple(job.notes["handle"] for job in jobs), after, wait)
        return {one.handle: one for one in (await self._call(jobs[0], gram.FACTORY, request)).jobs}

    async def poll(self, jobs: Sequence[GridJob]) -> Mapping[str, Status]:
        statuses, problem = {}, None
        for group in self._by_caller(jobs):
            try:
                found = await self._survey(group, 0)
            except Refused as refusal:  # One caller's credential must not hide the others' news.
                problem = refusal
                continue
            for job in group:
                one = found.get(job.notes["handle"])
                self._versions[job.attempt] = one.version if one else 0
                statuses[job.attempt] = _status(one, job.status)
        if problem and not statuses:
            raise problem
        return statuses

    async def wait(self, jobs: Sequence[GridJob], seconds: float) -> None:
        async def news_of(group: list[GridJob]) -> None:
            try:
                await self._survey(group, _WAIT_SECONDS)
            except (Fault, Refused):
                await asyncio.sleep(seconds)

        tasks = [asyncio.ensure_future(news_of(group)) for group in self._by_caller(jobs)]
        try:
            await (
                asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED) if tasks else asyncio.sleep(seconds)
            )
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def collect(self, job: GridJob) -> Outcome:
        try:
            status = (await self._call(job, _path(job), gram.QueryManagedJob())).status
            outputs = await self._outputs(job)
        except ogsi.NoReferencesAvailable:
            return Outcome(
                Ending.FAILED, f"its ManagedJob at {self._remotes.url} is gone, and how it ended is not known"
            )
        if status.state is GramState.FAILED:
            return Outcome(
                Ending.FAILED, f"it failed at {self._remotes.url}: {status.fault}", outputs=outputs
            )
        return Outcome(Ending.EXITED, update=await self._result(job, status.exit_code or 0), outputs=outputs)

    async def _result(self, job: GridJob, exit_code: int) -> ClassAd:
        """The other side's history can tell a signal from an exit code, and has the usage."""
        try:
            asked = QueryHistory(tuple(job.notes["jobs"]), projections=_RESULT)
            ads = (await self._call(job, "Scheduler", asked)).parsed() if asked.job_ids else []
        except Unavailable:
            raise
        except Fault:
            ads = []
        known = {
            name: value for ad in ads for name in _RESULT if isinstance(value := ad.get(name), int | float)
        }
        return ClassAd(known if "ExitBySignal" in known else {"ExitBySignal": False, "ExitCode": exit_code})

    async def _outputs(self, job: GridJob) -> tuple[FileInfo, ...]:
        files = (await self._call(job, _path(job), ListJobFiles("0"))).files
        if outside := [one.name for one in files if one.name.startswith("/") or ".." in one.name.split("/")]:
            raise Refused(
                f"{self._remotes.url} offers the output {outside[0]}, which is outside the job's folder"
            )
        if not job.ad.get_bool("Spooled"):
            return files
        return tuple([await _with_checksum(one, lambda asked: self.read_output(job, asked)) for one in files])

    async def read_output(self, job: GridJob, request: ReadFile) -> Chunk:
        return await self._call(
            job, _path(job), ReadJobFile("0", request.name, request.offset, request.length)
        )

    async def tail(self, job: GridJob, request: Tail) -> Chunk:
        (part,) = (await self._call(job, _path(job), gram.QueryManagedJob())).parts
        if not (handle := part.stderr if request.stream is Stream.STDERR else part.stdout):
            raise UnknownFile("the job does not keep that stream")
        length = _TAIL_BYTES if request.length is None else request.length
        return (
            await self._call(
                job, split_handle(handle)[1], gram.ReadStream(request.offset, length, request.wait)
            )
        ).chunk

    async def cancel(self, job: GridJob) -> None:
        with self._remotes.insisting(job):
            if job.notes.get("sent") and "handle" not in job.notes:
                with contextlib.suppress(InvalidJob):  # The id has been used, by one that is gone.
                    fence = gram.CreateManagedJob(_FENCE, submission_id=job.attempt)
                    await job.note(handle=(await self._call(job, gram.FACTORY, fence)).handle)
            await self._destroy(job)

    async def forget(self, job: GridJob) -> None:
        self._versions.pop(job.attempt, None)
        await self._destroy(job)
        await self._credentials.release(job)

    async def _destroy(self, job: GridJob) -> None:
        if "handle" in job.notes:
            with contextlib.suppress(ogsi.NoReferencesAvailable):
                await self._call(job, _path(job), ogsi.Destroy())


def _path(job: GridJob) -> str:
    return split_handle(job.notes["handle"])[1]


def _status(found: gram.SurveyedJob | None, before: Status | None) -> Status:
    if found is None:
        return Status(State.ENDED, "Destroyed")
    if found.state is GramState.CLEAN_UP:  # It is on the way to either end, whether or not it ran.
        return Status(before.state if before else State.PENDING, found.state.value)
    return Status(_STATES.get(found.state, State.PENDING), found.state.value, found.detail or "")


async def _with_checksum(file: FileInfo, read: Callable[[ReadFile], Awaitable[Chunk]]) -> FileInfo:
    if file.sha256:
        return file
    digest, offset = hashlib.sha256(), 0
    while data := verified(await read(ReadFile(file.name, offset))):
        digest.update(data)
        offset += len(data)
    return replace(file, size=offset, sha256=digest.hexdigest())
