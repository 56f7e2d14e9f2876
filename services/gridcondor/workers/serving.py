"""A worker of an executor. It passes pickles between its master and a process of the master's version of
Python, and opens none itself."""

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from gridcondor.workers import task_loop as kinds
from gridcondor.workers.post import MASTER, ChirpPost, Messages
from gridcondor.workers.task_loop import read_frame, write_frame

_WATCH_SECONDS = 1  # A task's own children may keep the pipes open after it has died.
_VERSION = "import sys; print(sys.implementation.name, *sys.version_info[:2])"


class _Died(Exception):
    pass


class _Tasks:
    def __init__(self, messages: Messages, python: str, bundle: str, folders: list[str]) -> None:
        self._messages = messages
        (theirs_in, ours_out), (ours_in, theirs_out) = os.pipe(), os.pipe()
        self.process = subprocess.Popen(
            [python, "-u", bundle, str(theirs_in), str(theirs_out), *folders],
            pass_fds=(theirs_in, theirs_out),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        os.close(theirs_in)
        os.close(theirs_out)
        self._requests, self._answers = os.fdopen(ours_out, "wb"), os.fdopen(ours_in, "rb")
        assert self.process.stdout
        assert self.process.stderr
        self._streams = {
            self.process.stdout.fileno(): kinds.STDOUT,
            self.process.stderr.fileno(): kinds.STDERR,
        }

    def run(self, task: bytes) -> bytes:
        with contextlib.suppress(BrokenPipeError):
            write_frame(self._requests, task)
        while True:
            ready = select.select([self._answers.fileno(), *self._streams], [], [], _WATCH_SECONDS)[0]
            for stream in self._streams.keys() & ready:
                if text := os.read(stream, 2**16):
                    self._messages.send(MASTER, self._streams[stream] + text)
                else:
                    del self._streams[stream]
            if self._answers.fileno() in ready and (answer := read_frame(self._answers)):
                return answer
            if self._answers.fileno() in ready or (not ready and self.process.poll() is not None):
                raise _Died

    def close(self) -> int:
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # Its threads may keep it.
            self.process.wait(_WATCH_SECONDS)
        return self.process.returncode or 0


def _sees_masters_files(setup: dict[str, Any]) -> bool:
    """Elsewhere, the master's paths could be anyone's."""
    in_place = os.environ.get("_CONDOR_JOB_IWD") != os.environ.get("_CONDOR_SCRATCH_DIR")
    return bool(setup["host"] == socket.gethostname() or (in_place and setup["at_home"]))


def _interpreters(setup: dict[str, Any]) -> Iterator[str]:
    if setup["python"]:
        yield setup["python"]
        return
    if _sees_masters_files(setup):
        yield setup["executable"]
    yield from ("python{}.{}".format(*setup["version"].split()[1:]), sys.executable, "python3")


def _has_version(python: str, version: str) -> bool:
    if python == sys.executable:
        return version == "{} {} {}".format(sys.implementation.name, *sys.version_info[:2])
    try:
        return (
            subprocess.run([python, "-ISc", _VERSION], capture_output=True).stdout.decode().strip() == version
        )
    except OSError:
        return False


def _set_up(messages: Messages, order: bytes) -> _Tasks | None:
    head, _, archive = order.partition(b"\n")
    setup = json.loads(head)
    found = filter(None, map(shutil.which, tried := list(_interpreters(setup))))
    if not (python := next((one for one in found if _has_version(one, setup["version"])), None)):
        name, major, minor = setup["version"].split()
        problem = f"{socket.gethostname()} has no {name} {major}.{minor} at {' or '.join(tried)}"
        messages.send(MASTER, kinds.UNFIT + problem.encode(errors="replace"))
        return None
    with open(bundle := f"{os.environ['_CONDOR_SCRATCH_DIR']}/.condor_executor.zip", "wb") as file:
        file.write(archive)
    tasks = _Tasks(messages, python, bundle, setup["path"] if _sees_masters_files(setup) else [])
    messages.send(MASTER, kinds.READY)
    return tasks


def serve() -> int:
    messages, tasks = Messages(ChirpPost()), None
    while True:
        for letter in messages.receive():
            kind, rest = letter.data[:1], letter.data[1:]
            if kind == kinds.SETUP and not (tasks := _set_up(messages, rest)):
                return 1
            if kind == kinds.QUIT:
                if tasks:
                    tasks.close()
                return 0
            if kind == kinds.TASK and tasks:
                try:
                    messages.send(MASTER, tasks.run(rest))
                except _Died:
                    status = tasks.close()
                    return 128 - status if status < 0 else status or 1
