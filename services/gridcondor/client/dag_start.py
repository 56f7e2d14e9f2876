"""Starting a DAG at a container."""

import os
import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from gridcondor.client.dag_file import DagFile
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.messages.common import InvalidJob, NotSupported
from gridcondor.transfer import TransferError
from gridcondor.workflow import retire_rescue_files
from gridcontainer.client import BadFile, Client
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement


def check_dag(client: Client, file: DagFile) -> None:
    """Before any container is involved."""
    if SCHEDULER in client.aliases:
        raise BadFile(f"{file.path}: a DAG runs only in the pool's own Scheduler, and not in a private one")
    file.check()


class DagStart:
    """It can be made again, and then finds the DAGMan that it made before."""

    def __init__(
        self,
        pool: Pool,
        file: DagFile,
        spool: bool | None,
        submission_id: str | None,
        warn: Callable[[str], None],
    ) -> None:
        self._pool, self._file = pool, file
        self._request = file.request(submission_id or secrets.token_hex(16))
        self.spooled = pool.client.home is None if spool is None else spool
        self._written = {file.folder}
        if self.spooled:
            from gridcondor.client.dag_inputs import DagInputs
            from gridcondor.client.spool import upload_files

            inputs = DagInputs(file, warn)
            files = upload_files(pool, inputs.files.values(), lambda: None)
            self._request = replace(self._request, files=tuple(files))
            self._written |= inputs.written
        elif file.options.uploads:
            warn("warning: --upload has no effect, since the DAG runs in this folder")

    def make(self) -> str:
        """Returns the DAGMan's handle."""
        creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(self._request)))
        try:
            dagman = self._pool.call(creation, "DAGManFactory").locator.handles[0]
        except InvalidJob as fault:
            raise BadFile(fault.description) from None
        except ogsi.NoSuchServiceStarted:
            raise NotSupported("this container runs no DAGs: it has no DAGManFactory") from None
        if self.spooled and self._file.options.force:
            retire_rescue_files(self._file.folder, self._file.path)
        return dagman

    def place(self, name: str) -> str:
        """Of an output from its sandbox. The container may not choose one that the DAG has not named."""
        path = os.path.normpath(os.path.join(self._file.folder, name))
        above = (path, *map(str, PurePath(path).parents))
        if not any(one in self._written and (one != "/" or self._file.folder == "/") for one in above):
            raise TransferError("it lies outside the DAG's folders; `gridcontainer fetch` would get it")
        return path
