"""What users ask of the GlideinFactory."""

from gridcondor.messages.common import CONDOR
from gridcontainer.soap import Request, message

AD_TYPE = "Glideins"  # A group's ad in the Collector. Also the attribute of its jobs that names the group.


@message(CONDOR)
class StartGlideins:
    grid_resource: str
    count: int = 1
    automatic: bool = False
    cpus: int = 1
    memory: int | None = None
    idle: int = 600
    lifetime: int = 12 * 3600
    scheduler: str | None = None
    collector: str | None = None
    for_everyone: bool = False
    shared_disk: bool = False
    python: str | None = None
    commands: tuple[str, ...] = ()


@message(CONDOR)
class GlideinsStopped:
    names: tuple[str, ...] = ()
    audited = ("names",)


@message(CONDOR)
class StopGlideins(Request[GlideinsStopped]):
    name: str | None = None  # None: all of the caller's groups.
