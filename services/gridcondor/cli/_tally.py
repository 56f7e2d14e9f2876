"""Where each watched job stands: a snapshot of ads, moved on by events. No I/O."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum

from gridcondor.classad import ClassAd
from gridcondor.cli._jobs import EXIT_ATTRIBUTES, exit_code, exit_signal, how_it_ended, id_of, status_of
from gridcondor.messages.common import JobStatus
from gridcondor.messages.scheduler import JobEvent

SNAPSHOT_ATTRIBUTES = ("JobStatus", "HoldReason", "RemoveReason", *EXIT_ATTRIBUTES)


class Standing(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REMOVED = "removed"
    HELD = "held"
    RUNNING = "running"
    IDLE = "idle"


_FINAL = (Standing.SUCCEEDED, Standing.FAILED, Standing.REMOVED)
_STATUS_AFTER = {
    "Execute": JobStatus.RUNNING,
    "Evicted": JobStatus.IDLE,
    "ShadowException": JobStatus.IDLE,
    "Held": JobStatus.HELD,
    "Released": JobStatus.IDLE,
    "Terminated": JobStatus.COMPLETED,
    "Aborted": JobStatus.REMOVED,
}


@dataclass(frozen=True, slots=True)
class Change:
    job_id: str
    standing: Standing
    detail: str = ""  # How the program ended or, if it did not, the reason for the change.


class Tally:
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
        return self.counts[Standing.IDLE] + self.counts[Standing.RUNNING]

    @property
    def succeeded(self) -> bool:
        return self.counts[Standing.SUCCEEDED] == len(self)

    def ids(self, standing: Standing) -> list[str]:
        return [job_id for job_id, its in self._standings.items() if its is standing]

    def add(self, job: ClassAd) -> Change:
        status = status_of(job)
        reasons = {JobStatus.HELD: "HoldReason", JobStatus.REMOVED: "RemoveReason"}
        reason = job.get_str(reasons[status]) if status in reasons else ""
        return self.record(_change(id_of(job), status, exit_code(job), exit_signal(job), reason))

    def apply(self, event: JobEvent) -> Change | None:
        """A snapshot may be newer than the first events that follow it, so a job that ended stays so."""
        before = self._standings.get(event.job_id)
        if before is None or before in _FINAL or event.type not in _STATUS_AFTER:
            return None
        status = _STATUS_AFTER[event.type]
        change = _change(event.job_id, status, event.exit_code, event.exit_signal, event.reason or "")
        # A start that failed leaves the job idle, and is news all the same.
        return self.record(change) if change.standing is not before or status is JobStatus.IDLE else None

    def record(self, change: Change) -> Change:
        if before := self._standings.get(change.job_id):
            self.counts[before] -= 1
        self._standings[change.job_id] = change.standing
        self.counts[change.standing] += 1
        return change


def _change(job_id: str, status: JobStatus, code: int | None, signal: int | None, reason: str) -> Change:
    if status is not JobStatus.COMPLETED:
        return Change(job_id, Standing[status.name], reason)
    standing = Standing.SUCCEEDED if code == 0 and signal is None else Standing.FAILED
    return Change(job_id, standing, how_it_ended(code, signal) or "ended")
