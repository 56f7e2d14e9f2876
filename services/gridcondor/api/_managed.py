"""What `PoolClient` does with RSL and GT4 job XML."""

from dataclasses import replace

from gridcondor.api._values import Outcome, Submission
from gridcondor.client.managed import Managed
from gridcondor.client.pool import Pool
from gridcondor.client.request_file import RequestFile
from gridcondor.client.request_start import RequestStart
from gridcondor.messages.gram import PartStatus


def submit_request(pool: Pool, file: RequestFile, submission_id: str | None) -> Submission:
    created = RequestStart(pool, file, submission_id).make()
    for warning in created.warnings:
        pool.warn(warning)
    return Submission(
        job_ids=created.job_ids,
        sequence=created.sequence,
        repeated=created.repeated,
        warnings=created.warnings,
        managed_job=created.handle,
    )


def after_staging(outcomes: list[Outcome], managed: list[Managed]) -> list[Outcome]:
    """A job whose outputs could not be delivered has not succeeded."""
    parts: dict[str, PartStatus] = {}
    for job in managed:
        job.until_at_rest()
        parts |= {str(part.cluster_id): part for part in job.parts.values()}
    return [_as_staged(outcome, parts.get(outcome.job_id.partition(".")[0])) for outcome in outcomes]


def _as_staged(outcome: Outcome, part: PartStatus | None) -> Outcome:
    if part and part.holding and outcome.state == "Completed":
        return replace(outcome, state="Held", reason=f"its ManagedJob waits at {part.state.value}")
    if part and part.fault and outcome.succeeded:
        return replace(outcome, state="Removed", reason=part.fault)
    return outcome
