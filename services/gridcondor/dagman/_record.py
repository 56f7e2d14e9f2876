"""What is kept of a DAG from its start until its DAGMan is destroyed, and how that is told."""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING

from gridcondor.dagman._facts import Status
from gridcondor.dagman._tables import STATE_NAMES, DagTables, Progress, node_status
from gridcondor.dagman._terms import Terms
from gridcondor.languages.node_states import NodeState
from gridcondor.messages.common import CONDOR
from gridcondor.messages.workflows import DagState, DagStatus, NodeCounts, NodeStatus
from gridcontainer.hosting import Pulse, Service, topic_of
from gridcontainer.soap import AnyElement, element_name

if TYPE_CHECKING:
    from gridcondor.dagman._board import Board
    from gridcondor.dagman._workflow import Workflow

MAX_WARNINGS = 100
_NODE, _DAG = CONDOR["Node"], CONDOR["Dag"]
_PER_SLICE = 500

TOPICS = {
    **{topic_of(_NODE, *name): element_name(NodeStatus) for name in ((), *zip(STATE_NAMES.values()))},
    **{topic_of(_DAG, *name): element_name(DagStatus) for name in ((), *((one.value,) for one in DagState))},
}


def counts_of(board: "Board") -> NodeCounts:
    return NodeCounts(board.total, *(board.counts[state] for state in NodeState))


class Record:
    def __init__(self, service: Service, tables: DagTables, terms: Terms, progress: Progress) -> None:
        self.id = service.path.partition("/")[2]
        self.service, self.tables, self.terms, self.progress = service, tables, terms, progress
        self.workflow: Workflow | None = None  # While it is loaded.
        self.held = terms.hold
        self.version = tables.last_version(self.id)
        self.changed = Pulse()
        self._stored = progress.text()
        self._told: DagState | None = self.state if progress.job_id else None

    @property
    def cluster(self) -> int:
        """Of its own job, or 0 until that is queued."""
        return int((self.progress.job_id or "0").partition(".")[0])

    @property
    def has_ended(self) -> bool:
        return self.progress.last_counts is not None

    @property
    def state(self) -> DagState:
        course = self.progress.course
        if not self.has_ended:
            return DagState.HELD if self.held else DagState.RUNNING
        if course.status is Status.REMOVED:
            return DagState.REMOVED
        if not course.exit_code:
            return DagState.SUCCEEDED
        return DagState.ABORTED if course.status is Status.ABORTED else DagState.FAILED

    def status(self) -> DagStatus:
        progress, workflow = self.progress, self.workflow
        return DagStatus(
            self.state,
            counts_of(workflow.board) if workflow else progress.last_counts or NodeCounts(),
            len(workflow.scripts) if workflow else 0,
            progress.job_id,
            self.terms.file,
            progress.course.exit_code if self.has_ended else None,
            progress.course.reason or None,
            self.terms.resumed_from,
            progress.rescue_file,
            tuple(progress.warnings),
            progress.sequence,
        )

    def warn(self, text: str) -> bool:
        """False if it has been said, or too much has."""
        warnings = self.progress.warnings
        if is_new := len(warnings) < MAX_WARNINGS and text not in warnings:
            warnings.append(text)
        return is_new

    def store_some(self) -> list[NodeStatus]:
        """Store and publish what has changed, or a slice of it. What follows from a part is found again."""
        assert self.workflow
        board, nodes = self.workflow.board, self.workflow.dag.nodes
        numbers = list(itertools.islice(board.changed, _PER_SLICE))
        for number in numbers:
            del board.changed[number]
        if numbers:
            versions = enumerate(numbers, self.version + 1)
            self.tables.set_nodes(
                self.id, ((one, nodes[number], board.runs[number]) for one, number in versions)
            )
            self.version += len(numbers)
        moves = [board.moves.popleft() for _ in range(min(len(board.moves), _PER_SLICE))]
        told = [node_status(node.name, run) for node, run in moves]
        for status in told:
            self.service.publish(topic_of(_NODE, status.state), AnyElement.of(status))
        if not self.store_progress() and numbers:
            self._announce()
        return told

    def store_progress(self) -> bool:
        """False if there was nothing new."""
        if (text := self.progress.text()) == self._stored and self.state is self._told:
            return False
        self.tables.set_progress(self.id, text)
        self._stored = text
        self._announce()
        return True

    def close(self) -> None:
        assert self.workflow
        self.progress.last_counts, self.workflow = counts_of(self.workflow.board), None
        self.terms = replace(self.terms, environment={})
        self.tables.close(self.id, self.terms, self.progress)
        self._announce()

    def _announce(self) -> None:
        if self.state is not self._told:
            self._told = self.state
            self.service.publish(topic_of(_DAG, self.state.value), AnyElement.of(self.status()))
        self.service.changed(CONDOR["dagStatus"], CONDOR["node"])
        self.changed.fire()
