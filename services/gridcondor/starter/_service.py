import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, cast

from gridcondor.checkpoint import calls_its_shadow
from gridcondor.classad import ClassAd, format_ads
from gridcondor.common.patience import PatientPort
from gridcondor.messages.common import (
    CONDOR,
    Ad,
    Chunk,
    HoldCode,
    ReadFile,
    UnknownFile,
    WrongState,
)
from gridcondor.messages.execution import Ending, Outcome, Phase, StartJob, Tail
from gridcondor.runner import lease_clock
from gridcondor.starter._execution import Setback
from gridcondor.starter._last_words import last_words
from gridcondor.starter._lease import Lease, LeaseExpired
from gridcondor.starter._note import BOOT, Note
from gridcondor.starter._process import check_input, started_ad
from gridcondor.starter._proxy import JobProxy, NoProxy
from gridcondor.starter._running import RunningAttempt, lease_expired
from gridcondor.starter._sandbox import (
    CREDENTIAL_ATTRIBUTE,
    JOB_AD_FILE,
    MACHINE_AD_FILE,
    Sandbox,
    ScratchRoot,
    mark_inputs,
    save_proxy,
)
from gridcondor.starter._seat import Seat, Site
from gridcondor.starter._steering import Stopped
from gridcondor.starter._tail import tail_of
from gridcondor.transfer import (
    Account,
    Source,
    TransferError,
    WorkerFailed,
    as_user,
    read_chunk,
    receive,
    uploads,
)
from gridcontainer.hosting import NO_ROOM, Operation, Service, jumped, operation, service_data
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault

log = logging.getLogger(__name__)


