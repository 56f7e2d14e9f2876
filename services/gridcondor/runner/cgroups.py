"""A memory limit that the kernel enforces, in a cgroup of either version below one that was delegated."""

import contextlib
import os
from collections.abc import Iterable

from .processes import marker, read

MOUNT = "/sys/fs/cgroup"


def folder_for(base: str, tag: int, owner: int | None) -> str:
    """With root, the runner writes only below a cgroup that was given to `owner`. Raises OSError."""
    base = os.path.realpath(base)
    if not base.startswith(MOUNT + "/") or owner not in (None, os.stat(base).st_uid):
        raise PermissionError(f"{base} is not a cgroup that was delegated to the container")
    return f"{base}/job-{marker(tag)}"


class Cgroup:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def make(self, limit_kib: int) -> None:
        """Raises OSError."""
        os.mkdir(self.folder)
        if os.path.exists(f"{self.folder}/memory.limit_in_bytes"):
            self._write("memory.limit_in_bytes", limit_kib * 1024)
            optional = {"memory.swappiness": 0}
        else:
            self._write("../cgroup.subtree_control", "+memory")
            self._write("memory.max", limit_kib * 1024)
            optional = {"memory.swap.max": 0, "memory.oom.group": 1}
        for name, value in optional.items():
            with contextlib.suppress(OSError):
                self._write(name, value)

    def _write(self, name: str, value: int | str) -> None:
        with open(f"{self.folder}/{name}", "wb", buffering=0) as file:
            file.write(str(value).encode())

    def adopt(self, pids: Iterable[int]) -> None:
        for pid in set(pids).difference(map(int, read(f"{self.folder}/cgroup.procs").split())):
            with contextlib.suppress(OSError):
                self._write("cgroup.procs", pid)

    def ran_out(self) -> bool:
        words = (read(f"{self.folder}/memory.events") or read(f"{self.folder}/memory.oom_control")).split()
        return int(dict(zip(words[::2], words[1::2], strict=False)).get(b"oom_kill", 0)) > 0

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.folder)
