"""The container's side of a runner that keeps root: getting it going, and asking it for workers."""

import asyncio
import contextlib
import itertools
import json
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from .journal import JOURNAL_NAME
from .limits import LIMITS_NAME, Limits
from .link import open_link, passed_variables, short_name
from .values import RunnerError
from .wire import SOCKET_NAME, WORKERS_SOCKET_NAME, encode

_PATIENCE_SECONDS = 10


class Spawner:
    def __init__(self, line: socket.socket, limits: Limits) -> None:
        self.line = line  # Readable only once the runner has gone.
        self.limits = limits
        self._numbers = itertools.count()

    @classmethod
    def as_root(cls, directory: Path, limits: Limits) -> Self:
        """Reach or start the runner, and let the container's account in. Raises RunnerError."""
        try:
            _prepare(directory, limits)
            return cls(asyncio.run(_open_line(directory, limits)), limits)
        except OSError as error:
            raise RunnerError(f"cannot start the runner in {directory}: {error}") from error

    def start(self, account: tuple[int, int], argv: Sequence[str]) -> tuple[int, socket.socket]:
        """A new worker's number, and the other end of its standard input."""
        number = next(self._numbers)
        environment = {name: value for name, value in passed_variables().items() if name != "PATH"}
        request = {"worker": number, "account": account, "argv": argv, "environment": environment}
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as on_failure, theirs:
            on_failure.enter_context(ours)
            socket.send_fds(self.line, [encode({"op": "start", **request})], [theirs.fileno()])
            on_failure.pop_all()
        return number, ours

    def kill(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self.line.send(encode({"op": "kill", "worker": number}))


def _prepare(directory: Path, limits: Limits) -> None:
    directory.mkdir(mode=0o700, exist_ok=True)
    if (status := directory.lstat()).st_uid != 0 or status.st_mode & 0o022:  # A link's mode is 0777.
        raise RunnerError(f"{directory} must be a folder that only root can change")
    if (directory / JOURNAL_NAME).exists() and not (directory / LIMITS_NAME).exists():
        raise RunnerError(f"{directory} is that of a single-user container; remove it")
    with (draft := directory / f"{LIMITS_NAME}.new").open("w") as file:
        json.dump(limits._asdict(), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(directory / LIMITS_NAME)
    os.chown(directory, 0, limits.container_gid)
    directory.chmod(0o750)


async def _open_line(directory: Path, limits: Limits) -> socket.socket:
    link, _ = await open_link(directory)  # It keeps the runner until the line does.
    try:
        with contextlib.ExitStack() as on_failure, short_name(directory) as name:
            line = on_failure.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            line.settimeout(_PATIENCE_SECONDS)
            line.connect(os.path.join(name, WORKERS_SOCKET_NAME))
            if not line.recv(100):
                raise RunnerError(f"the runner in {directory} has ended")
            line.setblocking(False)
            os.chown(directory / SOCKET_NAME, limits.container_uid, -1)
            on_failure.pop_all()
        return line
    finally:
        link.close()
