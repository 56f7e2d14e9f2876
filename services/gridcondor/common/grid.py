"""Which jobs go to a job manager and not to a slot, and the settings for that."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcondor.classad import ClassAd
from gridcontainer.settings import BadSetting

ROUTED_TO = "RoutedTo"  # The GridResource of a job of another universe, by `grid.resource`.
PROXY_ATTRIBUTE = "x509userproxy"  # A file of the owner's.
DOWN_SINCE = "GridResourceUnavailableTime"
BATCH_COMMANDS = {
    "BatchQueue": "batch_queue",
    "BatchProject": "batch_project",
    "BatchRuntime": "batch_runtime",
    "BatchExtraSubmitArgs": "batch_extra_submit_args",
}

HOPS = "SubmitterHops"

_GRID_UNIVERSE = 9
_MOST_HOPS = 8


def is_grid(job: ClassAd) -> bool:
    return job.get("JobUniverse") == _GRID_UNIVERSE or ROUTED_TO in job


def grid_resource_of(job: ClassAd) -> str:
    name = "GridResource" if job.get("JobUniverse") == _GRID_UNIVERSE else ROUTED_TO
    return " ".join(job.get_str(name).split())


def manager_words(resource: str) -> tuple[str, ...]:
    """The job manager's name, and what is said to it."""
    words = resource.split()
    if len(words) > 1 and words[0].lower() == "batch":
        del words[0]
    return ("".join(words[:1]).lower(), *words[1:])


def next_hop(job: ClassAd) -> int:
    """The HOPS of its copy in another queue. Raises ValueError."""
    if (hops := max(job.get_int(HOPS), 0)) >= _MOST_HOPS:
        raise ValueError(f"it has been through {_MOST_HOPS} queues; do they send their jobs to each other?")
    return hops + 1


class Ranks(NamedTuple):
    """How an MPI job is laid out. It has `MaxHosts` slots, each with the job's requests."""

    total: int
    slots: int
    on_a_slot: int
    cpus_each: int
    apart: bool  # Its slots are on different nodes. A lower `MinHosts` lets those of one rank share.

    @classmethod
    def of(cls, job: ClassAd) -> "Ranks":
        slots, cpus = (max(job.get_int(name), 1) for name in ("MaxHosts", "RequestCpus"))
        total = max(job.get_int("MpiRanks", slots * cpus), 1)
        most = -(-total // slots)
        return cls(
            total, slots, most, max(cpus // most, 1), most > 1 or job.get_int("MinHosts", slots) >= slots
        )


@dataclass(frozen=True)
class GridSettings:
    resource: str | None = None  # Where the jobs go that would otherwise want a slot.
    folder: str | None = None  # None: in the container's home or, with many users, in each one's.
    max_jobs: int = 1000  # That one user has at one resource. The rest wait in the queue.
    poll_interval: float = 30
    managers: dict[str, bool | dict[str, str | int | float | bool | list[str] | dict[str, str]]] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        if self.folder is not None and not (os.path.isabs(self.folder) and os.path.isdir(self.folder)):
            raise BadSetting("folder", "must be the absolute path of a folder that exists")
        if self.resource is not None and not self.resource.split():
            raise BadSetting("resource", "must be a grid resource, such as `batch slurm`")
        if not 1 <= self.max_jobs <= 100_000:
            raise BadSetting("max_jobs", "must be from 1 to 100,000")
        if not 0.1 <= self.poll_interval <= 3600:
            raise BadSetting("poll_interval", "must be from 0.1 to 3600 seconds")
