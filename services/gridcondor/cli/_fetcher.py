"""Bringing a job's files from the scheduler to this machine, each whole or not at all."""

import hashlib
import os
import posixpath
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from gridcondor.classad import ClassAd
from gridcondor.cli._jobs import id_of
from gridcondor.cli._pool import SCHEDULER, Pool
from gridcondor.cli._text import say
from gridcondor.languages.submit import output_remaps
from gridcondor.messages.common import ChecksumMismatch, FileInfo
from gridcondor.messages.scheduler import ListJobFiles
from gridcondor.transfer import Draft, TransferError, check_relative, submit_path
from gridcontainer.soap import NotFound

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


class Fetcher:
    """A file that fails is reported and counted, and does not stop the others."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.failures = 0

    def fetch(self, job: ClassAd, place: Placement) -> list[str]:
        """Returns the paths of the files written."""
        job_id = id_of(job)
        written: dict[str, str] = {}
        for file in self._pool.call(ListJobFiles(job_id)).files:
            try:
                path = place(file.name)
                if file.directory:
                    os.makedirs(path, exist_ok=True)
                elif path in written:
                    raise TransferError(f"it would replace {written[path]}")
                else:
                    self._pool.retrying(partial(self._download, job_id, file, path))
                    written[path] = file.name
            except (TransferError, ChecksumMismatch, NotFound, OSError, ValueError) as error:
                self.failures += 1
                cause = TransferError.wrap(f"cannot fetch {file.name} of job {job_id}", error)
                say(f"gridcontainer: {cause}", err=True)
        return list(written)

    def _download(self, job_id: str, file: FileInfo, path: str) -> None:
        draft, digest = Draft(path, file.executable), hashlib.sha256()
        try:
            draft.append(b"")  # An empty file has no blocks.
            for block in self._pool.client.download(SCHEDULER, f"{job_id}/{file.name}"):
                digest.update(block)
                draft.append(block)
            if file.sha256 not in (None, digest.hexdigest()):
                raise ChecksumMismatch("it changed, or was damaged on the way")
            draft.finish(durable=False)
        except BaseException:
            draft.discard()
            raise
