"""The submit side of file transfer: the user's own folders, or the Scheduler's spool."""

import contextlib
import errno
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.messages.common import Chunk, FileInfo, ReadFile, UnknownFile, WrongState
from gridcondor.messages.scheduler import CheckUploads, ReadUpload, UploadChunk
from gridcondor.transfer import (
    Account,
    Disk,
    Source,
    TransferError,
    WorkerFailed,
    as_user,
    destinations,
    inlined,
    plan_inputs,
    read_chunk,
    receive,
    remove_drafts,
    submit_path,
    verified,
    wanted_inputs,
)
from gridcontainer.hosting import Port
from gridcontainer.soap import Fault, Unavailable

Saved = tuple[tuple[FileInfo, ...], TransferError | None]  # Named by where they went, and the first failure.


class SubmitSide(Protocol):
    async def inputs(self) -> tuple[FileInfo, ...]: ...

    async def read(self, request: ReadFile) -> Chunk: ...

    async def save(self, outputs: Sequence[FileInfo], starter: Port) -> Saved: ...


class InPlace:
    """The job uses a disk that its worker shares, so nothing moves, whatever the worker offers."""

    async def inputs(self) -> tuple[FileInfo, ...]:
        return ()

    async def read(self, request: ReadFile) -> Chunk:
        raise UnknownFile(f"the job has no input {request.name}")

    async def save(self, outputs: Sequence[FileInfo], starter: Port) -> Saved:
        return (), None


def _inputs_on_disk(job: ClassAd) -> list[Source]:
    return inlined(plan_inputs(job, Disk()))


class UserFolders:
    def __init__(self, job: ClassAd, accounts: Accounts, attempt: str = "", *, resumed: bool = False) -> None:
        """If the attempt is `resumed`, another may have been killed while it saved the outputs."""
        self._job, self._accounts, self._attempt, self._resumed = job, accounts, attempt, resumed
        self._paths: dict[str, str] = {}

    @property
    def _account(self) -> Account:
        """Not found at once: a Shadow must rejoin its Starter even if the user has lost their account."""
        return self._accounts.account_of(self._job)

    async def inputs(self) -> tuple[FileInfo, ...]:
        account = self._account
        sources = await as_user(account, _inputs_on_disk, self._job) if wanted_inputs(self._job) else []
        self._paths = {source.file.name: source.path for source in sources}
        return tuple(source.file for source in sources)

    async def read(self, request: ReadFile) -> Chunk:
        if not self._paths:  # It has taken the place of the Shadow that listed them.
            try:
                await self.inputs()
            except TransferError as error:
                raise UnknownFile(error.message) from None
        if request.name not in self._paths:
            raise UnknownFile(f"the job has no input {request.name}")
        return await as_user(
            self._account, read_chunk, self._paths[request.name], request.offset, request.length
        )

    async def save(self, outputs: Sequence[FileInfo], starter: Port) -> Saved:
        names = destinations(self._job, outputs)
        targets = [Source(submit_path(self._job, names[file.name]), file) for file in outputs]
        if self._resumed:
            with contextlib.suppress(WorkerFailed):
                await as_user(self._account, remove_drafts, [one.path for one in targets], self._attempt)
        problem = await receive(
            self._account,
            targets,
            starter.call,
            durable=True,
            label=self._attempt,
        )
        return tuple(replace(file, name=names[file.name], data=None) for file in outputs), problem


class Spool:
    def __init__(
        self, job: ClassAd, inputs: tuple[FileInfo, ...], scheduler: Port, impatient: Port | None = None
    ) -> None:
        """With an `impatient` port to the Scheduler, an output that it cannot take yet fails with EAGAIN."""
        self._job, self._inputs, self._scheduler, self._impatient = job, inputs, scheduler, impatient
        self._user = job.get_str("User")
        self._checksums = {file.name: file.sha256 for file in inputs if file.sha256}

    async def inputs(self) -> tuple[FileInfo, ...]:
        return self._inputs

    async def read(self, request: ReadFile) -> Chunk:
        if request.name not in self._checksums:
            raise UnknownFile(f"the job has no input {request.name}")
        return await self._scheduler.call(
            ReadUpload(self._checksums[request.name], request.offset, request.length, self._user)
        )

    async def save(self, outputs: Sequence[FileInfo], starter: Port) -> Saved:
        """Small files stay inline, and reach the spool with the report."""
        names = destinations(self._job, outputs)
        saved, problem = [], None
        for file in outputs:
            try:
                if file.data is None and not file.directory:
                    await self._upload(file, starter)
                saved.append(replace(file, name=names[file.name]))
            except TransferError as error:
                problem = problem or error
        return tuple(saved), problem

    async def _upload(self, file: FileInfo, starter: Port) -> None:
        checksum, offset = file.sha256 or "", 0
        (upload,) = (await self._scheduler.call(CheckUploads((checksum,), self._user))).uploads
        while not upload.complete:
            chunk = await starter.call(ReadFile(file.name, offset))
            try:
                upload = await (self._impatient or self._scheduler).call(
                    UploadChunk(checksum, chunk.size, offset, verified(chunk), self._user)
                )
            except WrongState:  # What the Scheduler had of it could not be kept.
                (upload,) = (await self._scheduler.call(CheckUploads((checksum,), self._user))).uploads
                if upload.received >= offset and not upload.complete:
                    raise
                offset = upload.received
                continue
            except Fault as fault:
                if (passing := isinstance(fault, Unavailable)) and not self._impatient:
                    raise
                code = errno.EAGAIN if passing else errno.EIO
                raise TransferError(f"cannot spool the output {file.name}: {fault}", code) from None
            if upload.received <= offset and not upload.complete:
                raise TransferError(f"the output {file.name} shrank while it was being spooled", errno.EIO)
            offset = upload.received
