"""What a universe is. It decides how a job is run and what its end means; the Starter does the work.

So no method here touches a job's files or starts its processes, which only the job's account may do.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from gridcondor.classad import ClassAd

Attributes: TypeAlias = Mapping[str, str | bool | int | float]


class Unusable(Exception):
    """This worker cannot run the universe. The text says why, to those whose jobs need it."""


@dataclass(frozen=True)
class Setup:
    """What the worker's owner has said."""

    name: str
    options: Mapping[str, Any]
    """The table `[startd.universes.NAME]`."""
    knob: Callable[[str], str]
    """A knob of the policy file, or "" if it is not set. Read all of yours in the constructor."""
    make_folder: Callable[[], str] = tempfile.mkdtemp
    """For a probe, which removes it. If the worker is killed first, its next start does."""


@dataclass(frozen=True)
class Launch:
    """A process to start. A universe is given the vanilla one, and returns its own by `replace`."""

    job: ClassAd
    slot: ClassAd
    attempt: str
    """Unique to this run of the job, and the same after a restart of the worker."""
    argv: tuple[str, ...]
    """The program's path, and its arguments. PATH is not searched."""
    environment: Mapping[str, str]
    """If HOME is left out, it is the account's."""
    folder: str
    """The working folder, which is `scratch` if the job's files were transferred."""
    scratch: str
    private: str
    """A folder inside `scratch` for the universe's own files. Nothing in it is an output."""
    ids: tuple[int, int]
    """The uid and gid of the job's account."""
    memory_limit_kib: int | None = None
    """What the job's processes are held to, if anything."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """To be written in `private` first, by name."""


@dataclass(frozen=True)
class End:
    """How the process ended, when nothing in the pool stopped it. The job can forge all of it."""

    job: ClassAd
    exit_code: int | None
    signal: int | None
    reports: Mapping[str, str]
    """Those of `Universe.reports` that exist, cut to 16 KiB."""
    stdout: str
    stderr: str
    """The last 2 KiB of each."""

    @property
    def summary(self) -> str:
        """The status and the last words, for a reason."""
        status = f"exited with {self.exit_code}" if self.signal is None else f"died of signal {self.signal}"
        words = " ".join(line.strip() for line in (self.stderr or self.stdout).strip().splitlines()[-3:])
        return f"{status}: {words[-500:]}" if words else status


@dataclass(frozen=True)
class Result:
    """The program's own result: the exit status of the process, unless a code or a signal is given."""

    exit_code: int | None = None
    signal: int | None = None
    exception: Sequence[str] = ()
    """What it threw, as a class and its ancestors, the most general first."""
    exception_type: str = ""
    """The one of those that says what kind of fault it is."""


@dataclass(frozen=True)
class Broken:
    """The worker failed, not the program. The job goes back to the queue, and the universe is probed."""

    reason: str


@dataclass(frozen=True)
class Hold:
    """The job cannot run as it stands. It is held, unless the universe then fails its probe."""

    reason: str
    code: int = 6  # FailedToCreateProcess
    subcode: int = 0


Verdict: TypeAlias = Result | Broken | Hold


class Command(NamedTuple):
    argv: Sequence[str]
    environment: Mapping[str, str]


class Universe:
    """As it stands, this is the vanilla universe. Its methods are called on the event loop."""

    options: tuple[str, ...] = ()
    """The keys that its table may hold."""
    reports: tuple[str, ...] = ()
    """The files in `Launch.private` that `judge` is to be given."""
    probe_after: float = 5
    """Seconds from the worker's start to the first probe, unless a job or its table asks sooner."""

    def __init__(self, setup: Setup) -> None:
        """Raise ValueError for a setting that cannot be used."""
        self.name = setup.name

    def find(self) -> Attributes | None:
        """What to advertise from the start, or None if the worker lacks the universe.

        It is called as the worker starts, so it may look for files but should run nothing.
        """
        return {}

    async def probe(self) -> Attributes:
        """Check that the universe works, and say more of it. Raise Unusable to have it withdrawn."""
        return {}

    def awaited(self) -> Sequence[str]:
        """How the names that `probe` will add begin. A job that refers to one is not given up on before."""
        return (self.name,)

    def launch(self, launch: Launch) -> Launch:
        """Raise ValueError to have the job held with that reason, or Unusable to send it elsewhere."""
        return launch

    def judge(self, end: End) -> Verdict:
        return Result()

    def cleanup(self, job: ClassAd, attempt: str) -> Sequence[Command]:
        """What to run in the job's account however the job has ended, and perhaps twice.

        Only for what outlives the job's processes, all of which have been killed.
        """
        return ()
