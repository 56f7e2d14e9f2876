"""Our job ads as HTCondor's library can submit them. No I/O.

The library takes only a submit file. Each attribute becomes a line `MY.Name = value` with every macro
escaped, so nothing of a user's is ever a command or a macro of the process that holds the token.
"""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence

from gridcondor.bindings.queue import ORIGINAL
from gridcondor.bindings.submit import Cluster
from gridcondor.classad import UNDEFINED, ClassAd, Expr, Value, is_attribute_name, parse_expr, unparse
from gridcondor.common.grid import BATCH_COMMANDS, is_grid
from gridcondor.common.renumbering import PROVISIONAL, RENUMBER
from gridcondor.engines import StagedCluster
from gridcondor.languages.submit import file_list, not_in_htcondor, output_remaps, url_scheme
from gridcondor.machine import HOST
from gridcondor.messages.common import HoldCode, InvalidJob, JobStatus, NotSupported
from gridcondor.transfer import STDERR, STDOUT, Source, lists_files, standard_stream, submit_path

COMMIT = "GridContainerCommit"  # Lets a commit be found after a crash.
SUBMITTER = "GridContainerSubmitter"  # For constraints and administrators. Its owner could edit it.
HOLD = "GridContainerHold"
SUBMITTED_ON_HOLD: dict[str, Value] = {
    "HoldReason": "submitted on hold at user's request",
    "HoldReasonCode": HoldCode.SUBMITTED_ON_HOLD,
}
ODD_NAMES = "spooling an input with a blank or a comma in its name"
CREDENTIALS = "sending credentials with a job"
MAX_VALUE_CHARACTERS = 2**20
MAX_EXPRESSION_CHARACTERS = 65_536  # The schedd parses by recursion, and crashes on far longer ones.

_SCHEDDS_OWN = frozenset(
    """clusterid procid mytype owner user osuser ntdomain jobstatus jobstatusonrelease qdate
    globaljobid enteredcurrentstatus holdreason holdreasoncode numjobstarts remotewallclocktime
    servertime stageinstart stageinfinish stageoutstart stageoutfinish totalsubmitprocs
    terminationpending jobfinishedhookdone spooledoutputfiles currenthosts autoclusterid
    autoclusterattrs shadowbday jobcurrentstartexecutingdate numjobcompletions initialjobstatus
    jobpreparingtasks jobaborteventlogged""".lower().split()
)
# With the last, the schedd would make more jobs from a file, unseen by the container's checks.
_RESERVED_PREFIXES = ("gridcontainer", "submit_", "jobmaterialize")
# The carrier file would set these otherwise. In the schedd, an empty Arguments hides Args.
_DEFAULTS: dict[str, Value] = {
    **dict.fromkeys(("TransferExecutable", "TransferIn", "TransferOut", "TransferErr"), True),
    **dict.fromkeys(("Arguments", "Environment"), UNDEFINED),
}
# What only condor_submit itself can do.
_IGNORED = {
    "jobmaterializelimit": ("max_materialize", "all the jobs are queued at once"),
    "jobmaterializemaxidle": ("max_idle", "all the jobs are queued at once"),
    "jobsetname": ("jobset", "the jobs join no set"),
    "gridshell": ("grid_shell", "HTCondor has no Grid Shell"),
}
_GRID_ONLY = {name: (command, "it needs the grid universe") for name, command in BATCH_COMMANDS.items()}
_DOLLARS = re.compile(r"\$\$?\w*(\()?", re.ASCII)  # As HTCondor scans for macros. $$() is the schedd's.
_MACRO = re.compile(r"(?<!\$)\$\w*\(", re.ASCII)
_TAKING_ARGUMENTS = re.compile(r"(?<!\$)\$(?:\w+\(|\([\w.]*:)", re.ASCII)
_UNTIL_COLLECTED = parse_expr(f"JobStatus == {JobStatus.COMPLETED:d}")


