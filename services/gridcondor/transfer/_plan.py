"""Which files a job takes and gives, and under what names. No I/O but through a `Tree`."""

import errno
import os
import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import file_list, job_plugins, output_remaps, url_scheme
from gridcondor.messages.common import FileInfo

STDOUT = "_condor_stdout"
STDERR = "_condor_stderr"
MAX_FILES = 100_000  # For one job, in each direction.

_SUBMIT_SIDE_UNIVERSES = (7, 12)  # scheduler, local
_STANDARD_UNIVERSE = 1
# Checkpoints are taken from a scratch folder, and a container is given no other.
_ASKING_FOR_A_SANDBOX = frozenset(
    ("wantftoncheckpoint", "wantcheckpointsignal", "containerimage", "dockerimage")
)


class TransferError(Exception):
    message: str
    code: int

    def __init__(self, message: str, code: int = errno.EINVAL) -> None:
        super().__init__(message, code)
        self.message, self.code = message, code

    def __str__(self) -> str:
        return self.message

    @classmethod
    def wrap(cls, doing: str, error: Exception) -> "TransferError":
        if isinstance(error, OSError):
            return cls(f"{doing}: {error.strerror}", error.errno or errno.EIO)
        return cls(f"{doing}: {error}")


class Tree(Protocol):
    """Files by absolute path. Both methods raise OSError."""

    def describe(self, path: str) -> FileInfo: ...

    def names_in(self, path: str) -> list[str]: ...


class Source(NamedTuple):
    path: str
    file: FileInfo  # Named as it is at the other end, relative to the folder that receives it.


def submit_path(job: ClassAd, name: str) -> str:
    return _join(job.get_str("Iwd", "/"), name)


def _join(folder: str, name: str) -> str:
    # Not normpath: past a symbolic link, only the system knows where ".." leads.
    parts = posixpath.join(folder, name).split("/")
    return "/" + "/".join(part for part in parts if part not in ("", "."))


def standard_stream(job: ClassAd, attribute: str) -> str | None:
    """The file named by `In`, `Out` or `Err`, unless it is nothing."""
    name = job.get_str(attribute)
    return None if name in ("", os.devnull) else name


def transfers_files(job: ClassAd, slot: ClassAd) -> bool:
    if job.get_bool("Spooled"):
        return True
    if job.get_int("JobUniverse") in _SUBMIT_SIDE_UNIVERSES:
        return False
    if job.get_int("JobUniverse") == _STANDARD_UNIVERSE:
        return True
    mode = job.get_str("ShouldTransferFiles", "IF_NEEDED").upper()
    if mode != "IF_NEEDED":
        return mode == "YES"
    if job.has_any(_ASKING_FOR_A_SANDBOX) and any(map(job.get, _ASKING_FOR_A_SANDBOX)):
        return True
    listed = lists_files(job) and not job.get_bool("PreferSharedFiles")
    return listed or job.get_str("FileSystemDomain") != slot.get_str("FileSystemDomain")


def lists_files(job: ClassAd) -> bool:
    """Such a job expects them side by side and its remaps to apply, shared disk or not."""
    lists = ("TransferInput", "TransferOutput", "TransferOutputRemaps", "OutputDestination")
    return any(map(job.get_str, lists)) or any("://" in job.get_str(name) for name in ("In", "Out", "Err"))


def wanted_inputs(job: ClassAd) -> list[tuple[str, str]]:
    """The kind and the name, as written, of each that lies on the submit side."""
    # Whatever runs the job fetches the URLs.
    wanted = [("input", written) for written in _listed(job, "TransferInput") if not url_scheme(written)]
    if (stdin := standard_stream(job, "In")) and job.get_bool("TransferIn", True) and not url_scheme(stdin):
        wanted.append(("standard input", stdin))
    wanted += (("transfer plug-in", one) for one in job_plugins(job.get_str("TransferPlugins")).values())
    if job.get_bool("TransferExecutable", True) and job.get_str("Cmd"):
        wanted.append(("executable", job.get_str("Cmd")))
    return wanted


def plan_inputs(job: ClassAd, tree: Tree) -> list[Source]:
    """Folders come before what they hold."""
    plan: dict[str, Source] = {}
    keep_paths = job.get_bool("PreserveRelativePaths")
    for kind, written in wanted_inputs(job):
        path = submit_path(job, written)
        try:
            for source in _expand(tree, path, _arrival_name(written, keep_paths and kind == "input")):
                if kind != "input" and source.file.directory:
                    raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
                if kind in ("executable", "transfer plug-in"):
                    source = Source(path, replace(source.file, executable=True))
                _put(plan, source)
        except (OSError, ValueError) as error:
            raise TransferError.wrap(
                f"cannot read {kind} {getattr(error, 'filename', 0) or path}", error
            ) from None
    return list(plan.values())


