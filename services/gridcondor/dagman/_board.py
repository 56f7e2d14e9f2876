"""The state of every node, and what follows from it along the graph. No I/O."""

from collections import Counter, deque
from collections.abc import Iterator

from gridcondor.dagman._facts import NodeRun
from gridcondor.languages.dag import Dag, Kind, Node, NodeState

ACTIVE = (NodeState.READY, NodeState.PRERUN, NodeState.SUBMITTED, NodeState.POSTRUN)


def first_runs(dag: Dag) -> list[NodeRun]:
    done = "it was marked DONE"
    return [NodeRun(NodeState.DONE, detail=done) if node.done else NodeRun() for node in dag.nodes]


class Board:
    def __init__(self, dag: Dag, runs: list[NodeRun]) -> None:
        self.dag, self.runs = dag, runs
        self.changed: dict[int, None] = {}  # Since they were last stored.
        self.moves: deque[tuple[Node, NodeRun]] = deque()  # Since they were last told, each as it then was.
        self.services = [node for node in dag.nodes if node.kind is Kind.SERVICE]
        self.counts = Counter(run.state for run in runs)
        self.counts.subtract(runs[node.number].state for node in self.services)
        self._unmet = [
            sum(runs[one].state is not NodeState.DONE for one in link.parents) for link in dag.links
        ]
        self._waiting = [sum(self._unmet[link] > 0 for link in node.links_in) for node in dag.nodes]
        self._broken: set[int] = set()

    @property
    def total(self) -> int:
        return len(self.runs) - len(self.services)

    @property
    def active(self) -> int:
        return sum(self.counts[state] for state in ACTIVE)

    def in_state(self, *states: NodeState) -> Iterator[tuple[Node, NodeRun]]:
        return (
            (node, run) for node, run in zip(self.dag.nodes, self.runs, strict=True) if run.state in states
        )

    def is_free(self, node: Node) -> bool:
        return self.runs[node.number].state is NodeState.NOT_READY and not self._waiting[node.number]

    def move(self, node: Node, state: NodeState, detail: str = "") -> None:
        run = self.runs[node.number]
        if node.kind is not Kind.SERVICE:
            self.counts[run.state] -= 1
            self.counts[state] += 1
        run.state, run.detail = state, detail
        self.changed[node.number] = None
        # A large DAG's ready nodes are many, and a submitted one is told of once it has its cluster.
        if (state is not NodeState.READY or detail) and (state is not NodeState.SUBMITTED or run.cluster):
            self.moves.append(
                (node, NodeRun(state, run.retry, run.cluster, returned=run.returned, detail=detail))
            )

    def freed_by(self, done: Node) -> Iterator[Node]:
        for link in done.links_out:
            self._unmet[link] -= 1
            for number in () if self._unmet[link] else self.dag.links[link].children:
                self._waiting[number] -= 1
                if self.is_free(child := self.dag.nodes[number]):
                    yield child

    def give_up_after(self, failed: Node) -> None:
        pending = [failed]
        while pending:
            for link in set(pending.pop().links_out) - self._broken:
                self._broken.add(link)
                for number in self.dag.links[link].children:
                    if self.runs[number].state is NodeState.NOT_READY:
                        pending.append(self.dag.nodes[number])
                        self.move(
                            pending[-1], NodeState.FUTILE, f"it comes after {failed.name}, which failed"
                        )
