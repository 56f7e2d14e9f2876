"""The verbs `q`, `history` and `status`."""

import posixpath
import shlex
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from gridcondor.classad import UNDEFINED, ClassAd, format_ads, is_attribute_name, unparse
from gridcondor.cli._completing import machine_names
from gridcondor.cli._parameters import constraint_option, job_ids_argument, talking_to
from gridcondor.cli._text import duration
from gridcondor.client.jobs import (
    EXIT_ATTRIBUTES,
    ID_ATTRIBUTES,
    RUN_TIME_ATTRIBUTES,
    exit_code,
    exit_signal,
    run_time,
    state_name,
    status_of,
)
from gridcondor.client.pool import Pool
from gridcondor.client.words import counted
from gridcondor.messages.common import JobStatus, job_id_of
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.cli import json_option, printable, table
from gridcontainer.client import Client

Verb = TypeVar("Verb", bound=Callable[..., Any])

_WIDEST_COMMAND = 80
_MOST_HOLD_REASONS = 5


@dataclass(frozen=True)
class _Layout:
    attributes: tuple[str, ...]  # All that the columns and the footer read.
    columns: Mapping[str, Callable[[ClassAd], str]]
    footer: Callable[[Sequence[ClassAd]], str]


@dataclass(frozen=True)
class _View:
    layout: _Layout
    attributes: Sequence[tuple[str, ...]]
    long: bool
    as_json: bool

    def __post_init__(self) -> None:
        if self.long and self.as_json:
            raise click.UsageError("choose one of --long and --json")

    @property
    def _chosen(self) -> tuple[str, ...]:
        return tuple(name for names in self.attributes for name in names)

    @property
    def projection(self) -> tuple[str, ...]:
        return self._chosen or (() if self.long or self.as_json else self.layout.attributes)

    def show(self, ads: Sequence[ClassAd]) -> None:
        if self.as_json:
            click.echo(format_ads(ads, "json"), nl=False)
        elif self.long:
            click.echo(printable(format_ads(ads, "long")), nl=False)
        elif names := self._chosen:
            click.echo(table(names, [[_plain(ad, name) for name in names] for ad in ads]))
        else:
            columns = self.layout.columns
            if ads:
                click.echo(table(list(columns), [[cell(ad) for cell in columns.values()] for ad in ads]))
                click.echo()
            click.echo(printable(self.layout.footer(ads)))


def _attribute_names(text: str) -> tuple[str, ...]:
    names = tuple(text.replace(",", " ").split())
    if not names or not all(map(is_attribute_name, names)):
        raise ValueError(f"{text!r} is not a list of attribute names such as ClusterId,JobStatus")
    return names


def _view_options(verb: Verb) -> Verb:
    attributes = click.option(
        "--attributes", metavar="A,B", multiple=True, type=_attribute_names, help="Show only these."
    )
    long = click.option("--long", is_flag=True, help="Print ads, one attribute a line.")
    return constraint_option(attributes(long(json_option(verb))))


@click.command()
@job_ids_argument
@_view_options
@talking_to("Scheduler")
def q(client: Client, ids: tuple[str, ...], constraint: str | None, **options: Any) -> None:
    """List queued jobs. An ID is 12 or 12.3."""
    view = _View(_QUEUE, **options)
    view.show(list(Pool(client).ads(QueryJobs(ids, constraint, view.projection))))


@click.command()
@job_ids_argument
@_view_options
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Only the newest N.")
@talking_to("Scheduler")
def history(
    client: Client, ids: tuple[str, ...], constraint: str | None, limit: int | None, **options: Any
) -> None:
    """List finished jobs, newest first. An ID is 12 or 12.3."""
    view = _View(_HISTORY, **options)
    view.show(list(Pool(client).ads(QueryHistory(ids, constraint, view.projection), limit)))


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=machine_names)
@_view_options
@talking_to("Collector")
def status(client: Client, names: tuple[str, ...], constraint: str | None, **options: Any) -> None:
    """List slots. A NAME is a slot's, with or without @MACHINE, or a machine's."""
    view = _View(_SLOTS, **options)
    if names:
        listed = unparse(names)
        named = " || ".join(
            f"member({key}, {listed})" for key in ("Name", "Machine", "splitSlotName(Name)[0]")
        )
        constraint = f"({named}) && ({constraint or 'true'})"
    view.show(list(Pool(client).ads(QueryAds("Machine", constraint, view.projection))))


def _plain(ad: ClassAd, name: str) -> str:
    value = ad.get(name, UNDEFINED)
    return value if isinstance(value, str) else unparse(value)


