"""What a job asks of a batch system, in no system's words. No I/O."""

import shlex
from typing import NamedTuple

from gridcondor.classad import ClassAd, unparse
from gridcondor.common.grid import Ranks
from gridcondor.common.resources import chose_memory
from gridcondor.jobmanagers._errors import Refused
from gridcondor.jobmanagers._staging import MPI, job_type


class Needs(NamedTuple):
    """What is 0 or empty is left to the system's defaults, or to a native script's directives."""

    queue: str
    project: str
    seconds: int
    cpus: int  # For each of an MPI job's slots, as are memory and GPUs.
    memory_mib: int
    gpus: int
    mpi: Ranks | None
    extra: list[str]

    @classmethod
    def of(cls, job: ClassAd) -> "Needs":
        try:
            extra = shlex.split(job.get_str("BatchExtraSubmitArgs"))
        except ValueError as error:
            raise Refused(f"BatchExtraSubmitArgs cannot be split into words: {error}") from None
        if "BatchRuntime" in job and job.get_int("BatchRuntime", -1) < 0:
            raise Refused(f"BatchRuntime must be a number of seconds, not {unparse(job['BatchRuntime'])}")
        return cls(
            job.get_str("BatchQueue"),
            job.get_str("BatchProject"),
            job.get_int("BatchRuntime"),
            cpus if (cpus := job.get_int("RequestCpus")) > 1 else 0,
            max(job.get_int("RequestMemory"), 0) if chose_memory(job) else 0,
            max(job.get_int("RequestGPUs"), 0),
            Ranks.of(job) if job_type(job) == MPI else None,
            extra,
        )

    @property
    def minutes(self) -> int:
        return -(-self.seconds // 60)


def given(*options: tuple[str, object]) -> list[str]:
    """Those that have a value. A name that ends in = is joined to it."""
    return [
        word
        for name, value in options
        if value
        for word in ([f"{name}{value}"] if name.endswith("=") else [name, str(value)])
    ]
