"""Tell which job a process belongs to, and signal it.

Each attempt has a random tag, which its processes inherit in two ways. One is the marker variable.
The other, on Linux, is the soft RLIMIT_LOCKS, which the kernel has long ignored: unlike the
environment it survives `env -i` and a rewritten process title, and can be read from a zombie.
Tags are never reused, so a recycled pid or another runner's job is never mistaken for ours.
"""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Container, Iterator, Mapping

MARKER_VARIABLE = "_GRIDCONDOR_ATTEMPT"

_LINUX = sys.platform == "linux"
_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36
_SURVIVOR_PATIENCE_SECONDS = 10.0
_OWN_LOCKS_LIMIT = resource.getrlimit(_RLIMIT_LOCKS) if _LINUX else None
_CAN_TAG = _OWN_LOCKS_LIMIT is not None and _OWN_LOCKS_LIMIT[1] == resource.RLIM_INFINITY
_KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def new_tag() -> int:
    return int.from_bytes(os.urandom(7)) | 1 << 56


def marker(tag: int) -> str:
    return f"{tag:x}"


class TaggingChildren:
    """Children started inside this block inherit the tag."""

    def __init__(self, tag: int) -> None:
        self._tag = tag

    def __enter__(self) -> None:
        if _CAN_TAG:
            resource.setrlimit(_RLIMIT_LOCKS, (self._tag, resource.RLIM_INFINITY))

    def __exit__(self, *_: object) -> None:
        if _CAN_TAG and _OWN_LOCKS_LIMIT:
            resource.setrlimit(_RLIMIT_LOCKS, _OWN_LOCKS_LIMIT)


def adopt_orphans() -> bool:
    """Become the parent of every orphaned descendant, where the system allows it."""
    if not _LINUX or not os.path.exists("/proc/self/stat"):
        return False
    try:
        import ctypes
    except ImportError:
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) == 0)


def reset_peak_memory() -> None:
    """Linux starts a child's peak memory at its parent's, so ours would be charged to jobs."""
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as control:
        control.write(b"5")


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _numbered_entries(directory: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(directory) if name.isdigit()]
    except OSError:
        return []


def _state_and_parent(pid: int) -> tuple[bytes, int]:
    fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return (fields[0], int(fields[1])) if fields else (b"X", 0)


def children(parent: int) -> list[int]:
    if not _KERNEL_LISTS_CHILDREN:
        return [pid for pid in _numbered_entries("/proc") if _state_and_parent(pid)[1] == parent]
    threads = _numbered_entries(f"/proc/{parent}/task")
    return [int(pid) for thread in threads for pid in read(f"/proc/{parent}/task/{thread}/children").split()]


def _tags_in(words: list[bytes]) -> Iterator[int]:
    prefix = MARKER_VARIABLE.encode() + b"="
    for word in words:
        if word.startswith(prefix):
            with contextlib.suppress(ValueError):
                yield int(word[len(prefix) :], 16)


def find_tag(pid: int, wanted: Container[int]) -> int | None:
    for line in read(f"/proc/{pid}/limits").splitlines():
        if line.startswith(b"Max file locks") and (soft := line.split()[3]).isdigit() and int(soft) in wanted:
            return int(soft)
    return next((tag for tag in _tags_in(read(f"/proc/{pid}/environ").split(b"\0")) if tag in wanted), None)


def send_signal(pid: int, number: int) -> bool:
    """Signal a process, or with a negative pid a group. False if it is gone or out of our reach."""
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def tree_of(*roots: int) -> list[int]:
    """Parents come before their children."""
    tree = list(roots)
    for pid in tree:
        tree += children(pid)
    return tree


def kill_tree(root: int) -> bool:
    """Kill a process and its descendants, which are found first because its death would orphan them."""
    killed = [send_signal(pid, signal.SIGKILL) for pid in tree_of(root)]
    return killed[0]


def _tagged_processes(wanted: Container[int]) -> Iterator[tuple[int, int]]:
    if not _LINUX:
        yield from tagged_processes_from_ps(wanted)
        return
    for pid in _numbered_entries("/proc"):
        if pid != os.getpid() and (tag := find_tag(pid, wanted)) is not None:
            if _state_and_parent(pid)[0] == b"Z":
                send_signal(pid, signal.SIGKILL)  # only its first thread may have ended
            else:
                yield pid, tag


def tagged_processes_from_ps(wanted: Container[int]) -> Iterator[tuple[int, int]]:
    """Pids and their tags, for systems without /proc."""
    try:
        listing = subprocess.run(["ps", "axeww", "-o", "pid=", "-o", "command="], capture_output=True).stdout
    except OSError:
        return
    for words in map(bytes.split, listing.splitlines()):
        if words and words[0].isdigit():
            yield from ((int(words[0]), tag) for tag in _tags_in(words) if tag in wanted)


def kill_survivors(groups: Mapping[int, int]) -> None:
    """Kill what a dead runner left running. `groups` maps each tag to its main pid, or 0 if unknown."""
    deadline = time.monotonic() + _SURVIVOR_PATIENCE_SECONDS
    while groups and time.monotonic() < deadline:
        killed_any = False
        for pid, tag in list(_tagged_processes(groups)):
            # A tagged member is the proof that the group's number has not been reused.
            with contextlib.suppress(OSError):
                group = os.getpgid(pid)
                killed_any |= kill_tree(pid)
                if group and group == groups[tag]:
                    send_signal(-group, signal.SIGKILL)
        if not killed_any:
            return
        time.sleep(0.002)
