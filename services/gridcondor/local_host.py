"""The machine that the command runs on, as the job languages see it."""

import glob
import itertools
import os
import shlex
import stat
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from gridcondor.languages.host import FileFacts, HostError
from gridcondor.limits import FILE_BYTES
from gridinput.limits import read_up_to

# A folder's size only feeds an estimate, so a huge tree is not walked to its end.
_MAX_FILES_MEASURED = 100_000


class LocalHost:
    """Remembers what it saw, so that expanding a file twice runs its commands once and gives one answer."""

    def __init__(self, cwd: Path | None = None, environ: Mapping[str, str] | None = None) -> None:
        self.cwd = str(Path.cwd() if cwd is None else cwd.absolute())
        self._environ = None if environ is None else dict(environ)
        self._started = time.time()
        self._contents: dict[str, bytes] = {}
        self._outputs: dict[str, bytes] = {}
        self._facts: dict[tuple[str, bool], FileFacts | None] = {}
        self._stdin: bytes | None = None

    def environment(self) -> Mapping[str, str]:
        if self._environ is None:
            self._environ = dict(os.environ)
        return self._environ

    def now(self) -> float:
        return self._started

    def read(self, path: str) -> bytes:
        # Remembered because the path may be a pipe, such as /dev/stdin.
        if path not in self._contents:
            self._contents[path] = _within_limit(self.read_start(path, FILE_BYTES.allowed + 1))
        return self._contents[path]

    def read_start(self, path: str, size: int) -> bytes:
        try:
            with open(os.path.join(self.cwd, path), "rb") as file:
                return read_up_to(file, size)
        except (OSError, ValueError) as error:
            raise _explain(error) from None

    def read_stdin(self) -> bytes:
        if self._stdin is None:
            self._stdin = _read_all(sys.stdin.buffer)
        return self._stdin

    def run(self, command: str) -> bytes:
        if command not in self._outputs:
            try:
                self._outputs[command] = self._capture(shlex.split(command))
            except (OSError, ValueError) as error:
                raise _explain(error) from None
        return self._outputs[command]

    def _capture(self, words: list[str]) -> bytes:
        if not words:
            raise HostError("the command is empty")
        with subprocess.Popen(
            words, cwd=self.cwd, env=self.environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            try:
                output = _read_all(process.stdout)
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise HostError(f"the command failed with status {process.returncode}")
        return output

    def glob(self, pattern: str) -> list[str]:
        return [
            os.path.join(match, "") if os.path.isdir(os.path.join(self.cwd, match)) else match
            for match in sorted(glob.glob(pattern, root_dir=self.cwd))
        ]

    def inspect(self, path: str, *, measure: bool = False) -> FileFacts | None:
        if (path, measure) not in self._facts:
            self._facts[path, measure] = _inspect(os.path.join(self.cwd, path), measure)
        return self._facts[path, measure]


def _inspect(path: str, measure: bool) -> FileFacts | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISDIR(status.st_mode):
        return FileFacts(is_folder=False, size=status.st_size)
    size = sum(itertools.islice(_sizes_under(path), _MAX_FILES_MEASURED)) if measure else 0
    return FileFacts(is_folder=True, size=size)


def _sizes_under(folder: str) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        yield 0  # Empty folders count towards the limit too.
        for name in names:
            facts = _inspect(os.path.join(parent, name), measure=False)
            yield facts.size if facts else 0


def _read_all(stream: IO[bytes]) -> bytes:
    return _within_limit(read_up_to(stream, FILE_BYTES.allowed + 1))


def _within_limit(data: bytes) -> bytes:
    if len(data) > FILE_BYTES.allowed:
        raise HostError(f"it is larger than {FILE_BYTES}")
    return data


def _explain(error: OSError | ValueError) -> HostError:
    return HostError(getattr(error, "strerror", None) or str(error))
