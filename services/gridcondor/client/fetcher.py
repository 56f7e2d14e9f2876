"""Bringing a job's files from the scheduler to this machine, each whole or not at all."""

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from gridcondor.classad import ClassAd
from gridcondor.client.pool import SCHEDULER, Pool, Report
from gridcondor.languages.submit import output_remaps
from gridcondor.messages.common import ChecksumMismatch, FileInfo, job_id_of
from gridcondor.messages.file_names import escape_name
from gridcondor.messages.gram import FILES_WITH, MANAGED_JOB
from gridcondor.messages.scheduler import ListJobFiles, ReadJobFile
from gridcondor.messages.workflows import SUBMIT_FOLDER
from gridcondor.transfer import Draft, TransferError, check_relative, submit_path, verified
from gridcontainer.soap import NotFound

FETCH_ATTRIBUTES = ("JobStatus", "Iwd", "Spooled", "UserLog", SUBMIT_FOLDER, MANAGED_JOB, FILES_WITH)

Placement: TypeAlias = Callable[[str], str]
"""From a name that the scheduler gave to a path here. Raises TransferError for a name that has no place."""


def inside(folder: str, job: ClassAd) -> Placement:
    """Under `folder`, which stands for the job's own. What lies outside that keeps its last name alone."""

    def place(name: str) -> str:
        relative = _within(job, name) or posixpath.basename(name)
        check_relative(relative)
        return os.path.join(folder, relative)

    return place


def as_submitted(job: ClassAd) -> Placement:
    """Where HTCondor would leave it. `job` must be the ad made here, since it says what may be written."""
    named = [job.get_str(attribute) for attribute in ("Out", "Err", "UserLog")]
    allowed = {submit_path(job, name) for name in (*named, *output_remaps(job).values()) if name}

    def place(name: str) -> str:
        path = submit_path(job, name)
        for root in allowed:
            if path == root or (path.startswith(f"{root}/") and ".." not in path[len(root) :].split("/")):
                return path
        return inside(submit_path(job, ""), job)(name)

    return place


def _within(job: ClassAd, name: str) -> str | None:
    relative = posixpath.relpath(submit_path(job, name), submit_path(job, ""))
    return None if relative.partition("/")[0] == ".." else relative


def _home_of(job: ClassAd) -> str:
    if FILES_WITH in job:  # Its outputs are named from the submitter's folder, which nobody has recorded.
        return "/"
    return posixpath.normpath("/" + (job.get_str(SUBMIT_FOLDER) or job.get_str("Iwd")).lstrip("/"))


def is_in_place(job: ClassAd, folder: str) -> bool:
    """Whether a job of this machine's own container left its files in `folder` by itself."""
    sent = job.get_bool("Spooled") or SUBMIT_FOLDER in job or FILES_WITH in job
    return not sent and os.path.realpath(folder) == os.path.realpath(_home_of(job))


def folders_for(jobs: list[ClassAd], to: str | None, *, trusted: bool) -> list[str]:
    """A remote container names each job's folder, and must not be free to choose any on this machine."""
    homes = [_home_of(job) for job in jobs]
    if not homes:
        return []
    common, here = posixpath.commonpath(homes), os.getcwd()
    allowed = trusted or os.path.commonpath((here, common)) == here
    if to is None and allowed and "/" not in homes and all(map(os.path.isdir, homes)):
        return homes
    # Jobs with folders of their own often use the same names, so they stay apart.
    return [os.path.normpath(os.path.join(to or here, posixpath.relpath(home, common))) for home in homes]


class Fetcher:
    """A file that fails is reported and noted, and does not stop the others."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._logs: dict[str, tuple[str, FileInfo]] = {}
        self.saved: list[str] = []
        self.failures: list[str] = []

    def fetch(self, job: ClassAd, place: Placement) -> int:
        """Fetch all but the job's log, and return the number of its files."""
        files = self._pool.call(ListJobFiles(job_id_of(job))).files
        with self._pool.meter("Fetching", sum(file.size or 0 for file in files)) as report:
            return self._fetch(job, files, place, report)

    def _fetch(self, job: ClassAd, files: Iterable[FileInfo], place: Placement, report: Report) -> int:
        job_id, done = job_id_of(job), 0
        names: dict[str, str] = {}
        for file in files:
            with self._reporting(job_id, file):
                path = place(file.name)
                if file.directory:
                    os.makedirs(path, exist_ok=True)
                    continue
                if path in names:
                    raise TransferError(f"it would replace {names[path]}")
                if file.name == job.get_str("UserLog"):
                    self._logs[path] = job_id, file
                else:
                    self._save(job_id, file, path, report, done)
                names[path] = file.name
            done += file.size or 0
        return len(names)

    def locate(self, job: ClassAd, place: Placement) -> None:
        """Count as saved the files that are here already."""
        files = self._pool.call(ListJobFiles(job_id_of(job))).files
        self.saved += [place(file.name) for file in files if not file.directory]

    def fetch_logs(self) -> None:
        """Last, and once each: many jobs may share a log, which grows until all of them have ended."""
        for path, (job_id, file) in self._logs.items():
            with self._reporting(job_id, file), self._pool.meter("Fetching", file.size or 0) as report:
                self._save(job_id, file, path, report, 0)

    @contextlib.contextmanager
    def _reporting(self, job_id: str, file: FileInfo) -> Iterator[None]:
        try:
            yield
        except (TransferError, ChecksumMismatch, NotFound, OSError, ValueError) as error:
            self.failures.append(str(TransferError.wrap(f"cannot fetch {file.name} of job {job_id}", error)))
            self._pool.warn(self.failures[-1])

    def _save(self, job_id: str, file: FileInfo, path: str, report: Report, before: int) -> None:
        def attempt() -> None:
            draft, done = Draft(path, file.executable), before
            try:
                draft.append(b"")  # An empty file has no blocks.
                for block in self.blocks(job_id, file):
                    draft.append(block)
                    report(file.name, done := done + len(block))
                draft.finish(durable=False)
            except BaseException:
                draft.discard()
                raise

        self._pool.retrying(attempt)
        self.saved.append(path)

    def blocks(self, job_id: str, file: FileInfo) -> Iterator[bytes]:
        return (self._streamed if file.sha256 else self._in_chunks)(job_id, file)

    def _streamed(self, job_id: str, file: FileInfo) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for block in self._pool.client.download(SCHEDULER, f"{job_id}/{escape_name(file.name)}"):
            digest.update(block)
            yield block
        if digest.hexdigest() != file.sha256:
            raise ChecksumMismatch("its content does not match its checksum")

    def _in_chunks(self, job_id: str, file: FileInfo) -> Iterator[bytes]:
        """A file that may still change is listed without a checksum, but each chunk comes with one."""
        offset = 0
        while True:
            chunk = self._pool.client.call(SCHEDULER, ReadJobFile(job_id, file.name, offset))
            yield verified(chunk)
            offset += len(chunk.data)
            if not chunk.data or offset >= chunk.size:
                return
