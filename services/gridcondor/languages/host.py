"""The submitter's surroundings. A language reaches files, commands and the environment only through here."""

import time
from collections.abc import Mapping
from typing import NamedTuple, Protocol


class HostError(Exception):
    """The host could not, or will not, do what a file asks. The text says why."""


class FileFacts(NamedTuple):
    is_folder: bool
    size: int
    """In bytes; for a folder, of all that is in it, if it was asked to be measured."""


class Host(Protocol):
    """Relative paths start at `cwd`. Every method but `inspect` and `now` may raise HostError."""

    @property
    def cwd(self) -> str:
        """The submit folder, or "" if there is none and so no file can be checked."""

    def environment(self) -> Mapping[str, str]: ...

    def read(self, path: str) -> bytes: ...

    def read_start(self, path: str, size: int) -> bytes: ...

    def read_stdin(self) -> bytes: ...

    def run(self, command: str) -> bytes:
        """Return a command's standard output."""

    def glob(self, pattern: str) -> list[str]:
        """Return the sorted matches; folders end in a slash."""

    def inspect(self, path: str, *, measure: bool = False) -> FileFacts | None:
        """Return None if nothing is at the path."""

    def now(self) -> float: ...


class _NoHost:
    cwd = ""

    def environment(self) -> Mapping[str, str]:
        raise _refusal("read the environment")

    def read(self, path: str) -> bytes:
        raise _refusal("read files")

    def read_start(self, path: str, size: int) -> bytes:
        raise _refusal("read files")

    def read_stdin(self) -> bytes:
        raise _refusal("read standard input")

    def run(self, command: str) -> bytes:
        raise _refusal("run commands")

    def glob(self, pattern: str) -> list[str]:
        raise _refusal("list files")

    def inspect(self, path: str, *, measure: bool = False) -> FileFacts | None:
        return None

    def now(self) -> float:
        return time.time()


def _refusal(action: str) -> HostError:
    return HostError(
        f"text sent to the service cannot {action}; write the values in, or use `gridcontainer submit`"
    )


NO_HOST: Host = _NoHost()
"""For text that arrives over the network, which must learn nothing about the server."""
