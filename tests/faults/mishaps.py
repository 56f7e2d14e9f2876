"""What goes wrong under a container: a disk that fills, syncs that fail, and a clock that is set."""

import contextlib
import os
import shlex
import struct
import sys
from pathlib import Path

from tests.network.namespaces import Namespace


class Mishaps:
    """For the processes that the pool starts from now on. See mishaps.c."""

    def __init__(self, pool, library):
        self._file = pool.folder.with_name("mishaps")
        self._file.write_bytes(bytes(24 + 1024))
        preload = {"LD_PRELOAD": str(library), "MISHAPS": str(self._file)}
        # The runner inherits no such variables, so the Python that it is started with sets them again.
        assignments = shlex.join(f"{name}={value}" for name, value in preload.items())
        python = pool.write("site/python", f'#!/bin/sh\nexec env {assignments} {sys.executable} "$@"\n', True)
        pool.write("site/sitecustomize.py", f"import sys\nsys.executable = {str(python)!r}\n")
        pool.environment |= preload | {"PYTHONPATH": str(python.parent)}

    def _put(self, offset, data):
        with self._file.open("r+b") as file:
            os.pwrite(file.fileno(), data, offset)

    def set_clock(self, ahead):
        self._put(0, struct.pack("q", ahead))

    @property
    def failed_syncs(self):
        return struct.unpack_from("q", self._file.read_bytes(), 8)[0]

    @contextlib.contextmanager
    def failing_syncs(self, pattern, *, fatal=False):
        self._put(8, struct.pack("qq", 0, fatal) + pattern.encode() + b"\0")
        try:
            yield
        finally:
            self._put(24, b"\0")
        assert self.failed_syncs, f"nothing like {pattern} was synced"


class SmallDisk:
    """A tmpfs that is mounted only in a namespace of its own, and is reached from here through /proc."""

    def __init__(self, folder, mib):
        folder.mkdir()
        self._namespace = Namespace(folder, f"{mib}m")
        self.path = Path(f"/proc/{self._namespace.pid}/root{folder}")
        self.inside, self._mib = folder, mib

    def host(self, pool):
        """The pool's processes see it as `inside`. They stay on this network."""
        pool.command = (
            "nsenter",
            f"--target={self._namespace.pid}",
            "--mount",
            f"--wd={pool.folder}",
            *pool.command,
        )

    def fill(self, leaving=0):
        with (self.path / "filler").open("ab", buffering=0) as filler:
            with contextlib.suppress(OSError):
                filler.write(bytes(self._mib * 2**20))  # As much of it as fits.
            filler.truncate(filler.tell() - leaving)

    def clear(self):
        (self.path / "filler").unlink()

    def close(self):
        self._namespace.close()
