"""What the client returns. Unlike messages, these are public, and hold only plain values."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from gridcondor.classad import ClassAd, to_json_object
from gridcondor.client.jobs import EXIT_ATTRIBUTES, exit_code, exit_signal, reason_of, status_of
from gridcondor.messages import scheduler
from gridcondor.messages.common import Ad, job_id_of

OUTCOME_ATTRIBUTES = ("JobStatus", "HoldReason", "RemoveReason", *EXIT_ATTRIBUTES)


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    """Jobs that were queued together. Pass it wherever jobs are named."""

    job_ids: tuple[str, ...]
    sequence: int  # All their events come after this one.
    repeated: bool  # The submission id was known, so nothing new was queued.
    warnings: tuple[str, ...]
    managed_job: str | None = None  # The handle, for RSL or GT4 job XML.


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """Where a job came to rest."""

    job_id: str
    state: str  # Completed, Held or Removed.
    exit_code: int | None
    exit_signal: int | None
    reason: str | None

    @property
    def succeeded(self) -> bool:
        return self.state == "Completed" and self.exit_code == 0


@dataclass(frozen=True, slots=True, kw_only=True)
class JobEvent:
    """Something that happened to a job. The type `Gap` says that events were lost: query the jobs again."""

    sequence: int
    job_id: str
    type: str
    time: datetime
    owner: str
    exit_code: int | None
    exit_signal: int | None
    reason: str | None
    shadow: str | None  # The handle of a running job's Shadow.
    attributes: dict[str, Any]


def outcome_of(job: ClassAd) -> Outcome:
    return Outcome(
        job_id=job_id_of(job),
        state=status_of(job).name.capitalize(),
        exit_code=exit_code(job),
        exit_signal=exit_signal(job),
        reason=reason_of(job),
    )


def event_of(event: scheduler.JobEvent) -> JobEvent:
    return JobEvent(
        sequence=event.sequence,
        job_id=event.job_id,
        type=event.type,
        time=datetime.fromtimestamp(event.time, UTC),
        owner=event.owner,
        exit_code=event.exit_code,
        exit_signal=event.exit_signal,
        reason=event.reason,
        shadow=event.shadow,
        attributes=to_json_object(Ad(event.attributes).parsed()),
    )
