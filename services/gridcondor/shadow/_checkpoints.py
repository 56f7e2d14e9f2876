"""A Shadow keeps its job's checkpoints, itself or at a CheckpointServer.

A checkpoint that the server will not take is kept here, so the latest may be in either place.
"""

import asyncio
import contextlib
from abc import ABC
from typing import TYPE_CHECKING

from gridcondor.checkpoint import HANDLE, SERIAL, SERIALS_IN_A_RUN, Checkpointing, serial_of
from gridcondor.classad import ClassAd
from gridcondor.messages.common import Chunk, JobStatus, UnknownFile, WrongState, job_id_of
from gridcondor.messages.execution import AssignJob
from gridcondor.messages.remote import (
    Checkpoint,
    CheckpointProgress,
    FindCheckpoint,
    FoundCheckpoint,
    JobNews,
    ReadCheckpoint,
    StoreCheckpoint,
)
from gridcondor.shadow._base import ShadowBase
from gridcondor.shadow._line import GONE
from gridcondor.transfer import TransferError
from gridcontainer.hosting import Service, operation
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, InvalidRequest, NotAuthorized, Unavailable

if TYPE_CHECKING:
    from gridcondor.checkpoint.keepers import Keeper


class KeepsCheckpoints(ShadowBase, ABC):
    def __init__(self, factory: Service, shadow_id: str) -> None:
        super().__init__(factory, shadow_id)
        self._here: Keeper | None = None
        self._arriving: tuple[Checkpoint, Keeper] | None = None
        self._offered: dict[int, Keeper] = {}
        self._checkpoint_turn = asyncio.Lock()

    def _keeping_for(self, caller: Caller) -> tuple[AssignJob, "Keeper"]:
        from gridcondor.checkpoint.keepers import OnDisk

        order = self.order_for(caller)
        if self.is_guest or not any(Checkpointing.of(order.job)):
            raise NotAuthorized(f"{self.path} keeps no checkpoints for its job")
        self._here = self._here or OnDisk(self.container, order.scheduler, job_id_of(order.job))
        return order, self._here

    # Saving

    @operation(Level.DAEMON)
    async def store_checkpoint(self, request: StoreCheckpoint, caller: Caller) -> CheckpointProgress:
        (order, here), checkpoint = self._keeping_for(caller), request.checkpoint
        if not serial_of(order.job, 0) <= checkpoint.serial < serial_of(order.job, 0) + SERIALS_IN_A_RUN:
            raise InvalidRequest(f"the serial {checkpoint.serial} is not one of this attempt's")
        async with self._checkpoint_turn:
            received = await self._take_piece(order, here, request) if checkpoint.size else 0
            if received >= checkpoint.size:
                try:
                    await self._sync_remote_writes()
                except TransferError as error:
                    raise Fault(error.message) from None
                facts = ClassAd({**(request.usage or {}), SERIAL: checkpoint.serial})
                facts["CheckpointSize"] = checkpoint.size
                await self._tell(order, JobNews.CHECKPOINTED, ad=facts)
        return CheckpointProgress(received)

    async def _take_piece(self, order: AssignJob, here: "Keeper", request: StoreCheckpoint) -> int:
        checkpoint, piece = request.checkpoint, (request.offset, request.data)
        if not self._arriving or self._arriving[0] != checkpoint:
            self._arriving = (checkpoint, await self._choose(order, here))
        if request.offset + len(request.data) >= checkpoint.size:
            await self._report(order, None)  # An attempt that has been given up must not replace one.
        if (keeper := self._arriving[1]) is not here:
            try:
                return await keeper.put(checkpoint, *piece)
            except Fault as fault:
                await self._do_without_server(order, fault)
                self._arriving = (checkpoint, here)
        return await here.put(checkpoint, *piece)

    async def _choose(self, order: AssignJob, here: "Keeper") -> "Keeper":
        from gridcondor.checkpoint.keepers import AtServer, open_at_server

        job = await self._queued(order, "JobStatus", HANDLE)
        if job.get_int("JobStatus") == JobStatus.REMOVED:
            raise WrongState("the job has been removed")
        if self._knobs.checkpoint_server is None:
            return here
        if handle := job.get_str(HANDLE):
            return AtServer(self.container, handle, self._knobs.server_patience)
        try:
            server = await open_at_server(
                self.container, self._knobs.checkpoint_server, self._knobs.server_patience
            )
        except Fault as fault:
            await self._do_without_server(order, fault)
            return here
        await self._tell(order, JobNews.CHECKPOINTS_PLACED, server.handle)
        return server

    async def _do_without_server(self, order: AssignJob, fault: Fault) -> None:
        text = f"The checkpoint is kept on the submit side, since the checkpoint server failed: {fault}"
        await self._tell(order, JobNews.GENERIC, text)

    # Restoring

    @operation(Level.DAEMON)
    async def find_checkpoint(self, request: FindCheckpoint, caller: Caller) -> FoundCheckpoint:
        order, here = self._keeping_for(caller)
        async with self._checkpoint_turn:
            held = await self._survey(order, here)
            if request.torn in self._offered:
                await self._offered.pop(request.torn).discard(request.torn)
                held = [one for one in held if one.serial != request.torn]
                instead = "the one before it" if held else "its beginning"
                text = f"The job's latest checkpoint is damaged, so it starts from {instead}"
                await self._tell(order, JobNews.GENERIC, text, early=True)
        return FoundCheckpoint(max(held, key=lambda one: one.serial, default=None))

    async def _survey(self, order: AssignJob, here: "Keeper") -> list[Checkpoint]:
        from gridcondor.checkpoint.keepers import AtServer

        held = await here.checkpoints()
        self._offered = {one.serial: here for one in held}
        if handle := order.job.get_str(HANDLE):
            server = AtServer(self.container, handle, self._knobs.server_patience)
            try:
                with contextlib.suppress(*GONE):
                    held += (there := await server.checkpoints())
                    self._offered.update({one.serial: server for one in there})
            except Fault as fault:
                if order.job.get_int(SERIAL) not in self._offered:
                    raise _server_away(fault) from None
        return held

    @operation(Level.READ)
    async def read_checkpoint(self, request: ReadCheckpoint, caller: Caller) -> Chunk:
        order, here = self._keeping_for(caller)
        if request.serial not in self._offered:  # It has taken the place of the Shadow that offered it.
            await self._survey(order, here)
        if request.serial not in self._offered:
            raise UnknownFile(f"the job has no checkpoint {request.serial}")
        try:
            return await self._offered[request.serial].read(request.serial, request.offset)
        except (Unavailable, *GONE) as fault:
            raise _server_away(fault) from None


def _server_away(fault: Fault) -> Fault:
    """Not the fault itself, which the Starter would take for this Shadow's own absence, and wait out."""
    return Fault(f"its checkpoint is at a checkpoint server that does not answer: {fault}")
