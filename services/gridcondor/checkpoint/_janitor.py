"""Dropping the checkpoints of jobs that have left the queue."""

import contextlib
import logging

from gridcondor.checkpoint._attributes import HANDLE, Checkpointing
from gridcondor.classad import ClassAd
from gridcondor.common.patience import PatientPort
from gridcondor.messages.common import job_id_of
from gridcontainer.hosting import Container
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault

_SCHEMA = [
    """
    CREATE TABLE checkpoints_to_drop (
        scheduler TEXT NOT NULL, job TEXT NOT NULL, handle TEXT NOT NULL, PRIMARY KEY (scheduler, job)
    ) WITHOUT ROWID
    """
]

log = logging.getLogger(__name__)


class Janitor:
    """What is to go is noted in the commit with which its job leaves, so a crash only delays it."""

    def __init__(self, container: Container) -> None:
        self._container, self._store = container, container.store
        self._store.migrate("checkpoints", _SCHEMA)
        self._resumed = False

    def resume(self) -> None:
        if not self._resumed:
            self._resumed = True
            for row in self._store.read("SELECT * FROM checkpoints_to_drop"):
                self._container.spawn(self._drop(*row), shared=True)

    def job_left(self, scheduler: str, job: ClassAd) -> None:
        if "NumCkpts" in job or HANDLE in job or (any(Checkpointing.of(job)) and job.get_int("NumJobStarts")):
            row = (scheduler, job_id_of(job), job.get_str(HANDLE))
            self._store.write("INSERT OR REPLACE INTO checkpoints_to_drop VALUES (?, ?, ?)", row)
            self._container.spawn(self._drop(*row), shared=True)

    async def _drop(self, scheduler: str, job_id: str, handle: str) -> None:
        from gridcondor.checkpoint.keepers import OnDisk

        await self._store.committed()
        try:
            await OnDisk(self._container, scheduler, job_id).clear()
            with contextlib.suppress(ogsi.NoReferencesAvailable):
                if handle:
                    await PatientPort(self._container.port(handle)).call(ogsi.Destroy())
        except Fault as fault:
            log.warning("the checkpoints of job %s stay until the next start: %s", job_id, fault)
        else:
            self._store.write(
                "DELETE FROM checkpoints_to_drop WHERE scheduler = ? AND job = ?", (scheduler, job_id)
            )
