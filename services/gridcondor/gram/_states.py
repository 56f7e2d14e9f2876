"""The life of one job description. No I/O.

    Unsubmitted -> StageIn -> Pending <-> Active <-> Suspended -> StageOut -> CleanUp -> Done or Failed

Each state has its work, which may be repeated, and which is begun only once the state is on disk. A hold
stands between a state and its work. The three states in the middle follow the queue, and the others follow
`advance`. A part with a fault is never held, and ends by way of CleanUp: with StageOut first if its jobs
have run and nobody cancelled it, since their outputs may say what went wrong.
"""

from collections import Counter
from dataclasses import dataclass, field

from gridcondor.common.following import News
from gridcondor.messages.common import JobStatus
from gridcondor.messages.gram import UNRELEASED, GramState

QUEUED = (GramState.PENDING, GramState.ACTIVE, GramState.SUSPENDED)
STREAMS = ("stdout", "stderr")

_MAX_FAULT_CHARACTERS = 4000


@dataclass(eq=False)
class Delivery:
    stream: str
    url: str
    start: int
    offset: int
    asked: bool = False  # By the description, so that its failure is the job's.
    done: bool = False
    fault: str | None = None


@dataclass(eq=False)
class Part:
    number: int
    manager: str
    grid_resource: str | None = None
    name: str | None = None
    credential: str | None = None
    service: bool = False
    allowed_restarts: int | None = None
    holds: list[str] = field(default_factory=list)  # States that it waits in.
    state: GramState = GramState.UNSUBMITTED
    cluster: int = 0
    count: int = 0
    streams: dict[str, str] = field(default_factory=dict)  # Paths.
    first_pieces: dict[str, str] = field(default_factory=dict)  # What the first copy writes of each.
    deliveries: list[Delivery] = field(default_factory=list)
    started: bool = False
    jobs_ended: bool = False
    streams_closed: bool = False
    restarts: int = 0
    exit_code: int | None = None
    detail: str | None = None
    fault: str | None = None
    cancelled: bool = False
    keeps_files: bool = False  # Its outputs are nowhere else.
    version: int = 0

    @property
    def holding(self) -> bool:
        return self.state.value in self.holds and not self.fault

    @property
    def is_silent(self) -> bool:
        """Nothing more will be written to its streams."""
        return self.streams_closed or self.state.has_ended

    def fail(self, reason: str) -> None:
        """The first fault is the cause of the rest."""
        self.fault = self.fault or reason[:_MAX_FAULT_CHARACTERS]

    def cancel(self, reason: str) -> None:
        if not self.state.has_ended:
            self.cancelled = True
            self.fail(reason)

    def advance(self) -> None:
        """The work of its state is over."""
        if self.state is GramState.UNSUBMITTED:
            self.state = GramState.STAGE_IN
        elif self.state is GramState.STAGE_IN and not self.fault:
            self.state = GramState.PENDING
        elif self.state in QUEUED and self.started and self.jobs_ended and not self.cancelled:
            self.state = GramState.STAGE_OUT
        elif self.state is not GramState.CLEAN_UP:
            self.state = GramState.CLEAN_UP
        else:
            self.state = GramState.FAILED if self.fault else GramState.DONE
        self.detail = UNRELEASED if self.state is GramState.PENDING else None


class Jobs:
    """What the queue has said of a part's jobs. It is asked again after a restart."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._kinds: dict[int, JobStatus | GramState] = {}
        self._counts = Counter[JobStatus | GramState]()

    def hear(self, news: News) -> None:
        part, job = self._part, f"job {self._part.cluster}.{news.proc}"
        if before := self._kinds.get(news.proc):
            self._counts[before] -= 1
        kind = self._kinds[news.proc] = GramState.SUSPENDED if news.suspended else news.status
        self._counts[kind] += 1
        part.started |= news.status in (JobStatus.RUNNING, JobStatus.COMPLETED)
        part.jobs_ended = self._counts[JobStatus.COMPLETED] + self._counts[JobStatus.REMOVED] == part.count
        if news.status is JobStatus.COMPLETED:
            part.exit_code = part.exit_code or (128 - news.returned if news.returned < 0 else news.returned)
        elif news.status is JobStatus.REMOVED:
            part.fail(f"{job} was removed: {news.reason}")
        if not self._counts[JobStatus.HELD]:
            part.detail = None
        elif news.status is JobStatus.HELD and part.state in QUEUED and part.detail != UNRELEASED:
            part.detail = f"{job} is held: {news.reason}"
        self.mirror()

    def mirror(self) -> None:
        part, counts = self._part, self._counts
        if part.state not in QUEUED:
            return
        if counts[JobStatus.IDLE] or part.started:  # Releasing a job in the queue lifts this hold too.
            part.holds = [state for state in part.holds if state != GramState.PENDING.value]
        if counts[GramState.SUSPENDED] and not counts[JobStatus.RUNNING]:
            part.state = GramState.SUSPENDED
        elif counts[JobStatus.RUNNING] or counts[JobStatus.COMPLETED]:
            part.state = GramState.ACTIVE
        elif not part.jobs_ended:
            part.state = GramState.PENDING


def furthest_behind(counts: Counter[tuple[GramState, bool]]) -> tuple[GramState, bool]:
    """A request's state and whether it is holding, from how many of its parts have each such pair."""
    for state in GramState:
        if not state.has_ended and (counts[state, False] or counts[state, True]):
            return state, not counts[state, False]
    return GramState.FAILED if counts[GramState.FAILED, False] else GramState.DONE, False
