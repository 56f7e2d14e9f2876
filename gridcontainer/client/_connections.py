"""HTTP exchanges with one container, from any number of threads.

A request is sent again only if the container says that it did nothing with it. A lost one may have been
carried out, so a connection is reused only while it is fresh and still open. Redirects are not followed, and
proxy variables not read.
"""

import contextlib
import io
import math
import os
import select
import socket
import ssl
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from urllib.parse import urlsplit

from gridcontainer.client._backoff import Backoff
from gridcontainer.client._http import Response, send_request
from gridcontainer.client._interruption import interruptible, pause
from gridcontainer.soap import SAFE_TO_RETRY, Unavailable

Body = bytes | Callable[[], Iterable[bytes]] | None

BUSY_SECONDS = 60
_REFUSAL_BYTES = 2**16
_TIMEOUT_SECONDS = 180  # Well past the longest wait that a service grants.
_FRESH_SECONDS = 4  # A front-end server may close an idle connection after as little as five.
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes.

_longest_silence: ContextVar[float] = ContextVar("longest_silence", default=math.inf)


@contextlib.contextmanager
def silence_of_at_most(seconds: float) -> Iterator[None]:
    """Have the exchanges made meanwhile give up sooner on a container that says nothing."""
    reset = _longest_silence.set(min(seconds, _longest_silence.get()))
    try:
        yield
    finally:
        _longest_silence.reset(reset)


class Unreachable(Unavailable):
    """No answer came. The request may or may not have been carried out."""


class _Connection:
    def __init__(self, url: str, token: str, tls: Callable[[], ssl.SSLContext]) -> None:
        parts = urlsplit(url)
        self._tls, self._context = tls, tls() if parts.scheme == "https" else None
        self._address = parts.hostname or "", parts.port or (443 if self._context else 80)
        self.url, self._prefix = url, parts.path
        self._headers = {"Host": _authority(parts.hostname or "", parts.port), "Accept-Encoding": "identity"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._socket: socket.socket | None = None
        self._stream: io.BufferedReader | None = None  # Of the last response, and any bytes after it.
        self.last_used = 0.0
        self._process = os.getpid()

    def open(self, timeout: float) -> socket.socket:
        if self._socket is None:
            self._socket = socket.create_connection(self._address, timeout)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._context:
                self._socket = self._context.wrap_socket(self._socket, server_hostname=self._address[0])
        elif self._socket.gettimeout() != timeout:
            self._socket.settimeout(timeout)
        return self._socket

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        if self._socket:
            self._socket.close()

    def send(
        self, method: str, path: str, body: bytes | Iterable[bytes] | None, headers: dict[str, str]
    ) -> Response:
        assert self._socket
        if self._stream:
            self._stream.close()
        self._stream = self._socket.makefile("rb")
        try:
            send_request(self._socket, method, self._prefix + path, self._headers | headers, body)
        except (ConnectionError, ssl.SSLEOFError):
            # A container that refuses a long body does not read to its end, and has said why.
            with contextlib.suppress(OSError):
                if (refusal := Response(self._stream)).status >= 400:
                    return refusal
            raise
        return Response(self._stream)

    @property
    def reusable(self) -> bool:
        if self._socket is None or time.monotonic() - self.last_used > _FRESH_SECONDS:
            return False
        if self._process != os.getpid():  # After a fork, each would read the other's replies.
            return False
        if self._context and self._context is not self._tls():  # A proxy was renewed, or a CRL.
            return False
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        return not poller.poll(0)  # All that can arrive between exchanges is the end of the stream.


def _authority(host: str, port: int | None) -> str:
    if ":" in host:
        host = f"[{host.partition('%')[0]}]"
    elif not host.isascii():
        host = host.encode("idna").decode()
    return f"{host}:{port}" if port else host


class Connections:
    def __init__(
        self,
        endpoint: Callable[[], tuple[str, str]],
        tls: Callable[[], ssl.SSLContext],
        headers: dict[str, str],
    ) -> None:
        """`endpoint` gives the URL and the token for each new connection. Every request has `headers`."""
        self._endpoint, self._tls, self._headers = endpoint, tls, headers
        self.answered = False
        self._idle: deque[_Connection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    @contextlib.contextmanager
    def exchange(self, method: str, path: str, body: Body, headers: dict[str, str]) -> Iterator[Response]:
        """A container that stays busy is given up on, and then its refusal is the response."""
        backoff = Backoff(min(_longest_silence.get(), BUSY_SECONDS))
        while True:
            with self._one_try(method, path, body() if callable(body) else body, headers) as response:
                wait = (
                    backoff.next_wait(response.headers.get("retry-after", ""))
                    if SAFE_TO_RETRY.lower() in response.headers
                    else None
                )
                if wait is None:
                    yield response
                    return
                response.read_some(_REFUSAL_BYTES)
            pause(wait)

    @contextlib.contextmanager
    def _one_try(
        self, method: str, path: str, body: bytes | Iterable[bytes] | None, headers: dict[str, str]
    ) -> Iterator[Response]:
        connection, response = self._take(), None
        try:
            with interruptible(connection.open(min(_longest_silence.get(), _TIMEOUT_SECONDS))):
                response = connection.send(method, path, body, headers | self._headers)
                self.answered |= response.status <= 500  # A gateway speaks in higher ones.
                yield response
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError):
                raise
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Unreachable(f"{connection.url} is not trusted: {_distrust(error)}") from None
            if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
                raise Unreachable(f"{connection.url} does not speak TLS") from None
            if response is None:
                raise Unreachable(f"{connection.url} did not answer: {error}") from None
            raise Unreachable(f"the answer from {connection.url} was cut short: {error!r}") from None
        if response.frees_connection:
            connection.last_used = time.monotonic()
            self._idle.append(connection)
        else:
            connection.close()

    def _take(self) -> _Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).reusable:
                connection.close()
            return connection
        return _Connection(*self._endpoint(), self._tls)


def _distrust(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _UNKNOWN_ISSUER:
        return "its certificate is from an unknown CA; set X509_CERT_DIR to a folder that has that CA"
    return error.verify_message.rstrip(".")


def _close_all(idle: deque[_Connection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()
