import asyncio
import contextlib
import errno
import logging
import math
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, cast

import psutil

from gridcondor.classad import ClassAd, format_ads
from gridcondor.common.attempt import TAIL_BYTES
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
from gridcondor.messages.execution import Ending, NoticeType, Outcome, Phase, StartJob, Stream, Tail
from gridcondor.runner import Exit, SpawnFailure, lease_clock
from gridcondor.starter._lease import Lease, LeaseExpired
from gridcondor.starter._note import Note
from gridcondor.starter._process import check_input, exit_status, failure_outcome, spawn_for, started_ad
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
from gridcondor.starter._seat import Seat, Site
from gridcondor.starter._steering import SteeredAttempt, Stopped
from gridcondor.starter._usage import over_memory, usage_ad
from gridcondor.transfer import (
    Account,
    Source,
    TransferError,
    WorkerFailed,
    as_user,
    chunk_of,
    read_chunk,
    receive,
)
from gridcontainer.hosting import Operation, Service, bounded_wait, operation, service_data
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault

KEEP_RESULT_SECONDS = 2400  # After the job's end or the last read of an output, unless destroyed sooner.
_REJOIN_SECONDS = 60  # However old a result is, its Shadow has this long after a restart to claim it.
_GROWTH_CHECK_SECONDS = 0.05
_LEASE_EXPIRED = "the job's lease expired, with no word from its Shadow"
_BOOT_TIME = psutil.boot_time()

log = logging.getLogger(__name__)


