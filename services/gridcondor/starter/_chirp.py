"""A job's Chirp endpoint: a port on loopback, guarded by a cookie that only the job's account can read.

This file has the connections and the table of commands. Other files fill the table with `@command`.
"""

import asyncio
import contextlib
import errno
import hmac
import inspect
import os
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from gridcondor.chirp import protocol
from gridcondor.classad import ClassAd
from gridcondor.common.job_attributes import Wants
from gridcondor.policy import Policy
from gridcondor.starter._shadow_port import ShadowPort
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault, InvalidRequest, LimitExceeded, NotAuthorized, NotFound

MAX_CONNECTIONS = 256
MAX_STRANGERS = 64  # Connections that have not shown the cookie. One more pushes out the oldest.
MAX_LINE_BYTES = 2**16
MAX_BODY_BYTES = 4 * 2**20  # Of one that is held whole. A file's content is not.
_VERSION = 2
_FAULTS = {
    NotAuthorized: errno.EACCES,
    NotFound: errno.ENOENT,
    LimitExceeded: errno.EFBIG,
    InvalidRequest: errno.EINVAL,
}

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[int | bytes | None]])


class _Command(NamedTuple):
    handler: Callable[..., Awaitable[int | bytes | None]]
    types: list[type]
    needs: str


_COMMANDS: dict[str, _Command] = {}


def command(
    name: str, needs: str = "updates", types: list[type] | None = None
) -> Callable[[Handler], Handler]:
    """Mark `async def f(session, *words)`, whose words are converted to their annotations, `str` or `int`.

    It returns a number, or bytes to follow their length, or None if it has sent its own answer. It may
    raise OSError or a Fault. `needs` is a field of `Wants`.
    """

    def enter(handler: Handler) -> Handler:
        parameters = list(inspect.signature(handler).parameters.values())[1:]
        _COMMANDS[name] = _Command(handler, types or [one.annotation for one in parameters], needs)
        return handler

    return enter


class Hangup(Exception):
    """The connection is out of step, and Chirp has no way to say so."""


def allowed_by(policy: Policy) -> Wants:
    at_all = policy.flag("ENABLE_CHIRP", True)
    return Wants(
        *(policy.flag(f"ENABLE_CHIRP_{part}", True) and at_all for part in ("IO", "UPDATES", "DELAYED"))
    )


def save_config(scratch: str, line: str) -> None:
    """Whole or not at all, since after a restart the job may be reading it."""
    descriptor, draft = tempfile.mkstemp(prefix=protocol.CONFIG_FILE, dir=scratch)
    with open(descriptor, "w") as file:
        file.write(line)
    os.replace(draft, f"{scratch}/{protocol.CONFIG_FILE}")


