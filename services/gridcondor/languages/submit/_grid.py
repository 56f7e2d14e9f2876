"""The grid universe: where a job goes, in today's spelling and in Condor 6.7's.

A job that another queue takes may be a grid job there too. Each `Remote_` before an attribute's name is
taken off at one such hop, so every hop has the same commands, under a prefix.
"""

import difflib
import re

from ._draft import Draft, Setting
from ._features import Getter

GRID = 9
REMOTE = "Remote_"
MAX_HOPS = 4
CLOUDS = ("ec2", "gce", "azure")
QUEUES = ("condor", "gridcontainer", "pool")
"""The grid types that put the job into another queue of job ads, where it is matched as usual."""

_BUILT_IN = (*QUEUES, "gt4", "fork", "batch", "slurm", "pbs", "lsf")
_HTCONDOR_ONLY = ("arc", *CLOUDS, "blah", "sge", "nqs", "naregi")
_NEEDS = {
    "batch": "a batch system, as in `batch slurm`",
    "condor": "a schedd and its pool, or a container's address",
    "gridcontainer": "a container's address",
    "gt4": "the address of a container or of its ManagedJobFactory",
}
_TYPE_NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")
# Each part of a GridResource as Condor 6.7 had it: the attribute, and then its commands.
_TYPE = ("JobGridType", "grid_type")
_SCHEDD = ("RemoteSchedd", "remote_schedd")
_POOL = ("RemotePool", "remote_pool")
_FACTORY = ("GlobusResource", "globusscheduler", "globus_scheduler")
_MANAGER = ("jobmanager_type", "jobmanager_type")
OLDER_COMMANDS = {name for part in (_TYPE, _SCHEDD, _POOL, _FACTORY, _MANAGER) for name in part[1:]}


def grid_type(get: Getter) -> str | None:
    """The first word of a grid job's GridResource, in lower case. None for any other job."""
    if get("JobUniverse") != GRID:
        return None
    resource = get("GridResource")
    return "".join(resource.lower().split()[:1]) if isinstance(resource, str) else ""


def is_matched(get: Getter) -> bool:
    """Whether the job will want a slot, here or in the queue that it is sent to."""
    return grid_type(get) in (None, *QUEUES)


def set_grid_resources(job: Draft) -> None:
    for hop in range(MAX_HOPS):
        prefix = REMOTE * hop
        if job.get(prefix + "JobUniverse") != GRID:
            return
        _set_resource(job, prefix)
        if grid_type(lambda name: job.get(prefix + name)) not in QUEUES:  # noqa: B023 (called at once)
            if beyond := job.origin(prefix + REMOTE + "JobUniverse"):
                job.warn(beyond, f"{beyond.label} has no effect: the job goes to no further queue")
            return


def _set_resource(job: Draft, prefix: str) -> None:
    attribute, command = prefix + "GridResource", prefix.lower() + "grid_resource"
    if setting := job.setting(command, attribute.lower()):
        job.set(attribute, setting.text, setting)
    elif not job.has(attribute):
        job.set(attribute, *_from_older_spelling(job, prefix, command))
    if (origin := job.origin(attribute)) and (words := job.string(attribute).split()):
        _check(job, origin, words)


def _from_older_spelling(job: Draft, prefix: str, command: str) -> tuple[str, Setting]:
    def part(attribute: str, *commands: str) -> Setting | None:
        given = job.setting(*(prefix.lower() + name for name in commands))
        if (text := job.string(prefix + attribute)) and (origin := job.origin(prefix + attribute)):
            return Setting(origin.name, text, origin.place)
        return given

    kind, schedd, factory = part(*_TYPE), part(*_SCHEDD), part(*_FACTORY)
    if not (origin := kind or schedd or factory):
        asked = job.origin(prefix + "JobUniverse")
        raise (asked.place if asked else job.place).error(f"this universe needs {command}")
    name = kind.text.lower() if kind else "condor" if schedd else "globus"
    if name == "globus":
        name = "gt4" if factory and "://" in factory.text else "gt2"
    if name in ("condor", "gridcontainer"):
        if not schedd:
            raise origin.error(f"it needs {prefix.lower()}remote_schedd")
        rest = [schedd, part(*_POOL)]
    elif name == "gt4":
        if not factory:
            raise origin.error(f"it needs {prefix.lower()}globusscheduler, the factory's address")
        rest = [factory, part(*_MANAGER)]
    else:
        rest = []
    return " ".join([name, *(word.text for word in rest if word)]), origin


def _check(job: Draft, origin: Setting, words: list[str]) -> None:
    name = words[0].lower()
    if "$$(" in name:
        return
    if name in ("gt2", "gt3", "gt5", "globus"):
        raise origin.error(
            f"{name} is a Globus protocol that is not spoken here; name a container, as in `gt4 URL`"
        )
    if not _TYPE_NAME.fullmatch(name):
        raise origin.error(f"it must start with a job manager's name, such as {', '.join(_BUILT_IN[:6])}")
    if name in _NEEDS and len(words) == 1:
        raise origin.error(f"{name} needs {_NEEDS[name]}")
    if name not in _BUILT_IN:
        nearest = [] if name in _HTCONDOR_ONLY else difflib.get_close_matches(name, _BUILT_IN, 1, 0.7)
        guess = f"; did you mean {nearest[0]}?" if nearest else ""
        message = f"{name} is not a built-in job manager, so the container needs a plug-in for it{guess}"
        job.warn(origin, message, limitation=name in _HTCONDOR_ONLY)
