"""One connection to the runner process, which is started if none is there."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from gridcontainer import logs

from . import legacy
from .values import RunnerError
from .wire import LOG_NAME, LOG_VARIABLE, PROTOCOL_VERSION, SOCKET_NAME, Decoder, Message, encode

_PROGRAM = Path(__file__).with_name("__main__.py")
_PASSED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_LONGEST_SOCKET_PATH = 100
_OPEN_PATIENCE_SECONDS = 30.0
_MOST_FAILED_STARTS = 3


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.pid = self.version = 0
        self.additions: list[str] = []
        self._reader = reader
        self._writer = writer
        self._decoder = Decoder()
        self._received: deque[Message] = deque()
        self._unsent: list[bytes] = []

    def send(self, message: Message) -> None:
        """Messages sent in one pass of the event loop leave together, and so share a sync."""
        line = encode(message)
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(line)

    def _flush(self) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(self._unsent))
        self._unsent.clear()

    async def receive(self) -> Message | None:
        """None once the runner has gone."""
        while not self._received:
            try:
                data = await self._reader.read(1 << 20)
            except OSError:
                return None
            if not data:
                return None
            self._received += self._decoder.feed(data)
        return self._received.popleft()

    def close(self) -> None:
        self._writer.transport.abort()

    async def wait_for_process_end(self) -> None:
        """A process closes its sockets a moment before it ends."""
        if process := _started.get(self.pid):
            await asyncio.to_thread(process.wait)
        elif sys.platform == "linux" and hasattr(os, "pidfd_open"):
            with contextlib.suppress(OSError), open(os.pidfd_open(self.pid), "rb", buffering=0) as handle:
                ended = asyncio.Event()
                loop = asyncio.get_running_loop()
                loop.add_reader(handle.fileno(), ended.set)
                try:
                    await asyncio.wait_for(ended.wait(), 1.0)
                finally:
                    loop.remove_reader(handle.fileno())


async def open_link(directory: Path, *, may_start: bool = True) -> tuple[Link, list[Message]]:
    """Return the link, and a `known` message for each unacknowledged attempt."""
    try:
        async with asyncio.timeout(_OPEN_PATIENCE_SECONDS):
            return await _open_link(directory, may_start)
    except TimeoutError:
        raise RunnerError(f"the runner in {directory} does not answer") from None
    except OSError as error:
        raise RunnerError(f"cannot start the runner in {directory}: {error}") from error


async def _open_link(directory: Path, may_start: bool) -> tuple[Link, list[Message]]:
    failed_starts = 0
    began = time.monotonic()
    while failed_starts < _MOST_FAILED_STARTS:
        existing = _connect(directory)
        if not (existing or may_start):
            raise RunnerError(f"the runner in {directory} has ended, and only root can start another")
        link = Link(*await asyncio.open_unix_connection(sock=existing or _start_process(directory)))
        try:
            last, known = await _read_greeting(link, directory)
        except BaseException:
            link.close()
            raise
        if last == "ready":
            return link, known
        link.close()
        if last == "busy":  # another runner holds the lock, on its way in or out
            await asyncio.sleep(min(0.5, (time.monotonic() - began) / 4))
        elif not existing:
            failed_starts += 1
    raise RunnerError(f"the runner ends as soon as it starts; see {directory / LOG_NAME}")


async def _read_greeting(link: Link, directory: Path) -> tuple[str | None, list[Message]]:
    known = []
    while message := await link.receive():
        match message["op"]:
            case "refused":
                raise RunnerError(f"cannot start the runner in {directory}: {message['message']}")
            case "hello" if message["version"] not in (legacy.VERSION, PROTOCOL_VERSION):
                raise RunnerError(
                    f"the runner in {directory} speaks protocol {message['version']} and this release speaks"
                    f" {PROTOCOL_VERSION}; use the release that started it until its jobs have ended"
                )
            case "hello":
                link.pid, link.version = message["pid"], message["version"]
                link.additions = message.get("additions", [])
            case "known":
                known.append(message)
            case last:
                return last, known
    return None, []


def _connect(directory: Path) -> socket.socket | None:
    with contextlib.ExitStack() as on_failure, short_name(directory) as name:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.setblocking(False)
        try:
            connection.connect(os.path.join(name, SOCKET_NAME))
        except (FileNotFoundError, ConnectionError):
            return None
        on_failure.pop_all()
        return connection


@contextlib.contextmanager
def short_name(directory: Path) -> Iterator[str]:
    """A name for the directory that fits in a socket address."""
    if len(os.fsencode(directory / SOCKET_NAME)) <= _LONGEST_SOCKET_PATH:
        yield str(directory)
    elif os.path.isdir("/proc/self/fd"):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}"
        finally:
            os.close(descriptor)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(directory, f"{short}/runner")
            yield f"{short}/runner"


def passed_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}


_started: dict[int, subprocess.Popen[bytes]] = {}


def _start_process(directory: Path) -> socket.socket:
    """The process is born connected, so it never has to wait for a first client that may not come."""
    ours, theirs = socket.socketpair()
    settings = logs.current()
    log_settings = f"{(settings.level or 'info').lower()} {settings.file_bytes} {settings.old_files}"
    with contextlib.ExitStack() as on_failure, theirs, open(directory / LOG_NAME, "ab") as log:
        on_failure.enter_context(ours)
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", _PROGRAM, directory],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=passed_variables() | {LOG_VARIABLE: log_settings},
            start_new_session=True,
        )
        on_failure.pop_all()
    _started[process.pid] = process
    # Not asyncio's subprocess, which is killed when its loop closes.
    threading.Thread(target=_reap, args=(process,), name="runner-reaper", daemon=True).start()
    return ours


def _reap(process: subprocess.Popen[bytes]) -> None:
    process.wait()
    _started.pop(process.pid, None)