def refuse_credentials(cluster: StagedCluster) -> None:
    """Such a job would run without what it counts on."""
    names = ("DelegatedCredential", *(("x509userproxy", "ScitokensFile") if cluster.spooled else ()))
    for job in cluster.jobs:
        if job.get_bool("AtMostOnce"):
            raise NotSupported("at_most_once: HTCondor runs an evicted job again, whatever it asks")
        if asked := [name for name in names if name in job]:
            raise NotSupported(f"{asked[0]}: this engine does not support {CREDENTIALS}")


def ignored_in(cluster: StagedCluster) -> list[str]:
    """Warnings."""
    job = cluster.jobs[0]
    ignored = _IGNORED if is_grid(job) else _IGNORED | _GRID_ONLY
    return [f"{command} has no effect: {why}" for name, (command, why) in ignored.items() if name in job]


@functools.lru_cache(1000)
def is_reserved(name: str) -> bool:
    return name.lower() in _SCHEDDS_OWN or name.lower().startswith(_RESERVED_PREFIXES)


def spelled(name: str, value: Value | Expr) -> str:
    """In the old ClassAd syntax, on one line."""
    if not is_attribute_name(name):
        raise InvalidJob(f"HTCondor cannot take {name!r} as the name of an attribute")
    most = MAX_VALUE_CHARACTERS if isinstance(value, str) else MAX_EXPRESSION_CHARACTERS
    if len(text := unparse(value, old_syntax=True)) > most:
        raise InvalidJob(f"{name} is past the limit of {most:,} characters")
    return text


def _without_macros(name: str, value: Value | Expr) -> str:
    if "$" not in (text := spelled(name, value)):
        return text
    # The escape cannot escape itself, and HTCondor leaves it as it is among a macro's arguments.
    taking = _TAKING_ARGUMENTS.search(text)
    if "$(dollar)" in text.lower() or (taking and _MACRO.search(text, taking.end())):
        escaped = unparse(value).replace("$", "\\044")
        return f"eval({unparse(escaped, old_syntax=True)})"
    return _DOLLARS.sub(
        lambda found: f"$(DOLLAR){found[0][1:]}" if found[1] and found[0][1] != "$" else found[0], text
    )


def users_part(ad: ClassAd) -> ClassAd:
    kept = ClassAd(
        {
            name: value
            for name, value in ad.own().items()
            if not is_reserved(name) and name.lower() not in _IGNORED
        }
    )
    if kept.get("FileSystemDomain") == HOST:  # Our default. The library knows the pool's.
        del kept["FileSystemDomain"]
    return kept


def in_sandbox(job: ClassAd, plan: Sequence[Source], folder: str) -> ClassAd:
    """What changes when a job's inputs lie side by side in `folder`, and its outputs come back to us."""
    names = {source.file.name.partition("/")[0] for source in plan}
    moved = ClassAd({"Iwd": folder, "UserLog": UNDEFINED, "LeaveJobInQueue": _UNTIL_COLLECTED})
    if job.get_bool("TransferExecutable", True) and (name := posixpath.basename(job.get_str("Cmd"))) in names:
        moved["Cmd"] = f"{folder}/{name}"
        names.discard(name)
    if job.get_bool("TransferIn", True) and (name := posixpath.basename(job.get_str("In"))) in names:
        moved["In"] = name
        names.discard(name)
    if odd := [name for name in names if re.search(r"[,\s]", name, re.ASCII)]:
        raise NotSupported(f"{odd[0]!r}: HTCondor does not support {ODD_NAMES}; put it in a folder")
    for attribute, name in (("Out", STDOUT), ("Err", STDERR)):
        if standard_stream(job, attribute) and job.get_bool(f"Transfer{attribute}", True):
            moved[attribute] = STDOUT if _has_one_stream(job) else name
    urls = [name for name in file_list(job.get_str("TransferInput")) if url_scheme(name)]
    moved["TransferInput"] = ",".join([*sorted(names), *urls]) or UNDEFINED
    moved["TransferOutputRemaps"] = ";".join(_remaps_to_urls(job)) or UNDEFINED
    moved.update({ORIGINAL + name: job.get(name, UNDEFINED) for name in list(moved)})
    moved["ShouldTransferFiles"] = "YES"
    return moved


