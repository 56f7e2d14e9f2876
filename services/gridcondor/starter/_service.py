import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, cast

import psutil

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd, format_ads
from gridcondor.common.attempt import TAIL_BYTES, JobAttempt
from gridcondor.common.job_ads import checked, completed
from gridcondor.common.patience import PatientPort
from gridcondor.common.resources import offered
from gridcondor.messages.common import (
    CONDOR,
    Chunk,
    FileInfo,
    HoldCode,
    InvalidJob,
    ReadFile,
    UnknownFile,
    WrongState,
)
from gridcondor.messages.execution import Ending, Outcome, Phase, StartJob, Stream, Tail
from gridcondor.runner import Exit, Runner, SpawnFailure
from gridcondor.starter._note import Note
from gridcondor.starter._process import exit_status, failure_outcome, spawn_for, stop_signal, usage
from gridcondor.starter._proxy import JobProxy, NoProxy
from gridcondor.starter._sandbox import (
    CREDENTIAL_ATTRIBUTE,
    JOB_AD_FILE,
    MACHINE_AD_FILE,
    Sandbox,
    ScratchRoot,
    mark_inputs,
    save_proxy,
)
from gridcondor.transfer import (
    Account,
    Source,
    TransferError,
    WorkerFailed,
    as_user,
    check_relative,
    chunk_of,
    read_chunk,
    receive,
)
from gridcontainer.hosting import Operation, Service, bounded_wait, operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault

KEEP_RESULT_SECONDS = 2400  # After the job's end or the last read of an output, unless destroyed sooner.
_REJOIN_SECONDS = 60  # However old a result is, its Shadow has this long after a restart to claim it.
_GROWTH_CHECK_SECONDS = 0.05
_BOOT_TIME = psutil.boot_time()

log = logging.getLogger(__name__)


class Seat(NamedTuple):
    """A job's place on a claim."""

    slot: ClassAd
    claim: list[Any]  # For the Startd to restore the claim from.
    leave: Callable[[], None]


class Site(Protocol):
    """What a Starter needs of its Startd."""

    accounts: Accounts
    scratch: ScratchRoot
    starters: dict[str, "Starter"]

    @property
    def runner(self) -> Runner: ...

    def take_seat(self, claim_id: str | None, starter_id: str, job: ClassAd) -> Seat: ...


class _Stopped(Exception):
    pass


