"""What a job manager is. It speaks to one kind of system; the queue keeps the job's log, files and policy.

An attempt goes through `submit`, `poll` until it has ended, `collect` and `forget`. `cancel` may cut that
short at any point, and then `forget` follows. The container may be killed between any two lines, and
afterwards repeats the step that it was in. So every method must be harmless to call twice.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from gridcondor.classad import ClassAd
from gridcondor.jobmanagers._resource import Resource, Setup
from gridcondor.messages.common import Chunk, FileInfo, ReadFile, UnknownFile, WrongState
from gridcondor.messages.execution import Outcome, Tail


class State(Enum):
    PENDING = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    ENDED = auto()  # In any way, or lost. `collect` says which.


@dataclass(frozen=True)
class Status:
    state: State
    text: str = ""
    """In the system's own words, for `GridJobStatus`."""
    reason: str = ""
    """Why it is waiting, for `GridJobReason`."""
    host: str = ""
    since: int | None = None
    """When it began to run, if that is known."""
    usage: ClassAd | None = None
    """`RemoteUserCpu`, `ResidentSetSize` and the like, so far."""


class Offer(NamedTuple):
    """A place that a request can name with one word."""

    name: str
    grid_resource: str
    job_types: tuple[str, ...]
    """`single` is a plain program, and `native` a script of the system's own. The rest are `GridJobType`s."""


class GridJob(Protocol):
    """One attempt at a job. A job that is released or run again has a new one."""

    @property
    def attempt(self) -> str:
        """Unique, the same after a restart, and fit for a file's name or a submission id."""

    @property
    def ad(self) -> ClassAd:
        """As it is in the queue now. Do not change it."""

    @property
    def id(self) -> str | None:
        """What `submit` returned, once it has."""

    @property
    def status(self) -> Status | None:
        """The last that `poll` gave."""

    @property
    def proxy(self) -> bytes | None:
        """From `DelegatedCredential` or `x509userproxy`: a proxy, its key and its chain, in PEM."""

    @property
    def stop_signal(self) -> str | None:
        """For `cancel`: the job's `hold_kill_sig` or `remove_kill_sig`, if one applies."""

    @property
    def notes(self) -> Mapping[str, Any]: ...

    async def note(self, **notes: Any) -> None:
        """Add to `notes` what JSON can hold, and return once it is on disk. They last until `forget`."""

    async def inputs(self) -> tuple[FileInfo, ...]:
        """The files to take along, named as in the job's folder. URLs are not among them."""

    async def read_input(self, request: ReadFile) -> Chunk:
        """For an input that has no `data`."""


class JobManager(ABC):
    """One is made for each `Resource` that has jobs. Its methods are called on the event loop.

    The calls for one job never overlap, but for `poll`, `wait`, `refresh` and `tail`. One that is under way
    is cancelled when its job is held or removed, or the container stops.
    """

    options: tuple[str, ...] = ()
    """The keys that its table may hold."""
    stops_with_container = False
    """Whether `down` vacates its jobs. If not, they go on and are found again."""
    concurrency = 4
    """The most calls of `submit`, of `cancel`, and of `collect` and `forget`, under way at once."""
    cancels_together = False
    """Whether it makes one request of many calls of `cancel`, of which 1,000 may then be under way."""

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        """What to advertise. It may look for files but should run nothing. Raise ValueError for an option."""
        return ()

    def __init__(self, resource: Resource) -> None:
        """Raise Refused for words that cannot be used."""
        self.resource = resource

    @abstractmethod
    async def submit(self, job: GridJob) -> str:
        """Returns the system's id for the job. However often it is called, an attempt must run once."""

    async def reattach(self, job: GridJob) -> None:  # noqa: B027
        """After a restart, in place of `submit`, for a job that has an id."""

    @abstractmethod
    async def poll(self, jobs: Sequence[GridJob]) -> Mapping[str, Status]:
        """By `attempt`, for all the submitted jobs in one question. One that is left out has not changed."""

    async def wait(self, jobs: Sequence[GridJob], seconds: float) -> None:
        """Return when it is time to poll. `seconds` grows while nothing changes.

        A system that has events should wait for one instead. This is cancelled when a job is added.
        """
        await asyncio.sleep(seconds)

    @abstractmethod
    async def collect(self, job: GridJob) -> Outcome:
        """How the attempt ended. EXITED is a result, EVICTED has the job run again, and FAILED holds it.

        `update` has `ExitBySignal`, `ExitCode` or `ExitSignal`, and usage. `outputs` are named as in the
        job's folder, with `_condor_stdout` and `_condor_stderr` for the streams, and the queue applies the
        job's remaps. An output has `data`, or else is read by `read_output` and, if the job is `Spooled`,
        has its `sha256`.
        """

    async def read_output(self, job: GridJob, request: ReadFile) -> Chunk:
        raise UnknownFile(f"the job has no output {request.name}")

    @abstractmethod
    async def cancel(self, job: GridJob) -> None:
        """Return once the attempt cannot run any more. If `job.id` is None, a submit may have got through."""

    async def forget(self, job: GridJob) -> None:  # noqa: B027
        """The attempt's end is on the queue's disk, so whatever is left of it may go."""

    async def refresh(self, job: GridJob) -> None:  # noqa: B027
        """`job.proxy` has been renewed, for a job that has an id."""

    async def tail(self, job: GridJob, request: Tail) -> Chunk:
        """A part of a running job's stream. With no offset, its end."""
        raise WrongState(f"the {self.resource.setup.name} job manager cannot read a running job's output")
