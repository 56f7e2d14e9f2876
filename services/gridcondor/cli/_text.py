"""Words, tables and streams, as all the verbs use them."""

import contextlib
import sys
from collections.abc import Sequence

import click

from gridcondor.client.jobs import clusters_of
from gridcondor.client.pool import some_of
from gridcondor.messages.scheduler import Submitted
from gridcontainer.cli import printable


def say(text: str, *, err: bool = False) -> None:
    """Report on work in hand, which must go on though the terminal or pipe has closed."""
    with contextlib.suppress(OSError):
        # Named outright, or click would go round the stand-in that keeps lines clear of a progress bar.
        if stream := sys.stderr if err else sys.stdout:
            click.echo(printable(text), file=stream)


def warn(text: str) -> None:
    say(text, err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def jobs_named(job_ids: Sequence[str]) -> str:
    return f"Job{'' if len(job_ids) == 1 else 's'} {some_of(job_ids)}"


def announcement(submitted: Submitted) -> str:
    already = "were already " if submitted.repeated else ""
    clusters = ", ".join(clusters_of(submitted.job_ids))
    return f"{len(submitted.job_ids)} job(s) {already}submitted to cluster {clusters}."


def duration(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}+{hours % 24:02}:{minute:02}:{second:02}"


def said_of(job_ids: Sequence[str], news: str) -> str:
    """`news` is worded for one job."""
    verb, _, rest = news.partition(" ")
    verb = verb if len(job_ids) == 1 else {"is": "are", "was": "were"}.get(verb, verb)
    return f"{jobs_named(job_ids)} {verb} {rest}"
