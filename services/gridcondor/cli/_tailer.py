"""Copying a job's standard output or error: from its Shadow while it runs, and afterwards from its file."""

import codecs
import contextlib
import sys
from dataclasses import replace

import click

from gridcondor.classad import ClassAd
from gridcondor.cli._text import say
from gridcondor.client.jobs import status_of
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.client.streams import read_saved, saved_name
from gridcondor.common.grid import is_grid
from gridcondor.messages.common import Chunk, JobStatus, NotSupported, UnknownFile, WrongState
from gridcondor.messages.execution import GetStatus, Phase, Stream, Tail
from gridcondor.messages.scheduler import TailJob
from gridcondor.messages.workflows import DAG_LOG
from gridcondor.transfer import verified
from gridcontainer.cli import Failure, printable
from gridcontainer.client import LONGEST_WAIT_SECONDS
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault, NotAuthorized

# A Shadow made anew after a restart brings no event, so the job's ad is read again this soon.
_SHADOW_GAP_SECONDS = 0.5
_MOST_GAPS = 20


class Tailer:
    def __init__(self, pool: Pool, job_id: str, stream: Stream, last_bytes: int, *, follow: bool) -> None:
        self._pool, self._job_id, self._stream = pool, job_id, stream
        self._last_bytes, self._follow = last_bytes, follow
        self._offset: int | None = None
        self._starts: int | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace") if sys.stdout.isatty() else None

    def copy(self) -> None:
        gaps, warned = 0, False
        while True:
            (job,), sequence = self._pool.find([self._job_id])
            saved_name(job, self._stream)  # Refuses a stream that the job throws away.
            self._notice_new_start(job)
            status, patience = status_of(job), LONGEST_WAIT_SECONDS
            if status is JobStatus.RUNNING and DAG_LOG in job:
                self._copy_rest(job)
                if not self._follow:
                    return
                patience = _SHADOW_GAP_SECONDS
            elif status is JobStatus.RUNNING:
                try:
                    if is_grid(job) or not self._copy_from_shadow(job.get_str("ShadowHandle")):
                        self._copy_relayed()
                        patience = _SHADOW_GAP_SECONDS
                    if not self._follow:
                        return
                except NotSupported as fault:
                    if not self._follow:
                        raise
                    if not warned:
                        say(f"The rest will be shown when the job ends: {fault.description}", err=True)
                    warned = True
                except Fault as fault:  # The attempt is just starting or ending, or the container is.
                    gaps, patience = gaps + 1, _SHADOW_GAP_SECONDS
                    if isinstance(fault, NotAuthorized) or (gaps > _MOST_GAPS and not self._follow):
                        raise
            elif status is not JobStatus.IDLE or not self._follow:
                self._copy_saved(job)
                return
            self._pool.events([self._job_id], sequence, patience)

    def _notice_new_start(self, job: ClassAd) -> None:
        starts = job.get_int("NumShadowStarts")  # Unlike NumJobStarts, it rises before there is output.
        if self._starts is not None and starts > self._starts:
            if self._offset:
                say(f"Job {self._job_id} started again.", err=True)
            self._offset = 0
        self._starts = starts

    def _copy_from_shadow(self, shadow: str) -> bool:
        try:
            self._copy_live(shadow)
        except ogsi.Redirection:  # To a container where our credential may be no good.
            return False
        return True

    def _copy_live(self, shadow: str) -> None:
        """When following, until the attempt has ended."""
        if not shadow.startswith("gsh:"):
            raise WrongState(f"job {self._job_id} has no Shadow yet")
        call = self._pool.client.call
        if self._offset is None:
            self._start_before(call(shadow, Tail(self._stream, length=0)))
        while True:
            wait = LONGEST_WAIT_SECONDS if self._follow else None
            chunk = call(shadow, Tail(self._stream, self._offset, wait=wait))
            at_end = self._write(chunk)
            if at_end and not self._follow:
                return
            if not chunk.data and (phase := call(shadow, GetStatus()).phase) is not Phase.RUNNING:
                if phase is Phase.ENDED:
                    return
                call(shadow, GetStatus(phase, wait))

    def _copy_relayed(self) -> None:
        """By way of the Scheduler, until there is no more for now."""
        call, request = self._pool.client.call, TailJob(self._job_id, self._stream)
        if self._offset is None:
            self._start_before(call(SCHEDULER, replace(request, length=0)))
        wait = LONGEST_WAIT_SECONDS if self._follow else None
        while not self._write(call(SCHEDULER, replace(request, offset=self._offset, wait=wait))):
            pass

    def _start_before(self, end: Chunk) -> None:
        self._offset = max(0, end.size - self._last_bytes)

    def _copy_saved(self, job: ClassAd) -> None:
        status = status_of(job)
        if status is not JobStatus.COMPLETED and not job.get_int("NumJobStarts"):
            raise Failure(f"job {self._job_id} is {status.name.lower()} and has not started")
        self._copy_rest(job)
        if self._follow and status is not JobStatus.COMPLETED:
            say(f"Job {self._job_id} is {status.name.lower()}.", err=True)

    def _copy_rest(self, job: ClassAd) -> None:
        # A job that was stopped leaves no file, and what it wrote before that has been shown.
        with contextlib.suppress(*([UnknownFile] if self._offset is not None else [])):
            while not self._write(read_saved(self._pool, job, self._stream, self._offset, self._last_bytes)):
                pass

    def _write(self, chunk: Chunk) -> bool:
        """Returns whether that was all there is for now."""
        data = verified(chunk)
        click.echo(printable(self._decoder.decode(data)) if self._decoder else data, nl=False)
        self._offset = chunk.offset + len(data)
        return not data or self._offset >= chunk.size
