"""Start jobs under other accounts, without waiting for any of them.

A forked child gives up root before it touches a path of the job's. From then on its user can stop it,
or lead it into a file system that hangs, so the runner only listens: the child sends its failure, or
closes its end by executing the job.
"""

import contextlib
import errno
import json
import os
import signal
import socket
import time
from collections.abc import Container
from typing import NoReturn

from . import processes
from .launch import LaunchError, replace_self
from .limits import Limits
from .wire import Message, encode

_PATIENCE_SECONDS = 60
_MOST_AT_ONCE = 512  # select() takes descriptors up to 1,023


class _Launch:
    def __init__(self, pid: int, line: socket.socket) -> None:
        self.pid = pid
        self.line: socket.socket | None = line
        self.deadline = time.monotonic() + _PATIENCE_SECONDS
        self.report = b""

    def listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self.line:
                self.report += (data := self.line.recv(1 << 16))
                if not data:
                    self.hang_up()

    def hang_up(self) -> None:
        if self.line:
            self.line.close()
        self.line = None

    def failure(self) -> Message:
        if self.report.endswith(b"\n"):
            return dict(json.loads(self.report))
        return LaunchError("runner", "", errno.EINTR, "the job was killed as it started").failure


class Launches:
    def __init__(self) -> None:
        self._pending: dict[str, _Launch] = {}

    def __contains__(self, attempt: str) -> bool:
        return attempt in self._pending

    def lines(self) -> list[socket.socket]:
        return [launch.line for launch in self._pending.values() if launch.line]

    def begin(self, request: Message, tag: int, limits: Limits) -> int:
        """Return the pid."""
        if len(self._pending) >= _MOST_AT_ONCE:
            raise LaunchError("runner", "", errno.EAGAIN, "too many jobs are in the middle of starting")
        try:
            ours, theirs = socket.socketpair()
            with theirs, processes.TaggingChildren(tag):
                if (pid := os.fork()) == 0:
                    _start_job(request, tag, limits, theirs)
        except OSError as error:
            raise LaunchError("runner", "", error.errno) from error
        ours.setblocking(False)
        self._pending[request["attempt"]] = _Launch(pid, ours)
        return pid

    def settle(self, ended: Container[str]) -> dict[str, Message | None]:
        """The attempts that have now started, with None, or whose process has ended in a failure."""
        settled: dict[str, Message | None] = {}
        for attempt, launch in list(self._pending.items()):
            launch.listen()
            if launch.line and attempt not in ended and launch.deadline < time.monotonic():
                message = f"the job did not start within {_PATIENCE_SECONDS} seconds"
                launch.report = encode(LaunchError("runner", "", errno.ETIMEDOUT, message).failure)
                launch.hang_up()
                processes.send_signal(launch.pid, signal.SIGKILL)
            if attempt in ended or not (launch.line or launch.report):
                settled[attempt] = launch.failure() if launch.report else None
                self._pending.pop(attempt).hang_up()
        return settled


def _start_job(request: Message, tag: int, limits: Limits, line: socket.socket) -> NoReturn:
    try:
        try:
            uid, gid = request.get("account") or (0, 0)
            limits.become(uid, gid, keep=line.fileno())
            replace_self(request, tag)
        except LaunchError:
            raise
        except Exception as error:
            raise LaunchError("runner", "", errno.EPERM, f"the runner refuses the job: {error}") from error
    except LaunchError as error:
        line.sendall(encode(error.failure))
    finally:
        os._exit(127)
