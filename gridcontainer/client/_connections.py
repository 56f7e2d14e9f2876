"""HTTP exchanges with one container, from any number of threads.

A request is never sent twice, since nothing here knows whether that is safe. Instead, a connection is
reused only while it is fresh and still open. Redirects are not followed, and proxy variables not read.
"""

import contextlib
import http.client
import math
import os
import select
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from urllib.parse import urlsplit

from gridcontainer.client._interruption import interruptible
from gridcontainer.soap import Unavailable

_TIMEOUT_SECONDS = 180  # Well past the longest wait that a service grants.
_FRESH_SECONDS = 4  # A front-end server may close an idle connection after as little as five.

_longest_silence: ContextVar[float] = ContextVar("longest_silence", default=math.inf)


@contextlib.contextmanager
def silence_of_at_most(seconds: float) -> Iterator[None]:
    """Have the exchanges made meanwhile give up sooner on a container that says nothing."""
    reset = _longest_silence.set(seconds)
    try:
        yield
    finally:
        _longest_silence.reset(reset)


class Unreachable(Unavailable):
    """No answer came. The request may or may not have been carried out."""


class _Connection:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self.http = kind(parts.hostname or "", parts.port)
        self.url, self.prefix = url, parts.path
        self.credential = {"Authorization": f"Bearer {token}"} if token else {}
        self.last_used = 0.0
        self._process = os.getpid()

    @property
    def reusable(self) -> bool:
        if self.http.sock is None or time.monotonic() - self.last_used > _FRESH_SECONDS:
            return False
        if self._process != os.getpid():  # After a fork, each would read the other's replies.
            return False
        poller = select.poll()
        poller.register(self.http.sock, select.POLLIN)
        return not poller.poll(0)  # All that can arrive between exchanges is the end of the stream.


class Connections:
    def __init__(self, endpoint: Callable[[], tuple[str, str]]) -> None:
        """`endpoint` gives the URL and the token for each new connection."""
        self._endpoint = endpoint
        self.answered = False
        self._idle: deque[_Connection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    @contextlib.contextmanager
    def exchange(
        self, method: str, path: str, body: bytes | Iterable[bytes] | None, headers: dict[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        connection, response = self._take(), None
        try:
            connection.http.timeout = min(_longest_silence.get(), _TIMEOUT_SECONDS)
            if connection.http.sock is None:
                connection.http.connect()
            connection.http.sock.settimeout(connection.http.timeout)
            with interruptible(connection.http.sock):
                connection.http.request(
                    method, connection.prefix + path, body, headers | connection.credential
                )
                response = connection.http.getresponse()
                self.answered |= response.status <= 500  # A gateway speaks in higher ones.
                yield response
        except BaseException as error:
            connection.http.close()
            if not isinstance(error, OSError | http.client.HTTPException):
                raise
            if response is None:
                raise Unreachable(f"{connection.url} did not answer: {error}") from None
            raise Unreachable(f"the answer from {connection.url} was cut short: {error!r}") from None
        if response.isclosed():
            connection.last_used = time.monotonic()
            self._idle.append(connection)
        else:
            connection.http.close()

    def _take(self) -> _Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).reusable:
                connection.http.close()
            return connection
        return _Connection(*self._endpoint())


def _close_all(idle: deque[_Connection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().http.close()
