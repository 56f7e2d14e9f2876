"""From a submit description among its owner's files to ads, for a service."""

import json
import os
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.languages import InputError
from gridcondor.languages.host import HostError
from gridcondor.local_host import LocalHost
from gridcondor.messages.common import InvalidJob
from gridcondor.transfer import Account, as_user
from gridcondor.workflow._node_jobs import NodeOrder, expand_node


class Expanded(NamedTuple):
    jobs: list[ClassAd]  # With one parent.
    warnings: list[str]
    limitations: list[str]  # Warnings that are true only of the embedded engine.


async def expand_as_owner(
    account: Account,
    order: NodeOrder,
    folder: str,
    environment: dict[str, str],
    owner: str,
    cluster: int,
    site_universes: Callable[[], Awaitable[Iterable[str]]],
) -> Expanded:
    """Raises InvalidJob."""
    given = (order, folder, environment, owner.partition("@")[0], cluster)
    made = await as_user(account, _expand, *given, list[str]())
    if made.asked_for_universes:
        made = await as_user(account, _expand, *given, list(await site_universes()))
    if made.error:
        raise InvalidJob(made.error)
    common = from_json_object(json.loads(made.ads[0]))
    jobs = [from_json_object(json.loads(text), parent=common) for text in made.ads[1:]]
    return Expanded(jobs, made.warnings, made.limitations)


class _Expansion(NamedTuple):
    error: str
    ads: list[bytes]  # As JSON: what the jobs share, and then each one's own.
    warnings: list[str]
    limitations: list[str]
    asked_for_universes: bool


class _Unattended(LocalHost):
    def read_start(self, path: str, size: int) -> bytes:
        if os.path.exists(whole := os.path.join(self.cwd, path)) and not os.path.isfile(whole):
            raise HostError("it is not a regular file")  # A pipe would be waited on for ever.
        return super().read_start(path, size)

    def read_stdin(self) -> bytes:
        raise HostError("a service has no standard input to read")


def _expand(
    order: NodeOrder, folder: str, environment: dict[str, str], owner: str, cluster: int, universes: list[str]
) -> _Expansion:
    host, asked = _Unattended(Path(folder, order.folder), environment), []

    def site_universes() -> list[str]:
        asked.append(True)
        return universes

    try:
        made = expand_node(order, host, owner, cluster, check_files=True, site_universes=site_universes)
    except InputError as error:
        return _Expansion(str(error).replace("\0", "")[:8000], [], [], [], bool(asked))
    common = made.jobs[0].parent
    assert common is not None
    ads = [json.dumps(to_json_object(ad)).encode() for ad in (common, *(job.own() for job in made.jobs))]
    warnings = [[str(one) for one in made.warnings if one.limitation is kind] for kind in (False, True)]
    return _Expansion("", ads, warnings[0], warnings[1], False)
