"""The runner's log, which is its standard error. The records are like the container's."""

import contextlib
import json
import os
import time

from .wire import LOG_NAME

_LEVELS = ("debug", "info", "warning", "error")


class _Log:
    level, file_bytes, old_files = "info", 10 * 2**20, 5

    def configure(self, level: str, file_bytes: str, old_files: str) -> None:
        self.level, self.file_bytes, self.old_files = level, int(file_bytes), int(old_files)

    def write(self, level: str, message: str, **more: str) -> None:
        if _LEVELS.index(level) < _LEVELS.index(self.level):
            return
        now = time.time()
        moment = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1000):03}+00:00"
        record = {"time": moment, "level": level, "logger": "runner", "pid": os.getpid(), "message": message}
        line = f"{json.dumps(record | more)}\n".encode()
        with contextlib.suppress(OSError):  # Jobs matter more.
            if (size := os.fstat(2).st_size) and size + len(line) > self.file_bytes:
                self._rotate()
            if (written := os.write(2, line)) < len(line):  # The next must begin a line.
                os.ftruncate(2, os.fstat(2).st_size - written)

    def _rotate(self) -> None:
        """The runner's folder is its working directory."""
        for number in range(self.old_files, 0, -1):
            with contextlib.suppress(FileNotFoundError):
                os.replace(f"{LOG_NAME}.{number - 1}" if number > 1 else LOG_NAME, f"{LOG_NAME}.{number}")
        fresh = os.open(LOG_NAME, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(fresh, 2)
        os.close(fresh)

    def crash(self, kind: type[BaseException], error: BaseException, trace: object) -> None:
        import traceback

        self.write("error", "the runner has failed", traceback="".join(traceback.format_exception(error)))


log = _Log()
