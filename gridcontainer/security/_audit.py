"""Who did what, as lines of JSON."""

import contextlib
import dataclasses
import json
import logging
import os
import time
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO, Any

from gridcontainer.logs import append_whole
from gridcontainer.security._callers import Caller

FILE_BYTES = 50 * 2**20
OLD_FILES = 20
_LONGEST_TEXT = 1000
_LONGEST_LIST = 100
# Anyone can be refused, and must not be able to push the other records out by it.
_REFUSALS_A_SECOND = 20
_COMPLAINT_SECONDS = 60
_WAITING_CHARACTERS = 2**16

log = logging.getLogger(__name__)


class _PrivateFile(RotatingFileHandler):
    """Only its rotation is `logging`'s, whose records cost several times what the write does."""

    _next_complaint = 0.0
    _waiting = ""
    _room = 0  # Before it is worth asking how large the file is.

    def _open(self) -> Any:
        file: IO[str] = open(self.baseFilename, "a", opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
        return file

    def append(self, line: str) -> None:
        """On a full disk, the first lines wait in memory."""
        self.flush()
        if len(self._waiting) < _WAITING_CHARACTERS:
            self._waiting += f"{line}\n"
            self.flush()

    def flush(self) -> None:
        if not (lines := self._waiting):
            return
        try:
            if self.stream is None or self._room <= len(lines):
                if self.shouldRollover(logging.makeLogRecord({"msg": lines})):
                    self.doRollover()
                self.stream = self.stream or self._open()
                self._room = self.maxBytes - os.fstat(self.stream.fileno()).st_size
            append_whole(self.stream.fileno(), lines.encode())
            self._room, self._waiting = self._room - len(lines), ""
        except OSError as error:
            if time.monotonic() >= self._next_complaint:
                self._next_complaint = time.monotonic() + _COMPLAINT_SECONDS
                log.warning("cannot write %s: %s", self.baseFilename, error.strerror)


class Audit:
    def __init__(self, path: Path) -> None:
        self._file = _PrivateFile(path, maxBytes=FILE_BYTES, backupCount=OLD_FILES, delay=True)
        self._second = 0
        self._refusals: dict[str, int] = {}  # In this second, by user.

    def record(self, caller: Caller | None, outcome: str, **facts: object) -> None:
        """The line is with the operating system when this returns."""
        self._count_omitted()
        if outcome == "refused":
            user = caller.name if caller else ""
            self._refusals[user] = self._refusals.get(user, 0) + 1
            if self._refusals[user] > _REFUSALS_A_SECOND:
                return
        who: dict[str, object] = {}
        if caller:
            who = {"user": caller.name, "portal": caller.portal, "peer": caller.peer}
            who |= {"method": caller.identity.method, "subject": caller.identity.subject}
        self._write({"outcome": outcome, **who, **facts})

    def _count_omitted(self, *, now: bool = False) -> None:
        if (second := int(time.time())) != self._second or now:
            refusals, self._refusals, self._second = self._refusals, {}, second
            for user, count in refusals.items():
                if count > _REFUSALS_A_SECOND:
                    self._write({"outcome": "refused", "user": user, "omitted": count - _REFUSALS_A_SECOND})

    def _write(self, facts: dict[str, object]) -> None:
        moment = datetime.fromtimestamp(time.time(), UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"time": moment, **{name: _short(value) for name, value in facts.items() if value}})
        self._file.append(line)

    def close(self) -> None:
        self._count_omitted(now=True)
        with contextlib.suppress(OSError):
            self._file.close()


def _short(value: object) -> object:
    if type(value) is str:
        return value[:_LONGEST_TEXT]
    if dataclasses.is_dataclass(value):
        return {field.name: _short(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        rest = [f"and {len(value) - _LONGEST_LIST:,} more"] if len(value) > _LONGEST_LIST else []
        return [*map(_short, value[:_LONGEST_LIST]), *rest]
    return value if isinstance(value, int | float) else str(value)[:_LONGEST_TEXT]
