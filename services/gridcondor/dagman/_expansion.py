"""From a node's submit description to ads. It blocks, and goes through `as_user`."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from gridcondor.classad import to_json_object
from gridcondor.languages import InputError
from gridcondor.languages.host import HostError
from gridcondor.local_host import LocalHost
from gridcondor.workflow import NodeOrder, expand_node


class Expansion(NamedTuple):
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
        raise HostError("a node has no standard input to read")


def expand(
    order: NodeOrder, folder: str, environment: dict[str, str], owner: str, cluster: int, universes: list[str]
) -> Expansion:
    host, asked = _Unattended(Path(folder, order.folder), environment), []

    def site_universes() -> list[str]:
        asked.append(True)
        return universes

    try:
        made = expand_node(order, host, owner, cluster, check_files=True, site_universes=site_universes)
    except InputError as error:
        return Expansion(str(error).replace("\0", "")[:8000], [], [], [], bool(asked))
    common = made.jobs[0].parent
    assert common is not None
    ads = [json.dumps(to_json_object(ad)).encode() for ad in (common, *(job.own() for job in made.jobs))]
    warnings = [[str(one) for one in made.warnings if one.limitation is kind] for kind in (False, True)]
    return Expansion("", ads, warnings[0], warnings[1], False)
