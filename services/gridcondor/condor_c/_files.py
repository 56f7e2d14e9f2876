"""Where a job's files are at the other queue. No I/O."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from gridcondor.bindings.queue import ORIGINAL
from gridcondor.classad import UNDEFINED, ClassAd
from gridcondor.engines.htcondor import in_sandbox
from gridcondor.languages.submit import job_plugins, url_scheme, urls_in
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import Source

_FOLDER = "/forwarded"  # A spooled job's Iwd is only a name.


def travels_with_files(job: ClassAd) -> bool:
    """If not, its owner says that the other side sees the same disk."""
    return job.get_bool("Spooled") or job.get_str("ShouldTransferFiles").upper() != "NO"


def side_by_side(job: ClassAd, files: Sequence[FileInfo], folder: str) -> ClassAd:
    """What changes when its inputs lie in one folder, and its outputs keep their first names."""
    moved = in_sandbox(job, [Source("", file) for file in files], folder)
    for name in [name for name in moved if name.startswith(ORIGINAL)]:
        del moved[name]
    moved.update({name: job[name] for name in ("Out", "Err") if url_scheme(job.get_str(name))})
    if plugins := job_plugins(job.get_str("TransferPlugins")):
        moved["TransferPlugins"] = ";".join(
            f"{key}={posixpath.basename(one)}" for key, one in plugins.items()
        )
    return moved


def as_sent(job: ClassAd, files: Sequence[FileInfo]) -> tuple[ClassAd, tuple[FileInfo, ...]]:
    """For a container, which takes a whole folder whatever the names in it."""
    named = {posixpath.basename(job.get_str(name)) for name in ("Cmd", "In")}
    moved = side_by_side(job, [file for file in files if file.name in named], _FOLDER)
    inputs = [*([f"{_FOLDER}/"] if files else []), *urls_in("TransferInput", job.get_str("TransferInput"))]
    moved.update(TransferInput=",".join(inputs) or UNDEFINED, LeaveJobInQueue=UNDEFINED, Spooled=True)
    ad = ClassAd({**job, **moved})
    for name in [name for name, value in moved.items() if value is UNDEFINED]:
        del ad[name]
    return ad, tuple(replace(file, name=f"{_FOLDER}/{file.name}") for file in files)
