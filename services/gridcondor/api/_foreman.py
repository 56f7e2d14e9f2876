"""Carrying out an executor's plan.

One thread owns the plan, and all else reaches it through one queue. Another reads letters, and a few send
them, so that a large task on its way to one worker does not keep the others waiting.
"""

import contextlib
import functools
import io
import json
import logging
import math
import os
import pickle
import queue
import socket
import sys
import threading
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from gridcondor.api._master import ClientMaster, JobMaster
from gridcondor.workers import task_loop as kinds
from gridcondor.workers.plan import Assign, Duty, Plan, Quit, Task, Want
from gridcondor.workers.post import Letter, Messages

_SENDERS = 4
_FIRST_DOUBT_SECONDS = 1  # With no worker for so long, it looks for the reason, and then ever more seldom.
_IMPATIENCE_SECONDS = 15
_LAST_DOUBT_SECONDS = 60
_FAREWELL_SECONDS = 5  # For workers to exit by themselves, which the history shows as success.

log = logging.getLogger("gridcondor")


class WorkerLost(Exception):
    """A task was given up, because the workers that ran it kept dying."""

    __module__ = "gridcondor"


class RemoteTraceback(Exception):
    """The cause of an exception that a task raised: where that was, on its worker."""


class Foreman:
    def __init__(
        self,
        master: JobMaster | ClientMaster,
        plan: Plan,
        worker_class: str,
        python: str | None,
        first: bytes | None,
    ) -> None:
        """`first` is a call that each worker makes before any task."""
        self._master, self._plan, self._class, self._first = master, plan, worker_class, first
        self._messages, self._setup = Messages(master), _setup(python, at_home=master.at_home)
        self._news: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._errands: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._futures: dict[Task, Future[Any]] = {}
        self._job_ids: dict[str, str] = {}
        self._excuses: dict[str, str] = {}  # Why a worker is about to leave.
        self._alone_since = self._doubt_at = math.inf  # While workers are wanted, and there is none.
        self._warned, self._over, self._lock = False, False, threading.Lock()
        self._has_had_workers = False
        self._requested: list[str] = []
        self.problem: str | None = None
        self.present: tuple[str, ...] = ()
        self._thread = threading.Thread(target=self._run, name="PoolExecutor", daemon=True)
        self._thread.start()
        for target in (self._listen, *[self._run_errands] * _SENDERS):
            threading.Thread(target=self._guarded, args=(target,), name="PoolExecutor", daemon=True).start()

    # From any thread

    def add(self, payload: bytes, future: Future[Any]) -> None:
        task = Task(payload, future.set_running_or_notify_cancel)
        with self._lock:
            if self._over:
                raise BrokenExecutor(self.problem)
            self._news.put(partial(self._add, task, future))
        future.add_done_callback(
            lambda _: self._news.put(partial(self._cancel, task)) if future.cancelled() else None
        )

    def close(self, *, cancel: bool) -> None:
        self._news.put(partial(self._close, cancel))

    def give_up(self, reason: str) -> None:
        self._news.put(partial(self._break, reason))

    def join(self) -> None:
        if threading.current_thread() is not self._thread:  # A future's callback may shut down.
            self._thread.join()

    # The other threads

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.give_up(str(error) or type(error).__name__)

    def _listen(self) -> None:
        while not self._over:
            for letter in self._messages.receive():
                self._news.put(partial(self._read, letter))

    def _run_errands(self) -> None:
        while (errand := self._errands.get()) and not self._over:
            errand()

    # The plan's thread

    def _run(self) -> None:
        plan = self._plan
        try:
            while not plan.broken and not plan.is_done:
                self._step(math.inf)
            farewell = time.monotonic() + _FAREWELL_SECONDS
            while not plan.broken and plan.workers and time.monotonic() < farewell:
                self._step(farewell)
        except BaseException as error:
            self._break(str(error) or type(error).__name__)
        self._wind_up()

    def _step(self, latest: float) -> None:
        for order in self._plan.decide(now := time.monotonic()):
            match order:
                case Assign(worker, task):
                    self._send(worker, kinds.TASK + task.payload)
                case Quit(worker):
                    self._send(worker, kinds.QUIT)
                case Want(count):
                    self._requested = self._master.request(self._class, count, executor=True)
        if self._plan.workers or not self._requested:
            self._alone_since = self._doubt_at = math.inf
        elif self._alone_since == math.inf:
            self._alone_since, self._doubt_at = now, now + _FIRST_DOUBT_SECONDS
        elif now >= self._doubt_at:
            self._doubt(self._requested[0], now)
        wait = min(self._plan.next_time(now), self._doubt_at, latest, now + threading.TIMEOUT_MAX) - now
        with contextlib.suppress(queue.Empty):
            self._news.get(timeout=max(wait, 0))()
            for _ in range(self._news.qsize()):
                self._news.get_nowait()()

    def _doubt(self, job_id: str, now: float) -> None:
        alone = now - self._alone_since
        self._doubt_at = now + min(alone, _LAST_DOUBT_SECONDS)
        # Once a worker has run, a machine that suits them may well come back.
        if not self._has_had_workers and (reason := self._master.why_never(job_id)):
            self.give_up(f"its workers can never match a slot of this pool: {reason}")
        elif alone >= _IMPATIENCE_SECONDS and not self._warned:
            self._warned = True
            log.warning("The executor is waiting for a worker: `gridcontainer why %s` says why.", job_id)

    def _send(self, worker: str, data: bytes) -> None:
        self._errands.put(partial(self._messages.send, worker, data))

    def _add(self, task: Task, future: Future[Any]) -> None:
        self._futures[task], self._plan.waiting[task] = future, None

    def _cancel(self, task: Task) -> None:
        if task in self._plan.waiting:
            del self._plan.waiting[task]
            task.begin()  # Wakes whoever waits for it.
        self._futures.pop(task, None)

    def _close(self, cancel: bool) -> None:
        self._plan.closing = True
        for task in list(self._plan.waiting) if cancel else ():
            if self._futures[task].cancel():
                self._cancel(task)

    def _break(self, reason: str) -> None:
        self._plan.broken = self._plan.broken or reason

    def _read(self, letter: Letter) -> None:
        name, about, now = letter.sender, letter.about, time.monotonic()
        if letter.type == "Joined":
            self._plan.joined(name)
            self._job_ids[name], self._has_had_workers, self._warned = about["JobId"], True, False
            self._send(name, self._setup)
        elif letter.type == "Failed":
            self._plan.failed(about["Reason"], now)
        elif letter.type == "Left":
            self._job_ids.pop(name, None)
            crashed = about["Held"] or (not about["Returns"] and "ExitBySignal" in about)
            reason = self._excuses.pop(name, None) or about["Reason"] or _how_it_ended(about)
            if task := self._plan.left(name, reason, now, crashed=crashed):
                tries = task.crashes + task.evictions
                last = f"the last, job {about['JobId']}: {reason}"
                story = f"the task lost its worker on each of {tries} tries; {last}"
                self._futures.pop(task).set_exception(WorkerLost(story))
        elif letter.type == "Message" and name in self._plan.workers:
            self._hear(name, letter.data[:1], letter.data[1:], now)
        self.present = tuple(self._job_ids.values())

    def _hear(self, name: str, kind: bytes, data: bytes, now: float) -> None:
        if kind in (kinds.STDOUT, kinds.STDERR):
            with contextlib.suppress(OSError, ValueError):
                print(
                    data.decode(errors="replace"),
                    end="",
                    flush=True,
                    file=sys.stdout if kind == kinds.STDOUT else sys.stderr,
                )
        elif kind == kinds.UNFIT:
            self._excuses[name] = data.decode(errors="replace")
        elif kind == kinds.READY and self._first:
            self._send(name, kinds.TASK + self._first)
        elif kind == kinds.RAISED and self._plan.workers[name].duty is Duty.SETTING_UP:
            self._break(f"its initializer failed:\n{pickle.loads(data)[0]}")
        elif task := self._plan.ready(name, now):
            _settle(self._futures.pop(task), kind, data)

    def _wind_up(self) -> None:
        problem = self._plan.broken and f"the executor has stopped: {self._plan.broken}"
        with self._lock:
            self.problem, self._over = problem, True
        with contextlib.suppress(Exception):
            if isinstance(self._master, JobMaster):  # The job goes on without them.
                self._master.request(self._class, 0, executor=True)
                for name in self._plan.workers:
                    self._master.dismiss(name)
        for _ in range(self._news.qsize()):
            with contextlib.suppress(Exception):
                self._news.get_nowait()()
        for _ in range(_SENDERS):
            self._errands.put(None)
        self.present = ()
        for future in self._futures.values():
            with contextlib.suppress(RuntimeError):  # It was cancelled just now, and that has been told.
                if future.running() or future.set_running_or_notify_cancel():
                    future.set_exception(BrokenExecutor(problem))
        self._futures.clear()
        self._master.close(problem)


