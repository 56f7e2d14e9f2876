"""A running job's standard output and error, from wherever they are being written."""

from gridcondor.bindings import peek
from gridcondor.classad import ClassAd
from gridcondor.client.streams import saved_name
from gridcondor.messages.common import CHUNK_BYTES, Chunk, NotSupported, UnknownFile, WrongState, job_id_of
from gridcondor.messages.execution import Stream
from gridcondor.messages.scheduler import ReadJobFile
from gridcondor.shadow.htcondor._attempts import in_this_attempt
from gridcondor.site import Answers, Site
from gridcondor.transfer import chunk_of
from gridcontainer.hosting import Container

# `condor_tail` gives a stream's end, and not where that lies. Only a whole stream has known offsets.
MAX_PEEKED_BYTES = 4 * 2**20
_PATIENCE_SECONDS = 10
_YOUNG_PATIENCE_SECONDS = 1  # Other jobs' readers wait meanwhile.


def _is_in_sandbox(job: ClassAd, stream: Stream) -> bool:
    which = "Err" if stream is Stream.STDERR else "Out"
    if job.get_bool(f"Stream{which}") or not job.get_bool(f"Transfer{which}", True):
        return False
    return in_this_attempt(job, "TransferInStarted")


def _is_spooled(job: ClassAd) -> bool:
    return "StageInFinish" in job


class Streams:
    """Get it with `container.shared(Streams)`."""

    def __init__(self, container: Container) -> None:
        self._container, site = container, container.shared(Site)
        self._peeks = Answers(site, site.own_lane())

    async def read(
        self, job: ClassAd, stream: Stream, offset: int | None, length: int, *, young: bool
    ) -> Chunk:
        """With no offset, the end of the stream. A `young` job's starter may not be reachable yet."""
        try:
            name = saved_name(job, stream)
        except UnknownFile as not_kept:
            raise WrongState(not_kept.description) from None
        length = min(length, CHUNK_BYTES)
        if _is_in_sandbox(job, stream):
            whole = await self._peek(job, stream, _YOUNG_PATIENCE_SECONDS if young else _PATIENCE_SECONDS)
            offset = max(0, len(whole) - length) if offset is None else offset
            return chunk_of(whole[offset : offset + length], offset, len(whole))
        if _is_spooled(job):
            raise NotSupported(f"job {job_id_of(job)} writes its {stream.value} to the schedd's own spool")
        try:
            return await self._read_saved(job_id_of(job), name, offset, length)
        except UnknownFile:  # The Scheduler has yet to hear that the job has started.
            return chunk_of(b"", offset or 0, 0)

    async def _read_saved(self, job_id: str, name: str, offset: int | None, length: int) -> Chunk:
        scheduler = self._container.port(self._container.handle("Scheduler"))
        if offset is None:
            offset = max(0, (await scheduler.call(ReadJobFile(job_id, name, length=0))).size - length)
        return await scheduler.call(ReadJobFile(job_id, name, offset, length))

    async def _peek(self, job: ClassAd, stream: Stream, patience: float) -> bytes:
        stderr = stream is Stream.STDERR
        whole = await self._peeks.ask(peek.last_bytes, job_id_of(job), stderr, MAX_PEEKED_BYTES + 1, patience)
        if whole is not None and len(whole) <= MAX_PEEKED_BYTES:
            return whole
        cause = (
            "condor_tail is not in HTCondor's BIN folder"
            if whole is None
            else f"past the limit of {MAX_PEEKED_BYTES:,} bytes"
        )
        if not _is_spooled(job):
            cause += f"; `stream_{'error' if stderr else 'output'} = true` avoids that"
        raise NotSupported(f"the {stream.value} of job {job_id_of(job)} is in its sandbox, and {cause}")
