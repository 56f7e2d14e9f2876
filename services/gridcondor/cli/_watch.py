"""Following jobs by their events until none can move on, as `run` and `wait` do."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from gridcondor.analysis import Verdict
from gridcondor.cli._narrator import FEW_JOBS, Narrator
from gridcondor.cli._progress import progress
from gridcondor.cli._text import say
from gridcondor.client.events import GAP
from gridcondor.client.grid_news import kept_waiting
from gridcondor.client.holds import held_for_good, is_blocked
from gridcondor.client.jobs import IS_IDLE, clusters_of
from gridcondor.client.pool import Pool
from gridcondor.client.tally import SNAPSHOT_ATTRIBUTES, Change, Standing, Tally
from gridcondor.client.verdicts import explanation, judge_idle_jobs
from gridcondor.client.words import counted, said_of
from gridcondor.messages.scheduler import RemoveJobs
from gridcontainer.client import LONGEST_WAIT_SECONDS
from gridcontainer.soap import Unavailable

_MOST_EXPLANATIONS = 5
_GRID_PATIENCE_SECONDS = 4  # Any job waits a little for a batch system.
# After these, a job may match where it did not, or the other way round.
_UNSETTLING_EVENTS = ("Edited", "Released", "Evicted", "ShadowException")


def remove_hopeless(pool: Pool, job_ids: list[str]) -> None:
    pool.call(RemoveJobs(tuple(job_ids), IS_IDLE, "it can never match in this pool"))
    say(f"Removed {counted(len(job_ids), 'job')} that can never match.", err=True)


class Watch:
    def __init__(self, pool: Pool, ids: Sequence[str]) -> None:
        """With no ids, the jobs that are queued now."""
        self._pool, self._ids = pool, tuple(ids)
        jobs, self._sequence = pool.find(ids, SNAPSHOT_ATTRIBUTES)
        self.tally = Tally()
        self._first_news = [
            change
            for change in map(self.tally.add, jobs)
            if change.standing not in (Standing.IDLE, Standing.LATENT)
        ]
        self._few = len(self.tally) <= FEW_JOBS
        self._narrator = Narrator(pool, every_step=self._few)
        self._outages = pool.outages
        self._next_judgement = 0.0
        self._hope_seconds = 1.0  # Until a job that may match later is judged again. It grows.
        self._doubt_holds = False
        self._explained: set[str] = set()
        self._grid_news: set[str] = set()
        self._patient_until = time.monotonic() + _GRID_PATIENCE_SECONDS

    def follow(
        self,
        *,
        on_change: Callable[[Change], None] = lambda change: None,
        on_hopeless: Callable[[list[str]], None] | None = None,
    ) -> None:
        """`on_hopeless` must remove the jobs that can never match. Without it, the first job that is
        stuck, be it held or hopeless, ends the wait."""
        with progress(self.tally, lines=not self._few) as update:
            changes, blocked = self._first_news, False
            while True:
                for change in self._with_holds_judged(changes):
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
                if not self.tally.active or (blocked and self._is_blocked()):
                    return
                blocked = self._is_blocked()
                changes = self._catch_up() if blocked else self._next_changes()

    def _with_holds_judged(self, changes: list[Change]) -> list[Change]:
        """A job that a policy will release, or that has been released already, is still waited for."""
        held = {change.job_id for change in changes if change.standing is Standing.HELD}
        doubtful = self.tally.ids(Standing.PAUSED) if self._doubt_holds else []
        self._doubt_holds, final = False, held_for_good(self._pool, {*held, *doubtful})
        last = {change.job_id: change for change in changes}
        judged = []
        for change in changes:
            is_last = last[change.job_id] is change
            if change.standing is Standing.HELD and not (is_last and change.job_id in final):
                change = replace(
                    change, standing=Standing.PAUSED, news=change.news.replace("held", "held for now", 1)
                )
                if is_last:
                    self.tally.record(change)
            judged.append(change)
        stuck = final.intersection(doubtful)
        return judged + [self.tally.record(Change(one, Standing.HELD, "stays held.")) for one in stuck]

    def _is_blocked(self) -> bool:
        """Whether all that is left waits for room in the queue, behind jobs that are held."""
        if self.tally.active != self.tally.counts[Standing.LATENT]:
            return False
        return all(is_blocked(self._pool, one) for one in clusters_of(self.tally.ids(Standing.LATENT)))

    def _catch_up(self) -> list[Change]:
        self._next_judgement = 0.0
        jobs, self._sequence = self._pool.find(self._ids or self.tally.clusters(), SNAPSHOT_ATTRIBUTES)
        return [change for change in map(self.tally.refresh, jobs) if change]

    def _next_changes(self) -> list[Change]:
        wait = min(max(self._next_judgement - time.monotonic(), 1), LONGEST_WAIT_SECONDS)
        answer = self._pool.events(self._ids, self._sequence, wait, awaited=self.tally.active)
        self._sequence = answer.sequence
        if any(event.type == GAP for event in answer.events):
            return self._catch_up()
        self._doubt_holds = not answer.events or any(event.type == "Edited" for event in answer.events)
        if self._pool.outages != self._outages or any(e.type in _UNSETTLING_EVENTS for e in answer.events):
            self._outages, self._next_judgement = self._pool.outages, 0.0
        return [change for change in map(self.tally.apply, answer.events) if change]

    def _hopeless(self) -> list[str]:
        """Explain the idle jobs that no slot would take, and return those for which that is final."""
        started = time.monotonic()
        if started < self._next_judgement or not self.tally.active:
            return []
        # One that is stopped before its program starts goes back to idle without an event.
        watched = set(self.tally.ids(Standing.IDLE, Standing.RUNNING, Standing.LATENT))
        hopeless, untold, latent = [], [], bool(self.tally.counts[Standing.LATENT])
        try:
            verdicts = judge_idle_jobs(self._pool.impatient(), self._ids, latent=latent)
        except Unavailable:  # If only the manager is down, jobs go on. If the Scheduler is, its events tell.
            verdicts = {}
        for analysis, job_ids in verdicts.items():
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
        slotless = any(analysis.verdict is Verdict.SLOTLESS for analysis in verdicts)
        if slotless and started > self._patient_until:
            self._explain_grid_waits(watched)
        # A slot that leaves the pool makes no job event. A long queue is read again less often.
        pause: float = LONGEST_WAIT_SECONDS
        # Nor does a probe's result, or a job manager's reason.
        if slotless or any(analysis.verdict is Verdict.LATER for analysis in verdicts):
            pause, self._hope_seconds = min(self._hope_seconds, pause), min(self._hope_seconds * 1.5, pause)
        self._next_judgement = started + max(pause, 100 * (time.monotonic() - started))
        return hopeless

    def _explain_grid_waits(self, watched: set[str]) -> None:
        with contextlib.suppress(Unavailable):
            for news, job_ids in kept_waiting(self._pool.impatient(), self._ids).items():
                ours = [job_id for job_id in job_ids if job_id in watched]
                if ours and news not in self._grid_news and len(self._grid_news) < _MOST_EXPLANATIONS:
                    self._grid_news.add(news)
                    say(said_of(ours, news), err=True)