class Session:
    def __init__(
        self, endpoint: "Endpoint", reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.endpoint, self.shadow, self.job = endpoint, endpoint.shadow, endpoint.job
        self._reader, self._writer = reader, writer
        self.descriptors: dict[int, Any] = {}
        self.is_at_a_file = False

    async def body(self, length: int) -> bytes:
        if not 0 <= length <= MAX_BODY_BYTES:
            await self.send(protocol.code_of(protocol.failure(errno.EFBIG)))
            raise Hangup
        try:
            return await self._reader.readexactly(length)
        except (EOFError, OSError):
            raise Hangup from None

    async def send(self, number: int | None, data: bytes = b"") -> None:
        """A client that has left is not told, but what it sent before is still carried out."""
        if not self._writer.is_closing():
            self._writer.write(data if number is None else b"%d\n%s" % (number, data))
            with contextlib.suppress(OSError):
                await self._writer.drain()

    async def words(self) -> list[str]:
        line = b""
        try:
            while not (line and protocol.is_whole(line)):
                line += await self._reader.readuntil()
                if len(line) > MAX_LINE_BYTES:
                    raise asyncio.LimitOverrunError("", 0)
        except asyncio.LimitOverrunError:
            await self.send(protocol.code_of(protocol.failure(errno.EFBIG)))
            raise Hangup from None
        except (EOFError, OSError):
            raise Hangup from None
        return protocol.words_of(line)

    async def greet(self, cookie: str) -> None:
        match await self.words():
            case ["prove", challenge]:
                await self.send(len(proof := protocol.proof(cookie, challenge)), proof)
                words = await self.words()
            case words:
                pass
        if not hmac.compare_digest(os.fsencode(" ".join(words)), f"cookie {cookie}".encode()):
            await self.send(protocol.NOT_AUTHENTICATED)
            raise Hangup

    async def serve(self) -> None:
        while not self.endpoint.ending.is_set():
            try:
                answer = await self._carry_out(await self.words())
            except OSError as error:
                answer = protocol.code_of(error)
            except Fault as fault:
                answer = protocol.code_of(as_os_error(fault))
            if isinstance(answer, bytes):
                await self.send(len(answer), answer)
            elif answer is not None:
                await self.send(answer)

    async def _carry_out(self, words: list[str]) -> int | bytes | None:
        if words == ["version"]:
            return _VERSION
        try:
            handler, types, needs = _COMMANDS[words[0]]
            arguments = [kind(word) for kind, word in zip(types, words[1:], strict=True)]
        except (LookupError, ValueError):
            raise protocol.failure(errno.EINVAL) from None
        if any(isinstance(one, int) and abs(one) >= 2**62 for one in arguments) or "\0" in "".join(words):
            raise protocol.failure(errno.EINVAL)
        if not getattr(self.endpoint.wants, needs):
            raise protocol.failure(errno.EACCES)
        self.is_at_a_file = needs == "files"
        try:
            return await handler(self, *arguments)
        finally:
            self.is_at_a_file = False


def as_os_error(fault: Fault) -> OSError:
    number = next((number for kind, number in _FAULTS.items() if isinstance(fault, kind)), errno.EIO)
    return protocol.failure(number)


class Endpoint:
    def __init__(self, container: Container, shadow: ShadowPort, job: ClassAd, wants: Wants) -> None:
        self.container, self.shadow, self.job, self.wants = container, shadow, job, wants
        self.file_turn = asyncio.Lock()
        self.delayed = ClassAd()
        self.unsent: set[str] = set()  # Of the delayed attributes.
        self.sender: asyncio.Task[None] | None = None
        self.ending = asyncio.Event()
        self.sessions: dict[Session, asyncio.Task[None]] = {}
        self._strangers: dict[Session, None] = {}
        self._cookie = secrets.token_hex(24)
        self._server: asyncio.Server | None = None

    async def open(self) -> str:
        """Returns the text of the job's `.chirp.config`."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=MAX_LINE_BYTES)
        return f"127.0.0.1 {self._server.sockets[0].getsockname()[1]} {self._cookie}\n"

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._strangers) >= MAX_STRANGERS:
            del self._strangers[oldest := next(iter(self._strangers))]
            self.sessions[oldest].cancel()
        session = Session(self, reader, writer)
        self._strangers[session] = None
        self.sessions[session] = task = self.container.spawn(self._converse(session))

        def part(_: object) -> None:
            del self.sessions[session]
            self._strangers.pop(session, None)
            writer.close()

        task.add_done_callback(part)

    async def _converse(self, session: Session) -> None:
        with contextlib.suppress(Hangup):
            await session.greet(self._cookie)
            self._strangers.pop(session, None)
            if len(self.sessions) - len(self._strangers) > MAX_CONNECTIONS:
                return await session.send(protocol.code_of(protocol.failure(errno.EMFILE)))
            await session.send(0)
            await session.serve()
        return None

    async def settle(self) -> None:
        """For when the job has exited: `condor_chirp put` does not wait for its answer."""
        self.ending.set()
        unfinished = [task for session, task in self.sessions.items() if session.is_at_a_file]
        if tasks := [*unfinished, *filter(None, [self.sender])]:
            await asyncio.wait(tasks)

    def close(self) -> None:
        if self._server:
            self._server.close()
        for task in (*self.sessions.values(), self.sender):
            if task:
                task.cancel()
