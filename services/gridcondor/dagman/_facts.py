"""How far a DAG and its nodes have come, and what a workflow can ask to have done."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, NamedTuple

from gridcondor.languages.node_states import NodeReport, NodeState

if TYPE_CHECKING:
    from gridcondor.languages.dag import Node, Script

# What a node returns when it has no exit code, as in HTCondor.
SUBMIT_FAILED, JOB_SKIPPED = -1001, -1004


class Status(IntEnum):
    """$DAG_STATUS."""

    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4


class Phase(Enum):
    """The values are stored."""

    RUNNING = "running"
    STOPPING = "stopping"  # Until the jobs of an aborted or removed DAG have gone.
    FINAL = "final"
    CLOSING = "closing"  # Until the SERVICE nodes have gone.
    OVER = "over"


@dataclass(slots=True)
class Course:
    """Of the whole DAG. All of it is stored."""

    phase: Phase = Phase.RUNNING
    status: Status = Status.OK
    exit_code: int = 0
    reason: str = ""


@dataclass(slots=True)
class Jobs:
    """Of a node's cluster. Not stored: after a restart the Scheduler is asked."""

    count: int
    idle: set[int]
    ended: dict[int, int] = field(default_factory=dict)  # What each has returned.
    failed: bool = False


@dataclass(slots=True)
class NodeRun:
    state: NodeState = NodeState.NOT_READY
    retry: int = 0
    cluster: int | None = None  # Of this try.
    count: int = 0  # Of its jobs.
    returned: int | None = None
    pre_returned: int = -1
    codes: tuple[int, ...] = ()  # Of its jobs, while a POST script may ask for them.
    detail: str = ""
    scripts_ended: int = 0  # Names the next one, so that it is found again after a restart.
    hold_scripts: int = 0
    held: tuple[int, ...] = ()
    jobs: Jobs | None = None

    def report(self) -> NodeReport:
        jobs = self.jobs
        queued, idle = (jobs.count - len(jobs.ended), len(jobs.idle)) if jobs else (0, 0)
        return NodeReport(self.state, self.retry, self.detail, queued, idle, len(self.held))


class Submit(NamedTuple):
    """Harmless to repeat for the same try."""

    node: "Node"
    retry: int


class RunScript(NamedTuple):
    """Harmless to repeat for the same serial."""

    node: "Node"
    script: "Script"
    serial: int


class RemoveJobs(NamedTuple):
    clusters: tuple[int, ...]
    reason: str


class StopScripts(NamedTuple):
    pass


class WriteRescue(NamedTuple):
    pass


Action = Submit | RunScript | RemoveJobs | StopScripts | WriteRescue
