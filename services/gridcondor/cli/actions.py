"""The verbs that change queued jobs: `hold`, `release`, `rm`, `vacate` and `edit`."""

import click

from gridcondor.classad import ClassAdSyntaxError, Expr, is_attribute_name, parse_value
from gridcondor.cli import _completing
from gridcondor.cli._parameters import (
    EXPRESSION_ARGUMENTS,
    constraint_option,
    job_ids_argument,
    refuse_unknown_options,
    talking_to,
)
from gridcondor.cli._text import say
from gridcondor.client.jobs import JOB_ID_PATTERN, checked_job_id, clusters_of
from gridcondor.client.managed import AFTER_THE_QUEUE, Managed
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.client.words import jobs_named
from gridcondor.messages.common import AdAttribute
from gridcondor.messages.gram import NOT_STAGED, CancelManagedJob, GramState, PartStatus, ReleaseManagedJob
from gridcondor.messages.scheduler import Acted, EditJobs, HoldJobs, ReleaseJobs, RemoveJobs, VacateJobs
from gridcontainer.cli import Failure
from gridcontainer.client import Client

_MOST_REFUSALS_SHOWN = 20

_all_option = click.option("--all", "every", is_flag=True, help="Every job in the queue that you may steer.")


def _action(
    name: str, request: type[HoldJobs | ReleaseJobs | RemoveJobs | VacateJobs], done: str, summary: str
) -> click.Command:
    @click.command(name, help=f"{summary} An ID is 12 or 12.3.")
    @job_ids_argument
    @constraint_option
    @_all_option
    @click.option("--reason", metavar="TEXT", help="Recorded with each job.")
    @talking_to("Scheduler")
    def verb(
        client: Client, ids: tuple[str, ...], constraint: str | None, every: bool, reason: str | None
    ) -> None:
        order, pool = request(ids, _selection(ids, constraint, every), reason), Pool(client)
        steers_parts, remove = request in (ReleaseJobs, RemoveJobs), request is RemoveJobs
        # Seen first, or a part that this releases could reach its next hold and be released again.
        managed = Managed.under_way(pool) if every and steers_parts else []
        acted = client.call(SCHEDULER, order)
        if acted.refusals and steers_parts:
            acted = _through_managed_jobs(pool, acted, remove=remove, reason=reason)
        handles = [job.handle for job in managed if _steer_the_rest(pool, job, remove=remove, reason=reason)]
        for handle in handles:
            say(f"The ManagedJob {handle} was {done}.")
        if acted.job_ids or acted.refusals or not handles:
            _report(acted, done)

    return verb


def _through_managed_jobs(pool: Pool, acted: Acted, *, remove: bool, reason: str | None) -> Acted:
    """A ManagedJob has work to do before the queue has a say in its jobs, and after."""

    def is_affected(part: PartStatus) -> bool:
        if remove:
            return part.state in AFTER_THE_QUEUE
        return part.holding or (part.state is GramState.STAGE_IN and str(part.cluster_id) in unstaged)

    named = clusters_of([one.job_id for one in acted.refusals])
    unstaged = clusters_of([one.job_id for one in acted.refusals if one.reason == NOT_STAGED])
    reached: set[str] = set()
    for job in Managed.of(pool, named):
        if parts := [one for one in job.parts.values() if str(one.cluster_id) in named and is_affected(one)]:
            _steer(pool, job, parts, remove=remove, reason=reason)
            reached.update(str(part.cluster_id) for part in parts)
    ours = [one for one in acted.refusals if one.job_id.partition(".")[0] in reached]
    refusals = tuple(one for one in acted.refusals if one not in ours)
    return Acted((*acted.job_ids, *(one.job_id for one in ours)), refusals)


