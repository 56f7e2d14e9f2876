"""A user's RSL or GT4 request, read on this machine before a ManagedJobFactory reads it for itself."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gridcondor.classad import ClassAd
from gridcondor.client.job_file import JobFile, user_name
from gridcondor.languages import InputError
from gridcondor.languages.gram import (
    CLIENT,
    JobDescription,
    Site,
    Transfer,
    impossible_transfers,
    is_within,
    job_ads,
    read_request,
)
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import Disk, TransferError
from gridcontainer.client import BadFile

MAX_FILES = 100_000

_SESSION = "/SESSION"  # The container chooses the real one.
_BUILT_IN_METHODS = ("http", "https")
_ON_SLOTS = (None, "pool", "condor")
_BATCH_SYSTEMS = ("slurm", "pbs", "lsf")


@dataclass(frozen=True)
class RequestOptions:
    variables: Mapping[str, str] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)
    hold: bool = False
    spooled: bool = False  # The container cannot see this folder.


class RequestFile:
    def __init__(self, source: str, text: str, options: RequestOptions, folder: str | None = None) -> None:
        self.source, self.text, self.options = source, text, options
        self.folder = folder or os.getcwd()
        site = Site(_SESSION, os.path.expanduser("~"), user_name(), self.folder)
        if options.spooled:
            site = Site(_SESSION, "/HOME", "")
        try:
            self.request = read_request(
                text, source=source, site=site, variables=options.variables, overrides=options.overrides
            )
        except InputError as error:
            raise BadFile(str(error)) from None

    def obstacles(self) -> list[InputError]:
        """At a container that has no transfer plug-ins."""
        return impossible_transfers(self.request, _BUILT_IN_METHODS)

    def ads(self) -> list[ClassAd]:
        """As they would be queued, each job of a multi-request in a cluster of its own."""
        found = []
        for cluster, job in enumerate(self.request.jobs, 1):
            for ad in self._ads_of(job):
                ad["ClusterId"] = cluster
                found.append(ad)
        return found

    def _ads_of(self, job: JobDescription) -> list[ClassAd]:
        staged = {one.destination: self._path(one.source) for one in self._inputs()}
        if job.native == "condor" and os.path.isfile(script := staged.get(job.executable, job.executable)):
            return JobFile(
                script,
                folder=Path(self.folder),
                warn=lambda text: None,
                variables={},
                overrides=job.condor_submit,
                check_files=False,
            ).jobs()
        resource = f"batch {job.manager}" if job.manager in _BATCH_SYSTEMS else job.manager
        if job.contact:
            resource = f"gt4 {job.contact} {job.manager or ''}".strip()
        try:
            return job_ads(job, grid_resource=None if resource in _ON_SLOTS else resource, owner=user_name())
        except InputError as error:
            raise BadFile(str(error)) from None

    def _inputs(self) -> Iterator[Transfer]:
        for job in self.request.jobs:
            yield from (one for one in (*job.codebases, *job.stage_in) if one.source.startswith(CLIENT))

    def _path(self, end: str) -> str:
        return os.path.join(self.folder, end.removeprefix(CLIENT))

    def check(self) -> None:
        """That the files which should be here are."""
        for transfer in self._inputs():
            if not os.path.exists(path := self._path(transfer.source)):
                raise BadFile(str(transfer.place.error(f"{transfer.element}: {_absence(path)}")))
        for job in self.request.jobs:
            # Any other path may be on a worker alone, or be made by the time that the job starts.
            own = is_within(job.executable, self.folder) and not (self.options.spooled or job.contact)
            staged = any(is_within(job.executable, one.destination) for one in job.stage_in)
            if own and job.directory == self.folder and not staged and not os.path.exists(job.executable):
                raise BadFile(str(job.place.error(f"executable: {_absence(job.executable)}")))

    def uploads(self) -> dict[str, FileInfo]:
        """By the names that the request has for them."""
        found: dict[str, FileInfo] = {}
        for transfer in self._inputs():
            pending = [(transfer.source.removeprefix(CLIENT), tuple[str, ...]())]
            while pending:
                name, above = pending.pop()
                try:
                    file = found[name] = Disk().describe(path := self._path(name))
                    if file.directory and (real := os.path.realpath(path)) not in above:
                        pending += ((os.path.join(name, one), (*above, real)) for one in os.listdir(path))
                except (OSError, ValueError) as error:
                    cause = TransferError.wrap(f"{transfer.element}: cannot read {name}", error)
                    raise BadFile(str(transfer.place.error(str(cause)))) from None
                if len(found) > MAX_FILES:
                    raise BadFile(
                        str(transfer.place.error(f"a request may send {MAX_FILES:,} files at most"))
                    )
        return found

    def outputs(self) -> list[str]:
        """The paths here that the request has said may be written."""
        ends = (one.destination for job in self.request.jobs for one in job.stage_out)
        return [os.path.normpath(self._path(end)) for end in ends if end.startswith(CLIENT)]

    def place(self, name: str) -> str:
        """Of an output that the container has kept. It may not choose one that the request has not named."""
        path = os.path.normpath(self._path(name))
        if not any(is_within(path, allowed) for allowed in self.outputs()):
            raise TransferError("the request does not name it as an output")
        return path


def _absence(path: str) -> str:
    installed = shutil.which(os.path.basename(path))
    hint = f"; PATH is not searched, so write {installed} if that is meant" if installed else ""
    return f"{path} does not exist{hint}"
