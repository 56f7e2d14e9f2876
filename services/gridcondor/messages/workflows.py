"""What users ask of a DAGMan."""

from enum import Enum
from typing import Annotated

from gridcondor.messages.common import CONDOR, FileInfo
from gridcondor.messages.file_names import FileName
from gridcontainer.soap import Request, message

# In a DAG's own job.
DAG_FILE = "DAGFile"
DAG_LOG = "DAGLogFile"
SUBMIT_FOLDER = "DAGSubmitFolder"  # Where it was sent from, if it runs in a sandbox.
# In a node's job: the cluster of the DAG that is nobody's sub-DAG.
ROOT_JOB = "RootDAGManJobId"


class DagState(Enum):
    EMPTY = "Empty"
    RUNNING = "Running"
    HELD = "Held"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ABORTED = "Aborted"
    REMOVED = "Removed"

    @property
    def has_ended(self) -> bool:
        return self not in (DagState.EMPTY, DagState.RUNNING, DagState.HELD)


@message(CONDOR)
class NodeCounts:
    total: int = 0
    not_ready: int = 0
    ready: int = 0
    pre: int = 0
    submitted: int = 0
    post: int = 0
    done: int = 0
    failed: int = 0
    futile: int = 0


@message(CONDOR, "DagEvent")
class DagStatus:
    state: DagState
    counts: NodeCounts
    active_scripts: int = 0
    job_id: str | None = None
    dag_file: FileName | None = None
    exit_code: int | None = None
    reason: FileName | None = None
    resumed_from: FileName | None = None
    rescue_file: FileName | None = None
    warnings: tuple[FileName, ...] = ()
    sequence: int = 0  # The events of its job come after this one.
    audited = ("job_id",)


@message(CONDOR, "NodeEvent")
class NodeStatus:
    name: str
    state: str
    retry: int
    cluster_id: int | None = None
    returned: int | None = None
    detail: FileName | None = None


@message(CONDOR)
class StartDag(Request[DagStatus]):
    dag_file: FileName
    folder: FileName | None = None
    files: tuple[FileInfo, ...] = ()
    environments: tuple[FileName, ...] = ()  # These four are NAME=VALUE.
    variables: tuple[FileName, ...] = ()
    overrides: tuple[FileName, ...] = ()
    knobs: tuple[FileName, ...] = ()
    fit: bool = False
    force: bool = False
    hold: bool = False
    submission_id: str | None = None


@message(CONDOR)
class NodePage:
    status: DagStatus
    nodes: tuple[NodeStatus, ...]
    version: int


@message(CONDOR)
class DagLink:
    parents: tuple[str, ...]
    children: Annotated[tuple[str, ...], CONDOR["child"]]


@message(CONDOR)
class DagLinks:
    links: tuple[DagLink, ...]


@message(CONDOR)
class QueryLinks(Request[DagLinks]):
    pass


@message(CONDOR)
class QueryNodes(Request[NodePage]):
    after: int = 0
    wait: float | None = None
    limit: int | None = None
