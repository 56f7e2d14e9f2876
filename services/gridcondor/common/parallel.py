"""What a parallel job is. No I/O.

All the parallel jobs of a cluster make one gang. Each asks for `MaxHosts` slots, and the nodes that run on
them are numbered from 0 across the whole cluster.
"""

from collections.abc import Iterable, Iterator, Mapping

from gridcondor.classad import ClassAd, Expr, parse_value, unparse
from gridcondor.languages.submit import job_environment

MAX_NODES = 1024  # In a gang.
NODE_MARK = "#pArAlLeLnOdE#"  # What a submit file's $(Node) leaves in the ad.
PARALLEL_KEYS = ("jobuniverse", "wantparallelscheduling")  # All that `is_parallel` reads.
_PARALLEL_UNIVERSE = 11


def is_parallel(job: ClassAd) -> bool:
    return job.get("JobUniverse") == _PARALLEL_UNIVERSE or job.get("WantParallelScheduling") is True


def node_count(job: ClassAd) -> int:
    return min(max(job.get_int("MaxHosts"), 1), MAX_NODES)


def waits_for_all(job: ClassAd) -> bool:
    return job.get_str("ParallelShutdownPolicy").upper() == "WAIT_FOR_ALL"


def for_node(job: ClassAd, number: int) -> ClassAd:
    """The job's ad as one node has it."""
    node = ClassAd({"Node": number}, parent=job)
    for name, value in job.items():
        if isinstance(value, str) and NODE_MARK in value:
            node[name] = value.replace(NODE_MARK, str(number))
        elif isinstance(value, Expr) and NODE_MARK in (text := unparse(value)):
            node[name] = parse_value(text.replace(NODE_MARK, str(number)))
    return node


def as_they_run(cluster: Iterable[ClassAd]) -> Iterator[ClassAd]:
    """A cluster's jobs, with each parallel one replaced by its nodes."""
    first = 0
    for job in cluster:
        if is_parallel(job):
            yield from (for_node(job, first + number) for number in range(node_count(job)))
            first += node_count(job)
        else:
            yield job


def environment_with(job: ClassAd, variables: Mapping[str, object]) -> str:
    """A value for its `Environment`, in which these come last and so win."""
    text = job.get_str("Environment")
    added = variables if text else {**job_environment(job), **variables}
    entries = (f"{name}={value}".replace("'", "''") for name, value in added.items())
    return " ".join([text, *(f"'{entry}'" for entry in entries)]).lstrip()
