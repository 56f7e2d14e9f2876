"""What a Tab offers from the pool."""

import re
from collections.abc import Iterator

import click
from click.shell_completion import CompletionItem

from gridcondor.client.jobs import ID_ATTRIBUTES, state_name
from gridcondor.client.pool import SCHEDULER, Pool, Query
from gridcondor.messages.common import job_id_of
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.cli import MOST_OFFERED, Offer, live, service_names
from gridcontainer.client import Client

_ATTRIBUTES = (*ID_ATTRIBUTES, "JobStatus", "Cmd")
_QUEUED_FOR = {"release": "JobStatus == 5", "hold": "JobStatus != 5", "vacate": "JobStatus == 2"}
_OF_FINISHED_JOBS = ("history", "fetch", "tail", "dag")
_NEWEST_FINISHED = 100


@live
def job_ids(client: Client, context: click.Context, begun: str) -> Iterator[Offer]:
    """Those that the verb could act on."""
    verb = context.command.name or ""
    if not re.fullmatch(r"[0-9]{0,9}(\.[0-9]*)?", begun) or (verb == "edit" and context.params.get("words")):
        return
    if private := context.params.get("private"):
        client.aliases[SCHEDULER] = private
    cluster, dot, _ = begun.partition(".")
    ids = (cluster,) if dot else ()
    queries: list[tuple[Query, int]] = []
    if verb != "history":
        begins = f'substr(string(ClusterId), 0, {len(cluster)}) == "{cluster}"' if cluster and not dot else ""
        constraint = " && ".join(filter(None, (_QUEUED_FOR.get(verb), begins))) or None
        queries.append((QueryJobs(ids, constraint, _ATTRIBUTES), MOST_OFFERED))
    if verb in _OF_FINISHED_JOBS:
        queries.append((QueryHistory(ids, None, _ATTRIBUTES), _NEWEST_FINISHED))
    for query, most in queries:
        # One page, which a large queue may cut short: a Tab must not wait for a search of it all.
        for job in next(Pool(client).pages(query, most))[1]:
            yield job_id_of(job), f"{state_name(job)} {job.get_str('Cmd').rpartition('/')[2]}"


@live
def machine_names(client: Client, context: click.Context, begun: str) -> Iterator[Offer]:
    for slot in Pool(client).ads(QueryAds("Machine", None, ("Name", "Machine")), MOST_OFFERED):
        yield slot.get_str("Machine")
        if context.command.name == "status":
            yield slot.get_str("Name")


def jobs_and_services(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    return job_ids(context, parameter, begun) + service_names(context, parameter, begun)