class Starter(JobAttempt):
    interface = CONDOR["Starter"]

    def __init__(self, site: Site, starter_id: str) -> None:
        super().__init__(cast(Service, site), starter_id)
        self._site = site
        self._attempt: str | None = None
        self._account = site.accounts.with_ids(None)
        self._sandbox: Sandbox | None = None
        self._outputs: dict[str, str] = {}
        self._lost_proxy = False

    def authorize(self, operation: Operation, caller: Caller) -> None:
        self.container.peers.refuse_worker(caller, self.path)
        super().authorize(operation, caller)

    @operation(Level.DAEMON)
    async def start_job(self, request: StartJob, caller: Caller) -> Done:
        if self._phase is Phase.IDLE:
            self.begin(request, caller)
        elif request.attempt is None or request.attempt != self._attempt:
            raise WrongState(f"{self.path} has had its job; a Starter runs only one")
        return Done()

    def begin(self, order: StartJob, caller: Caller) -> None:
        job = order.job if order.claim_id else checked(completed(order.job))
        for file in order.inputs:
            _check_input(file, order)
        self._account = self._site.accounts.account_for(job.get_str("User") or caller.name)
        seat = self._site.take_seat(order.claim_id, self.id, job)
        self._attempt = order.attempt
        self._take(job)
        self.container.spawn(self._see_through(self._run(order, job, seat), seat))

    def rejoin(self, note: Note, seat: Seat) -> None:
        self._attempt, self._sandbox, self._started = self.id, note.sandbox, note.started
        self._account = self._site.accounts.with_ids(note.account)
        self._take(note.job)
        self.container.spawn(
            self._see_through(
                self._await_exit(note.job, note.sandbox, self._proxy_for(note.job, note.sandbox)), seat
            )
        )

    async def _see_through(self, work: Coroutine[Any, Any, Outcome], seat: Seat) -> None:
        try:
            outcome = await work
        except NoProxy as problem:
            outcome = Outcome(Ending.FAILED, str(problem), HoldCode.CORRUPTED_CREDENTIAL.value, 0)
        except _Stopped:
            outcome = Outcome(Ending.EVICTED, self._stop_reason)
        except (Fault, OSError) as error:
            outcome = Outcome(Ending.NOT_STARTED, f"the job could not be set up: {error}")
        except Exception as error:
            log.exception("%s failed", self.path)
            outcome = Outcome(Ending.NOT_STARTED, f"internal error ({type(error).__name__}) in the Starter")
        seat.leave()
        if self._started is None:
            self._live_until(time.time() + KEEP_RESULT_SECONDS)
        self._end(outcome)

    async def _run(self, order: StartJob, job: ClassAd, seat: Seat) -> Outcome:
        ads = {JOB_AD_FILE: format_ads([job], "long"), MACHINE_AD_FILE: format_ads([seat.slot], "long")}
        self._sandbox = sandbox = Sandbox(
            await as_user(self._account, self._site.scratch.make, ads), order.transfer
        )
        if order.inputs:
            targets = [Source(f"{sandbox.scratch}/{file.name}", file) for file in order.inputs]
            if problem := await receive(
                self._account, targets, lambda *place: self._read_input(order, *place), durable=False
            ):
                return Outcome(Ending.FAILED, problem.message, HoldCode.TRANSFER_INPUT.value, problem.code)
            marks, size = (
                await as_user(self._account, mark_inputs, sandbox.scratch),
                sum(file.size or 0 for file in order.inputs),
            )
            self._sandbox = sandbox = replace(sandbox, inputs=marks, bytes_received=size)
        if proxy := self._proxy_for(job, sandbox):
            await proxy.renew()
        self._refuse_if_stopped()
        started = _started(seat.slot, sandbox)
        try:
            note = Note(job, seat.claim, sandbox, started, self._account.ids)
            spawn = spawn_for(self.id, job, seat.slot, sandbox, self._account, note.text())
        except ValueError as error:
            return Outcome(Ending.FAILED, str(error), HoldCode.FAILED_TO_CREATE_PROCESS.value, 0)
        if isinstance(answer := await self._site.runner.start(spawn), SpawnFailure):
            return failure_outcome(answer)
        self._started = started
        return await self._await_exit(job, sandbox, proxy)

    def _proxy_for(self, job: ClassAd, sandbox: Sandbox) -> JobProxy | None:
        if CREDENTIAL_ATTRIBUTE not in job:
            return None
        return JobProxy(
            self.container, job, lambda pem: as_user(self._account, save_proxy, sandbox.scratch, pem)
        )

    async def _keep_fresh(self, proxy: JobProxy) -> None:
        reason = await proxy.keep_fresh()
        if self._stop_reason is None:
            self._lost_proxy = True
            self.stop_job(reason)

    async def _read_input(self, order: StartJob, name: str, offset: int) -> Chunk:
        self._refuse_if_stopped()
        return await PatientPort(self.container.port(order.shadow or "")).call(ReadFile(name, offset))

    def _refuse_if_stopped(self) -> None:
        if self._stop_reason is not None:
            raise _Stopped

    def _pass_on_stop(self) -> None:
        if self._stop_reason is not None and self._phase is Phase.RUNNING:
            self._site.runner.stop(self.id, *stop_signal(self._require_job()))

    async def _await_exit(self, job: ClassAd, sandbox: Sandbox, proxy: JobProxy | None) -> Outcome:
        self._enter(Phase.RUNNING)
        self._pass_on_stop()
        keeper = self.container.spawn(self._keep_fresh(proxy)) if proxy else None
        try:
            exit = await self._site.runner.wait(self.id)
        finally:
            if keeper:
                keeper.cancel()
        self._live_until(max(exit.ended + KEEP_RESULT_SECONDS, time.time() + _REJOIN_SECONDS))
        update = usage(exit)
        update["BytesRecvd"] = sandbox.bytes_received
        if reason := self._eviction(exit):
            if self._lost_proxy:
                return Outcome(Ending.FAILED, reason, HoldCode.CORRUPTED_CREDENTIAL.value, 0, update)
            return Outcome(Ending.EVICTED, reason, update=update)
        self._enter(Phase.STAGING_OUT)
        try:
            outputs, problem = await as_user(self._account, sandbox.collect, job)
        except WorkerFailed as fault:
            outputs, problem = [], TransferError(f"cannot collect the outputs: {fault}", errno.EIO)
        self._outputs = {source.file.name: source.path for source in outputs}
        files = tuple(source.file for source in outputs)
        update.update(exit_status(exit), BytesSent=sum(file.size or 0 for file in files))
        if problem:
            return Outcome(
                Ending.FAILED, problem.message, HoldCode.TRANSFER_OUTPUT.value, problem.code, update, files
            )
        return Outcome(Ending.EXITED, update=update, outputs=files)

    def _eviction(self, exit: Exit) -> str | None:
        if exit.lost:
            return "the job was lost with the process that watched it"
        if exit.signalled_by_us or exit.lease_expired:
            return self._stop_reason or "the job was vacated"
        if exit.ended < _BOOT_TIME:  # Its files were never synced, so they may be hollow.
            return "the machine restarted before the job's outputs were saved"
        return None

    @operation(Level.READ)
    async def tail(self, request: Tail, caller: Caller) -> Chunk:
        job, deadline = self._require_job(), time.monotonic() + bounded_wait(request.wait)
        attribute, command = ("Err", "error") if request.stream is Stream.STDERR else ("Out", "output")
        length = TAIL_BYTES if request.length is None else request.length
        while True:
            ended, chunk = self._phase is Phase.ENDED, chunk_of(b"", request.offset or 0, 0)
            if self._sandbox and self._started is not None:
                if (path := self._sandbox.stream(job, attribute)) is None:
                    raise WrongState(f"the job has no `{command}` file, so that stream is not kept")
                chunk = await as_user(self._account, read_chunk, path, request.offset, length)
            if chunk.data or ended or time.monotonic() >= deadline:
                return chunk
            await asyncio.sleep(_GROWTH_CHECK_SECONDS)  # A file gives no portable sign of growing.

    @operation(Level.READ)
    async def read_file(self, request: ReadFile, caller: Caller) -> Chunk:
        if request.name not in self._outputs:
            raise UnknownFile(f"{self.path} has no output {request.name}")
        self._live_until(time.time() + KEEP_RESULT_SECONDS)
        return await as_user(
            self._account, read_chunk, self._outputs[request.name], request.offset, request.length
        )

    async def destroy(self) -> None:
        await self.evict("its Starter was destroyed")
        if self._site.starters.pop(self.id, None):
            self.container.ended(self)
            self._site.runner.acknowledge(self.id)
            if self._sandbox:
                await asyncio.shield(remove_scratch(self._account, self._sandbox.scratch))


async def remove_scratch(account: Account, *folders: str) -> None:
    with contextlib.suppress(WorkerFailed):  # The next start finds what is left.
        await as_user(account, ScratchRoot.remove, *folders)


def _check_input(file: FileInfo, order: StartJob) -> None:
    try:
        check_relative(file.name)
    except TransferError as error:
        raise InvalidJob(error.message) from None
    if not order.transfer:
        raise InvalidJob("a job that runs without transfer takes no inputs")
    if file.data is None and not file.directory and not order.shadow:
        raise InvalidJob(f"the input {file.name} has no data, and there is no shadow to read it from")


def _started(slot: ClassAd, sandbox: Sandbox) -> ClassAd:
    ad = ClassAd(offered(slot))
    ad.update(
        ExecuteHost=f"<{slot.get_str('Machine')}>",
        SlotName=slot.get_str("Name"),
        CondorScratchDir=sandbox.scratch,
        JobCurrentStartDate=int(time.time()),
    )
    return ad
