"""Having a ManagedJobFactory make a ManagedJob."""

import secrets
from dataclasses import replace

from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.client.request_file import RequestFile
from gridcondor.messages.common import InvalidJob, NotSupported
from gridcondor.messages.gram import FACTORY, CreateManagedJob, ManagedJobCreated
from gridcontainer.client import BadFile
from gridcontainer.messages import ogsi


class RequestStart:
    """It can be made again, and then finds the ManagedJob that it made before."""

    def __init__(self, pool: Pool, file: RequestFile, submission_id: str | None = None) -> None:
        if SCHEDULER in pool.client.aliases:
            raise BadFile(f"{file.source}: a managed job goes to the pool's own Scheduler, not a private one")
        file.check()
        self._pool, self._request = pool, creation_of(file, submission_id or secrets.token_hex(16))
        if file.options.spooled:
            from gridcondor.client.spool import upload_files

            uploads = file.uploads()
            sent = upload_files(pool, uploads.values(), lambda: None)
            files = (replace(one, name=name) for name, one in zip(uploads, sent, strict=True))
            self._request = replace(self._request, files=tuple(files))

    def make(self) -> ManagedJobCreated:
        try:
            return self._pool.call(self._request, FACTORY)
        except InvalidJob as fault:
            raise BadFile(fault.description) from None
        except ogsi.NoSuchServiceStarted:
            raise NotSupported(f"this container runs no RSL: it has no {FACTORY}") from None


def creation_of(file: RequestFile, submission_id: str | None) -> CreateManagedJob:
    options = file.options
    return CreateManagedJob(
        file.text,
        file.source,
        None if options.spooled else file.folder,
        variables=tuple(f"{name}={value}" for name, value in options.variables.items()),
        overrides=tuple(f"{name}={value}" for name, value in options.overrides.items()),
        hold=options.hold,
        submission_id=submission_id,
    )
