"""A job's standard output and error, as saved when it ended."""

from gridcondor.classad import ClassAd
from gridcondor.client.pool import Pool
from gridcondor.messages.common import Chunk, FileInfo, UnknownFile, job_id_of
from gridcondor.messages.execution import Stream
from gridcondor.messages.scheduler import ReadJobFile
from gridcondor.messages.workflows import DAG_LOG


def saved_name(job: ClassAd, stream: Stream) -> str:
    from gridcondor.transfer import STDERR, STDOUT, TransferError, destinations, standard_stream

    attribute, command, name = (
        ("Out", "output", STDOUT) if stream is Stream.STDOUT else ("Err", "error", STDERR)
    )
    if DAG_LOG in job:
        job = ClassAd({attribute: job[DAG_LOG]}, parent=job)
    if standard_stream(job, attribute) is None:
        raise UnknownFile(f"job {job_id_of(job)} keeps no {stream.value}; `{command} = FILE` would keep it")
    # The name as it became once its $$() macros were filled in.
    matched = ClassAd({attribute: job.get_str(f"MATCH_EXP_{attribute}", job.get_str(attribute))}, parent=job)
    try:
        return destinations(matched, [FileInfo(name)])[name]
    except TransferError as error:
        raise UnknownFile(str(error)) from None


def read_saved(pool: Pool, job: ClassAd, stream: Stream, offset: int | None, last: int) -> Chunk:
    """A chunk from `offset` or, without one, from `last` bytes before the end."""
    job_id, name = job_id_of(job), saved_name(job, stream)
    if offset is None:
        offset = max(0, pool.call(ReadJobFile(job_id, name, length=0)).size - last)
    return pool.call(ReadJobFile(job_id, name, offset))
