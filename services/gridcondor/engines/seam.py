"""What the Scheduler asks of an engine."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.job_ids import JobId
from gridcondor.engines.events import JobEventLog
from gridcondor.engines.files import JobFiles
from gridcondor.engines.tables import AdTables
from gridcondor.messages.common import AdPage, JobStatus
from gridcondor.messages.scheduler import Acted, GetEvents, JobEvents, QueryHistory, QueryJobs
from gridcondor.spool import Manifest
from gridcontainer.hosting import Restoration
from gridcontainer.security import Caller


@dataclass
class StagedCluster:
    """Jobs that have been checked, and are ready for a queue."""

    id: int
    common: ClassAd | None = None  # The parent of every job's ad.
    spooled: bool = False
    held: bool = False  # Unless a job's own ad says otherwise.
    jobs: list[ClassAd] = field(default_factory=list)
    inputs: Manifest = field(default_factory=Manifest)


class Promise(NamedTuple):
    """What the Scheduler will record once a transaction's jobs are queued. Engines may store it as JSON."""

    transaction_id: str
    owner: str
    submission_id: str | None
    named: bool  # Whether the client knows the transaction's id.
    subscription: str | None  # Its terms.
    subscription_expires: float | None


class Verb(Enum):
    HOLD = "held"
    RELEASE = "released"
    REMOVE = "removed"
    VACATE = "vacated"
    EDIT = "edited"


class Order(NamedTuple):
    verb: Verb
    job_ids: Sequence[str]
    constraint: Expr | None
    reason: str = ""
    changes: ClassAd | None = None
    check: Callable[[ClassAd], None] | None = None  # Given each job first, and may refuse the whole order.


class Listener(Protocol):
    def queued(self, promise: Promise, sizes: Mapping[int, int]) -> None:
        """Told the clusters' final ids, in the commit that queues the jobs, and before their first events."""

    def cluster_left(self, cluster: int) -> None: ...


class Engine(Protocol):
    events: JobEventLog

    @property
    def files(self) -> JobFiles: ...

    @property
    def tables(self) -> AdTables: ...

    @property
    def counts(self) -> Counter[JobStatus]: ...

    @property
    def size(self) -> int:
        """All the jobs that it has accepted and not finished."""

    def jobs_of(self, user: str) -> int:
        """Of those."""

    def load(self, listener: Listener) -> None: ...

    def restored(self, restoration: Restoration) -> None:
        """Give no id that may have been given since the backup, and run nothing twice that must not be."""

    async def run(self) -> None: ...

    async def drain(self) -> None: ...

    async def admit(self, owner: str) -> None:
        """Raises NotAuthorized if this user's jobs could not run."""

    def reserve_cluster(self) -> int:
        """An id that names the cluster for good, though the queue may give it another."""

    async def enqueue(self, clusters: Sequence[StagedCluster], promise: Promise) -> list[str]:
        """Queue all these jobs or none, and return any warnings. After Unavailable, `settle` tells which."""

    async def settle(self, owner: str) -> None:
        """Find out what became of this user's commits that were cut short."""

    def has_cluster(self, cluster: int) -> bool: ...

    def ads(self, caller: Caller) -> list[ClassAd]:
        """Of all queued jobs, as the caller may see them."""

    def ad(self, job_id: JobId) -> ClassAd:
        """Of a job that `find` has given."""

    async def find(self, job_id: JobId, owner: Caller | None = None) -> JobId:
        """The queue's own id for a job, which must be this caller's if one is given."""

    async def query(self, request: QueryJobs, caller: Caller) -> AdPage: ...

    async def history(self, request: QueryHistory, caller: Caller) -> AdPage: ...

    async def read_events(self, request: GetEvents, caller: Caller) -> JobEvents: ...

    async def outcome(self, job_id: JobId, wait: float) -> ClassAd:
        """The job's ad once it has finished or is held, or else when the wait is over."""

    async def outputs_arrived(self, job_id: JobId) -> None:
        """Wait for those of a job that has just completed."""

    async def report_hosted(self, job_id: JobId, attributes: ClassAd, exit_code: int | None) -> None:
        """The job's service is at work on it, or with an exit code is done. A held job stays as it is."""

    async def act(self, order: Order, caller: Caller) -> Acted:
        """A refusal is told for each id given that reaches no job."""
