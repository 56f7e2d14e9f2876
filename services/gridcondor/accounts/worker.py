"""A worker: `python -I worker.py SYS_PATH`, under a user's account, with the container on stdin.

A request is how often to beat, in milliseconds, a length and a pickled call. A reply is a length and
what `_replies` writes. The heart starts before the project is imported, which may take a while.
"""

import json
import os
import socket
import struct
import sys
import threading
import time

LENGTH = struct.Struct("!I")


class _Line:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        os.dup2(1, 0)  # /dev/null, so that /dev/stdin in a job is not the container.
        self._socket.setblocking(True)
        self._input = self._socket.makefile("rb")
        self._sending = threading.Lock()
        self._working = threading.Event()
        self._beat = 1.0
        threading.Thread(target=self._keep_beating, daemon=True).start()

    def receive(self) -> bytes:
        if len(header := self._input.read(2 * LENGTH.size)) < 2 * LENGTH.size:
            os._exit(0)
        (milliseconds,), (length,) = LENGTH.iter_unpack(header)
        self._beat = milliseconds / 1000
        self._working.set()
        return self._input.read(length)

    def answer(self, reply: bytes) -> None:
        with self._sending:
            self._working.clear()
            self._socket.sendall(LENGTH.pack(len(reply)) + reply)

    def _keep_beating(self) -> None:
        while self._working.wait():
            time.sleep(self._beat)
            with self._sending:
                if self._working.is_set():
                    self._socket.sendall(LENGTH.pack(0))


def main() -> None:
    sys.path[:] = json.loads(sys.argv[1])
    line = _Line()
    request = line.receive()
    from gridcondor.accounts._replies import reply_to

    while True:
        line.answer(reply_to(request))
        request = line.receive()


if __name__ == "__main__":
    main()
