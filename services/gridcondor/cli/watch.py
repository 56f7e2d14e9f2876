"""The verb `watch`."""

import itertools
import json
from typing import TYPE_CHECKING

import click

from gridcondor.cli._completing import jobs_and_services
from gridcondor.cli._text import say
from gridcondor.client.jobs import JOB_ID_PATTERN, how_it_ended
from gridcontainer.cli import chosen_url, json_option, printable, url_option
from gridcontainer.cli.browse import api_errors, follow_service

if TYPE_CHECKING:
    from gridcondor import JobEvent


@click.command()
@click.argument("names", metavar="[NAME | ID...]", nargs=-1, shell_complete=jobs_and_services)
@click.option(
    "--topic", "topics", metavar="TOPIC", multiple=True, help="Of the service NAME. May be repeated."
)
@click.option(
    "--after", metavar="N", type=click.IntRange(0), help="Start after this sequence number, not now."
)
@click.option("--attributes", metavar="A,B", default="", help="Ad attributes to add to each job event.")
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Stop after this many events.")
@json_option
@url_option
def watch(
    names: tuple[str, ...],
    topics: tuple[str, ...],
    after: int | None,
    attributes: str,
    limit: int | None,
    as_json: bool,
    url: str | None,
) -> None:
    """Follow events, a line each: of all jobs, of some, or of the service NAME.

    NAME may be a handle or a URL. It goes on through a restart of the container, and ends when the jobs
    or the service do.
    """
    from gridcondor import PoolClient

    wanted = attributes.replace(",", " ").split()
    if not all(map(JOB_ID_PATTERN.fullmatch, names)):
        if len(names) > 1:
            raise click.UsageError("name one service, or any number of jobs")
        follow_service(names[0], url, topics, after=after, attributes=wanted, limit=limit, as_json=as_json)
        return
    if topics:
        raise click.UsageError("--topic needs a service's name, such as Scheduler")
    with api_errors():
        events = PoolClient(url=chosen_url(url)).events(names or None, after=after, attributes=wanted)
        say("Watching job events", err=True)
        for event in itertools.islice(events, limit):
            click.echo(_as_json(event) if as_json else printable(_as_line(event, wanted)))


def _as_json(event: "JobEvent") -> str:
    return json.dumps(
        {
            "sequence": event.sequence,
            "jobId": event.job_id,
            "type": event.type,
            "time": event.time.isoformat().replace("+00:00", "Z"),
            "owner": event.owner,
            "exitCode": event.exit_code,
            "exitSignal": event.exit_signal,
            "reason": event.reason,
            "shadow": event.shadow,
            "attributes": event.attributes,
        }
    )


def _as_line(event: "JobEvent", wanted: list[str]) -> str:
    shown = {name.lower() for name in wanted}
    words = [
        *(str(event.sequence), f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}", event.job_id, event.type),
        how_it_ended(event.exit_code, event.exit_signal),
        " ".join((event.reason or "").split()),
        *(f"{name}={json.dumps(value)}" for name, value in event.attributes.items() if name.lower() in shown),
    ]
    return "  ".join(filter(None, words))
