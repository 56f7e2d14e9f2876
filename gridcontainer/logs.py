"""The container's log: JSON lines in a file that is rotated, or text for a terminal. Private."""

import atexit
import contextlib
import errno
import faulthandler
import json
import logging
import os
import re
import shutil
import sys
import threading
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from gridcontainer.settings import BadSetting

_LEVELS = ("debug", "info", "warning", "error")
_LONGEST_TEXT = 2**15
_DRAIN_SECONDS = 1
_STRAY = "stderr"  # The logger of what was printed, by this process or a child.
_END = b"\0the log is closing\0\n"


@dataclass(frozen=True)
class LogSettings:
    level: str | None = None  # None: info in the file, and warning in the foreground.
    format: str | None = None  # None: JSON in the file, and text in the foreground.
    file_mib: float = 10
    old_files: int = 5

    def __post_init__(self) -> None:
        if self.level is not None and self.level.lower() not in _LEVELS:
            raise BadSetting("level", f"must be one of {', '.join(_LEVELS)}")
        if self.format not in (None, "json", "text"):
            raise BadSetting("format", "must be json or text")
        if not 0.01 <= self.file_mib <= 1024:
            raise BadSetting("file_mib", "must be from 0.01 to 1024")
        if not 1 <= self.old_files <= 1000:
            raise BadSetting("old_files", "must be from 1 to 1000")

    @property
    def file_bytes(self) -> int:
        return int(self.file_mib * 2**20)


def _shortened(text: str) -> str:
    """A traceback's cause is at its end."""
    half, excess = _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT
    return f"{text[:half]}[{excess:,} characters left out]{text[-half:]}" if excess > 0 else text


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _shortened(record.getMessage()),
        }
        if record.exc_info:
            fields["traceback"] = _shortened(self.formatException(record.exc_info))
        return json.dumps(fields)


class _Text(logging.Formatter):
    """Only a record begins at the margin, and nothing in one can drive the terminal."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        text = _shortened(super().format(record)).replace("\n", "\n    ")
        unsafe = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"
        return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], text)


def append_whole(descriptor: int, lines: bytes) -> None:
    """Or raise OSError and leave none of it, since the next record must begin a line."""
    if (written := os.write(descriptor, lines)) < len(lines):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class _RotatedFile(logging.Handler):
    """It is copied and emptied, since in a multi-user home it is root's, and only open to us."""

    def __init__(self, path: Path, descriptor: int) -> None:
        super().__init__()
        self._path, self._descriptor = path, descriptor

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.format(record)}\n".encode()
        except Exception:
            self.handleError(record)
            return
        with contextlib.suppress(OSError):  # As on a full disk. To complain would be to log.
            size = os.fstat(self._descriptor).st_size
            if size and size + len(line) > _settings.file_bytes:
                self._rotate()
            append_whole(self._descriptor, line)

    def _rotate(self) -> None:
        draft = Path(f"{self._path}.new")
        try:
            with contextlib.suppress(FileNotFoundError):  # Someone has moved it away.
                with self._path.open("rb") as full, open(draft, "wb", opener=_private) as copy:
                    shutil.copyfileobj(full, copy)
                self._shift()
                draft.replace(f"{self._path}.1")
        finally:
            draft.unlink(missing_ok=True)
        os.ftruncate(self._descriptor, 0)

    def _shift(self) -> None:
        endings = (path.suffix[1:] for path in self._path.parent.glob(f"{self._path.name}.*"))
        for number in sorted(map(int, filter(str.isdecimal, endings)), reverse=True):
            if number >= _settings.old_files:
                os.unlink(f"{self._path}.{number}")
            else:
                os.replace(f"{self._path}.{number}", f"{self._path}.{number + 1}")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


_settings = LogSettings()
_defaults = LogSettings("info", "json")
_handler: logging.Handler | None = None


def current() -> LogSettings:
    """For a helper process that keeps a log of its own."""
    return _settings


def defaults() -> LogSettings:
    return _defaults


def apply(settings: LogSettings) -> None:
    """At the start, and at each reload."""
    global _settings
    _settings = settings
    if _handler:
        level = logging.getLevelNamesMapping()[str(settings.level or _defaults.level).upper()]
        # Libraries' own debugging would show whole messages, with their credentials.
        logging.getLogger().setLevel(max(level, logging.INFO))
        for package in ("gridcontainer", "gridcondor"):
            logging.getLogger(package).setLevel(level)
        _handler.setFormatter(_Json() if (settings.format or _defaults.format) == "json" else _Text())


def _install(handler: logging.Handler) -> None:
    global _handler
    logging.getLogger().addHandler(_handler := handler)
    apply(_settings)


def to_terminal() -> None:
    global _defaults
    _defaults = replace(_defaults, level="warning", format="text")
    _install(logging.StreamHandler())


def to_file(path: Path) -> None:
    """Standard error must be that file, open for appending. What is printed there becomes records too."""
    descriptor, (reader, writer) = os.dup(2), os.pipe()
    _install(handler := _RotatedFile(path, descriptor))
    faulthandler.enable(descriptor)  # A crash leaves no time for anything but plain text.
    os.dup2(writer, 2)

    def pump() -> None:
        with open(reader, "rb") as pipe:
            while line := pipe.readline(_LONGEST_TEXT):
                if text := line.removesuffix(_END).decode(errors="replace").rstrip():
                    fields = {"name": _STRAY, "levelname": "WARNING", "msg": text}
                    handler.handle(logging.makeLogRecord(fields))
                if line.endswith(_END):
                    drained.set()

    def drain() -> None:
        sys.stdout.flush()
        os.write(writer, _END)
        drained.wait(_DRAIN_SECONDS)

    drained = threading.Event()
    threading.Thread(target=pump, name="log", daemon=True).start()
    atexit.register(drain)
    sys.excepthook = lambda *error: logging.getLogger().critical("the container has failed", exc_info=error)
