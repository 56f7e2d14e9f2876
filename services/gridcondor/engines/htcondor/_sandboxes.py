"""Spooled files on their way to the schedd and back, and where a job's files are meanwhile."""

import os
import shutil
import stat
from collections.abc import Sequence
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.ownership import USER
from gridcondor.engines import StagedCluster
from gridcondor.engines.files import JobFiles
from gridcondor.engines.htcondor._translation import in_sandbox
from gridcondor.languages.submit import file_list, url_scheme
from gridcondor.messages.common import FileInfo, InvalidJob, NotSupported
from gridcondor.spool import ContentStore, Manifest
from gridcondor.transfer import OWN_ACCOUNT, Account, Source, TransferError, destinations, plan_inputs
from gridcontainer.soap import NotAuthorized

UNSPOOLED_FILES = "the files of other users' jobs that are not spooled"


class SiteFiles(JobFiles):
    def content(self, job: ClassAd) -> ContentStore:
        return self._spool.of(job.get_str(USER))

    def account(self, job: ClassAd) -> Account:
        if job.get_bool("Spooled"):
            return OWN_ACCOUNT
        try:
            return self._accounts.account_for(job.get_str(USER))
        except NotAuthorized:
            raise NotSupported(
                f"this container cannot read {UNSPOOLED_FILES}: they are in {job.get_str('Iwd')};"
                " submit with --spool, or ask the administrator for accounts.container"
            ) from None


def lay_out(cluster: StagedCluster, content: ContentStore, folder: str) -> tuple[list[ClassAd], bool]:
    """Put each job's inputs as it is to find them. Like jobs share a folder.

    Returns how each ad changes, and whether there are any inputs.
    """
    folders: dict[tuple[FileInfo, ...], str] = {}
    changes = []
    for proc, job in enumerate(cluster.jobs):
        try:
            plan = plan_inputs(job, cluster.inputs.seen_by(job))
        except TransferError as error:
            raise InvalidJob(f"job {proc}: {error}") from None
        if (files := tuple(source.file for source in plan)) not in folders:
            folders[files] = f"{folder}/{len(folders)}"
            _write(plan, content, folders[files])
        changes.append(in_sandbox(job, plan, folders[files]))
    return changes, any(folders)


def _write(plan: Sequence[Source], content: ContentStore, folder: str) -> None:
    os.makedirs(folder)
    for _, file in plan:
        path = f"{folder}/{file.name}"
        os.makedirs(path if file.directory else os.path.dirname(path), exist_ok=True)
        if file.sha256 and file.executable:  # A link would share its mode with the content.
            shutil.copyfile(content.path(file.sha256), path)
            os.chmod(path, 0o755)
        elif file.sha256:
            os.link(content.path(file.sha256), path)


def take_in(job: ClassAd, folder: str, content: ContentStore) -> Manifest:
    """Move what was retrieved to the spool, named as it would be in the job's own folder."""
    files = []
    for parent, folders, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in sorted((*folders, *names))):
            status, name = os.lstat(path), os.path.relpath(path, folder)
            if stat.S_ISDIR(status.st_mode):
                files.append(FileInfo(name, directory=True))
            elif stat.S_ISREG(status.st_mode):
                executable = bool(status.st_mode & stat.S_IXUSR)
                os.chmod(path, 0o600)
                files.append(FileInfo(name, status.st_size, content.move_in(path), executable))
    places = destinations(job, files)
    return Manifest(
        replace(file, name=places[file.name]) for file in files if places[file.name] not in ("", os.devnull)
    )


def listed_outputs(job: ClassAd) -> Manifest:
    """Of a job that is not spooled. HTCondor keeps no record of the others that it brought back."""
    try:
        files = [FileInfo(os.path.basename(name)) for name in file_list(job.get_str("TransferOutput"))]
        places = destinations(job, [file for file in files if file.name]).values()
    except (TransferError, ValueError):
        return Manifest()
    return Manifest(FileInfo(name) for name in places if not url_scheme(name))