class Starter(RunningAttempt):
    interface = CONDOR["Starter"]

    def __init__(self, site: Site, starter_id: str) -> None:
        super().__init__(cast(Service, site), site, starter_id)
        self._attempt: str | None = None
        self._outputs: dict[str, str] = {}

    def authorize(self, operation: Operation, caller: Caller) -> None:
        caller.require_role("submit")
        super().authorize(operation, caller)

    @operation(Level.DAEMON)
    async def start_job(self, request: StartJob, caller: Caller) -> Done:
        if self._phase is Phase.IDLE:
            self.begin(self._site.admit(request, caller), caller)
        elif request.attempt is None or request.attempt != self._attempt:
            raise WrongState(f"{self.path} has had its job; a Starter runs only one")
        return Done()

    def begin(self, order: StartJob, caller: Caller) -> None:
        job = order.job
        for file in order.inputs:
            check_input(file, order)
        self._account = self._site.accounts.account_for(job.get_str("User") or caller.name)
        self._seat = seat = self._site.take_seat(order.claim_id, self.id, job)
        self._attempt, self._lease = order.attempt, Lease.of(job, lease_clock())
        if order.shadow and calls_its_shadow(job):
            self._shadow = order.shadow
        self._take(job)
        self.container.spawn(self._see_through(self._run(order, job, seat)))

    def rejoin(self, note: Note, seat: Seat | None) -> None:
        """A job that has ended needs no seat."""
        self._attempt, self._sandbox, self._started = self.id, note.sandbox, note.started
        self._account = self._site.accounts.with_ids(note.account)
        self._seat, self._lease = seat, Lease.of(note.job, lease_clock(), taken_over=True)
        self._shadow, self._leg, self._earlier = note.shadow, note.leg, note.earlier
        self._take(note.job)
        self._take_over_suspension()
        self.container.spawn(self._see_through(self._take_over(note)))

    async def _take_over(self, note: Note) -> Outcome:
        if self._seat:
            try:
                await self._open_chirp(note.job, note.sandbox)
            except (Fault, OSError) as error:
                self.revoke(f"its Chirp endpoint could not be opened again: {error}")
        return await self._await_exit(note, self._proxy_for(note.job, note.sandbox))

    async def _see_through(self, work: Coroutine[Any, Any, Outcome]) -> None:
        try:
            outcome = await work
        except NoProxy as problem:
            outcome = Outcome(Ending.FAILED, str(problem), HoldCode.CORRUPTED_CREDENTIAL.value, 0)
        except Setback as setback:
            outcome = setback.outcome
        except Stopped:
            outcome = self._stopped()
        except LeaseExpired:
            outcome = lease_expired()
        except (Fault, OSError) as error:
            outcome = Outcome(Ending.NOT_STARTED, f"the job could not be set up: {error}")
        except Exception as error:
            log.exception("%s failed", self.path)
            outcome = Outcome(Ending.NOT_STARTED, f"internal error ({type(error).__name__}) in the Starter")
        finally:
            self._close_chirp()
        if seat := self._seat:
            self._seat = None
            seat.leave()
        if self._started is None:
            self._keep_result(time.time())
        self._end(outcome)

    async def _run(self, order: StartJob, job: ClassAd, seat: Seat) -> Outcome:
        slot, execution = seat.slot(), self._execution
        if execution.needs_check:
            await self._while_wanted(execution.check())
        if isinstance(sandbox := await self._stage_in(order, job, slot), Outcome):
            return sandbox
        if proxy := self._proxy_for(job, sandbox):
            await proxy.renew()
        if moves := execution.urls_to_fetch(sandbox):
            self._sandbox = sandbox = await self._while_wanted(execution.fetch(moves, sandbox))
        try:
            resumes = await self._restore_checkpoint(job, sandbox)
        except TransferError as error:
            return Outcome(Ending.FAILED, error.message, HoldCode.TRANSFER_INPUT.value, error.code)
        await self._open_chirp(job, sandbox)
        await self._until(lambda: not self._lease or self._lease.echoed)
        started = started_ad(slot, sandbox, time.time())
        note = Note(job, seat.claim, sandbox, started, self._account.ids, self._shadow, boot=BOOT)
        await self._spawn(note, slot, seat, append=resumes)
        self._started, self._jumped = started, jumped()
        return await self._await_exit(note, proxy)

    async def _stage_in(self, order: StartJob, job: ClassAd, slot: ClassAd) -> Sandbox | Outcome:
        ads = {JOB_AD_FILE: format_ads([job], "long"), MACHINE_AD_FILE: format_ads([slot], "long")}
        self._sandbox = sandbox = Sandbox(await self._make_scratch(ads), order.transfer)
        if order.inputs:
            targets = [Source(f"{sandbox.scratch}/{file.name}", file) for file in order.inputs]
            writer = self._site.light_work.to_write(self._account, order.inputs)
            while problem := await receive(
                writer, targets, lambda request: self._read_input(order, request), durable=False
            ):
                if not (problem.code in NO_ROOM and await self._wait_for_disk(problem.message)):
                    code = HoldCode.TRANSFER_INPUT.value
                    return Outcome(Ending.FAILED, problem.message, code, problem.code)
            marks, size = (
                await as_user(writer, mark_inputs, sandbox.scratch),
                sum(file.size or 0 for file in order.inputs),
            )
            self._sandbox = sandbox = replace(sandbox, inputs=marks, bytes_received=size)
        return sandbox

    async def _make_scratch(self, files: dict[str, str]) -> str:
        while True:
            try:
                writer = self._site.light_work.to_write(self._account)
                return await as_user(writer, self._site.scratch.make, files)
            except OSError as error:
                if not (error.errno in NO_ROOM and await self._wait_for_disk(error)):
                    raise

    def _proxy_for(self, job: ClassAd, sandbox: Sandbox) -> JobProxy | None:
        if CREDENTIAL_ATTRIBUTE not in job:
            return None
        return JobProxy(
            self.container, job, lambda pem: as_user(self._account, save_proxy, sandbox.scratch, pem)
        )

    async def _keep_fresh(self, proxy: JobProxy) -> None:
        self.revoke(await proxy.keep_fresh(), hold=(HoldCode.CORRUPTED_CREDENTIAL.value, 0))

    async def _read_input(self, order: StartJob, request: ReadFile) -> Chunk:
        shadow = PatientPort(self.container.port(order.shadow or ""))
        return await self._while_wanted(shadow.call(request))

    async def _await_exit(self, note: Note, proxy: JobProxy | None) -> Outcome:
        self._enter(Phase.RUNNING)
        keeper = self.container.spawn(self._keep_fresh(proxy)) if proxy else None
        try:
            exit, status = await self._run_legs(note)
        except Setback as setback:
            streams = await last_words(self._account, note.job, note.sandbox, setback.outcome)
            self._outputs = {source.file.name: source.path for source in streams}
            return replace(setback.outcome, outputs=tuple(source.file for source in streams))
        finally:
            if keeper:
                keeper.cancel()
        job, sandbox = note.job, note.sandbox
        self._enter(Phase.STAGING_OUT)
        reader = self._account
        if sandbox.finishes_inside(job):
            reader = self._site.light_work.to_go_through(reader, sandbox.scratch)
        try:
            outputs, problem, disk_kib = await as_user(reader, sandbox.finish, job)
            self._disk_kib = max(self._disk_kib, disk_kib)
        except WorkerFailed as fault:
            outputs, problem = [], TransferError(f"cannot collect the outputs: {fault}", errno.EIO)
        moves, outputs = uploads(job, outputs)
        sent, unsent = await self._while_wanted(self._execution.send(moves, sandbox)) if moves else (0, None)
        update, problem = self._final_usage(exit, sandbox), problem or unsent
        self._outputs = {source.file.name: source.path for source in outputs}
        files = tuple(source.file for source in outputs)
        update.update(status, BytesSent=sent + sum(file.size or 0 for file in files))
        if problem:
            return Outcome(
                Ending.FAILED, problem.message, HoldCode.TRANSFER_OUTPUT.value, problem.code, update, files
            )
        return Outcome(Ending.EXITED, update=update, outputs=files)

    @service_data
    def machine_ad(self, caller: Caller) -> Ad | None:
        return Ad.typed(self._seat.slot()) if self._seat else None

    @operation(Level.READ)
    async def tail(self, request: Tail, caller: Caller) -> Chunk:
        return await tail_of(
            self._account,
            self._require_job(),
            request,
            lambda: self._sandbox if self._started is not None else None,
            lambda: self._phase is Phase.ENDED,
        )

    @operation(Level.READ)
    async def read_file(self, request: ReadFile, caller: Caller) -> Chunk:
        if request.name not in self._outputs:
            raise UnknownFile(f"{self.path} has no output {request.name}")
        self._keep_result(time.time())
        return await as_user(
            self._account, read_chunk, self._outputs[request.name], request.offset, request.length
        )

    async def destroy(self) -> None:
        await self.evict("its Starter was destroyed")
        if self._site.unlist(self.id):
            self.container.ended(self)
            self._site.runner.acknowledge(self._process)
            if self._sandbox:
                scratch = self._sandbox.scratch
                remover = self._site.light_work.to_go_through(self._account, scratch)
                await asyncio.shield(remove_scratch(remover, scratch))


async def remove_scratch(account: Account, *folders: str) -> None:
    with contextlib.suppress(WorkerFailed):  # The next start finds what is left.
        await as_user(account, ScratchRoot.remove, *folders)
