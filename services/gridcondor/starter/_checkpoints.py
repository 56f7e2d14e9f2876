"""Asking a job for a checkpoint, sending one to its Shadow, and fetching the last one back."""

import contextlib
import signal
import time
from abc import ABC
from collections.abc import AsyncIterator

from gridcondor.checkpoint import SERIAL, Checkpointing, serial_of
from gridcondor.chirp.protocol import PIECE_BYTES
from gridcondor.classad import ClassAd
from gridcondor.messages.common import ChecksumMismatch, UnknownFile
from gridcondor.messages.execution import Phase
from gridcondor.messages.remote import Checkpoint, FindCheckpoint, ReadCheckpoint, StoreCheckpoint
from gridcondor.starter._legs import checkpoint_signal
from gridcondor.starter._sandbox import Sandbox
from gridcondor.starter._shadow_port import ShadowPort
from gridcondor.starter._steering import SteeredAttempt
from gridcondor.transfer import WorkerFailed, as_user, read_chunk, verified

_LEAVING_PATIENCE_SECONDS = 10  # With a silent Shadow, once the slot is wanted back.
_MOST_SETBACKS = 3
_NO_FILES = "0" * 64


class CheckpointingAttempt(SteeredAttempt, ABC):
    _keeper: ShadowPort | None = None
    _prompted_leg = -1
    _last_checkpoint = 0.0

    @property
    def takes_checkpoint_signal(self) -> bool:
        return self._job is not None and Checkpointing.of(self._job).on_signal

    @property
    def last_checkpoint(self) -> float:
        """When one was last asked for or taken here, or else when the job began."""
        return self._last_checkpoint or self._start_time()

    def ask_for_checkpoint(self) -> None:
        """Not of a job that is suspended, leaving, or still writing the last one."""
        is_free = self._phase is Phase.RUNNING and self._stop_reason is None and not self._suspension
        if self.takes_checkpoint_signal and is_free and self._prompted_leg != self._leg:
            self._prompted_leg, self._last_checkpoint = self._leg, time.time()
            self._site.runner.prompt(self._process, checkpoint_signal(self._require_job()))

    def _soft_signal(self, job: ClassAd) -> int:
        if not self.takes_checkpoint_signal:
            return super()._soft_signal(job)
        if self._prompted_leg == self._leg:  # A second one could interrupt its writing.
            return 0
        return checkpoint_signal(job)

    def _pass_on_stop(self) -> None:
        if self._keeper and self._stop_reason is not None:
            self._keeper.patience = _LEAVING_PATIENCE_SECONDS
        super()._pass_on_stop()

    @contextlib.asynccontextmanager
    async def _archiving(self, sandbox: Sandbox) -> AsyncIterator[ShadowPort]:
        from gridcondor.starter import _archive

        self._keeper = ShadowPort(self.container, self._shadow or "")
        if self._stop_reason is not None:
            self._keeper.patience = _LEAVING_PATIENCE_SECONDS
        try:
            yield self._keeper
        finally:
            with contextlib.suppress(WorkerFailed):
                await as_user(self._account, _archive.remove, sandbox.scratch)

    async def _save_checkpoint(self, job: ClassAd, sandbox: Sandbox, usage: ClassAd) -> None:
        """Raises TransferError for what is wrong with the job's files, and otherwise a Fault."""
        if self._shadow:  # A client that runs its own job has only the scratch folder.
            await self._while_wanted(
                self._send(job, sandbox, usage), unless=lambda: self._signal == signal.SIGKILL
            )

    async def _send(self, job: ClassAd, sandbox: Sandbox, usage: ClassAd) -> None:
        from gridcondor.starter import _archive

        serial, offset, setbacks = serial_of(job, self._leg), 0, 0
        async with self._archiving(sandbox) as shadow:
            if not sandbox.transfer:
                await shadow.call(StoreCheckpoint(Checkpoint(serial, 0, _NO_FILES), 0, b"", usage))
                return
            checkpoint = await as_user(self._account, _archive.pack, job, sandbox, serial)
            while offset < checkpoint.size:
                path = _archive.path_in(sandbox.scratch)
                data = (await as_user(self._account, read_chunk, path, offset, PIECE_BYTES)).data
                try:
                    received = (await shadow.call(StoreCheckpoint(checkpoint, offset, data, usage))).received
                except ChecksumMismatch:
                    received = 0
                if received <= offset and (setbacks := setbacks + 1) > _MOST_SETBACKS:
                    raise ChecksumMismatch(f"it was sent {setbacks} times, and never arrived whole")
                offset = received

    async def _restore_checkpoint(self, job: ClassAd, sandbox: Sandbox) -> bool:
        """Whether the job goes on from one. Raises TransferError, OSError or a Fault."""
        if not (self._shadow and any(Checkpointing.of(job)) and job.get_int("NumShadowStarts") > 1):
            return False
        return await self._while_wanted(self._fetch_latest(sandbox)) if sandbox.transfer else SERIAL in job

    async def _fetch_latest(self, sandbox: Sandbox) -> bool:
        async with self._archiving(sandbox) as shadow:
            torn = None
            while checkpoint := (await shadow.call(FindCheckpoint(torn))).checkpoint:
                if await self._fetch(shadow, checkpoint, sandbox.scratch):
                    return True
                torn = checkpoint.serial
        return False

    async def _fetch(self, shadow: ShadowPort, checkpoint: Checkpoint, scratch: str) -> bool:
        from gridcondor.starter import _archive

        offset = 0
        with contextlib.suppress(UnknownFile):
            while data := verified(await shadow.call(ReadCheckpoint(checkpoint.serial, offset))):
                await as_user(self._account, _archive.append, scratch, offset, data)
                if (offset := offset + len(data)) >= checkpoint.size:
                    return await as_user(self._account, _archive.unpack, scratch, checkpoint.sha256)
        return False
