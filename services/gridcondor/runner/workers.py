"""Start and kill the processes that do a multi-user container's file work under its users' accounts.

The container connects while it is still root, and holds the line for life: that keeps the runner, and
the end of the line ends its workers. Each packet is one request. The runner says nothing after `ready`.
"""

import contextlib
import json
import os
import signal
import socket
from typing import NoReturn

from . import processes
from .limits import Limits
from .wire import Message, encode

_PACKET_BYTES = 1 << 16


class Workers:
    def __init__(self) -> None:
        self.lines: list[socket.socket] = []
        self.by_pid: dict[int, tuple[socket.socket, int]] = {}  # until reaped, so no pid here is reused

    def admit(self, line: socket.socket) -> None:
        line.send(encode({"op": "ready"}))
        line.setblocking(False)
        self.lines.append(line)

    def serve(self, line: socket.socket, limits: Limits) -> None:
        descriptors: list[int] = []
        try:
            packet, descriptors, _, _ = socket.recv_fds(line, _PACKET_BYTES, 1)
            match request := json.loads(packet):
                case {"op": "start", "worker": int(number)} if descriptors:
                    self._start(request, (line, number), descriptors[0], limits)
                case {"op": "kill", "worker": int(number)}:
                    self._kill(line, number)
                case _:
                    raise ValueError("not a request")
        except BlockingIOError:
            pass
        except (OSError, ValueError):
            self._kill(line, None)
            self.lines.remove(line)
            line.close()
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _start(self, request: Message, name: tuple[socket.socket, int], end: int, limits: Limits) -> None:
        with contextlib.suppress(OSError):  # the container sees the worker's socket close
            if (pid := os.fork()) == 0:
                _become_worker(request, end, limits)
            self.by_pid[pid] = name

    def _kill(self, line: socket.socket, number: int | None) -> None:
        for pid, name in self.by_pid.items():
            if name[0] is line and number in (None, name[1]):
                processes.send_signal(pid, signal.SIGKILL)


def _become_worker(request: Message, end: int, limits: Limits) -> NoReturn:
    try:
        uid, gid = request["account"]
        limits.become(uid, gid, keep=end)
        os.dup2(end, 0)
        os.close(end)
        os.execve(request["argv"][0], request["argv"], request["environment"])
    finally:
        os._exit(127)
