"""The verb `submit`."""

from collections.abc import Iterable

import click

from gridcondor.classad import ClassAd, format_ads
from gridcondor.cli._parameters import job_file_options, refuse_dag_options, talking_to
from gridcondor.cli._progress import transfer_bar
from gridcondor.cli._text import announcement, say, warn
from gridcondor.client.job_file import JobFile
from gridcondor.client.jobs import clusters_of
from gridcondor.client.pool import Pool
from gridcondor.client.source import is_dag, is_request, read_source
from gridcondor.client.submitter import Submitter
from gridcondor.client.universes import site_universes, warn_of_what_is_lacking
from gridcondor.common.grid import is_grid
from gridcondor.common.grid_advice import warnings_for
from gridcondor.local_host import LocalHost
from gridcontainer.cli import Failure, json_option, printable
from gridcontainer.client import PATIENCE_SECONDS, Client, NoContainer
from gridcontainer.settings import BUILT_IN_ENGINE, Settings
from gridcontainer.soap import Fault


@click.command()
@job_file_options
@click.option("--hold", is_flag=True, help="Queue the jobs as held.")
@click.option("--dry-run", is_flag=True, help="Print the job ads, or a DAG's nodes, and queue nothing.")
@click.option("--submission-id", metavar="KEY", help="Submitting again with this key queues nothing new.")
@json_option
@talking_to("Scheduler")
def submit(
    client: Client,
    file: str,
    variables: tuple[tuple[str, str], ...],
    overrides: tuple[tuple[str, str], ...],
    fit: bool,
    spool: bool | None,
    force: bool,
    knobs: tuple[tuple[str, str], ...],
    uploads: tuple[str, ...],
    hold: bool,
    dry_run: bool,
    submission_id: str | None,
    as_json: bool,
) -> None:
    """Queue a submit file, a DAG, RSL or GT4 job XML. All but a DAG may be - for standard input."""
    if submission_id == "":
        raise click.BadParameter("it cannot be empty", param_hint="--submission-id")
    source, text = read_source(LocalHost(), file)
    if dry_run and (spool or submission_id):
        say("warning: --spool and --submission-id have no effect in a dry run", err=True)
    if file != "-" and is_dag(source, text):
        from gridcondor.cli._dags import dag_file_of, submit_dag

        dag = dag_file_of(client, file, variables, overrides, knobs, uploads, fit=fit, force=force, hold=hold)
        if dry_run:
            for warning in dag.dag.warnings:
                warn(str(warning))
            _print_ads(dag.node_ads(), as_json)
        else:
            pool = Pool(client, patience=PATIENCE_SECONDS, warn=warn).metered(transfer_bar)
            job_id = submit_dag(pool, dag, spool, submission_id, quiet=as_json)
            if as_json:
                _print_ads([pool.job(job_id)], as_json)
        return
    if is_request(text):
        from gridcondor.cli._requests import preview, request_file_of, submit_request

        refuse_dag_options(source, "a request for a managed job", force=force, knob=knobs, upload=uploads)
        request = request_file_of(client, source, text, variables, overrides, spool, fit=fit, hold=hold)
        pool = Pool(client, patience=PATIENCE_SECONDS, warn=warn).metered(transfer_bar)
        if dry_run:
            _print_ads(preview(client, request), as_json)
            return
        job_ids = submit_request(pool, request, submission_id, quiet=as_json)
        if as_json:
            _print_ads(pool.find(clusters_of(job_ids))[0] if job_ids else (), as_json)
        return
    refuse_dag_options(source, force=force, knob=knobs, upload=uploads)
    job_file = JobFile(
        file,
        text=text,
        warn=warn,
        variables=dict(variables),
        overrides=dict(overrides),
        hold=hold,
        check_files=not dry_run,
        site_universes=lambda: site_universes(client),
    )
    pool = Pool(client, patience=PATIENCE_SECONDS, warn=warn).metered(transfer_bar)
    if fit:
        try:
            job_file.fit_to(pool.slots(), embedded=pool.is_embedded)
        except NoContainer as error:
            raise Failure(f"--fit needs to see the pool's slots, but {error}") from None
    if dry_run:
        job_file.warn_of_limitations(lambda: _is_embedded(client))
        jobs = job_file.jobs()
        ignored = {warning for job in jobs if is_grid(job) for warning in warnings_for(job)}
        for line in sorted(ignored) if ignored and _is_embedded(client) else ():
            warn(line)
        _print_ads(jobs, as_json)
    elif job_file.is_empty:
        click.echo("[]" if as_json else "0 job(s) submitted.")
    else:
        submitter = Submitter(pool, job_file, spool=spool, submission_id=submission_id)
        submitted = submitter.submit()
        warn_of_what_is_lacking(pool, submitter.jobs)
        if as_json:
            _print_ads(pool.find(clusters_of(submitted.job_ids))[0], as_json)
        else:
            click.echo(announcement(submitted))


def _print_ads(ads: Iterable[ClassAd], as_json: bool) -> None:
    text = format_ads(list(ads), "json" if as_json else "long")
    click.echo(text if as_json else printable(text), nl=False)


def _is_embedded(client: Client) -> bool:
    """A dry run needs no container. With none to ask, the home's settings say."""
    try:
        return Pool(client).is_embedded
    except Fault:
        return client.home is None or Settings(client.home.default_config()).engine == BUILT_IN_ENGINE
