"""What `PoolClient.submit` does with a DAG."""

from gridcondor.api._values import Submission
from gridcondor.client.dag_file import DagFile
from gridcondor.client.dag_start import DagStart, check_dag
from gridcondor.client.jobs import ID_ATTRIBUTES
from gridcondor.client.pool import Pool
from gridcondor.messages.scheduler import QueryJobs
from gridcondor.messages.workflows import QueryNodes


def submit_dag(pool: Pool, file: DagFile, spool: bool | None, submission_id: str | None) -> Submission:
    check_dag(pool.client, file)
    warnings: list[str] = []
    start = DagStart(pool, file, spool, submission_id, warnings.append)
    page, _ = next(pool.pages(QueryJobs(projections=ID_ATTRIBUTES, own=True), limit=1))
    status = pool.call(QueryNodes(-1), start.make()).status
    for warning in (told := (*warnings, *status.warnings)):
        pool.warn(warning)
    repeated = status.sequence < (page.sequence or 0)
    return Submission(
        job_ids=(status.job_id or "",), sequence=status.sequence, repeated=repeated, warnings=told
    )
