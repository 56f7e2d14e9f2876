"""A job's standard output or error, from wherever it is just now."""

from gridcondor.classad import ClassAd
from gridcondor.client.jobs import status_of
from gridcondor.client.streams import saved_name
from gridcondor.messages.common import AdFormat, Chunk, JobStatus, NotSupported, UnknownJob, WrongState
from gridcondor.messages.execution import Tail
from gridcondor.messages.scheduler import QueryHistory, QueryJobs, ReadJobFile, TailJob
from gridcondor.messages.view import ReadOutput
from gridcondor.messages.workflows import DAG_LOG
from gridcondor.view._asking import port_for
from gridcontainer.hosting import Container, Port
from gridcontainer.security import Caller

_LAST_BYTES = 65_536
_MOST_BYTES = 2**20


async def read_output(container: Container, caller: Caller, request: ReadOutput) -> Chunk:
    scheduler = port_for(container, caller, request.scheduler)
    job = await _find(scheduler, request.job_id)
    name, status = saved_name(job, request.stream), status_of(job)
    if status not in (JobStatus.RUNNING, JobStatus.COMPLETED) and not job.get_int("NumJobStarts"):
        raise WrongState(f"job {request.job_id} has not started")

    async def read(offset: int | None, length: int, wait: float | None = None) -> Chunk:
        if status is not JobStatus.RUNNING or DAG_LOG in job:
            return await scheduler.call(ReadJobFile(request.job_id, name, offset or 0, length))
        try:
            return await scheduler.call(TailJob(request.job_id, request.stream, offset, length, wait))
        except NotSupported:
            if not (shadow := job.get_str("ShadowHandle")).startswith("gsh:"):
                raise
        return await port_for(container, caller, shadow).call(Tail(request.stream, offset, length, wait))

    if request.offset is None:
        return await read(max((await read(None, 0)).size - _LAST_BYTES, 0), _MOST_BYTES)
    return await read(request.offset, _MOST_BYTES, request.wait)


async def _find(scheduler: Port, job_id: str) -> ClassAd:
    for query in QueryJobs, QueryHistory:
        if jobs := (await scheduler.call(query((job_id,), format=AdFormat.JSON, limit=1))).parsed():
            return jobs[0]
    raise UnknownJob(f"there is no job {job_id} in the queue or the history")
