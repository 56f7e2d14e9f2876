"""Counts and jobs in sentences."""

from collections.abc import Sequence

from gridcondor.client.pool import some_of


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def jobs_named(job_ids: Sequence[str]) -> str:
    return f"Job{'' if len(job_ids) == 1 else 's'} {some_of(job_ids)}"


def said_of(job_ids: Sequence[str], news: str) -> str:
    """`news` is worded for one job."""
    verb, _, rest = news.partition(" ")
    verb = verb if len(job_ids) == 1 else {"is": "are", "was": "were"}.get(verb, verb)
    return f"{jobs_named(job_ids)} {verb} {rest}"
