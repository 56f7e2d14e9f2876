"""What a request for managed jobs says, whichever language it was written in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .._errors import InputWarning, Place

# `client:PATH` is a file of the submitter's. It is in their folder if they share a disk with the container.
# If not, an input was uploaded under the name PATH, and an output is kept for them under that name.
CLIENT = "client:"

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


class Transfer(NamedTuple):
    """Each end is an absolute path at the site, a URL, or a file of the client's. `file:` URLs are paths."""

    source: str
    destination: str
    element: str
    place: Place
    executable: bool = False  # The copy must be.
    optional: bool = False  # An output that the job need not have written.


class Deletion(NamedTuple):
    target: str  # As the ends of a Transfer.
    element: str
    place: Place


class Needs(NamedTuple):
    """Of each process, unless the name says otherwise. None leaves it to the job manager."""

    cpus: int | None = None
    memory_mib: int | None = None
    disk_mib: int | None = None
    gpus: int | None = None
    wall_seconds: int | None = None
    cpu_seconds: int | None = None
    hosts: int | None = None
    architecture: str | None = None
    system: str | None = None
    runtime_environments: tuple[tuple[str, str], ...] = ()  # A comparison, such as ">=", and a name.
    requirements: str | None = None  # A ClassAd expression.


@dataclass(frozen=True)
class JobDescription:
    place: Place
    executable: str  # A path at the site once staging is done; for Java, perhaps the name of a class.
    directory: str  # Absolute, as are the streams. The site's `session` and `scratch` are to be made.
    arguments: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    streams_to: Mapping[str, str] = field(
        default_factory=dict
    )  # By "stdout" or "stderr": a URL to send it to.
    count: int = 1
    job_type: str = "multiple"  # Or single, mpi, or the name of a universe, such as java.
    native: str | None = None  # The system, such as condor or slurm, whose own script the executable is.
    manager: str | None = None  # The job manager that was asked for, in lower case.
    contact: str | None = None  # Another factory, if the request names one.
    name: str | None = None
    queue: str | None = None
    project: str | None = None
    needs: Needs = field(default_factory=Needs)
    parameters: tuple[str, ...] = ()  # For the JVM, the interpreter or mpirun.
    codebases: tuple[Transfer, ...] = ()  # Fetched through the cache; the destinations are the class path.
    stage_in: tuple[Transfer, ...] = ()
    stage_out: tuple[Transfer, ...] = ()
    clean_up: tuple[Deletion, ...] = ()
    scratch: str | None = None  # A folder to make before staging in, and to remove at clean-up.
    hold_state: str | None = None  # StageIn, Pending, StageOut or CleanUp: it waits before that state.
    credential: str | None = None  # The handle or URL of a delegated one.
    restarts: int | None = None  # For a managed service: how often it is started again after a failure.
    service: bool = False  # It is meant to run until it is ended.
    condor_submit: Mapping[str, str] = field(
        default_factory=dict
    )  # Submit commands, which win over the rest.
    portable: bool = False  # All that it needs can go with it to a machine that does not share its folder.
    others: Mapping[str, str] = field(default_factory=dict)  # What was not understood, as it was written.

    @property
    def copies(self) -> int:
        """How many jobs it makes, which run independently."""
        return 1 if self.job_type in ("single", "mpi") else self.count

    def parts_of(self, stream: str) -> tuple[str, ...]:
        """Several copies each write a part of their own, to be joined in this order at the end."""
        return (stream,) if self.copies == 1 else tuple(f"{stream}.part{n}" for n in range(self.copies))


@dataclass(frozen=True)
class JobRequest:
    language: str  # RSL, xRSL or GT4.
    jobs: tuple[JobDescription, ...]
    warnings: tuple[InputWarning, ...] = ()


@dataclass(frozen=True)
class Site:
    """Where a request is to run."""

    session: str  # A folder of this request's own, which need not exist yet. Job N of several gets N in it.
    home: str
    user: str
    folder: str | None = None  # The submitter's, if they share a disk with the container.


def scheme_of(end: str) -> str | None:
    """Of an end that is a URL."""
    return found[1].lower() if (found := _URL.match(end)) else None


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
