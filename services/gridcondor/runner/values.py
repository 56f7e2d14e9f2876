"""What a caller gives to the runner and gets back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


class RunnerError(Exception):
    """The runner cannot be started or understood, or this client has been closed."""


@dataclass(frozen=True, slots=True)
class Spawn:
    """One attempt to run a job. Relative paths start from `directory`; PATH is not searched."""

    attempt: str
    executable: str
    argv: tuple[str, ...]  # includes argv[0]
    environment: Mapping[str, str]
    directory: str
    stdin: str | None = None  # None is /dev/null
    stdout: str | None = None
    stderr: str | None = None
    lease_ends: float | None = None  # on `lease_clock`; the job is killed then, unless it is renewed
    note: str = ""  # opaque; journalled, and given back in Runner.recovered
    account: tuple[int, int] | None = None  # uid and gid, for a runner with limits and no other
    memory_limit_kib: int | None = None
    cgroup: str | None = None  # a delegated folder, below which the kernel is to enforce that limit
    append: bool = False  # to stdout and stderr, which are otherwise emptied


@dataclass(frozen=True, slots=True)
class SpawnFailure:
    """Why a job did not start. None of its code has run."""

    what: Literal["executable", "directory", "stdin", "stdout", "stderr", "runner"]
    path: str
    errno: int
    message: str


@dataclass(frozen=True, slots=True)
class Usage:
    """Of all of a job's processes, so far. Sizes are peaks."""

    user_cpu: float = 0.0
    system_cpu: float = 0.0
    max_rss_kib: int = 0
    image_kib: int = 0
    processes: int = 0
    load: float = 0.0
    suspensions: int = 0
    suspended_seconds: float = 0.0  # without the suspension that is going on
    suspended_since: float = 0.0


@dataclass(frozen=True, slots=True)
class Exit:
    """How an attempt ended. A lost one has neither an exit code nor a signal."""

    exit_code: int | None
    signal: int | None
    core_dumped: bool
    lost: bool
    lease_expired: bool
    signalled_by_us: bool  # stop() reached it while it was still running
    started: float
    ended: float
    user_cpu: float
    system_cpu: float
    max_rss_kib: int
    exceeded_kib: int | None = None  # the memory limit that it was killed for
    prompted: bool = False  # prompt() reached it
