"""A job's scratch folder: making it, finding the outputs in it and removing it. All of it blocks."""

import contextlib
import hashlib
import itertools
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import url_file_name, url_scheme
from gridcondor.transfer import (
    STDERR,
    STDOUT,
    Disk,
    Source,
    TransferError,
    checksum,
    inlined,
    open_regular,
    plan_outputs,
    standard_stream,
    submit_path,
    sync_files,
)
from gridcontainer.home import HomeError

JOB_AD_FILE = ".job.ad"
MACHINE_AD_FILE = ".machine.ad"
PROXY_FILE = ".x509up"
CREDENTIAL_ATTRIBUTE = "DelegatedCredential"

_OURS = (PROXY_FILE, ".chirp.config", ".condor_")  # What begins so is never an output.
_MOST_FILES_MEASURED = 200_000
_REPORT_BYTES, _LAST_BYTES = 2**14, 2**11


@dataclass(frozen=True)
class ScratchRoot:
    folder: str
    home: str

    @cached_property
    def _prefix(self) -> str:
        """Other containers may share the folder."""
        return f"gridcontainer-{hashlib.sha256(os.fsencode(self.home)).hexdigest()[:12]}-"

    def make(self, files: Mapping[str, str]) -> str:
        scratch = tempfile.mkdtemp(prefix=self._prefix, dir=self.folder)
        try:
            for name, text in files.items():
                with open(f"{scratch}/{name}", "wb") as file:
                    file.write(text.encode(errors="replace"))
        except OSError:
            self.remove(scratch)
            raise
        return scratch

    def folders_except(self, in_use: Collection[str]) -> dict[tuple[int, int], list[str]]:
        """By the uid and gid that they belong to."""
        prefix, kept = self._prefix, set(map(os.path.basename, in_use))
        try:
            names = os.listdir(self.folder)
        except PermissionError:  # Some sites let no one list the shared temporary folder.
            return {}
        folders: dict[tuple[int, int], list[str]] = {}
        for name in names:
            if name.startswith(prefix) and name not in kept:
                with contextlib.suppress(FileNotFoundError):
                    status = os.lstat(path := f"{self.folder}/{name}")
                    folders.setdefault((status.st_uid, status.st_gid), []).append(path)
        return folders

    def check_for_many_users(self) -> None:
        if os.stat(self.folder).st_mode & 0o1003 != 0o1003:
            raise HomeError(
                f"every account makes its scratch folders in {self.folder}, so it needs mode 1777"
            )

    @staticmethod
    def remove(*scratches: str) -> None:
        for scratch in scratches:
            shutil.rmtree(scratch, ignore_errors=True)
            if os.path.lexists(scratch):
                _unlock(scratch)
                shutil.rmtree(scratch, ignore_errors=True)


def _unlock(scratch: str) -> None:
    """Jobs leave read-only folders behind, such as Go's module cache."""
    pending = [scratch]
    while pending:
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(folder := pending.pop()).st_mode):
                os.chmod(folder, 0o700)
                pending += (entry.path for entry in os.scandir(folder))


def _identity(status: os.stat_result) -> list[int]:
    return [status.st_ino % 2**63, status.st_size, status.st_mtime_ns]


def save_proxy(scratch: str, pem: bytes) -> None:
    """Whole or not at all, since the job may be reading it."""
    descriptor, draft = tempfile.mkstemp(prefix=PROXY_FILE, dir=scratch)
    with open(descriptor, "wb") as file:
        file.write(pem)
    os.replace(draft, f"{scratch}/{PROXY_FILE}")


def furnish(folder: str, files: dict[str, bytes]) -> None:
    """Anew, since a job that has checkpointed is started again in the same scratch folder."""
    ScratchRoot.remove(folder)
    os.mkdir(folder, 0o700)
    for name, data in files.items():
        with open(f"{folder}/{name}", "wb") as file:
            file.write(data)


def read_ends(folder: str, names: list[str], streams: list[str]) -> tuple[dict[str, str], tuple[str, str]]:
    """The start of each of these files that exists, and the end of both streams."""
    starts = {name: _part_of(f"{folder}/{name}", _REPORT_BYTES) for name in names}
    stdout, stderr = (_part_of(path, -_LAST_BYTES) or "" for path in streams)
    return {name: text for name, text in starts.items() if text is not None}, (stdout, stderr)


