"""What `run`, `submit` and `wait` do with a DAG."""

import contextlib
import os
import secrets
from collections.abc import Iterable
from dataclasses import replace

import click

from gridcondor.classad import ClassAd, unparse
from gridcondor.cli._dag_watch import DagWatch
from gridcondor.cli._progress import summary
from gridcondor.cli._text import counted, say, warn
from gridcondor.client.dag_file import DagFile, DagOptions
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.client.universes import site_universes
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.messages.common import InvalidJob, WrongState
from gridcondor.messages.scheduler import QueryJobs, RemoveJobs
from gridcondor.messages.workflows import DAG_FILE, DagState, DagStatus, QueryNodes
from gridcondor.workflow import retire_rescue_files
from gridcontainer.cli import Failure
from gridcontainer.client import BadFile, Client
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, Fault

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
    if SCHEDULER in client.aliases:
        raise click.UsageError("a DAG runs only in the pool's own Scheduler, and not in a private one")
    if not os.path.isfile(file):
        raise BadFile(f"{file}: a DAG must be a regular file, since its rescue file goes beside it")
    options = DagOptions(dict(variables), dict(overrides), dict(knobs), uploads, fit, force, hold)
    dag = DagFile(file, replace(options, site_universes=lambda: site_universes(client)))
    dag.check()
    return dag


class _Start:
    """It can be made again, and then finds the DAGMan that it made before."""

    def __init__(self, pool: Pool, file: DagFile, spool: bool | None, submission_id: str | None) -> None:
        self._pool, self._file = pool, file
        self._request = file.request(submission_id or secrets.token_hex(16))
        self.spooled = pool.client.home is None if spool is None else spool
        self.written: set[str] = set()
        if self.spooled:
            from gridcondor.client.dag_inputs import DagInputs
            from gridcondor.client.spool import upload_files

            inputs = DagInputs(file, warn)
            files = upload_files(pool, inputs.files.values(), lambda: None)
            self._request, self.written = replace(self._request, files=tuple(files)), inputs.written
        elif file.options.uploads:
            warn("warning: --upload has no effect, since the DAG runs in this folder")

    def make(self) -> str:
        """Returns the DAGMan's handle."""
        creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(self._request)))
        try:
            dagman = self._pool.call(creation, "DAGManFactory").locator.handles[0]
        except InvalidJob as fault:
            raise BadFile(fault.description) from None
        except ogsi.NoSuchServiceStarted:
            raise Failure("this container runs no DAGs: it has no DAGManFactory") from None
        if self.spooled and self._file.options.force:
            retire_rescue_files(self._file.folder, self._file.path)
        return dagman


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
    status = pool.call(QueryNodes(-1), _Start(pool, file, spool, submission_id).make()).status
    for warning in status.warnings:
        warn(warning)
    if not quiet:
        _announce(status)
    return status.job_id or ""


def run_dag(pool: Pool, file: DagFile, spool: bool | None) -> bool:
    start, watch = _Start(pool, file, spool, None), None
    try:
        try:
            dagman = start.make()
        except WrongState as fault:
            return _join(pool, file, fault)
        watch = DagWatch(pool, dagman, removes_hopeless=True)
        _announce(watch.status)
        watch.follow()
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
    return _conclude(pool, watch, None, dagman)


def _withdraw(pool: Pool, start: _Start, watch: DagWatch | None) -> None:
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


def _conclude(pool: Pool, watch: DagWatch, start: _Start | None, dagman: str) -> bool:
    status = watch.status
    fetched = _bring_back(pool, status, start, dagman) if start and start.spooled else True
    say(summary(watch.tally))
    if not status.state.has_ended:
        cluster = (status.job_id or "").partition(".")[0]
        home = pool.client.home
        first = (
            "after `gridcontainer up --detach`, " if home and (at := home.address()) and at.temporary else ""
        )
        say(
            f"The DAG stays queued: {first}`gridcontainer release` lets a held job go on, "
            f"and `gridcontainer rm {cluster}` ends the DAG with a rescue file.",
            err=True,
        )
        return False
    succeeded = status.state is DagState.SUCCEEDED
    why = f"{', though' if succeeded else ':'} {status.reason}" if status.reason else ""
    say(f"The DAG {_ENDINGS[status.state]}{why}.", err=not succeeded)
    if status.rescue_file and not succeeded:
        say(f"Wrote {status.rescue_file}: run the DAG again to do only what is left.", err=True)
    return succeeded and fetched


def _bring_back(pool: Pool, status: DagStatus, start: _Start, dagman: str) -> bool:
    from gridcondor.client.fetcher import Fetcher
    from gridcondor.transfer import TransferError

    here = os.getcwd()

    def place(name: str) -> str:
        """The container may not choose a place that the DAG has not named."""
        above = path = os.path.normpath(os.path.join(here, name))
        while above not in (here, "/") and above not in start.written:
            above = os.path.dirname(above)
        if above == "/" != here:
            raise TransferError("it lies outside the DAG's folders; `gridcontainer fetch` would get it")
        return path

    cluster, _, proc = (status.job_id or "").partition(".")
    fetcher = Fetcher(pool)
    count = fetcher.fetch(ClassAd({"ClusterId": int(cluster), "ProcId": int(proc)}), place)
    say(f"Fetched {counted(count, 'file')}.")
    if status.state.has_ended and not fetcher.failures:
        pool.call(ogsi.Destroy(), dagman)
    return not fetcher.failures
