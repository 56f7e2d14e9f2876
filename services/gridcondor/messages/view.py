"""What people ask when they look at a pool."""

from gridcondor.messages.common import CONDOR, Chunk
from gridcondor.messages.execution import Stream
from gridcontainer.soap import Instant, Request, message


@message(CONDOR)
class LoadPoint:
    time: Instant
    idle: float
    running: float
    held: float
    cpus: float
    claimed_cpus: float
    completed: int


@message(CONDOR)
class LoadHistory:
    now: LoadPoint
    points: tuple[LoadPoint, ...]
    step: int
    version: int


@message(CONDOR)
class QueryLoad(Request[LoadHistory]):
    span: int = 3600
    after: int | None = None
    wait: float | None = None


@message(CONDOR)
class Explained:
    reasons: tuple[str, ...]


@message(CONDOR)
class ExplainJob(Request[Explained]):
    job_id: str
    scheduler: str = "Scheduler"


@message(CONDOR)
class ReadOutput(Request[Chunk]):
    job_id: str
    scheduler: str = "Scheduler"
    stream: Stream = Stream.STDOUT
    offset: int | None = None
    wait: float | None = None
