"""A DAG's work on its owner's files. It blocks, and goes through `as_user`."""

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from gridcondor.classad import to_json_object
from gridcondor.languages import InputError
from gridcondor.languages.host import HostError
from gridcondor.local_host import LocalHost
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import Disk, Draft, open_regular
from gridcondor.workflow import NodeOrder, expand_node

MAX_SOURCE_BYTES = 60 * 2**20
MAX_OUTPUTS = 400_000
SENT_AT = 10**18  # The time given to each file that was sent, in nanoseconds, by which a change shows.

_OUTPUT_KEPT_BYTES = 2**20


def read_source(path: str) -> bytes:
    with open_regular(path) as file:
        data = file.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"it is past the limit of {MAX_SOURCE_BYTES:,} bytes")
    return data


def real_path(path: str) -> str:
    return os.path.realpath(path)


def replace_file(path: str, text: str, durable: bool) -> None:
    draft = Draft(path, executable=False)
    try:
        draft.append(text.encode(errors="replace"))
        draft.finish(durable)
    except BaseException:
        draft.discard()
        raise


def unused_name(path: str, number: int) -> int:
    while os.path.lexists(f"{path}.{number}"):
        number += 1
    return number


def take_output(path: str) -> bytes:
    """The end of what a script printed. The file is removed."""
    try:
        with open_regular(path) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _OUTPUT_KEPT_BYTES))
            return file.read(_OUTPUT_KEPT_BYTES)
    except OSError:
        return b""
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)


# A node's jobs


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


# The sandbox


def make_sandbox(parent: str, folder: str) -> str:
    sandbox = tempfile.mkdtemp(prefix="gridcontainer-dag-", dir=parent)
    os.makedirs(sandbox + folder, exist_ok=True)
    return sandbox


def mark_sent(paths: list[str]) -> None:
    for path in paths:
        os.utime(path, ns=(SENT_AT, SENT_AT))


def outputs_in(sandbox: str, folder: str) -> list[FileInfo]:
    """Named from the DAG's folder."""
    found: list[FileInfo] = []
    for parent, _, names in os.walk(sandbox):
        for path in (os.path.join(parent, name) for name in sorted(names)):
            with contextlib.suppress(OSError):
                if os.stat(path).st_mtime_ns != SENT_AT and "/.gridcontainer-" not in path:
                    file = Disk().describe(path)
                    found.append(FileInfo(os.path.relpath(path, folder), file.size, None, file.executable))
        if len(found) > MAX_OUTPUTS:
            raise ValueError(f"the sandbox is past the limit of {MAX_OUTPUTS:,} outputs")
    return found
