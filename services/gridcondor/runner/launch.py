"""Start one job's main process, or say why it cannot be started."""

import contextlib
import errno
import os
import signal
import stat
import subprocess
from collections.abc import Iterator

from . import processes
from .wire import Message

_OUT_OF_RESOURCES = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE}
_OUTPUT_FLAGS = os.O_WRONLY | os.O_CREAT


class LaunchError(Exception):
    def __init__(self, what: str, path: str, number: int | None, message: str = "") -> None:
        number = number or errno.EIO
        super().__init__(message or os.strerror(number))
        if number in _OUT_OF_RESOURCES:
            what = "runner"
        self.failure: Message = {"what": what, "path": path, "errno": number, "message": str(self)}


def launch(request: Message, tag: int, null: int) -> int:
    """Return the pid. `null` is a descriptor of /dev/null."""
    if request.get("account"):
        raise LaunchError("runner", "", errno.EPERM, "this runner has only its own account")
    with _streams(request, null) as streams, _executing(request) as executable:
        with processes.TaggingChildren(tag):
            process = subprocess.Popen(
                request["argv"] or [executable],
                executable=executable,
                env=_environment(request, tag),
                cwd=request["directory"],
                stdin=streams["stdin"],
                stdout=streams["stdout"],
                stderr=streams["stderr"],
                start_new_session=True,
            )
        process.returncode = 0  # keeps subprocess from reaping it behind our back
        return process.pid


def replace_self(request: Message, tag: int) -> None:
    """As `launch`, for a child that has become the job's account."""
    with _streams(request, os.open(os.devnull, os.O_RDWR)) as streams, _executing(request) as executable:
        for number, descriptor in enumerate(streams.values()):
            os.dup2(descriptor, number)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(request["directory"])
        os.execve(executable, request["argv"] or [executable], _environment(request, tag))


@contextlib.contextmanager
def _streams(request: Message, null: int) -> Iterator[dict[str, int]]:
    directory = request["directory"]
    _check_directory(directory)
    with contextlib.ExitStack() as opened:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), null)
        for name in streams:
            if request[name] is not None:
                path = os.path.join(directory, request[name])
                streams[name] = _open_stream(name, path, request.get("append", False))
                opened.callback(os.close, streams[name])
        # Two descriptors of one file, under whatever names, would overwrite each other's output.
        if streams["stderr"] != null and os.path.sameopenfile(streams["stdout"], streams["stderr"]):
            streams["stderr"] = streams["stdout"]
        yield streams


def _check_directory(directory: str) -> None:
    try:
        # Looking up "." also proves that it is a directory and may be entered.
        os.stat(os.path.join(directory, "."))
    except OSError as error:
        raise LaunchError("directory", directory, error.errno) from error
    except ValueError as error:
        raise LaunchError("directory", directory, errno.EINVAL, str(error)) from error


def _open_stream(name: str, path: str, append: bool) -> int:
    flags = os.O_RDONLY if name == "stdin" else _OUTPUT_FLAGS | (os.O_APPEND if append else os.O_TRUNC)
    try:
        # A blocking open of a FIFO would stall every other job until its other end appears.
        descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except OSError as error:
        message = "it is a socket, or a pipe that nothing is reading" if error.errno == errno.ENXIO else ""
        raise LaunchError(name, path, error.errno, message) from error
    except ValueError as error:
        raise LaunchError(name, path, errno.EINVAL, str(error)) from error
    if stat.S_ISDIR(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise LaunchError(name, path, errno.EISDIR)
    os.set_blocking(descriptor, True)
    return descriptor


def _environment(request: Message, tag: int) -> dict[str, str]:
    return {**request["environment"], processes.MARKER_VARIABLE: processes.marker(tag)}


@contextlib.contextmanager
def _executing(request: Message) -> Iterator[str]:
    executable = os.path.join(request["directory"], request["executable"])
    try:
        yield executable
    except OSError as error:
        raise LaunchError("executable", executable, error.errno, _explain(executable, error.errno)) from error
    except (ValueError, TypeError) as error:
        message = f"its arguments or environment cannot be passed to a process: {error}"
        raise LaunchError("executable", executable, errno.EINVAL, message) from error


def _explain(executable: str, number: int | None) -> str:
    """A better message than the system's, which for a bad script blames a file that is plainly there."""
    if os.path.isdir(executable):
        return "it is a directory"
    if number == errno.E2BIG:
        return "its arguments and environment are larger than the system allows"
    if not os.path.isfile(executable):
        return ""
    if number == errno.EACCES and not os.access(executable, os.X_OK):
        return "it is not marked executable (chmod +x), or its file system is mounted noexec"
    try:
        with open(executable, "rb") as file:
            first_line = file.readline(256)
    except OSError:
        return ""
    if first_line.startswith(b"#!"):
        return _explain_interpreter(os.fsdecode(first_line[2:]), number)
    if number == errno.ENOENT:
        return "the dynamic loader that it was linked for is missing on this machine"
    if number != errno.ENOEXEC:
        return ""
    if first_line.startswith((b"\xef\xbb\xbf#!", b"\xff\xfe#", b"\xfe\xff\0#")):
        return "a byte order mark comes before its #! line; save it as UTF-8 without one"
    if b"\0" in first_line:
        return "it is not a program for this kind of machine"
    return "it is not a binary and has no #! line; start a script with one, such as #!/bin/sh"


def _explain_interpreter(line: str, number: int | None) -> str:
    if number not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENOEXEC):
        return ""
    if not line.split():
        return "its #! line names no interpreter"
    if line.endswith("\r\n"):
        return "its #! line ends in a carriage return; convert its Windows (CRLF) line endings to LF"
    problem = "does not exist" if number in (errno.ENOENT, errno.ENOTDIR) else "cannot be run"
    return f"the interpreter {line.split()[0]} on its #! line {problem}"
