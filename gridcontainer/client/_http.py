"""HTTP/1.1 as a client writes and reads it.

`http.client` sends a body apart from its headers, which wakes the container twice, and reads the reply's
with the parser for e-mail. Together they cost more than the rest of a call.
"""

import io
import re
from collections.abc import Iterable, Mapping
from socket import socket

_LONGEST_LINE = 2**16
_MOST_HEADERS = _MOST_INTERIM = 100
_BODILESS = (204, 304)
_PIECE_BYTES = 2**24
_JOINED_BYTES = 2**16  # A longer body is not worth copying.
_TARGET = re.compile(r"[!-~]+")
_STATUS = re.compile(r"HTTP/1\.(\d) +([1-9]\d\d)(?: +(.*))?", re.ASCII)
_CHUNK_SIZE = re.compile(r"([0-9a-fA-F]{1,15})\s*(?:;.*)?")


class BadHttp(OSError):
    pass


def send_request(
    connection: socket,
    method: str,
    target: str,
    headers: Mapping[str, str],
    body: bytes | Iterable[bytes] | None,
) -> None:
    """A body that comes in blocks needs a Content-Length among the headers."""
    if not _TARGET.fullmatch(target):
        raise BadHttp(f"{target!r} cannot be the path of a URL")
    lines = [f"{method} {target} HTTP/1.1"]
    for name, value in headers.items():
        if "\r" in value or "\n" in value:
            raise ValueError(f"the {name} header cannot hold a line break")
        lines.append(f"{name}: {value}")
    if isinstance(body, bytes):
        lines.append(f"Content-Length: {len(body)}")
    head = "\r\n".join([*lines, "\r\n"]).encode("latin-1")
    if isinstance(body, bytes) and len(body) <= _JOINED_BYTES:
        head, body = head + body, None
    connection.sendall(head)
    for block in (body,) if isinstance(body, bytes) else body or ():
        connection.sendall(block)


class Response:
    """Making one reads as far as its body. The names of its headers are in lower case."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        for _ in range(_MOST_INTERIM + 1):
            if not stream.peek(1):
                raise BadHttp("it closed the connection")
            if not (start := _STATUS.fullmatch(line := self._line())):
                raise BadHttp(f"it does not speak HTTP, and said {line[:80]!r}")
            self.status, self.reason, self.headers = int(start[2]), start[3] or "", self._headers()
            self._is_last = start[1] == "0" or "close" in self.headers.get("connection", "").lower()
            if self.status >= 200:
                break
        else:
            raise BadHttp(f"it sent more than {_MOST_INTERIM} interim answers")
        coding = self.headers.get("transfer-encoding", "identity").lower()
        if coding not in ("identity", "chunked"):
            raise BadHttp(f"{coding[:80]!r} is not a Transfer-Encoding that was asked for")
        self._has_chunks = coding == "chunked" and self.status not in _BODILESS
        length = "0" if self._has_chunks or self.status in _BODILESS else self.headers.get("content-length")
        if length is not None and not (length.isdecimal() and len(length) < 20):
            raise BadHttp(f"{length[:80]!r} is not a Content-Length")
        self._left = None if length is None else int(length)  # Of the body or chunk. None: until it closes.

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()

    @property
    def frees_connection(self) -> bool:
        """It has been read to its end, and another request may follow."""
        return self._left == 0 and not self._has_chunks and not self._is_last

    def read(self) -> bytes:
        pieces = []
        while piece := self.read_some(_PIECE_BYTES):
            pieces.append(piece)
        return b"".join(pieces)

    def read_some(self, most: int) -> bytes:
        """Nothing at the end of the body."""
        if self._left is None:
            return self._stream.read(most)
        if not self._left and self._has_chunks:
            self._left = self._begin_chunk()
        if not self._left:
            return b""
        if not (piece := self._stream.read(min(most, self._left))):
            raise BadHttp(f"{self._left:,} bytes are missing")
        self._left -= len(piece)
        if not self._left and self._has_chunks and self._line():
            raise BadHttp("a chunk is longer than it says")
        return piece

    def _begin_chunk(self) -> int:
        if not (found := _CHUNK_SIZE.fullmatch(line := self._line())):
            raise BadHttp(f"{line[:80]!r} is not the size of a chunk")
        if not (size := int(found[1], 16)):
            self._headers()  # The trailers.
            self._has_chunks = False
        return size

    def _line(self) -> str:
        if not (line := self._stream.readline(_LONGEST_LINE)).endswith(b"\n"):
            raise BadHttp("a line has no end")
        return line.decode("latin-1").rstrip("\r\n")

    def _headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        for _ in range(_MOST_HEADERS + 1):
            if not (line := self._line()):
                return headers
            name, _colon, value = line.partition(":")
            if headers.setdefault(name := name.lower(), value := value.strip()) != value:
                headers[name] += f", {value}"  # Which, for two lengths, is no length.
        raise BadHttp(f"it sent more than {_MOST_HEADERS} headers")
