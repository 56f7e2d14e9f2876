"""Where each watched job stands: a snapshot of ads, moved on by events. No I/O."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum

from gridcondor.classad import ClassAd
from gridcondor.client.jobs import (
    EXIT_ATTRIBUTES,
    exit_code,
    exit_signal,
    how_it_ended,
    is_latent,
    reason_of,
    status_of,
)
from gridcondor.messages.common import JobStatus, job_id_of
from gridcondor.messages.scheduler import JobEvent

SNAPSHOT_ATTRIBUTES = ("JobStatus", "HoldReason", "RemoveReason", *EXIT_ATTRIBUTES)


class Standing(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REMOVED = "removed"
    HELD = "held"
    PAUSED = "held for now"
    RUNNING = "running"
    IDLE = "idle"
    LATENT = "not yet queued"


_FINAL = (Standing.SUCCEEDED, Standing.FAILED, Standing.REMOVED)
_ACTIVE = (Standing.IDLE, Standing.RUNNING, Standing.PAUSED, Standing.LATENT)
_STATUS_AFTER = {
    "Execute": JobStatus.RUNNING,
    "Held": JobStatus.HELD,
    "Terminated": JobStatus.COMPLETED,
    "Aborted": JobStatus.REMOVED,
}
_WAYS_TO_IDLE = {"Evicted": "was stopped", "ShadowException": "could not start", "Released": "was released"}
_WHILE_RUNNING = {
    "Suspended": "is suspended",
    "Unsuspended": "goes on",
    "Disconnected": "is out of touch",
    "Reconnected": "is in touch again",
    "GridResourceDown": "is out of touch",
    "GridResourceUp": "is in touch again",
}


@dataclass(frozen=True, slots=True)
class Change:
    job_id: str
    standing: Standing
    news: str = ""  # Goes after the job's name: `is held: the reason`.


class Tally:
    noun = "job"

    def __init__(self) -> None:
        self._standings: dict[str, Standing] = {}
        self.counts: Counter[Standing] = Counter()

    def __len__(self) -> int:
        return len(self._standings)

    def __str__(self) -> str:
        return ", ".join(f"{self.counts[kind]:,} {kind.value}" for kind in Standing if self.counts[kind])

    @property
    def active(self) -> int:
        """How many can still move on by themselves."""
        return sum(self.counts[kind] for kind in _ACTIVE)

    @property
    def succeeded(self) -> bool:
        return self.counts[Standing.SUCCEEDED] == len(self)

    def ids(self, *standings: Standing) -> list[str]:
        return [job_id for job_id, standing in self._standings.items() if standing in standings]

    def add(self, job: ClassAd) -> Change:
        return self.record(as_it_stands(job))

    def clusters(self) -> list[str]:
        return list({job_id.partition(".")[0] for job_id in self._standings})

    def refresh(self, job: ClassAd) -> Change | None:
        """Catch up with a job whose events were lost."""
        change = as_it_stands(job)
        before = self._standings.get(change.job_id)
        return None if before in (None, change.standing, *_FINAL) else self.record(change)

    def apply(self, event: JobEvent) -> Change | None:
        """A snapshot may be newer than the first events that follow it, so a job that ended stays so."""
        before = self._standings.get(event.job_id)
        if before is None or before in _FINAL:
            return None
        if event.type == "Submit" and before is Standing.LATENT:
            self.record(Change(event.job_id, Standing.IDLE))
        if before is Standing.RUNNING and (news := _WHILE_RUNNING.get(event.type)):
            return Change(event.job_id, before, _sentence(news, event.reason))
        if event.type == "GridResourceDown" and before is Standing.IDLE:
            return Change(event.job_id, before, _sentence("is waiting for its grid resource", event.reason))
        if way := _WAYS_TO_IDLE.get(event.type):
            return self.record(Change(event.job_id, Standing.IDLE, _sentence(way, event.reason)))
        if status := _STATUS_AFTER.get(event.type):
            change = _change(event.job_id, status, event.exit_code, event.exit_signal, event.reason)
            return self.record(change) if change.standing is not before else None
        return None

    def record(self, change: Change) -> Change:
        if before := self._standings.get(change.job_id):
            self.counts[before] -= 1
        self._standings[change.job_id] = change.standing
        self.counts[change.standing] += 1
        return change


def as_it_stands(job: ClassAd) -> Change:
    if is_latent(job):
        return Change(
            job_id_of(job), Standing.LATENT, "is kept out of the queue by max_materialize or max_idle."
        )
    return _change(job_id_of(job), status_of(job), exit_code(job), exit_signal(job), reason_of(job))


def _change(
    job_id: str, status: JobStatus, code: int | None, signal: int | None, reason: str | None
) -> Change:
    if status is JobStatus.COMPLETED:
        standing = Standing.SUCCEEDED if code == 0 and signal is None else Standing.FAILED
        return Change(job_id, standing, _sentence(how_it_ended(code, signal) or "ended", None))
    verb = "was" if status is JobStatus.REMOVED else "is"
    return Change(job_id, Standing[status.name], _sentence(f"{verb} {status.name.lower()}", reason))


def _sentence(what: str, reason: str | None) -> str:
    return f"{what}: {reason}" if reason else f"{what}."
