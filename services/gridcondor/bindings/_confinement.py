"""Moving a job's files with no reach beyond one folder.

The library reads and writes whatever paths a job's ad names, and the job's owner has a say in the ad.
Unconfined, a job could take the pool's token as an input, or put an output among the container's files.
So the transfer runs in a child that Linux's Landlock keeps to the folder. Having no token, it relies on
the session that its parent has just opened.
"""

import ctypes
import os
import signal
import struct
from collections.abc import Callable

from gridcondor.bindings._library import Unreachable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_READ_FILE, _READ_FOLDER, _EVERYTHING = 1 << 2, 1 << 3, (1 << 13) - 1
_CODE = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/share/zoneinfo")
_PUBLIC_FILES = ("hosts", "resolv.conf", "nsswitch.conf", "passwd", "group", "localtime")


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def can_confine() -> bool:
    return bool(_libc().syscall(_CREATE_RULESET, None, 0, 1) > 0)


def die_with(parent: int) -> None:
    _libc().prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def _confine_to(folder: str) -> None:
    libc = _libc()
    ruleset = _checked(libc.syscall(_CREATE_RULESET, struct.pack("Q", _EVERYTHING), ctypes.c_size_t(8), 0))
    allowed = {
        folder: _EVERYTHING,
        **dict.fromkeys(_CODE, _READ_FILE | _READ_FOLDER),
        **{f"/etc/{name}": _READ_FILE for name in _PUBLIC_FILES},
    }
    for path, access in allowed.items():
        if os.path.exists(path):
            rule = struct.pack("=Qi", access, os.open(path, os.O_PATH))
            _checked(libc.syscall(_ADD_RULE, ruleset, 1, rule, 0))
    _checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))


def within(folder: str | None, work: Callable[[], object]) -> None:
    """With no folder, nothing confines the work."""
    if folder is None:
        work()
        return
    parent, (told, telling) = os.getpid(), os.pipe()
    if (child := os.fork()) == 0:
        try:
            die_with(parent)
            _confine_to(folder)
            work()
            os._exit(0)
        except Exception as error:
            os.write(telling, str(error).encode(errors="replace")[:4000])
        finally:
            os._exit(1)
    os.close(telling)
    with open(told, errors="replace") as pipe:
        cause = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise Unreachable(cause or f"the transfer ended with status {status}")