def plan_outputs(
    job: ClassAd, tree: Tree, scratch: str, changed: Collection[str]
) -> tuple[list[Source], TransferError | None]:
    """All that can be sent back, and the first thing that cannot. `changed` is of top-level names.

    A job that would rather have shared its disk gets its new folders back as well.
    """
    plan: dict[str, Source] = {}
    problem = None
    listed = "TransferOutput" in job
    executable = posixpath.basename(job.get_str("Cmd")) if job.get_bool("TransferExecutable", True) else None
    found = sorted(name for name in changed if name not in (STDOUT, STDERR, executable))
    for written in _listed(job, "TransferOutput") if listed else found:
        path = _join(scratch, written)
        try:
            if not (listed or job.get_bool("PreferSharedFiles")) and tree.describe(path).directory:
                continue
            name = _arrival_name(written, job.get_bool("PreserveRelativePaths"))
            for source in _expand(tree, path, name):
                _put(plan, source)
        except (OSError, ValueError) as error:
            # Sockets, pipes and dangling links that the job merely left behind are not outputs.
            if listed or getattr(error, "errno", None) not in (errno.ENOENT, errno.ENXIO, errno.ELOOP):
                problem = problem or TransferError.wrap(f"cannot send back the output {written}", error)
    for name in (STDOUT, STDERR):
        if name in changed:
            try:
                plan[name] = next(_expand(tree, _join(scratch, name), name))
            except OSError as error:
                problem = problem or TransferError.wrap(f"cannot send back {name}", error)
    return list(plan.values()), problem


def destinations(job: ClassAd, outputs: Collection[FileInfo]) -> dict[str, str]:
    """Where each output goes: a path relative to `Iwd`, or absolute."""
    try:
        remaps = output_remaps(job)
    except ValueError as error:
        raise TransferError.wrap("cannot read TransferOutputRemaps", error) from None
    # HTCondor knows a listed file by its last part; people also write it as they listed it.
    for written in _listed(job, "TransferOutput"):
        if written in remaps:
            remaps.setdefault(_arrival_name(written, job.get_bool("PreserveRelativePaths")), remaps[written])
    streams = {STDOUT: job.get_str("Out"), STDERR: job.get_str("Err")}
    for file in outputs:
        check_relative(file.name)
    return {file.name: _remapped(streams.get(file.name, file.name), remaps) for file in outputs}


def check_relative(name: str) -> None:
    if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
        raise TransferError(f"{name!r} is not a name inside the job's folder")


def _remapped(name: str, remaps: Mapping[str, str]) -> str:
    head, rest = name, ""
    while head:
        if head in remaps:
            target = remaps[head]
            return (target + posixpath.basename(head) if target.endswith("/") else target) + rest
        head, _, last = head.rpartition("/")
        rest = f"/{last}{rest}"
    return name


def _listed(job: ClassAd, attribute: str) -> list[str]:
    try:
        return file_list(job.get_str(attribute))
    except ValueError as error:
        raise TransferError.wrap(f"cannot read {attribute}", error) from None


def _arrival_name(written: str, keep_path: bool) -> str:
    """Empty for a folder whose contents go without it, as a trailing slash asks."""
    parts = [part for part in written.split("/") if part not in ("", ".")]
    if keep_path and not written.startswith("/") and ".." not in parts:
        return "/".join(parts)
    last = written.rpartition("/")[2]
    return "" if last in (".", "..") else last


def _expand(tree: Tree, path: str, name: str) -> Iterator[Source]:
    pending = [(path, name)]
    while pending:
        path, name = pending.pop()
        file = tree.describe(path)
        if name:
            yield Source(path, replace(file, name=name))
        elif not file.directory:
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        if file.directory:
            children = sorted(tree.names_in(path), reverse=True)
            pending += ((_join(path, child), posixpath.join(name, child)) for child in children)


def _put(plan: dict[str, Source], source: Source) -> None:
    if len(plan) >= MAX_FILES:
        raise OSError(errno.E2BIG, f"past the limit of {MAX_FILES:,} files for one job")
    plan[source.file.name] = source
