"""The verb `submit`."""

import click

from gridcondor.classad import format_ads
from gridcondor.cli._parameters import job_file_options, talking_to
from gridcondor.cli._text import announcement, say, warn
from gridcondor.client.job_file import JobFile
from gridcondor.client.jobs import clusters_of
from gridcondor.client.pool import Pool
from gridcondor.client.submitter import Submitter
from gridcondor.client.universes import site_universes, warn_of_what_is_lacking
from gridcontainer.cli import Failure, json_option, printable
from gridcontainer.client import PATIENCE_SECONDS, Client, NoContainer
from gridcontainer.settings import BUILT_IN_ENGINE, Settings
from gridcontainer.soap import Fault


@click.command()
@job_file_options
@click.option("--hold", is_flag=True, help="Queue the jobs as held.")
@click.option("--dry-run", is_flag=True, help="Print the job ads, and queue nothing.")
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
    hold: bool,
    dry_run: bool,
    submission_id: str | None,
    as_json: bool,
) -> None:
    """Queue the jobs of a submit file. FILE may be - for standard input."""
    if submission_id == "":
        raise click.BadParameter("it cannot be empty", param_hint="--submission-id")
    job_file = JobFile(
        file,
        warn=warn,
        variables=dict(variables),
        overrides=dict(overrides),
        hold=hold,
        check_files=not dry_run,
        site_universes=lambda: site_universes(client),
    )
    pool = Pool(client, patience=PATIENCE_SECONDS, warn=warn)
    if fit:
        try:
            job_file.fit_to(pool.slots(), embedded=pool.is_embedded)
        except NoContainer as error:
            raise Failure(f"--fit needs to see the pool's slots, but {error}") from None
    if dry_run:
        job_file.warn_of_limitations(lambda: _is_embedded(client))
        if spool or submission_id:
            say("warning: --spool and --submission-id have no effect in a dry run", err=True)
        text = format_ads(job_file.jobs(), "json" if as_json else "long")
        click.echo(text if as_json else printable(text), nl=False)
    elif job_file.is_empty:
        click.echo("[]" if as_json else "0 job(s) submitted.")
    else:
        submitter = Submitter(pool, job_file, spool=spool, submission_id=submission_id)
        submitted = submitter.submit()
        warn_of_what_is_lacking(pool, submitter.jobs)
        if as_json:
            click.echo(format_ads(pool.find(clusters_of(submitted.job_ids))[0], "json"), nl=False)
        else:
            click.echo(announcement(submitted))


def _is_embedded(client: Client) -> bool:
    """A dry run needs no container. With none to ask, the home's settings say."""
    try:
        return Pool(client).is_embedded
    except Fault:
        return client.home is None or Settings(client.home.default_config()).engine == BUILT_IN_ENGINE
