"""The steps of an attempt that plug-ins decide: its URLs, its command line, and what its end means."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from gridcondor.classad import ClassAd
from gridcondor.common.universes import UNIVERSE_WITHDRAWN
from gridcondor.languages.submit import universe_of
from gridcondor.messages.common import HoldCode
from gridcondor.messages.execution import Ending, Outcome
from gridcondor.runner import Exit, Runner, Spawn, SpawnFailure
from gridcondor.starter._errands import home_of, run_errand
from gridcondor.starter._process import exit_status, failure_outcome, plain_environment
from gridcondor.starter._sandbox import Sandbox, furnish, mark_inputs, read_ends
from gridcondor.starter._transfer_plugins import TransferPlugins
from gridcondor.transfer import (
    Account,
    Move,
    TransferError,
    WorkerFailed,
    as_user,
    downloads,
)
from gridcondor.universes import End, Hold, Launch, Result, Universe, Unusable
from gridcondor.universes.worker import Universes

_PRIVATE = ".condor_universe"
_STDERR = "stderr"
_CLEANUP_SECONDS = 60

log = logging.getLogger(__name__)


class Worker(Protocol):
    universes: Universes
    transfer_plugins: TransferPlugins

    @property
    def runner(self) -> Runner: ...


class Setback(Exception):
    """The attempt is over, and the program has given no result."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class Execution:
    """It keeps nothing between its steps, so one made after a restart can do the later ones."""

    def __init__(self, worker: Worker, attempt: str, account: Account, job: ClassAd) -> None:
        self._worker, self._attempt, self._account, self._job = worker, attempt, account, job
        self._name = universe_of(job.get)
        self._universe = worker.universes.known(self._name)

    @property
    def needs_check(self) -> bool:
        return not self._worker.universes.ready(self._name)

    async def check(self, *, again: bool = False, update: ClassAd | None = None) -> None:
        """Raises Setback unless the universe works here."""
        try:
            await self._worker.universes.check(self._name, again=again)
        except Unusable as error:
            blameless = ClassAd({UNIVERSE_WITHDRAWN: True})
            raise self._broken(str(error), update if again else blameless) from None

    def _broken(self, reason: str, update: ClassAd | None) -> Setback:
        universe = self._name or self._job.get_int("JobUniverse")
        words = f"the {universe} universe failed on this worker: {reason}"
        return Setback(Outcome(Ending.NOT_STARTED, words, update=update))

    # Before the job

    def urls_to_fetch(self, sandbox: Sandbox) -> list[Move]:
        try:
            return downloads(self._job, sandbox.scratch) if sandbox.transfer else []
        except TransferError as error:
            raise Setback(
                Outcome(Ending.FAILED, error.message, HoldCode.TRANSFER_INPUT.value, error.code)
            ) from None

    async def fetch(self, moves: list[Move], sandbox: Sandbox) -> Sandbox:
        size, problem = await self._move(moves, sandbox, upload=False)
        if problem:
            raise Setback(
                Outcome(Ending.FAILED, problem.message, HoldCode.TRANSFER_INPUT.value, problem.code)
            )
        marks = await as_user(self._account, mark_inputs, sandbox.scratch)
        return replace(sandbox, inputs=marks, bytes_received=sandbox.bytes_received + size)

    async def _move(
        self, moves: list[Move], sandbox: Sandbox, *, upload: bool
    ) -> tuple[int, TransferError | None]:
        worker, job, account = self._worker, self._job, self._account
        try:
            environment = plain_environment(job, sandbox, account)
            return await worker.transfer_plugins.move(
                worker.runner, account, job, sandbox.scratch, environment, moves, upload=upload
            )
        except (OSError, ValueError, WorkerFailed) as error:
            return 0, TransferError.wrap("cannot run a transfer plug-in", error)

    async def in_universe(self, spawn: Spawn, slot: ClassAd, sandbox: Sandbox) -> Spawn:
        """From the vanilla process, complete with its variables and limits, to the universe's."""
        universe, private = self._universe, f"{sandbox.scratch}/{_PRIVATE}"
        if universe is None or type(universe) is Universe:
            return spawn
        ids = self._account.ids or (os.getuid(), os.getgid())
        vanilla = Launch(
            self._job,
            slot,
            self._attempt,
            spawn.argv,
            spawn.environment,
            spawn.directory,
            sandbox.scratch,
            private,
            ids,
            spawn.memory_limit_kib,
        )
        try:
            launch = universe.launch(vanilla)
        except Unusable as error:
            raise self._broken(str(error), None) from None
        except ValueError as error:
            raise Setback(
                Outcome(Ending.FAILED, str(error), HoldCode.FAILED_TO_CREATE_PROCESS.value, 0)
            ) from None
        await as_user(self._account, furnish, private, dict(launch.files))
        return replace(
            spawn,
            executable=launch.argv[0],
            argv=tuple(launch.argv),
            environment={"HOME": home_of(self._account, sandbox.scratch), **launch.environment},
            directory=launch.folder,
            stderr=self._stderr(sandbox),
        )

    @property
    def _is_judged(self) -> bool:
        return self._universe is not None and type(self._universe).judge is not Universe.judge

    def _stderr(self, sandbox: Sandbox) -> str | None:
        """A verdict may need it even if the job does not."""
        kept = f"{sandbox.scratch}/{_PRIVATE}/{_STDERR}" if self._is_judged else None
        return sandbox.stream(self._job, "Err") or kept

    async def failure_outcome(self, failure: SpawnFailure) -> Outcome:
        """The program that could not be run may be the worker's, and not the job's."""
        if failure.what == "executable" and type(self._universe) is not Universe:
            await self.check(again=True)
        return failure_outcome(failure)

    # After it

    async def clean_up(self, sandbox: Sandbox) -> None:
        for argv, variables in self._universe.cleanup(self._job, self._attempt) if self._universe else ():
            environment = {"HOME": home_of(self._account, sandbox.scratch), **variables}
            exit = await run_errand(
                self._worker.runner, self._account, argv, environment, "/", seconds=_CLEANUP_SECONDS
            )
            if isinstance(exit, SpawnFailure) or exit.exit_code != 0:
                log.warning("`%s` failed, and may have left something of the job behind", " ".join(argv))

    async def result_of(self, exit: Exit, sandbox: Sandbox, measure: Callable[[], ClassAd]) -> ClassAd:
        """The exit status, for the job's ad. Raises Setback, with the usage, if it is not the program's."""
        if not (self._universe and self._is_judged):
            return _status_of(Result(), exit)
        private, names = f"{sandbox.scratch}/{_PRIVATE}", list(self._universe.reports)
        streams = [sandbox.stream(self._job, "Out") or "", self._stderr(sandbox) or ""]
        reports, (stdout, stderr) = await as_user(self._account, read_ends, private, names, streams)
        verdict = self._universe.judge(End(self._job, exit.exit_code, exit.signal, reports, stdout, stderr))
        if isinstance(verdict, Result):
            return _status_of(verdict, exit)
        await self.check(again=True, update=(usage := measure()))
        if isinstance(verdict, Hold):
            raise Setback(Outcome(Ending.FAILED, verdict.reason, verdict.code, verdict.subcode, usage))
        raise self._broken(verdict.reason, usage)

    async def send(self, moves: list[Move], sandbox: Sandbox) -> tuple[int, TransferError | None]:
        return await self._move(moves, sandbox, upload=True)


def _status_of(result: Result, exit: Exit) -> ClassAd:
    if result.exit_code is not None or result.signal is not None:
        exit = replace(exit, exit_code=result.exit_code, signal=result.signal, core_dumped=False)
    status = ClassAd(exit_status(exit))
    if result.exception:
        status.update(
            ExceptionName=result.exception[-1],
            ExceptionType=result.exception_type,
            ExceptionHierarchy=" ".join(result.exception),
        )
    return status
