"""Telling a waiting user what happens to the jobs, without burying the first failure."""

import contextlib
from collections import Counter

from gridcondor.cli._text import say
from gridcondor.client.jobs import exit_code, exit_signal, how_it_ended
from gridcondor.client.pool import Pool
from gridcondor.client.streams import read_saved
from gridcondor.client.tally import Change, Standing
from gridcondor.messages.execution import Stream
from gridcontainer.soap import NotFound

FEW_JOBS = 10

_MOST_TOLD = 10  # Of each kind of setback.
_MOST_EXAMINED = 3
_STDERR_BYTES = 2000
_STDERR_LINES = 10


class Narrator:
    def __init__(self, pool: Pool, *, every_step: bool) -> None:
        self._pool, self._every_step = pool, every_step
        self._told: Counter[Standing] = Counter()

    def tell(self, change: Change) -> None:
        if change.standing not in (Standing.RUNNING, Standing.SUCCEEDED):
            self._setback(change)
        elif self._every_step:
            say(f"Job {change.job_id} {change.news}")

    def _setback(self, change: Change) -> None:
        self._told[change.standing] += 1
        count = self._told[change.standing]
        if count <= _MOST_TOLD:
            say(f"Job {change.job_id} {change.news}", err=True)
        elif count == _MOST_TOLD + 1:
            say(
                f"Further {change.standing.value} jobs are only counted; see `gridcontainer why ID`.",
                err=True,
            )
        if count <= _MOST_EXAMINED and change.standing in (Standing.FAILED, Standing.HELD):
            self._examine(change)

    def _examine(self, change: Change) -> None:
        job = self._pool.job(change.job_id)
        ended = how_it_ended(exit_code(job), exit_signal(job))
        if ended and change.standing is Standing.HELD:
            say(f"  Its program {ended}.", err=True)
        if thrown := job.get_str("ExceptionName"):
            say(f"  Its program threw {thrown}, which counts as that signal.", err=True)
        if not ended:  # Any file there is left from some other run.
            return
        with contextlib.suppress(NotFound):
            chunk = read_saved(self._pool, job, Stream.STDERR, None, _STDERR_BYTES)
            if lines := chunk.data.decode(errors="replace").rstrip().splitlines()[-_STDERR_LINES:]:
                say("\n    ".join(("  Its standard error ends:", *lines)), err=True)
