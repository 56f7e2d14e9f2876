"""The container's view of the runner, which stays whole when the runner process dies."""

import asyncio
import contextlib
import errno
import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from signal import NSIG, SIGKILL
from typing import Self

from . import legacy
from .link import Link, open_link
from .values import Exit, RunnerError, Spawn, SpawnFailure, Usage
from .wire import Message, blank_exit

_log = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 1.0
_NOTHING_YET = Usage()


class _Attempt:
    """Each event is also set, with no result, when none will come."""

    def __init__(self, note: str) -> None:
        self.note, self.created = note, time.time()
        self.request: Message | None = None  # kept until answered, to repeat to a new runner
        self.was_sent = False
        self.stop_request: Message | None = None
        self.answer: int | SpawnFailure | None = None
        self.exit: Exit | None = None
        self.usage = _NOTHING_YET
        self.watcher: Callable[[], None] | None = None
        self.lease_expired = False  # as judged here, for an older runner
        self.answered = asyncio.Event()
        self.ended = asyncio.Event()

    def set_answer(self, answer: int | SpawnFailure) -> None:
        self.answer, self.request = answer, None
        self.answered.set()

    def set_exit(self, fields: Message) -> None:
        if figures := fields.pop("usage", None):
            self.usage = Usage(**figures)
        self.exit = self.exit or Exit(**fields)
        if self.lease_expired and self.exit.signalled_by_us:
            self.exit = replace(self.exit, lease_expired=True)
        self.ended.set()

    def lose(self) -> None:
        self.set_answer(self.answer or 0)
        self.set_exit(blank_exit(self.created, time.time()) | {"lost": True})