def _date(job: ClassAd, attribute: str) -> str:
    try:
        return time.strftime("%m/%d %H:%M", time.localtime(job.get_int(attribute)))
    except (OverflowError, OSError):
        return "?"


def _command(job: ClassAd) -> str:
    from gridcondor.languages.submit import job_arguments  # Slow to load, and only tables of jobs need it.

    try:
        arguments = shlex.join(job_arguments(job))
    except ValueError:
        arguments = job.get_str("Arguments") or job.get_str("Args")
    line = f"{posixpath.basename(job.get_str('Cmd'))} {arguments}"
    return line if len(line) <= _WIDEST_COMMAND else line[: _WIDEST_COMMAND - 3] + "..."


def _result(job: ClassAd) -> str:
    if status_of(job) is JobStatus.REMOVED:
        return "removed"
    return f"exit {exit_code(job)}" if exit_signal(job) is None else f"signal {exit_signal(job)}"


def _queue_footer(jobs: Sequence[ClassAd]) -> str:
    counts = Counter(map(status_of, jobs))
    always = (JobStatus.IDLE, JobStatus.RUNNING, JobStatus.HELD)
    states = ", ".join(
        f"{counts[state]:,} {state.name.lower()}" for state in dict.fromkeys((*always, *counts))
    )
    held = [job for job in jobs if status_of(job) is JobStatus.HELD][:_MOST_HOLD_REASONS]
    reasons = [f"{job_id_of(job)} is held: {job.get_str('HoldReason')}" for job in held]
    return "\n".join((*reasons, f"{counted(len(jobs), 'job')}: {states}"))


def _history_footer(jobs: Sequence[ClassAd]) -> str:
    results = Counter(map(_result, jobs))
    succeeded, removed = results["exit 0"], results["removed"]
    failed = len(jobs) - succeeded - removed
    return f"{counted(len(jobs), 'job')}: {succeeded:,} succeeded, {failed:,} failed, {removed:,} removed"


def _size(slot: ClassAd, resource: str) -> str:
    from gridcondor.analysis import readable

    return readable(resource, slot.get_int(resource))


def _slots_footer(slots: Sequence[ClassAd]) -> str:
    unclaimed = [slot for slot in slots if slot.get_str("State") == "Unclaimed"]
    free, total = (sum(slot.get_int("Cpus") for slot in some) for some in (unclaimed, slots))
    claimed = sum(slot.get_str("State") == "Claimed" for slot in slots)
    return (
        f"{counted(len(slots), 'slot')}: {claimed:,} claimed, {len(unclaimed):,} unclaimed; "
        f"{free:,} of {counted(total, 'CPU')} free"
    )


_JOB_ATTRIBUTES = (*ID_ATTRIBUTES, *RUN_TIME_ATTRIBUTES, "Owner", "JobStatus", "Cmd", "Args", "Arguments")
_QUEUE = _Layout(
    # In the order that the first release used, these would show a suspended job as running.
    (*_JOB_ATTRIBUTES, "HoldReason", "QDate"),
    {
        "ID": job_id_of,
        "OWNER": lambda job: job.get_str("Owner"),
        "SUBMITTED": lambda job: _date(job, "QDate"),
        "RUN_TIME": lambda job: duration(run_time(job)),
        "STATE": state_name,
        "COMMAND": _command,
    },
    _queue_footer,
)
_HISTORY = _Layout(
    (*_JOB_ATTRIBUTES, *EXIT_ATTRIBUTES, "EnteredCurrentStatus"),
    {
        "ID": job_id_of,
        "OWNER": lambda job: job.get_str("Owner"),
        "ENDED": lambda job: _date(job, "EnteredCurrentStatus"),
        "RUN_TIME": lambda job: duration(run_time(job)),
        "RESULT": _result,
        "COMMAND": _command,
    },
    _history_footer,
)
_SLOTS = _Layout(
    ("Name", "SlotType", "State", "Activity", "Cpus", "Memory", "Disk", "GPUs", "JobId"),
    {
        "NAME": lambda slot: slot.get_str("Name"),
        "TYPE": lambda slot: slot.get_str("SlotType"),
        "STATE": lambda slot: slot.get_str("State"),
        "ACTIVITY": lambda slot: slot.get_str("Activity"),
        "CPUS": lambda slot: str(slot.get_int("Cpus")),
        "MEMORY": lambda slot: _size(slot, "Memory"),
        "DISK": lambda slot: _size(slot, "Disk"),
        "GPUS": lambda slot: str(slot.get_int("GPUs")),
        "JOB": lambda slot: slot.get_str("JobId"),
    },
    _slots_footer,
)
