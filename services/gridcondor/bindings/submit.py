"""Putting whole job ads into the queue, and moving their sandboxes."""

import re
import warnings
from typing import NamedTuple

from gridcondor.bindings._confinement import within
from gridcondor.bindings._library import Refused, Unreachable, library, schedd, schedd_location

# The library takes only a submit file. This one does nothing but carry attributes.
_COMMANDS = {
    "executable": "/bin/true",
    "transfer_executable": "false",
    "initialdir": "/",
    "skip_filechecks": "true",
    "should_transfer_files": "YES",
    "when_to_transfer_output": "ON_EXIT",
}
_REFUSAL = re.compile(
    r"(?s)Unable to commit transaction, (.+)|Failed to create new cluster\.(.+)"
    r"|(Failed to create job ad.*|expected next ProcId.*|Failed to s(?:et|end) .*)"
)
_CODE = re.compile(r"(?:^|(?<=\|))[A-Za-z]+:-?\d+:")


class Cluster(NamedTuple):
    """Values are in the old ClassAd syntax, as a submit file would have them."""

    common: dict[str, str]
    names: list[str]  # Of the attributes in which the jobs differ.
    jobs: list[list[str]]
    spooled: bool
    has_inputs: bool = True  # If it is spooled. With none, it stays held until it is released.


def submit(cluster: Cluster, confined_to: str | None) -> tuple[int, list[str]]:
    """The cluster's id, and the site's warnings."""
    varying = {name: f"$(v{index})" for index, name in enumerate(cluster.names)}
    defaults = {"MY.FileSystemDomain": f'"{library().param["FILESYSTEM_DOMAIN"]}"'}
    description = library().Submit(
        _COMMANDS | defaults | {f"MY.{name}": value for name, value in (cluster.common | varying).items()}
    )
    # The first column keeps a line from looking like a comment, or the end of the list.
    columns, lines = (
        ["job", *(f"v{index}" for index in range(len(varying)))],
        ["\x1f".join(("1", *job)) for job in cluster.jobs],
    )
    statement = "\n".join((f"{','.join(columns)} from (", *lines, ")"))
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = schedd().submit(description, spool=cluster.spooled, queue=statement)
    except library().HTCondorException as error:
        if found := _REFUSAL.fullmatch(str(error).strip()):
            schedd().query("false")  # If this fails too, the schedd was lost half-way.
            raise Refused(_in_its_words(found[found.lastindex or 0])) from None
        raise
    if cluster.spooled and (cluster.has_inputs or not _skip_spooling(result.cluster())):
        daemon = schedd()
        _open_session()
        try:
            within(confined_to, lambda: daemon.spool(result))
        except (Unreachable, library().HTCondorException) as error:
            daemon.query("false")
            raise Refused(f"the job's files could not be spooled: {error}") from None
    prefix = "Submit succeeded with warning: "
    return result.cluster(), [_in_its_words(str(one.message).removeprefix(prefix)) for one in caught]


def _skip_spooling(cluster: int) -> bool:
    """Leave the jobs as a transfer of no files would, without the 10 ms for each and the schedd's 1 s pause.

    False if the site forbids it. StageInFinish comes last, since it says that the jobs are whole.
    """
    daemon, jobs = schedd(), f"ClusterId == {cluster}"
    if not (found := daemon.query(jobs, ["QDate"], limit=1)):
        return False
    before = str(found[0]["QDate"] - 1)  # Only files that are newer count as outputs.
    # No job with the code for spooling can be released, and a change of code counts as a hold.
    unset = dict.fromkeys(
        ("HoldReasonCode", "NumHolds", "NumHoldsByReason", "JobStatusOnRelease"), "undefined"
    )
    try:
        for name, value in {"StageInStart": before, **unset, "StageInFinish": before}.items():
            daemon.edit(jobs, name, value)
    except library().HTCondorException:
        return False
    return True


def retrieve(job_ids: list[str], folder: str, confined: bool) -> None:
    """Each job's outputs go to the folder `CLUSTER.PROC` in this one, which must exist."""
    daemon, quoted = schedd(), folder.replace('"', '\\"')
    daemon.edit(job_ids, "SUBMIT_Iwd", f'strcat("{quoted}/", ClusterId, ".", ProcId)')
    _open_session()
    within(folder if confined else None, lambda: daemon.retrieve(job_ids))


def _open_session() -> None:
    library().ping(schedd_location(), "WRITE")


def _in_its_words(text: str) -> str:
    return _CODE.sub("", text.strip()).replace("|", "\n") if _CODE.match(text.strip()) else text.strip()