class Starter(SteeredAttempt):
    interface = CONDOR["Starter"]

    def __init__(self, site: Site, starter_id: str) -> None:
        super().__init__(cast(Service, site), site, starter_id)
        self._attempt: str | None = None
        self._account = site.accounts.with_ids(None)
        self._sandbox: Sandbox | None = None
        self._outputs: dict[str, str] = {}
        self._disk_kib = 0
        self._next_update = 0.0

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
        self._take(job)
        self.container.spawn(self._see_through(self._run(order, job, seat)))

    def rejoin(self, note: Note, seat: Seat | None) -> None:
        """A job that has ended needs no seat."""
        self._attempt, self._sandbox, self._started = self.id, note.sandbox, note.started
        self._account = self._site.accounts.with_ids(note.account)
        self._seat, self._lease = seat, Lease.of(note.job, lease_clock())
        self._take(note.job)
        if self._site.runner.usage(self.id).suspended_since:
            self.suspend("it was suspended when its container restarted")
        proxy = self._proxy_for(note.job, note.sandbox)
        self.container.spawn(self._see_through(self._await_exit(note.job, note.sandbox, proxy)))

    async def _see_through(self, work: Coroutine[Any, Any, Outcome]) -> None:
        try:
            outcome = await work
        except NoProxy as problem:
            outcome = Outcome(Ending.FAILED, str(problem), HoldCode.CORRUPTED_CREDENTIAL.value, 0)
        except Stopped:
            outcome = self._stopped()
        except LeaseExpired:
            outcome = Outcome(Ending.EVICTED, _LEASE_EXPIRED, update=ClassAd({"LeaseExpired": True}))
        except (Fault, OSError) as error:
            outcome = Outcome(Ending.NOT_STARTED, f"the job could not be set up: {error}")
        except Exception as error:
            log.exception("%s failed", self.path)
            outcome = Outcome(Ending.NOT_STARTED, f"internal error ({type(error).__name__}) in the Starter")
        if seat := self._seat:
            self._seat = None
            seat.leave()
        if self._started is None:
            self._live_until(time.time() + KEEP_RESULT_SECONDS)
        self._end(outcome)

    async def _run(self, order: StartJob, job: ClassAd, seat: Seat) -> Outcome:
        slot, knobs = seat.slot(), self._site.usage_knobs
        if isinstance(sandbox := await self._stage_in(order, job, slot), Outcome):
            return sandbox
        if proxy := self._proxy_for(job, sandbox):
            await proxy.renew()
        await self._until(lambda: not self._lease or self._lease.echoed)
        started = started_ad(slot, sandbox, time.time())
        try:
            note = Note(job, seat.claim, sandbox, started, self._account.ids)
            spawn = replace(
                spawn_for(self.id, job, slot, sandbox, self._account, note.text()),
                lease_ends=self._lease.ends if self._lease else None,
                memory_limit_kib=knobs.memory_limit_kib(job, slot) if seat.metered else None,
                cgroup=knobs.cgroup,
            )
        except ValueError as error:
            return Outcome(Ending.FAILED, str(error), HoldCode.FAILED_TO_CREATE_PROCESS.value, 0)
        if isinstance(answer := await self._site.runner.start(spawn), SpawnFailure):
            return failure_outcome(answer)
        self._started = started
        return await self._await_exit(job, sandbox, proxy)

    async def _stage_in(self, order: StartJob, job: ClassAd, slot: ClassAd) -> Sandbox | Outcome:
        ads = {JOB_AD_FILE: format_ads([job], "long"), MACHINE_AD_FILE: format_ads([slot], "long")}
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
        return sandbox

    def _proxy_for(self, job: ClassAd, sandbox: Sandbox) -> JobProxy | None:
        if CREDENTIAL_ATTRIBUTE not in job:
            return None
        return JobProxy(
            self.container, job, lambda pem: as_user(self._account, save_proxy, sandbox.scratch, pem)
        )

    async def _keep_fresh(self, proxy: JobProxy) -> None:
        self.revoke(await proxy.keep_fresh(), hold=(HoldCode.CORRUPTED_CREDENTIAL.value, 0))

    async def _read_input(self, order: StartJob, name: str, offset: int) -> Chunk:
        shadow = PatientPort(self.container.port(order.shadow or ""))
        return await self._while_wanted(shadow.call(ReadFile(name, offset)))

    async def _await_exit(self, job: ClassAd, sandbox: Sandbox, proxy: JobProxy | None) -> Outcome:
        self._enter(Phase.RUNNING)
        self._site.runner.watch(self.id, self._on_usage)
        self._pass_on_stop()
        self._pass_on_suspension()
        keeper = self.container.spawn(self._keep_fresh(proxy)) if proxy else None
        try:
            exit = await self._site.runner.wait(self.id)
        finally:
            if keeper:
                keeper.cancel()
        self._live_until(max(exit.ended + KEEP_RESULT_SECONDS, time.time() + _REJOIN_SECONDS))
        if outcome := self._cut_short(exit, sandbox):
            return outcome
        self._enter(Phase.STAGING_OUT)
        try:
            outputs, problem, disk_kib = await as_user(self._account, sandbox.finish, job)
            self._disk_kib = max(self._disk_kib, disk_kib)
        except WorkerFailed as fault:
            outputs, problem = [], TransferError(f"cannot collect the outputs: {fault}", errno.EIO)
        update = self._final_usage(exit, sandbox)
        self._outputs = {source.file.name: source.path for source in outputs}
        files = tuple(source.file for source in outputs)
        update.update(exit_status(exit), BytesSent=sum(file.size or 0 for file in files))
        if problem:
            return Outcome(
                Ending.FAILED, problem.message, HoldCode.TRANSFER_OUTPUT.value, problem.code, update, files
            )
        return Outcome(Ending.EXITED, update=update, outputs=files)

    def _cut_short(self, exit: Exit, sandbox: Sandbox) -> Outcome | None:
        def update(**more: bool) -> ClassAd:
            return self._final_usage(exit, sandbox, **more)

        if exit.lost:
            reason = "the job was lost with the process that watched it"
            return Outcome(Ending.EVICTED, reason, update=update(AttemptLost=True))
        if exit.lease_expired:
            return Outcome(Ending.EVICTED, _LEASE_EXPIRED, update=update(LeaseExpired=True))
        if exit.exceeded_kib:
            outcome = over_memory(exit.exceeded_kib, update())
            self.tell(NoticeType.POLICY_VIOLATION, outcome.reason)
            return outcome
        if exit.signalled_by_us:
            return self._stopped(update())
        if exit.ended < _BOOT_TIME:  # Its files were never synced, so they may be hollow.
            reason = "the machine restarted before the job's outputs were saved"
            return Outcome(Ending.EVICTED, reason, update=update(AttemptLost=True))
        return None

    def _final_usage(self, exit: Exit, sandbox: Sandbox, **more: bool) -> ClassAd:
        measured = self._site.runner.usage(self.id)
        update = ClassAd() if exit.lost else usage_ad(measured, self._disk_kib, exit.started, exit)
        update.update(BytesRecvd=sandbox.bytes_received, **more)
        return update

    def usage(self) -> ClassAd | None:
        measured = self._site.runner.usage(self.id)
        if self._phase is not Phase.RUNNING or not (measured.processes or measured.suspensions):
            return None
        return usage_ad(measured, self._disk_kib, self._start_time())

    @property
    def load(self) -> float:
        return self._site.runner.usage(self.id).load

    def _start_time(self) -> float:
        return self._started.get_float("JobCurrentStartDate") if self._started else time.time()

    def _on_usage(self) -> None:
        """Followers hear often of a young job, and ever more seldom as it goes on."""
        self._note_suspension()
        if self._sandbox and time.time() >= self._next_update:
            self._next_update = math.inf
            self.container.spawn(self._update(self._sandbox))

    async def _update(self, sandbox: Sandbox) -> None:
        with contextlib.suppress(WorkerFailed):
            self._disk_kib = max(self._disk_kib, await as_user(self._account, sandbox.disk_kib))
        age = time.time() - self._start_time()
        self._next_update = time.time() + min(age / 2, self._site.usage_knobs.update_seconds)
        self._announce_usage()

    @service_data
    def machine_ad(self, caller: Caller) -> Ad | None:
        return Ad.typed(self._seat.slot()) if self._seat else None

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
        if self._site.unlist(self.id):
            self.container.ended(self)
            self._site.runner.acknowledge(self.id)
            if self._sandbox:
                await asyncio.shield(remove_scratch(self._account, self._sandbox.scratch))


async def remove_scratch(account: Account, *folders: str) -> None:
    with contextlib.suppress(WorkerFailed):  # The next start finds what is left.
        await as_user(account, ScratchRoot.remove, *folders)
