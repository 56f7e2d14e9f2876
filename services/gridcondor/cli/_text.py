"""Words, tables and streams, as all the verbs use them."""

import contextlib
import sys

import click

from gridcondor.client.jobs import clusters_of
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


def announcement(submitted: Submitted) -> str:
    already = "were already " if submitted.repeated else ""
    clusters = ", ".join(clusters_of(submitted.job_ids))
    return f"{len(submitted.job_ids)} job(s) {already}submitted to cluster {clusters}."


def duration(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}+{hours % 24:02}:{minute:02}:{second:02}"