class Runner:
    """Starts jobs and learns how they end. Attempt ids are the caller's, and are never reused."""

    recovered: Mapping[str, str]
    """The note of every unacknowledged attempt, running or ended, that was found at connect."""

    def __init__(self, directory: Path, link: Link, known: list[Message], may_start: bool) -> None:
        self.recovered = {message["attempt"]: message["note"] for message in known}
        self._directory, self._may_start = directory, may_start
        self._attempts = {attempt: _Attempt(note) for attempt, note in self.recovered.items()}
        self._unconfirmed_acknowledgements: set[str] = set()
        self._link: Link | None = None
        self._outage: RunnerError | None = None
        self._legacy: legacy.Translator | None = None
        self._dismissed = False
        self._closing = asyncio.Event()
        self._attach(link, known)
        self._listener = asyncio.create_task(self._stay_connected(), name="runner-client")

    @classmethod
    async def connect(cls, directory: Path, *, may_start: bool = True) -> Self:
        """Reach the runner of this directory, starting it if none is there. Raises RunnerError."""
        directory = directory.absolute()
        try:
            if may_start:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                directory.chmod(0o700)
        except OSError as error:
            raise RunnerError(f"cannot start the runner in {directory}: {error}") from error
        return cls(directory, *await open_link(directory, may_start=may_start), may_start)

    @property
    def pid(self) -> int | None:
        """The runner process, while connected to one."""
        return self._link.pid if self._link else None

    def take_stock(self) -> None:
        """Make `recovered` what a new connection would find."""
        self.recovered = {name: attempt.note for name, attempt in self._attempts.items()}

    async def start(self, spawn: Spawn) -> int | SpawnFailure:
        """Return the pid, which is 0 for an attempt that was lost before its pid was recorded.

        Repeating a start gives the same pid until the attempt is acknowledged. A failed start leaves
        nothing to acknowledge. Cancelling the call does not cancel the start.
        """
        if self._closing.is_set():
            raise RunnerError("the connection to the runner is closed")
        attempt = self._attempts.get(spawn.attempt)
        if attempt is None:
            if self._outage:
                return self._outage_failure()
            attempt = _Attempt(spawn.note)
            attempt.request = _start_request(spawn)
            attempt.was_sent = self._send(attempt.request)
            self._attempts[spawn.attempt] = attempt
        await attempt.answered.wait()
        if attempt.answer is None:
            raise RunnerError(f"the connection to the runner closed while attempt {spawn.attempt} started")
        return attempt.answer

    async def wait(self, attempt: str) -> Exit:
        """Raises KeyError for an attempt that is unknown, failed to start or has been acknowledged."""
        state = self._attempts[attempt]
        await state.ended.wait()
        if isinstance(state.answer, SpawnFailure):
            raise KeyError(attempt)
        if state.exit is None:
            raise RunnerError(f"the connection to the runner closed before attempt {attempt} ended")
        return state.exit

    def stop(self, attempt: str, signal: int, kill_after: float) -> None:
        """Signal the main process, and after `kill_after` seconds kill the job. Harmless once it is over."""
        if not 0 <= signal < NSIG:
            raise ValueError(f"{signal} is not a signal number")
        state = self._attempts.get(attempt)
        if state and state.exit is None:
            state.stop_request = {
                "op": "stop",
                "attempt": attempt,
                "signal": int(signal),
                "kill_after": float(kill_after),
            }
            self._send(state.stop_request)

    def prompt(self, attempt: str, signal: int) -> None:
        """Signal the main process, and leave the rest to it. An older runner can only stop the job."""
        if self._link and "prompt" not in self._link.additions:
            self.stop(attempt, signal, legacy.PROMPT_SECONDS)
        elif not self.has_ended(attempt):
            self._send({"op": "prompt", "attempt": attempt, "signal": int(signal)})

    def exit_of(self, attempt: str) -> Exit | None:
        return self._attempts[attempt].exit if attempt in self._attempts else None

    def renew(self, attempt: str, lease_ends: float) -> None:
        if not self.has_ended(attempt):
            if request := self._attempts[attempt].request:
                request["lease_ends"] = lease_ends
            self._send({"op": "renew", "attempt": attempt, "lease_ends": lease_ends})

    def suspend(self, attempt: str, suspended: bool) -> bool:
        """Stop or continue every process of the job. False if this runner is too old to."""
        self._send({"op": "suspend", "attempt": attempt, "suspended": suspended})
        return self._legacy is None

    def has_ended(self, attempt: str) -> bool:
        return attempt not in self._attempts or self._attempts[attempt].exit is not None

    def usage(self, attempt: str) -> Usage:
        return self._attempts[attempt].usage if attempt in self._attempts else _NOTHING_YET

    def watch(self, attempt: str, on_usage: Callable[[], None]) -> None:
        self._attempts[attempt].watcher = on_usage

    def _expire(self, attempt: str) -> None:
        if not self.has_ended(attempt):
            self._attempts[attempt].lease_expired = True
            self.stop(attempt, SIGKILL, 0)

    def acknowledge(self, attempt: str) -> None:
        """Forget an attempt that has ended. Harmless to repeat."""
        if attempt not in self._attempts:
            return
        if self._attempts[attempt].exit is None:
            raise ValueError(f"attempt {attempt} has not ended")
        del self._attempts[attempt]
        self._unconfirmed_acknowledgements.add(attempt)
        self._send({"op": "acknowledge", "attempt": attempt})
        if self._legacy and self._may_start and not self._attempts:  # a runner of this release can take over
            self._dismissed = self._send({"op": "bye"})

    async def close(self) -> None:
        """Disconnect. Running jobs go on; with none running, return once the process has gone."""
        if not self._closing.is_set():
            self._closing.set()
            self._send({"op": "bye"})
        await self._listener

    def _send(self, message: Message) -> bool:
        if self._link and message.get("append") and "append" not in self._link.additions:
            message = legacy.appending(message)
        if self._link and (spoken := self._legacy.translate(message) if self._legacy else message):
            self._link.send(spoken)
        return self._link is not None

    async def _stay_connected(self) -> None:
        try:
            while link := self._link:
                while message := await link.receive():
                    if message["op"] != "staying":
                        self._take(message)
                    elif self._closing.is_set():
                        break
                link.close()
                self._link = None
                if not self._closing.is_set():
                    if not self._dismissed:
                        _log.warning("the runner in %s has died", self._directory)
                    await self._reconnect()
                elif message is None:
                    await link.wait_for_process_end()
        finally:
            self._closing.set()
            if self._legacy:
                self._legacy.close()
            if self._link:
                self._link.close()
                self._link = None
            for attempt in self._attempts.values():
                attempt.answered.set()
                attempt.ended.set()

    def _take(self, message: Message) -> None:
        name = message["attempt"]
        if message["op"] == "forgotten":
            self._unconfirmed_acknowledgements.discard(name)
        elif attempt := self._attempts.get(name):
            match message["op"]:
                case "started":
                    attempt.set_answer(message["pid"])
                case "failed" if isinstance(attempt.answer, int):  # it was starting when we connected
                    attempt.lose()
                case "failed":
                    self._fail(name, SpawnFailure(**message["failure"]))
                case "exited":
                    attempt.set_exit(message["exit"])
                case "usage":
                    attempt.usage = Usage(**message["usage"])
                    if attempt.watcher:
                        attempt.watcher()

    def _fail(self, name: str, failure: SpawnFailure) -> None:
        attempt = self._attempts.pop(name)
        attempt.set_answer(failure)
        attempt.ended.set()

    async def _reconnect(self) -> None:
        while not self._closing.is_set():
            try:
                self._attach(*await open_link(self._directory, may_start=self._may_start))
                return
            except RunnerError as error:
                self._suffer_outage(error)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _RESTART_PAUSE_SECONDS)

    def _attach(self, link: Link, known: list[Message]) -> None:
        """Agree with a runner on what has happened, and repeat what it has not heard."""
        self._link, self._outage, self._dismissed = link, None, False
        self._legacy = legacy.Translator(self._expire) if link.version == legacy.VERSION else None
        for name in self._unconfirmed_acknowledgements:
            link.send({"op": "acknowledge", "attempt": name})
        reports = {message["attempt"]: message for message in known}
        for name, attempt in self._attempts.items():
            if report := reports.get(name):
                attempt.set_answer(attempt.answer or report["pid"])
                attempt.usage = Usage(**report.get("usage", {}))
                if report["exit"]:
                    attempt.set_exit(report["exit"])
            elif attempt.request:
                attempt.was_sent = self._send(attempt.request)
            else:
                attempt.lose()
            if attempt.stop_request and attempt.exit is None:
                link.send(attempt.stop_request)
        if self._closing.is_set():
            link.send({"op": "bye"})

    def _suffer_outage(self, error: RunnerError) -> None:
        """Jobs may still be running, so their waits stay open as long as a later runner could find them."""
        if self._outage is None:
            _log.error("%s", error)
        self._outage = error
        deleted = not self._directory.exists()
        for name, attempt in list(self._attempts.items()):
            if attempt.request and not attempt.was_sent:
                self._fail(name, self._outage_failure())
            elif deleted:
                attempt.lose()

    def _outage_failure(self) -> SpawnFailure:
        number = getattr(self._outage and self._outage.__cause__, "errno", None) or errno.EIO
        return SpawnFailure("runner", str(self._directory), number, str(self._outage))


def _start_request(spawn: Spawn) -> Message:
    directory = spawn.directory if os.path.isabs(spawn.directory) else os.path.abspath(spawn.directory)
    return {
        "op": "start",
        "attempt": spawn.attempt,
        "executable": spawn.executable,
        "argv": spawn.argv,
        "environment": dict(spawn.environment),
        "directory": directory,
        "stdin": spawn.stdin,
        "stdout": spawn.stdout,
        "stderr": spawn.stderr,
        "lease_ends": spawn.lease_ends,
        "memory_limit_kib": spawn.memory_limit_kib,
        "cgroup": spawn.cgroup,
        "note": spawn.note,
        "account": spawn.account,
        "append": spawn.append,
    }
