"""The verb `wait`."""

import math

import click

from gridcondor.classad import ClassAd
from gridcondor.cli._managed_watch import conclude, follow
from gridcondor.cli._parameters import job_ids_argument, talking_to
from gridcondor.cli._progress import summary
from gridcondor.cli._text import say, warn
from gridcondor.cli._watch import Watch
from gridcondor.client.jobs import ID_ATTRIBUTES, clusters_of
from gridcondor.client.managed import Managed
from gridcondor.client.pool import Pool
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.messages.common import job_id_of
from gridcondor.messages.scheduler import QueryJobs
from gridcondor.messages.workflows import DAG_FILE, ROOT_JOB
from gridcontainer.cli import Failure
from gridcontainer.client import PATIENCE_SECONDS, Client, TimedOut


@click.command()
@job_ids_argument
@click.option("--timeout", metavar="S", type=click.FloatRange(0), help="Give up after this many seconds.")
@talking_to("Scheduler")
def wait(client: Client, ids: tuple[str, ...], timeout: float | None) -> None:
    """Wait for jobs to end. An ID is 12 or 12.3; the default is all your queued jobs.

    Exits 0 if each exited 0, or is a DAG that succeeded. A job that can never match ends the wait at once,
    as does one that is held, unless a periodic release will let it go.
    """
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("it must be a number", param_hint="--timeout")
    pool, watch, succeeded = Pool(client, patience=PATIENCE_SECONDS, warn=warn, timeout=timeout), None, True
    try:
        dags, others = _dags_among(pool, ids)
        managed = Managed.of(pool, others) if ids else Managed.under_way(pool)
        if managed:
            others = _apart_from(managed, others if ids or dags else _queued(pool))
        if not (dags or managed) or others:
            watch = Watch(pool, others)
            watch.follow()
            say(summary(watch.tally) if len(watch.tally) else "You have no jobs in the queue.")
            succeeded, watch = watch.tally.succeeded, None
        for job in dags:
            from gridcondor.cli._dags import wait_for_dag

            succeeded &= wait_for_dag(pool, job)
        for one in managed:
            follow(pool, one)
            succeeded &= conclude(one)
    except TimedOut:
        standing = f" with {summary(watch.tally)}" if watch else ""
        raise Failure(f"timed out after {timeout:g} s{standing}") from None
    click.get_current_context().exit(0 if succeeded else 1)


def _queued(pool: Pool) -> list[str]:
    return list(clusters_of(list(map(job_id_of, pool.find((), ID_ATTRIBUTES)[0]))))


def _apart_from(managed: list[Managed], ids: list[str]) -> list[str]:
    """An id stands for its whole ManagedJob."""
    theirs = {cluster for one in managed for cluster in one.clusters()}
    return [one for one in ids if one.partition(".")[0] not in theirs]


def _dags_among(pool: Pool, ids: tuple[str, ...]) -> tuple[list[ClassAd], list[str]]:
    """The queued ones, and if there are any, the other jobs. A node that fails may yet be retried."""
    is_dag = f"isString({DAG_FILE}) && isString({HOSTED_BY})"
    apart = "true" if ids else f"{ROOT_JOB} is undefined"
    dags = list(pool.ads(QueryJobs(ids, f"{is_dag} && {apart}", own=not ids)))
    if ids or not dags:
        theirs = {name for job in dags for name in (job_id_of(job), str(job.get_int("ClusterId")))}
        return dags, [one for one in ids if one not in theirs]
    others = QueryJobs((), f"!({is_dag}) && {apart}", ID_ATTRIBUTES, own=True)
    return dags, list(clusters_of(list(map(job_id_of, pool.ads(others)))))
