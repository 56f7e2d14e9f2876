"""The verb `run`."""

import contextlib
import os
from collections.abc import Iterator

import click

from gridcondor.analysis import fit_jobs
from gridcondor.classad import ClassAd
from gridcondor.cli._narrator import FEW_JOBS
from gridcondor.cli._parameters import job_file_options, refuse_dag_options, talking_to
from gridcondor.cli._progress import summary, transfer_bar
from gridcondor.cli._text import announcement, say, warn
from gridcondor.cli._watch import Watch, remove_hopeless
from gridcondor.client.job_file import JobFile
from gridcondor.client.jobs import clusters_of
from gridcondor.client.pool import Pool, some_of
from gridcondor.client.source import is_dag, is_request, read_source
from gridcondor.client.submitter import Submitter
from gridcondor.client.tally import Change, Standing
from gridcondor.client.universes import site_universes
from gridcondor.client.words import counted
from gridcondor.local_host import LocalHost
from gridcondor.messages.scheduler import ListJobFiles, QueryJobs, RemoveJobs
from gridcontainer.cli import printable
from gridcontainer.client import PATIENCE_SECONDS, Client, SharedContainer
from gridcontainer.soap import Fault


@click.command()
@job_file_options
@talking_to("Scheduler")
def run(
    client: Client,
    file: str,
    variables: tuple[tuple[str, str], ...],
    overrides: tuple[tuple[str, str], ...],
    fit: bool,
    spool: bool | None,
    force: bool,
    knobs: tuple[tuple[str, str], ...],
    uploads: tuple[str, ...],
) -> None:
    """Run a submit file, a DAG, RSL or GT4 job XML, and wait. All but a DAG may be - for standard input.

    Starts a container if none is up. Exits 0 if every job exited 0, or the DAG succeeded.
    Ctrl-C removes the jobs.
    """
    source, text = read_source(LocalHost(), file)
    if file != "-" and is_dag(source, text):
        from gridcondor.cli._dags import dag_file_of, run_dag

        dag = dag_file_of(client, file, variables, overrides, knobs, uploads, fit=fit, force=force)
        with _pool_for(client) as pool:
            succeeded = run_dag(pool, dag, spool)
        click.get_current_context().exit(0 if succeeded else 1)
    if is_request(text):
        from gridcondor.cli._requests import request_file_of, run_request

        refuse_dag_options(source, "a request for a managed job", force=force, knob=knobs, upload=uploads)
        request = request_file_of(client, source, text, variables, overrides, spool, fit=fit)
        request.check()
        with _pool_for(client) as pool:
            succeeded = run_request(pool, request)
        click.get_current_context().exit(0 if succeeded else 1)
    refuse_dag_options(source, force=force, knob=knobs, upload=uploads)
    job_file = JobFile(
        file,
        text=text,
        warn=warn,
        variables=dict(variables),
        overrides=dict(overrides),
        site_universes=lambda: site_universes(client),
    )
    if job_file.is_empty:
        say("0 job(s) submitted.")
        return
    with _pool_for(client) as pool:
        if fit:
            job_file.fit_to(pool.slots(), embedded=pool.is_embedded)
        work = _Run(pool, Submitter(pool, job_file, spool=spool), fitted=fit)
        try:
            succeeded = work.carry_out()
        except KeyboardInterrupt:
            work.withdraw()
            raise
    click.get_current_context().exit(0 if succeeded else 1)


@contextlib.contextmanager
def _pool_for(client: Client) -> Iterator[Pool]:
    with contextlib.ExitStack() as stack:
        shared = stack.enter_context(SharedContainer(client.home)) if client.home else None
        stack.callback(client.close)
        yield Pool(
            client, patience=PATIENCE_SECONDS, warn=warn, revive=shared.ensure_up if shared else None
        ).metered(transfer_bar)


class _Run:
    def __init__(self, pool: Pool, submitter: Submitter, *, fitted: bool) -> None:
        self._pool, self._submitter, self._fitted = pool, submitter, fitted

    def carry_out(self) -> bool:
        submitted = self._submitter.submit()
        say(announcement(submitted))
        watch = Watch(self._pool, clusters_of(submitted.job_ids))
        fetched = True
        if self._submitter.spooled:
            fetched = self._follow_and_fetch(watch)
        else:
            watch.follow(on_hopeless=self._remove_hopeless)
        if fetched and len(watch.tally) <= FEW_JOBS:
            self._name_outputs(watch.tally.ids(Standing.SUCCEEDED, Standing.FAILED))
        if held := watch.tally.ids(Standing.HELD):
            self._advise_on(held)
        say(summary(watch.tally))
        return watch.tally.succeeded and fetched

    def _follow_and_fetch(self, watch: Watch) -> bool:
        from gridcondor.client.fetcher import Fetcher, as_submitted

        fetcher = Fetcher(self._pool)

        def fetch(change: Change) -> None:
            if change.standing in (Standing.SUCCEEDED, Standing.FAILED, Standing.HELD):
                job = self._ad(change.job_id)
                fetcher.fetch(job, as_submitted(job))

        watch.follow(on_change=fetch, on_hopeless=self._remove_hopeless)
        fetcher.fetch_logs()
        return not fetcher.failures

    def _name_outputs(self, job_ids: list[str]) -> None:
        paths = {
            os.path.relpath(os.path.join(self._ad(job_id).get_str("Iwd"), file.name))
            for job_id in job_ids
            for file in self._pool.call(ListJobFiles(job_id)).files
            if not file.directory and file.name != os.devnull
        }
        if paths:
            say(f"Wrote {printable(some_of(sorted(paths)))}")

    def _ad(self, job_id: str) -> ClassAd:
        return self._submitter.jobs[int(job_id.partition(".")[2])]

    def _remove_hopeless(self, job_ids: list[str]) -> None:
        remove_hopeless(self._pool, job_ids)
        if not self._fitted:
            jobs, pool = list(map(self._ad, job_ids)), self._pool
            whole = not fit_jobs(jobs, pool.slots(), embedded=pool.is_embedded).unmended
            advice = "cuts the file down to what this pool has" if whole else "cannot mend all of this"
            say(f"`gridcontainer run --fit` {advice}.", err=True)

    def _advise_on(self, held: list[str]) -> None:
        home = self._pool.client.home
        address = home.address() if home else None
        first = "after `gridcontainer up --detach`, " if address and address.temporary else ""
        name = held[0] if len(held) == 1 else self._submitter.cluster_id
        say(
            f"Held jobs stay queued: {first}`gridcontainer release {name}` tries again, "
            f"and `gridcontainer rm {name}` gives up.",
            err=True,
        )

    def withdraw(self) -> None:
        """Remove this run's jobs, and see them gone before the container may stop."""
        if self._submitter.cluster_id is None:
            return
        cluster = (str(self._submitter.cluster_id),)
        try:
            removed = self._pool.call(RemoveJobs(cluster, reason="its run was interrupted")).job_ids
            count = counted(len(removed), "job")
            say(
                f"Interrupted: removed {count}. Waiting for any that run to stop; Ctrl-C skips that.",
                err=True,
            )
            while True:
                pages = list(self._pool.pages(QueryJobs(cluster, projections=("ProcId",)), limit=1))
                if not any(ads for _, ads in pages):
                    break
                self._pool.events(cluster, pages[0][0].sequence or 0)
        except Fault as fault:
            say(f"Jobs may be left ({fault}); `gridcontainer rm {cluster[0]}` removes them.", err=True)
