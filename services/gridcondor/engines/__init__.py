"""An engine owns a queue and its job ids. The Scheduler stages transactions above one. Private."""

from dataclasses import dataclass, field

from gridcondor.classad import ClassAd
from gridcondor.spool import Manifest


@dataclass
class StagedCluster:
    """Jobs that have been checked, and are ready for a queue."""

    id: int
    common: ClassAd | None = None  # The parent of every job's ad.
    spooled: bool = False
    held: bool = False  # Unless a job's own ad says otherwise.
    jobs: list[ClassAd] = field(default_factory=list)
    inputs: Manifest = field(default_factory=Manifest)
