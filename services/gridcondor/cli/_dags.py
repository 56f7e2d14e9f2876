"""What `run`, `submit` and `wait` do with a DAG."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace

from gridcondor.classad import ClassAd, unparse
from gridcondor.cli._dag_watch import DagWatch
from gridcondor.cli._progress import summary
from gridcondor.cli._text import say, warn
from gridcondor.client.dag_file import DagFile, DagOptions
from gridcondor.client.dag_start import DagStart, check_dag
from gridcondor.client.pool import Pool
from gridcondor.client.universes import site_universes
from gridcondor.client.words import counted
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.messages.common import WrongState
from gridcondor.messages.scheduler import QueryJobs, RemoveJobs
from gridcondor.messages.workflows import DAG_FILE, SUBMIT_FOLDER, DagState, DagStatus, QueryNodes
from gridcontainer.cli import Failure
from gridcontainer.client import BadFile, Client
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault

Pairs = Iterable[tuple[str, str]]

_ENDINGS = {
    DagState.SUCCEEDED: "succeeded",
    DagState.FAILED: "failed",
    DagState.ABORTED: "was aborted",
    DagState.REMOVED: "was removed",
}


def dag_file_of(
    client: Client,
    file: str,
    variables: Pairs,
    overrides: Pairs,
    knobs: Pairs,
    uploads: tuple[str, ...],
    *,
    fit: bool,
    force: bool,
    hold: bool = False,
) -> DagFile:
    options = DagOptions(dict(variables), dict(overrides), dict(knobs), uploads, fit, force, hold)
    dag = DagFile(file, replace(options, site_universes=lambda: site_universes(client)))
    check_dag(client, dag)
    return dag


def _announce(status: DagStatus) -> None:
    cluster = (status.job_id or "").partition(".")[0]
    nodes = counted(status.counts.total, "node")
    say(f"1 job(s) submitted to cluster {cluster}: the DAG {status.dag_file}, of {nodes}.")
    if status.resumed_from:
        say(f"Going on from {status.resumed_from}; --force would run every node.")


def submit_dag(
    pool: Pool, file: DagFile, spool: bool | None, submission_id: str | None, *, quiet: bool
) -> str:
    """Returns its job's id."""
    status = pool.call(QueryNodes(-1), DagStart(pool, file, spool, submission_id, warn).make()).status
    for warning in status.warnings:
        warn(warning)
    if not quiet:
        _announce(status)
    return status.job_id or ""


def run_dag(pool: Pool, file: DagFile, spool: bool | None) -> bool:
    start, watch = DagStart(pool, file, spool, None, warn), None
    try:
        watch = DagWatch(pool, dagman := start.make(), removes_hopeless=True)
        _announce(watch.status)
        watch.follow()
    except WrongState as fault:
        if watch:
            raise
        return _join(pool, file, fault)
    except KeyboardInterrupt:
        _withdraw(pool, start, watch)
        raise
    return _conclude(pool, watch, start, dagman)


def _join(pool: Pool, file: DagFile, refusal: WrongState) -> bool:
    """An earlier run was killed, or left it waiting for a held job."""
    same = f"{DAG_FILE} =?= {unparse(os.path.realpath(file.path))}"
    jobs, options = list(pool.ads(QueryJobs((), same, own=True))), file.options
    if not jobs or any((options.variables, options.overrides, options.knobs, options.fit, options.force)):
        raise Failure(
            f"{refusal.description}: `gridcontainer wait` follows it, and `gridcontainer rm` ends it"
        )
    say(f"{refusal.description}. Following it; Ctrl-C leaves it running.")
    return wait_for_dag(pool, jobs[0])


def wait_for_dag(pool: Pool, job: ClassAd) -> bool:
    watch = DagWatch(pool, dagman := job.get_str(HOSTED_BY), removes_hopeless=False)
    watch.follow()
    return _conclude(pool, watch, None, dagman, unfetched=SUBMIT_FOLDER in job)


def _withdraw(pool: Pool, start: DagStart, watch: DagWatch | None) -> None:
    with contextlib.suppress(WrongState, BadFile):  # It never started.
        dagman = start.make() if watch is None else watch.dagman
        watch = watch or DagWatch(pool, dagman, removes_hopeless=False)
        job_id = watch.status.job_id or ""
        try:
            pool.call(RemoveJobs((job_id,), reason="its run was interrupted"))
            say("Interrupted: removed the DAG. Waiting for its rescue file; Ctrl-C skips that.", err=True)
            watch.follow()
            _conclude(pool, watch, start, dagman)
        except Fault as fault:
            say(f"The DAG may be left ({fault}); `gridcontainer rm {job_id}` removes it.", err=True)


def _conclude(
    pool: Pool, watch: DagWatch, start: DagStart | None, dagman: str, *, unfetched: bool = False
) -> bool:
    status = watch.status
    cluster = (status.job_id or "").partition(".")[0]
    fetched = _bring_back(pool, status, start, dagman) if start and start.spooled else True
    say(summary(watch.tally))
    if not status.state.has_ended:
        home = pool.client.home
        first = (
            "after `gridcontainer up --detach`, " if home and (at := home.address()) and at.temporary else ""
        )
        say(
            f"The DAG stays queued: {first}`gridcontainer release` lets a held job go on, "
            f"and `gridcontainer rm {cluster}` ends the DAG with a rescue file.",
            err=True,
        )
        if unfetched or (start and start.spooled):
            say(
                f"Once it has ended, `gridcontainer fetch {cluster}` gets its files.",
                err=True,
            )
        return False
    succeeded = status.state is DagState.SUCCEEDED
    why = f"{', though' if succeeded else ':'} {status.reason}" if status.reason else ""
    say(f"The DAG {_ENDINGS[status.state]}{why}.", err=not succeeded)
    if unfetched:
        rescue = (
            f", with {status.rescue_file} for the next run" if status.rescue_file and not succeeded else ""
        )
        say(f"`gridcontainer fetch {cluster}` gets its files{rescue}.", err=not succeeded)
    elif status.rescue_file and not succeeded:
        say(f"Wrote {status.rescue_file}: run the DAG again to do only what is left.", err=True)
    return succeeded and fetched


def _bring_back(pool: Pool, status: DagStatus, start: DagStart, dagman: str) -> bool:
    from gridcondor.client.fetcher import Fetcher

    cluster, _, proc = (status.job_id or "").partition(".")
    fetcher = Fetcher(pool)
    count = fetcher.fetch(ClassAd({"ClusterId": int(cluster), "ProcId": int(proc)}), start.place)
    say(f"Fetched {counted(count, 'file')}.")
    if status.state.has_ended and not fetcher.failures:
        pool.call(ogsi.Destroy(), dagman)
    return not fetcher.failures
