"""What `run` and `submit` do with RSL and GT4 job XML."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import click

from gridcondor.classad import ClassAd, unparse
from gridcondor.cli._managed_watch import conclude, follow
from gridcondor.cli._text import say, warn
from gridcondor.cli._watch import remove_hopeless
from gridcondor.client.jobs import clusters_of
from gridcondor.client.managed import Managed
from gridcondor.client.pool import Pool, some_of
from gridcondor.client.request_file import RequestFile, RequestOptions
from gridcondor.client.request_start import RequestStart, creation_of
from gridcondor.languages.gram import understood
from gridcondor.messages.common import InvalidJob
from gridcondor.messages.gram import FACTORY, CancelManagedJob, ManagedJobCreated
from gridcontainer.client import BadFile, Client
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault

Pairs = Iterable[tuple[str, str]]

_MOST_DESCRIBED = 10


def request_file_of(
    client: Client,
    source: str,
    text: str,
    variables: Pairs,
    overrides: Pairs,
    spool: bool | None,
    *,
    fit: bool,
    hold: bool = False,
) -> RequestFile:
    if fit:
        raise click.UsageError(f"--fit is for submit files and DAGs; for {source}, try --set memory=500")
    spooled = client.home is None if spool is None else spool
    return RequestFile(source, text, RequestOptions(dict(variables), dict(overrides), hold, spooled))


def preview(client: Client, file: RequestFile) -> list[ClassAd]:
    """A dry run needs no container, but one that is up knows its kinds of URL, job managers and policy."""
    ads, warnings = file.ads(), list(map(str, file.request.warnings))
    try:
        warnings = list(client.call(FACTORY, replace(creation_of(file, None), dry_run=True)).warnings)
    except InvalidJob as refusal:
        warnings.append(f"warning: the container would refuse it: {refusal.description}")
    except Fault:
        warnings += (f"{one.source}:{one.line}: warning: {one.cause}" for one in file.obstacles())
    for warning in warnings:
        warn(warning)
    _describe(file, [understood(job) for job in file.request.jobs[:_MOST_DESCRIBED]], err=True)
    return ads


def _describe(file: RequestFile, descriptions: Sequence[ClassAd], *, err: bool) -> None:
    count = len(file.request.jobs)
    for number, description in enumerate(descriptions[:_MOST_DESCRIBED]):
        part = f", part {number}" if count > 1 else ""
        say(f"{file.source}{part}, read as {file.request.language}:", err=err)
        width = max(map(len, description))
        for name, value in description.items():
            values = value if isinstance(value, tuple) else (value,)
            if name in ("Arguments", "Parameters"):
                values = (" ".join(map(unparse, values)),)
            for line, one in enumerate(values[:_MOST_DESCRIBED]):
                say(f"  {'' if line else name:{width}}  {one}", err=err)
            if (more := len(values) - _MOST_DESCRIBED) > 0:
                say(f"  {'':{width}}  and {more:,} more", err=err)
    if count > _MOST_DESCRIBED:
        say(f"And {count - _MOST_DESCRIBED:,} more parts.", err=err)


def _announce(file: RequestFile, created: ManagedJobCreated) -> None:
    _describe(file, created.descriptions, err=False)
    already, clusters = "were already " if created.repeated else "", clusters_of(created.job_ids)
    if clusters:
        say(f"{len(created.job_ids)} job(s) {already}submitted to cluster {some_of(clusters)}.")
    say(f"The ManagedJob is {created.handle}")


def submit_request(pool: Pool, file: RequestFile, submission_id: str | None, *, quiet: bool) -> Sequence[str]:
    """Returns the ids of its jobs."""
    created = RequestStart(pool, file, submission_id).make()
    for warning in created.warnings:
        warn(warning)
    if not quiet:
        _announce(file, created)
    return created.job_ids


def run_request(pool: Pool, file: RequestFile) -> bool:
    start, before = RequestStart(pool, file), _stamps(file)
    try:
        created = start.make()
        for warning in created.warnings:
            warn(warning)
        _announce(file, created)
        job = Managed(pool, created.handle or "")
        follow(pool, job, partial(remove_hopeless, pool))
    except KeyboardInterrupt:
        _withdraw(pool, start)
        raise
    fetched = _bring_back(pool, file, job) if file.options.spooled else True
    if written := [
        os.path.relpath(path) for path, stamp in _stamps(file).items() if stamp != before.get(path)
    ]:
        say(f"Wrote {some_of(written)}")
    succeeded = conclude(job) and fetched
    if succeeded:  # Nothing in its folder is of use any more.
        with contextlib.suppress(Fault):
            pool.client.call(job.handle, ogsi.Destroy())
    return succeeded


def _stamps(file: RequestFile) -> dict[str, tuple[int, int]]:
    """Of the outputs that are here. They tell this run's from an earlier one's."""
    streams = [path for job in file.request.jobs for path in (job.stdout, job.stderr) if path]
    paths = [*file.outputs(), *([] if file.options.spooled else streams)]
    found = {}
    for path in sorted(set(paths)):
        with contextlib.suppress(OSError):
            found[path] = (status := os.stat(path)).st_ino, status.st_mtime_ns
    return found


def _bring_back(pool: Pool, file: RequestFile, job: Managed) -> bool:
    from gridcondor.client.fetcher import Fetcher

    fetcher = Fetcher(pool)
    if job.status.state.has_ended and (clusters := job.clusters()):
        fetcher.fetch(ClassAd({"ClusterId": int(clusters[0]), "ProcId": 0}), file.place)
    return not fetcher.failures


def _withdraw(pool: Pool, start: RequestStart) -> None:
    with contextlib.suppress(BadFile):  # It never started.
        handle = start.make().handle or ""
        try:
            pool.call(CancelManagedJob("its run was interrupted"), handle)
            say("Interrupted: cancelled the job. Waiting for its clean-up; Ctrl-C skips that.", err=True)
            Managed(pool, handle).until_ended()
        except Fault as fault:
            say(f"It may be left ({fault}); `gridcontainer call {handle} destroy` ends it.", err=True)
