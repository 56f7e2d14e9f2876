"""The standard universe's first process: it mounts the submit folder, enters it and becomes the job.

    mount REPORT MOUNT_POINT IWD OWN_COPY PROGRAM [ARGUMENT...]
    mount --check

The mount is made in a mount namespace of the job's own. So nothing else on the worker can see it, least of
all whatever removes the scratch folder, and the kernel takes it away with the job's last process.

The file system is served by a process in the job's own group, so that the blow which kills the job kills it
too: a process that waits for an answer from it cannot die until it has one, or it is gone.
"""

import ctypes
import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from typing import NoReturn

from gridcondor.chirp.client import Chirp

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_READY = b"\0"


def _call(result: int, doing: str) -> None:
    if result != 0:
        raise OSError(number := ctypes.get_errno(), f"cannot {doing}: {os.strerror(number)}")


def _enter_namespace() -> None:
    libc, uid, gid = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_MOUNTS) != 0:
        _call(libc.unshare(_NEW_USERS | _NEW_MOUNTS), "make a mount namespace")
        for name, text in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _call(libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None), "keep the mount private")


def _mount(point: str, iwd: str, chirp: Callable[[], Chirp]) -> int:
    """Returns, once the mount answers, the pid of its server. Raises OSError."""
    _enter_namespace()
    ours, theirs = os.pipe()
    if (child := os.fork()) == 0:
        if os.fork() == 0:  # Not the job's child, which it might wait for.
            os.close(ours)
            _serve(point, iwd, chirp, theirs)
        os._exit(0)
    os.close(theirs)
    os.waitpid(child, 0)
    with open(ours, "rb") as pipe:
        words = pipe.read()
    if _READY not in words:
        raise OSError(0, " ".join(words.decode(errors="replace").strip().splitlines()[-1:]) or "no reason")
    return int(words.partition(_READY)[2])


def _serve(point: str, iwd: str, chirp: Callable[[], Chirp], parent: int) -> NoReturn:
    try:
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
            signal.signal(number, signal.SIG_IGN)  # A job that signals its own group still needs its files.
        null = os.open(os.devnull, os.O_RDWR)
        for stream, descriptor in enumerate((null, null, parent)):
            os.dup2(descriptor, stream)
        os.close(parent)

        def ready() -> None:
            os.write(2, b"%s%d" % (_READY, os.getpid()))
            os.dup2(null, 2)

        from gridcondor.chirp.file_system import serve

        serve(chirp(), point, iwd, ready)
    except RuntimeError:  # libfuse has said why.
        pass
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def _check() -> int:
    with tempfile.TemporaryDirectory() as point:
        if (child := os.fork()) == 0:
            try:
                os.kill(_mount(point, "/", lambda: Chirp(os.devnull)), signal.SIGKILL)
            except OSError as error:
                print(error.strerror, flush=True)
                os._exit(1)
            os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _run(report: str, point: str, iwd: str, own_copy: str, *argv: str) -> int:
    step = "folder"
    try:
        with open("/proc/self/environ", "rb") as file:  # As it was before Python added a locale.
            environment = dict(pair.split(b"=", 1) for pair in file.read().split(b"\0") if b"=" in pair)
        chirp = Chirp()
        chirp.file("access", ".", mode=os.X_OK)
        chirp.close()
        step = "mount"
        os.makedirs(point, exist_ok=True)
        _mount(point, iwd, Chirp)
        os.chdir(point)
        step = "program"
        # Run from the folder, a script finds what lies beside it.
        program = own_copy if own_copy and os.access(own_copy, os.X_OK) else argv[0]
        for number in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        os.execve(program, [program, *argv[1:]], environment)
    except OSError as error:
        with open(report, "w") as text:
            json.dump([step, error.errno or 0, error.strerror], text)
    return 1


if __name__ == "__main__":
    sys.exit(_check() if sys.argv[1:] == ["--check"] else _run(*sys.argv[1:]))