def _part_of(path: str, size: int) -> str | None:
    try:
        with open_regular(path) as file:
            file.seek(0 if size > 0 else max(os.fstat(file.fileno()).st_size + size, 0))
            return file.read(abs(size)).replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return None


def mark_inputs(scratch: str) -> dict[str, list[int]]:
    # File times are coarse: dated now, an input that is rewritten at once would look untouched.
    earlier = time.time_ns() - 2 * 10**9
    marks = {}
    for name in os.listdir(scratch):
        os.utime(path := f"{scratch}/{name}", ns=(earlier, earlier))
        marks[name] = _identity(os.lstat(path))
    return marks


@dataclass(frozen=True)
class Sandbox:
    scratch: str
    transfer: bool  # Otherwise the job runs in its Iwd, and the scratch folder is only for its own use.
    inputs: dict[str, list[int]] = field(default_factory=dict)  # From `mark_inputs`.
    bytes_received: int = 0

    def folder(self, job: ClassAd) -> str:
        return self.scratch if self.transfer else submit_path(job, "")

    def path(self, job: ClassAd, name: str, transferred_by: str) -> str:
        """Where the job finds its executable or standard input."""
        moved = self.transfer and job.get_bool(transferred_by, True)
        if moved:
            name = url_file_name(name) if url_scheme(name) else os.path.basename(name)
        return os.path.join(self.folder(job), name)

    def stream(self, job: ClassAd, attribute: str) -> str | None:
        """Where `Out` or `Err` is being written."""
        if (name := standard_stream(job, attribute)) is None:
            return None
        if not (self.transfer and job.get_bool(f"Transfer{attribute}", True)):
            return os.path.join(self.folder(job), name)
        if attribute == "Err" and submit_path(job, name) == submit_path(job, job.get_str("Out")):
            return self.stream(job, "Out")
        return f"{self.scratch}/{STDOUT if attribute == 'Out' else STDERR}"

    def disk_kib(self) -> int:
        size, room, pending = 0, _MOST_FILES_MEASURED, [self.scratch]
        while pending and room:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in itertools.islice(entries, room):
                    room -= 1
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                        continue
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        size += min(status.st_size, status.st_blocks * 512)  # Holes take no room.
        return -(-size // 1024)

    def finishes_inside(self, job: ClassAd) -> bool:
        """Whether `finish` has no file to sync, and is asked for no path that could lead elsewhere."""
        if self.transfer:
            listed = job.get_str("TransferOutput")
            return "/" not in listed and ".." not in listed
        return not (self.stream(job, "Out") or self.stream(job, "Err"))

    def finish(self, job: ClassAd) -> tuple[list[Source], TransferError | None, int]:
        return *self.collect(job), self.disk_kib()

    def changed(self) -> set[str]:
        """The job's own new or changed names at the top of the scratch folder."""
        return {
            entry.name
            for entry in os.scandir(self.scratch)
            if entry.name not in (JOB_AD_FILE, MACHINE_AD_FILE)
            and not entry.name.startswith(_OURS)
            and self.inputs.get(entry.name) != _identity(entry.stat(follow_symlinks=False))
        }

    def collect(self, job: ClassAd) -> tuple[list[Source], TransferError | None]:
        """The outputs to send back, and the first thing wrong with them."""
        try:
            if not self.transfer:
                streams = {path for name in ("Out", "Err") if (path := self.stream(job, name))}
                sync_files([*streams, *set(map(os.path.dirname, streams))])
                return [], None
            outputs, problem = plan_outputs(job, Disk(), self.scratch, self.changed())
            outputs = inlined(outputs)
            return list(map(_with_checksum, outputs)) if job.get_bool("Spooled") else outputs, problem
        except OSError as error:
            return [], TransferError.wrap(f"cannot collect the outputs at {error.filename}", error)


def _with_checksum(source: Source) -> Source:
    """The spool files content by its checksum, so it needs that first."""
    if source.file.directory or source.file.data is not None:
        return source
    return Source(source.path, replace(source.file, sha256=checksum(source.path)))
