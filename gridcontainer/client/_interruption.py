"""Stopping a blocking call from another thread, which is how a coroutine cancels one."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Interrupted(BaseException):
    """Like KeyboardInterrupt, it comes once, so that the code it unwinds can still tidy up."""


class Interruption:
    def __init__(self) -> None:
        self._asked = threading.Event()
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()

    def run(self, work: Callable[[], T]) -> T:
        reset = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(reset)

    def interrupt(self) -> None:
        with self._lock:
            self._asked.set()
            for blocked in self._sockets:
                with contextlib.suppress(OSError):
                    # Not an SSLSocket's own, which drops its TLS state under the thread that is using it.
                    socket.socket.shutdown(blocked, socket.SHUT_RDWR)

    def check(self, wait: float = 0) -> None:
        if self._asked.wait(wait):
            self._asked.clear()
            raise Interrupted

    @contextlib.contextmanager
    def watching(self, connection: socket.socket) -> Iterator[None]:
        with self._lock:
            self.check()
            self._sockets.add(connection)
        try:
            yield
        finally:
            with self._lock:
                self._sockets.remove(connection)
                self.check()


_current: ContextVar[Interruption | None] = ContextVar("interruption", default=None)


def interruptible(connection: socket.socket) -> contextlib.AbstractContextManager[None]:
    current = _current.get()
    return current.watching(connection) if current else contextlib.nullcontext()


def pause(seconds: float) -> None:
    if current := _current.get():
        current.check(seconds)
    else:
        time.sleep(seconds)