def _how_it_ended(about: dict[str, Any]) -> str:
    code = about.get("ExitCode", 128 + about.get("ExitSignal", 0))
    return f"it was killed by signal {code - 128}" if 128 < code < 193 else f"it exited with status {code}"


def _settle(future: Future[Any], kind: bytes, data: bytes) -> None:
    try:
        outcome = pickle.loads(data)
    except BaseException as error:
        return future.set_exception(error)
    if kind == kinds.VALUE:
        return future.set_result(outcome)
    story, pickled = outcome
    try:
        raised = pickle.loads(pickled)
    except BaseException:
        raised = None
    if not isinstance(raised, BaseException):
        raised = RuntimeError(f"the task raised what cannot be pickled: {story.splitlines()[-1]}")
    raised.__cause__ = RemoteTraceback(f'\n"""\n{story}"""')
    return future.set_exception(raised)


def _setup(python: str | None, *, at_home: bool) -> bytes:
    setup = {
        "version": "{} {} {}".format(sys.implementation.name, *sys.version_info[:2]),
        "python": python,
        "executable": sys.executable,
        "path": [os.path.abspath(folder) for folder in sys.path[: 1 if python else None]],
        "host": socket.gethostname(),
        "at_home": at_home,
    }
    return kinds.SETUP + json.dumps(setup).encode() + b"\n" + _bundle()


@functools.cache
def _bundle() -> bytes:
    """A program that runs tasks, with all that it needs."""
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", Path(kinds.__file__).read_bytes())
        for path in Path(cloudpickle.__file__).parent.glob("*.py"):
            archive.writestr(f"cloudpickle/{path.name}", path.read_bytes())
    return content.getvalue()
