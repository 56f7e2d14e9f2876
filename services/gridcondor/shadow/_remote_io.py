"""A Shadow's answers to its job's Chirp calls."""

import asyncio
import contextlib
import math
import re
import time
from abc import ABC

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.job_attributes import Wants, excess, refusal
from gridcondor.messages.common import WrongState
from gridcondor.messages.execution import AssignJob
from gridcondor.messages.remote import (
    INSPECTIONS,
    ChangeFile,
    FileCall,
    FileResult,
    GetJobAttribute,
    InspectFile,
    JobAttributes,
    JobNews,
    LogJobText,
    SetJobAttributes,
)
from gridcondor.shadow import _file_calls
from gridcondor.shadow._base import ShadowBase
from gridcondor.shadow._confinement import Confinement
from gridcondor.transfer import Account, TransferError, WorkerFailed, as_user, submit_path
from gridcontainer.hosting import Service, operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import InvalidRequest, LimitExceeded, NotAuthorized, is_xml_text

MAX_TEXT_CHARACTERS = 900
MAX_EXPLANATIONS = 10  # Of refusals, in the log of one attempt.
UPDATES_PER_SECOND, UPDATES_AT_ONCE = 20, 200  # Each is an event, and a commit of the whole queue's store.
_NO_FOLDER = "a spooled job has no folder on the submit side"
_MOST_UNSYNCED = 1000
_HIDDEN = re.compile(r"/\.fuse_hidden[0-9a-f]{16}$")  # libfuse's name for a file that is removed while open.


class ServesRemoteIO(ShadowBase, ABC):
    def __init__(self, factory: Service, shadow_id: str) -> None:
        super().__init__(factory, shadow_id)
        self._unsynced: set[str] = set()
        self._hidden: set[str] = set()
        self._explained: set[str] = set()
        self._updates_due = -math.inf

    # Files

    @operation(Level.READ)
    async def inspect_file(self, request: InspectFile, caller: Caller) -> FileResult:
        order = self.order_for(caller)
        if request.call.verb not in INSPECTIONS:
            raise InvalidRequest(f"the verb must be one of {', '.join(sorted(INSPECTIONS))}")
        return await self._perform(order, request.call)

    @operation(Level.DAEMON)
    async def change_file(self, request: ChangeFile, caller: Caller) -> FileResult:
        order = self.order_for(caller)
        if request.call.verb in INSPECTIONS:
            raise InvalidRequest(f"{request.call.verb} is for inspectFile")
        return await self._once(request.call.id, lambda: self._perform(order, request.call))

    async def _perform(self, order: AssignJob, call: FileCall) -> FileResult:
        if not Wants.of(order.job).files:
            raise NotAuthorized("the job was submitted without want_io_proxy")
        if order.spooled or self.is_guest:
            await self._explain(order, _NO_FOLDER)
            return FileResult("EACCES")
        done = await as_user(self._account(order), _file_calls.perform, self._bounds(order.job), call)
        if done.refusal:
            await self._explain(order, done.refusal)
        self._unsynced.update(done.unsynced)
        if call.verb == "rename" and _HIDDEN.search(call.target or "") and len(self._hidden) < _MOST_UNSYNCED:
            self._hidden.add(call.target or "")
        elif call.verb == "unlink":
            self._hidden.discard(call.path)
        if len(self._unsynced) > _MOST_UNSYNCED or (call.verb == "fsync" and not done.error):
            try:
                await self._sync_remote_writes()
            except TransferError:
                return FileResult("EIO")
        return FileResult(done.error, done.data or None, tuple(done.figures))

    def _account(self, order: AssignJob) -> Account:
        return self.container.shared(Accounts).account_of(order.job)

    def _bounds(self, job: ClassAd) -> Confinement:
        listed = [one.strip() for one in job.get_str("LimitDirectoryAccess").split(",") if one.strip()]
        folders = tuple(submit_path(job, one) for one in listed or ["."])
        return Confinement(submit_path(job, ""), folders, self._knobs.ceiling, str(self.container.home.path))

    async def _sync_remote_writes(self) -> None:
        """Like outputs, they are on disk before anything that relies on them is recorded."""
        if self._order and (paths := sorted(self._unsynced)):
            self._unsynced.clear()
            try:
                await as_user(
                    self._account(self._order), _file_calls.sync, self._bounds(self._order.job), paths
                )
            except (OSError, WorkerFailed) as error:
                raise TransferError.wrap("cannot sync what the job wrote by remote I/O", error) from None

    async def _finish_remote_io(self, order: AssignJob) -> None:
        """The mount dies with the job, and so cannot remove what the job still had open."""
        for path in list(self._hidden):
            with contextlib.suppress(WorkerFailed):
                await self._perform(order, FileCall("unlink", path))
        await self._sync_remote_writes()

    async def _explain(self, order: AssignJob, reason: str) -> None:
        """Chirp gives the job only a number."""
        if reason not in self._explained and len(self._explained) < MAX_EXPLANATIONS:
            self._explained.add(reason)
            text = "".join(one if is_xml_text(one) else "\ufffd" for one in reason[-MAX_TEXT_CHARACTERS:])
            with contextlib.suppress(WrongState):
                await self._tell(order, JobNews.GENERIC, f"Remote I/O refused: {text}")

    # The job's ad and log

    def _order_with_updates(self, caller: Caller) -> AssignJob:
        if not Wants.of((order := self.order_for(caller)).job).updates:
            raise NotAuthorized("the job was submitted without want_io_proxy")
        return order

    async def _keep_pace(self) -> None:
        now = time.monotonic()
        saved_up = now - UPDATES_AT_ONCE / UPDATES_PER_SECOND
        self._updates_due = max(self._updates_due, saved_up) + 1 / UPDATES_PER_SECOND
        await asyncio.sleep(max(self._updates_due - now, 0))

    @operation(Level.READ)
    async def get_job_attribute(self, request: GetJobAttribute, caller: Caller) -> JobAttributes:
        ad = await self._queued(self._order_with_updates(caller), request.name)
        return JobAttributes(ClassAd({request.name: ad[request.name]} if request.name in ad else {}))

    @operation(Level.DAEMON)
    async def set_job_attributes(self, request: SetJobAttributes, caller: Caller) -> Done:
        order = self.order_for(caller)
        await self._keep_pace()
        job = await self._queued(order)
        if reason := refusal(job, request.attributes):
            await self._explain(order, reason)
            raise NotAuthorized(reason)
        if reason := excess(job, request.attributes):
            await self._explain(order, reason)
            raise LimitExceeded(reason)
        await self._tell(order, JobNews.EDITED, ad=request.attributes)
        return Done()

    @operation(Level.DAEMON)
    async def log_job_text(self, request: LogJobText, caller: Caller) -> Done:
        order, text = self._order_with_updates(caller), request.text[:MAX_TEXT_CHARACTERS]
        await self._keep_pace()
        await self._once(request.id, lambda: self._tell(order, JobNews.GENERIC, text))
        return Done()
