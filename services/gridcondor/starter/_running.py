"""A job from its first process to its last exit, with the checkpoints between, and what it has used."""

import contextlib
import errno
import math
import time
from abc import ABC
from dataclasses import replace
from functools import cached_property

from gridcondor.classad import ClassAd
from gridcondor.messages.common import HoldCode, WrongState
from gridcondor.messages.execution import Ending, NoticeType, Outcome, Phase
from gridcondor.runner import Exit, Spawn, SpawnFailure, Usage
from gridcondor.starter._checkpoints import CheckpointingAttempt
from gridcondor.starter._execution import Execution, Setback
from gridcondor.starter._lease import LeaseExpired
from gridcondor.starter._legs import Next, as_judged, process_name, what_next, with_earlier
from gridcondor.starter._note import Note
from gridcondor.starter._process import spawn_for
from gridcondor.starter._sandbox import Sandbox
from gridcondor.starter._seat import Seat
from gridcondor.starter._steering import Stopped
from gridcondor.starter._usage import over_memory, usage_ad
from gridcondor.starter._with_chirp import AttemptWithChirp
from gridcondor.transfer import TransferError, WorkerFailed, as_user
from gridcontainer.hosting import NO_ROOM, steady_time
from gridcontainer.soap import Fault

_FAILED_TO_CHECKPOINT = 36  # HTCondor's hold code.
_LEASE_EXPIRED = "the job's lease expired, with no word from its Shadow"


def lease_expired() -> Outcome:
    return Outcome(Ending.EVICTED, _LEASE_EXPIRED, update=ClassAd({"LeaseExpired": True}))