def _steer_the_rest(pool: Pool, job: Managed, *, remove: bool, reason: str | None) -> bool:
    """The parts that a constraint on the queue does not reach. Whether there were any."""

    def is_affected(part: PartStatus) -> bool:
        if remove:
            return part.state in AFTER_THE_QUEUE or not (part.cluster_id or part.state.has_ended)
        return part.holding and part.state is not GramState.PENDING

    if parts := list(filter(is_affected, job.parts.values())):
        _steer(pool, job, parts, remove=remove, reason=reason)
    return bool(parts)


def _steer(pool: Pool, job: Managed, parts: list[PartStatus], *, remove: bool, reason: str | None) -> None:
    numbers = tuple(part.number for part in parts)
    pool.call(CancelManagedJob(reason, numbers) if remove else ReleaseManagedJob(numbers), job.handle)


hold = _action("hold", HoldJobs, "held", "Hold jobs, stopping those that run.")
release = _action("release", ReleaseJobs, "released", "Let held jobs run.")
rm = _action("rm", RemoveJobs, "removed", "Remove jobs, stopping those that run.")
vacate = _action("vacate", VacateJobs, "vacated", "Stop running jobs, and leave them to run again.")


@click.command(context_settings=EXPRESSION_ARGUMENTS)
@click.argument(
    "words",
    metavar="ID NAME VALUE [NAME VALUE]...",
    nargs=-1,
    required=True,
    shell_complete=_completing.job_ids,
)
@constraint_option
@_all_option
@talking_to("Scheduler")
def edit(client: Client, words: tuple[str, ...], constraint: str | None, every: bool) -> None:
    """Set attributes of queued jobs.

    VALUE is a ClassAd expression, so a string needs double quotes. NAME=VALUE works too.
    """
    refuse_unknown_options(words)
    count = next((at for at, word in enumerate(words) if not JOB_ID_PATTERN.fullmatch(word)), len(words))
    ids = tuple(map(checked_job_id, words[:count]))
    constraint = _selection(ids, constraint, every)
    attributes = []
    rest = iter(words[count:])
    for word in rest:
        name, equals, value = word.partition("=")
        attributes.append(_attribute(name.strip(), value if equals else next(rest, None)))
    if not attributes:
        raise click.UsageError("give a NAME and a VALUE to set")
    _report(client.call(SCHEDULER, EditJobs(ids, constraint, tuple(attributes))), "edited")


def _attribute(name: str, text: str | None) -> AdAttribute:
    if not is_attribute_name(name):
        raise click.UsageError(f"{name!r} is not an attribute name")
    if text is None:
        raise click.UsageError(f"{name} needs a value")
    as_string = f"""a string needs double quotes, as in '"{text}"'"""
    try:
        value = parse_value(text)
    except ClassAdSyntaxError as error:
        raise click.UsageError(f"the value of {name} is not an expression: {error}; {as_string}") from None
    if isinstance(value, Expr) and is_attribute_name(text.strip()):
        say(f"warning: {name} now refers to an attribute named {text}; {as_string}", err=True)
    return AdAttribute.of(name, value)


def _selection(ids: tuple[str, ...], constraint: str | None, every: bool) -> str | None:
    if every and (ids or constraint):
        raise click.UsageError("--all takes no IDs and no --constraint")
    if not (every or ids or constraint):
        raise click.UsageError("name the jobs by ID, with --constraint or with --all")
    return "true" if every else constraint


def _report(acted: Acted, done: str) -> None:
    if acted.job_ids:
        click.echo(f"{jobs_named(acted.job_ids)} {done}.")
    for refusal in acted.refusals[:_MOST_REFUSALS_SHOWN]:
        say(f"gridcontainer: job {refusal.job_id} was not {done}: {refusal.reason}", err=True)
    if (more := len(acted.refusals) - _MOST_REFUSALS_SHOWN) > 0:
        raise Failure(f"{more:,} more were not {done}")
    if acted.refusals:
        click.get_current_context().exit(1)
    if not acted.job_ids:
        raise Failure(f"no job that could be {done} matches")