def _remaps_to_urls(job: ClassAd) -> Iterator[str]:
    for name, target in output_remaps(job).items():
        if url_scheme(target):
            if re.search(r"[;=]", name) or ";" in target:  # The schedd splits the list, heedless of escapes.
                raise InvalidJob(f"{name!r}: HTCondor cannot spool a job with this remap, for its ; or =")
            yield f"{name}={target}"


def translated(
    cluster: StagedCluster, ours: ClassAd, sandboxes: Sequence[ClassAd], *, gated: bool
) -> Cluster:
    """`ours` is for every job. A `gated` cluster is held until the rest of its transaction is in."""
    assert cluster.common is not None
    if command := not_in_htcondor(cluster.common):
        raise NotSupported(f"HTCondor has no `{command}`; it works only on the embedded engine")
    common = ClassAd(_DEFAULTS)
    common.update(users_part(cluster.common))
    common.update(ours)
    differences = [users_part(job) for job in cluster.jobs]
    for difference, job in zip(differences, cluster.jobs, strict=True):
        if lists_files(job) and job.get_str("ShouldTransferFiles").upper() == "IF_NEEDED":
            difference["ShouldTransferFiles"] = "YES"
        if not cluster.spooled and job.get("Err") != job.get("Out") and _has_one_stream(job):
            difference["Err"] = job["Out"]  # HTCondor compares the names as they are written.
    for difference, sandbox in zip(differences, sandboxes, strict=False):
        difference.update(sandbox)
    held = [job.get("JobStatus") == JobStatus.HELD for job in cluster.jobs]
    if gated or any(held):
        waiting = {one: _waiting(held=one, gated=gated, spooled=cluster.spooled) for one in set(held)}
        for difference, one in zip(differences, held, strict=True):
            difference.update(waiting[one])
    provisional = str(cluster.id) if RENUMBER in cluster.common else None

    def written(name: str, value: Value | Expr) -> str:
        text = _without_macros(name, value)
        # The sandbox's names, and those in it, are real and must stay.
        fixed = name == PROVISIONAL or (sandboxes and name in ("Iwd", "Cmd", "In", "TransferInput"))
        return text.replace(provisional, "$(Cluster)") if provisional and not fixed else text

    names = list({name.lower(): name for one in differences for name in one}.values())
    columns = {name: [one.get(name, common.get(name, UNDEFINED)) for one in differences] for name in names}
    for name, values in list(columns.items()):
        if all(type(value) is type(values[0]) and value == values[0] for value in values):
            common[name] = columns.pop(name)[0]
        else:
            common.pop(name, None)
    texts = [[written(name, value) for value in values] for name, values in columns.items()]
    jobs = [[column[proc] for column in texts] for proc in range(len(differences))]
    return Cluster(
        {name: written(name, value) for name, value in common.items()}, list(columns), jobs, cluster.spooled
    )


def _has_one_stream(job: ClassAd) -> bool:
    out, err = job.get_str("Out"), job.get_str("Err")
    return posixpath.basename(out) == posixpath.basename(err) != "" and submit_path(job, out) == submit_path(
        job, err
    )


def _waiting(*, held: bool, gated: bool, spooled: bool) -> ClassAd:
    status = JobStatus.HELD if held or gated else JobStatus.IDLE
    if spooled:  # The schedd holds these itself, until their files have arrived.
        return ClassAd({HOLD: held, "JobStatusOnRelease": status})
    reason: dict[str, Value] = {"HoldReason": "waiting for the rest of its transaction"} if gated else {}
    return ClassAd({HOLD: held, "JobStatus": status, **(SUBMITTED_ON_HOLD if held else reason)})
