"""Following jobs by their events until none can move on, as `run` and `wait` do."""

import time
from collections.abc import Callable, Sequence

from gridcondor.analysis import Verdict
from gridcondor.cli._narrator import FEW_JOBS, Narrator
from gridcondor.cli._progress import progress
from gridcondor.cli._tally import SNAPSHOT_ATTRIBUTES, Change, Standing, Tally
from gridcondor.cli._text import say
from gridcondor.cli._verdicts import explanation, judge_idle_jobs
from gridcondor.client.events import GAP
from gridcondor.client.pool import Pool
from gridcontainer.client import LONGEST_WAIT_SECONDS

_MOST_EXPLANATIONS = 5
# After these, a job may match where it did not, or the other way round.
_UNSETTLING_EVENTS = ("Edited", "Released", "Evicted")


class Watch:
    def __init__(self, pool: Pool, ids: Sequence[str]) -> None:
        """With no ids, the jobs that are queued now."""
        self._pool, self._ids = pool, tuple(ids)
        jobs, self._sequence = pool.find(ids, SNAPSHOT_ATTRIBUTES)
        self.tally = Tally()
        self._first_news = [
            change for change in map(self.tally.add, jobs) if change.standing is not Standing.IDLE
        ]
        self._few = len(self.tally) <= FEW_JOBS
        self._narrator = Narrator(pool, every_step=self._few)
        self._outages = pool.outages
        self._next_judgement = 0.0
        self._explained: set[str] = set()

    def follow(
        self,
        *,
        on_change: Callable[[Change], None] = lambda change: None,
        on_hopeless: Callable[[list[str]], None] | None = None,
    ) -> None:
        """`on_hopeless` must remove the jobs that can never match. Without it, the first job that is
        stuck, be it held or hopeless, ends the wait."""
        with progress(self.tally, lines=not self._few) as update:
            changes = self._first_news
            while True:
                for change in changes:
                    self._narrator.tell(change)
                    on_change(change)
                hopeless = self._hopeless()
                if on_hopeless is None:
                    if hopeless or self.tally.counts[Standing.HELD]:
                        return
                elif hopeless:
                    on_hopeless(hopeless)
                    for job_id in hopeless:
                        self.tally.record(Change(job_id, Standing.REMOVED))
                update()
                if not self.tally.active:
                    return
                changes = self._next_changes()

    def _next_changes(self) -> list[Change]:
        answer = self._pool.events(self._ids, self._sequence)
        self._sequence = answer.sequence
        if any(event.type == GAP for event in answer.events):
            self._next_judgement = 0.0
            jobs, self._sequence = self._pool.find(self._ids or self.tally.clusters(), SNAPSHOT_ATTRIBUTES)
            return [change for change in map(self.tally.refresh, jobs) if change]
        if self._pool.outages != self._outages or any(e.type in _UNSETTLING_EVENTS for e in answer.events):
            self._outages, self._next_judgement = self._pool.outages, 0.0
        return [change for change in map(self.tally.apply, answer.events) if change]

    def _hopeless(self) -> list[str]:
        """Explain the idle jobs that no slot would take, and return those for which that is final."""
        started = time.monotonic()
        if started < self._next_judgement or not self.tally.active:
            return []
        # One that is stopped before its program starts goes back to idle without an event.
        watched = set(self.tally.ids(Standing.IDLE, Standing.RUNNING))
        hopeless, untold = [], []
        for analysis, job_ids in judge_idle_jobs(self._pool, self._ids).items():
            ours = [job_id for job_id in job_ids if job_id in watched]
            if ours and analysis.verdict is Verdict.NEVER:
                hopeless += ours
                untold.append((analysis, ours))
            elif analysis.verdict is Verdict.LATER and not self._explained.issuperset(ours):
                self._explained.update(ours)
                untold.append((analysis, ours))
        for analysis, ours in untold[:_MOST_EXPLANATIONS]:
            say(explanation(analysis, ours), err=True)
        if more := sum(len(ours) for _, ours in untold[_MOST_EXPLANATIONS:]):
            say(f"{more:,} more do not match either.", err=True)
        # A slot that leaves the pool makes no job event. A long queue is read again less often.
        self._next_judgement = started + max(LONGEST_WAIT_SECONDS, 100 * (time.monotonic() - started))
        return hopeless
