"""A Chirp client for the programs of ours that run inside a job."""

import contextlib
import errno
import json
import os
import socket
import time
from collections.abc import Callable
from typing import Any

from gridcondor.chirp import protocol

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
_GREETING_SECONDS = 30


class _Broken(Exception):
    pass


class _Connection:
    def __init__(self, config: str) -> None:
        try:
            with open(config) as file:
                host, port, cookie = file.read().split()
            self._socket = socket.create_connection((host, int(port)), _GREETING_SECONDS)
        except (ConnectionError, TimeoutError):
            raise _Broken from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        challenge = os.urandom(16).hex()
        if self.exchange(protocol.line_of("prove", challenge))[1] != protocol.proof(cookie, challenge):
            self.close()
            raise _Broken
        self.exchange(protocol.line_of("cookie", cookie))
        self._socket.settimeout(None)

    def exchange(self, request: bytes) -> tuple[int, bytes]:
        try:
            self._socket.sendall(request)
            code = int(self._input.readline(32))
            if len(data := self._input.read(max(code, 0))) >= code:
                return code, data
        except (OSError, ValueError):
            pass
        self.close()
        raise _Broken

    def close(self) -> None:
        self._input.close()
        self._socket.close()


class Chirp:
    """Any thread may call. A call waits out a restart of either container, and is then repeated.

    Errors are OSErrors.
    """

    def __init__(self, config: str | None = None) -> None:
        config = config or os.environ.get(protocol.CONFIG_VARIABLE)
        if not config:
            raise OSError(errno.ENOENT, "this is not a job with a Chirp endpoint; set want_io_proxy = true")
        self._config = config
        self._idle: list[_Connection] = []

    def ask(self, command: str, *words: object, body: bytes | None = None) -> bytes:
        """For a command that answers 0, or a length and that many bytes. A body's length is the last word."""
        request = _request(command, words, body)
        return self._insist(lambda age: request)

    def get_job_attr(self, name: str) -> str | None:
        """As ClassAd text, or None if the job lacks it."""
        try:
            return self.ask("get_job_attr", name).decode()
        except FileNotFoundError:
            return None

    def set_job_attr(self, name: str, expression: str) -> None:
        self.ask("set_job_attr", name, expression)

    def ulog(self, text: str) -> None:
        self.ask("ulog", text)

    def file(self, verb: str, path: str, data: bytes = b"", **fields: Any) -> tuple[list[int], bytes]:
        """The Shadow's `FileCall` itself, which needs no descriptor and so outlives a restart."""
        fields.update(verb=verb, path=path, id=os.urandom(12).hex())

        def request(age: float | None) -> bytes:
            return _request("file", (), json.dumps({**fields, "age": age}).encode() + b"\n" + data)

        head, _, content = self._insist(request).partition(b"\n")
        error, figures = json.loads(head)
        if error:
            raise protocol.failure_named(error, path)
        return figures, content

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _insist(self, request: Callable[[float | None], bytes]) -> bytes:
        first_sent, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            with contextlib.suppress(_Broken):
                connection = self._connection()
                age = first_sent and time.monotonic() - first_sent
                first_sent = first_sent or time.monotonic()
                code, data = connection.exchange(request(age))
                self._idle.append(connection)
                if code < 0:
                    raise protocol.error_of(code)
                return data
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _connection(self) -> _Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return _Connection(self._config)


def _request(command: str, words: tuple[object, ...], body: bytes | None) -> bytes:
    if body is None:
        return protocol.line_of(command, *words)
    return protocol.line_of(command, *words, len(body)) + body
