"""What `PoolClient` does with RSL and GT4 job XML."""

from dataclasses import replace

from gridcondor.api._values import Outcome, Submission
from gridcondor.client.managed import Managed
from gridcondor.client.pool import Pool
from gridcondor.client.request_file import RequestFile
from gridcondor.client.request_start import RequestStart


def submit_request(pool: Pool, file: RequestFile, submission_id: str | None) -> Submission:
    created = RequestStart(pool, file, submission_id).make()
    for warning in created.warnings:
        pool.warn(warning)
    return Submission(
        job_ids=created.job_ids,
        sequence=created.sequence,
        repeated=created.repeated,
        warnings=created.warnings,
    )


def after_staging(outcomes: list[Outcome], managed: list[Managed]) -> list[Outcome]:
    """A job whose outputs could not be delivered has not succeeded."""
    faults = {}
    for job in managed:
        job.until_at_rest()
        faults |= {str(part.cluster_id): part.fault for part in job.parts.values() if part.fault}
    return [
        replace(outcome, state="Removed", reason=fault)
        if (fault := faults.get(outcome.job_id.partition(".")[0])) and outcome.succeeded
        else outcome
        for outcome in outcomes
    ]