class RunningAttempt(CheckpointingAttempt, AttemptWithChirp, ABC):
    _sandbox: Sandbox | None = None
    _earlier = Usage()
    _disk_kib = 0
    _next_update = 0.0

    @cached_property
    def _execution(self) -> Execution:
        return Execution(self._site, self.id, self._account, self._require_job())

    async def _spawn(self, note: Note, slot: ClassAd, seat: Seat, *, append: bool) -> None:
        """Raises Setback."""
        name, job, knobs = process_name(self.id, note.leg), note.job, self._site.usage_knobs
        try:
            spawn = spawn_for(name, job, slot, note.sandbox, self._account, note.text())
        except ValueError as error:
            code = HoldCode.FAILED_TO_CREATE_PROCESS.value
            raise Setback(Outcome(Ending.FAILED, str(error), code, 0)) from None
        spawn = replace(
            spawn,
            environment=self._with_chirp(spawn.environment, note.sandbox),
            memory_limit_kib=knobs.memory_limit_kib(job, slot) if seat.metered else None,
            cgroup=knobs.cgroup,
            append=append,
        )
        execution = self._execution
        spawn = await execution.in_universe(spawn, slot, note.sandbox)
        while isinstance(answer := await self._start_process(spawn), SpawnFailure):
            passing = answer.what == "runner" and answer.errno in (*NO_ROOM, errno.EIO)
            if not (passing and await self._wait_for_disk(answer.message)):
                raise Setback(await execution.failure_outcome(answer))

    async def _start_process(self, spawn: Spawn) -> int | SpawnFailure:
        leased = replace(spawn, lease_ends=self._lease.ends) if self._lease else spawn
        return await self._site.runner.start(leased)

    async def _run_legs(self, note: Note) -> tuple[Exit, ClassAd]:
        """The program's last exit, and its status for the job's ad. Raises Setback if it has no result."""
        try:
            while True:
                self._site.runner.watch(self._process, self._on_usage)
                self._pass_on_stop()
                self._pass_on_suspension()
                exit = await self._site.runner.wait(self._process)
                if (status := await self._after_exit(note, exit)) is not None:
                    return exit, status
        except Exception:
            self._keep_result(time.time())
            raise

    async def _after_exit(self, note: Note, exit: Exit) -> ClassAd | None:
        """The status, or None if the next leg has begun."""
        job, sandbox, execution = note.job, note.sandbox, self._execution
        await execution.clean_up(sandbox)
        rebooted = note.predates_boot(exit)
        cut_short, status = self._cut_short(exit, sandbox, rebooted=rebooted), None
        if not cut_short:
            status = await execution.result_of(exit, sandbox, lambda: self._final_usage(exit, sandbox))
        stopping = self._stop_reason is not None or self._seat is None
        step = what_next(job, as_judged(exit, status), stopping=stopping, rebooted=rebooted)
        if step is not Next.GO_ON:
            await self._settle_chirp()
        if step is Next.END:
            if cut_short:
                raise Setback(cut_short)
            self._keep_result(exit.ended)
            return status
        try:
            await self._save_and_go_on(note, exit, step)
            return None
        except Setback as setback:
            outcome = setback.outcome
        except Stopped:
            outcome = self._stopped()
        except LeaseExpired:
            outcome = lease_expired()
        update = self._final_usage(exit, sandbox)
        update.update(outcome.update or {})
        raise Setback(replace(outcome, update=update))

    async def _save_and_go_on(self, note: Note, exit: Exit, step: Next) -> None:
        """Raises Setback, Stopped or LeaseExpired, unless the next leg has begun."""
        if step is Next.HOLD:
            reason = f"the job was killed by its checkpoint signal, {exit.signal}, which it must catch"
            raise Setback(Outcome(Ending.FAILED, reason, _FAILED_TO_CHECKPOINT, exit.signal))
        try:
            await self._save_checkpoint(note.job, note.sandbox, self._final_usage(exit, note.sandbox))
        except (TransferError, Fault) as error:
            raise Setback(self._unsaved(error, step)) from None
        if step is Next.MOVE or (seat := self._seat) is None:
            raise Stopped
        await self._until(lambda: not self._lease or self._lease.echoed)
        runner, last = self._site.runner, self._process
        note = replace(note, leg=self._leg + 1, earlier=with_earlier(self._earlier, runner.usage(last), exit))
        await self._spawn(note, seat.slot(), seat, append=True)
        self._leg, self._earlier, self._last_checkpoint = note.leg, note.earlier, time.time()
        runner.acknowledge(last)
        if self._lease:  # A renewal during the start went to the last leg.
            runner.renew(self._process, self._lease.ends)

    def _unsaved(self, error: TransferError | Fault, step: Next) -> Outcome:
        reason = f"its checkpoint was not saved: {error}"
        if step is Next.GO_ON and self._stop_reason is None and not isinstance(error, WrongState):
            code = error.code if isinstance(error, TransferError) else 0
            return Outcome(Ending.FAILED, reason, _FAILED_TO_CHECKPOINT, code)
        stopped = self._stopped()
        return replace(stopped, reason=f"{stopped.reason}; {reason}")

    def _cut_short(self, exit: Exit, sandbox: Sandbox, *, rebooted: bool) -> Outcome | None:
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
        if rebooted:  # Its files were never synced, so they may be hollow.
            reason = "the machine restarted before the job's outputs were saved"
            return Outcome(Ending.EVICTED, reason, update=update(AttemptLost=True))
        return None

    def _final_usage(self, exit: Exit, sandbox: Sandbox, **more: bool) -> ClassAd:
        measured = with_earlier(self._earlier, self._site.runner.usage(self._process), exit)
        began = self._start_time() if self._leg else exit.started
        update = ClassAd() if exit.lost else usage_ad(measured, self._disk_kib, began, exit)
        update.update(BytesRecvd=sandbox.bytes_received, **more)
        return update

    def usage(self) -> ClassAd | None:
        if self._phase is not Phase.RUNNING:
            return None
        measured = with_earlier(self._earlier, self._site.runner.usage(self._process))
        if not (measured.processes or measured.suspensions):
            return None
        return usage_ad(measured, self._disk_kib, self._start_time())

    @property
    def load(self) -> float:
        return self._site.runner.usage(self._process).load

    def _on_usage(self) -> None:
        """Followers hear often of a young job, and ever more seldom as it goes on."""
        self._note_suspension()
        if self._sandbox and steady_time() >= self._next_update:
            self._next_update = math.inf
            self.container.spawn(self._update(self._sandbox))

    async def _update(self, sandbox: Sandbox) -> None:
        with contextlib.suppress(WorkerFailed):
            self._disk_kib = max(self._disk_kib, await as_user(self._account, sandbox.disk_kib))
        age = time.time() - self._start_time()
        self._next_update = steady_time() + min(age / 2, self._site.usage_knobs.update_seconds)
        self._announce_usage()
