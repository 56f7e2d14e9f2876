"""DAGs on disk. Their files are kept as they were read, so that a later edit cannot change a running DAG."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from gridcondor.dagman._facts import Course, NodeRun, Phase, Status
from gridcondor.dagman._terms import Terms
from gridcondor.languages.node_states import NodeState
from gridcondor.messages.workflows import DagLink, NodeCounts, NodeStatus
from gridcontainer.hosting import Store

if TYPE_CHECKING:
    from gridcondor.languages.dag import Dag, Node

_SCHEMA = [
    """
    CREATE TABLE dags (id TEXT PRIMARY KEY, terms TEXT NOT NULL, progress TEXT NOT NULL);
    CREATE TABLE dag_files (dag TEXT NOT NULL, name TEXT NOT NULL, content BLOB NOT NULL);
    CREATE INDEX dag_files_by_dag ON dag_files (dag);
    CREATE TABLE dag_nodes (
        dag TEXT NOT NULL,
        number INTEGER NOT NULL,
        version INTEGER NOT NULL,
        name TEXT NOT NULL,
        state INTEGER NOT NULL,
        retry INTEGER NOT NULL,
        cluster INTEGER,
        returned INTEGER,
        detail TEXT,
        more TEXT,
        PRIMARY KEY (dag, number)
    ) WITHOUT ROWID;
    CREATE INDEX dag_nodes_by_version ON dag_nodes (dag, version)
    """,
    "CREATE TABLE dag_links (dag TEXT PRIMARY KEY, links TEXT NOT NULL)",
]
MAX_LINK_ENDS = 20_000  # They are kept only to be drawn.
_ROWS_PER_READ = 2000
_NOTHING_MORE = (0, -1, (), 0, 0, ())

STATE_NAMES = dict(
    zip(NodeState, ("NotReady", "Ready", "Pre", "Submitted", "Post", "Done", "Failed", "Futile"), strict=True)
)


@dataclass
class Progress:
    course: Course = field(default_factory=Course)
    job_id: str | None = None
    sequence: int = 0
    rescue_file: str | None = None
    warnings: list[str] = field(default_factory=list)
    last_counts: NodeCounts | None = None  # Once the DAG has ended and its job has left the queue.

    def text(self) -> str:
        fields = asdict(self)
        fields["course"]["phase"] = self.course.phase.value
        return json.dumps(fields)

    @classmethod
    def read(cls, text: str) -> "Progress":
        fields = json.loads(text)
        course, counts = fields.pop("course"), fields.pop("last_counts")
        course.update(phase=Phase(course["phase"]), status=Status(course["status"]))
        return cls(Course(**course), **fields, last_counts=counts and NodeCounts(**counts))


def node_status(name: str, run: NodeRun) -> NodeStatus:
    return NodeStatus(name, STATE_NAMES[run.state], run.retry, run.cluster, run.returned, run.detail or None)


class DagTables:
    """Texts that may hold a file's name are stored as JSON, which takes any."""

    def __init__(self, store: Store) -> None:
        store.migrate("dags", _SCHEMA)
        self._store = store

    def dags(self) -> Iterator[tuple[str, Terms, Progress]]:
        for dag, terms, progress in self._store.read("SELECT * FROM dags ORDER BY rowid"):
            yield dag, Terms(**json.loads(terms)), Progress.read(progress)

    def add(self, dag: str, terms: Terms, progress: Progress, files: Mapping[str, bytes]) -> None:
        self._store.write(
            "INSERT INTO dags VALUES (?, ?, ?)", (dag, json.dumps(asdict(terms)), progress.text())
        )
        rows = ((dag, json.dumps(name), content) for name, content in files.items())
        self._store.write_many("INSERT INTO dag_files VALUES (?, ?, ?)", rows)

    def add_links(self, dag_id: str, dag: "Dag") -> None:
        if sum(len(link.parents) + len(link.children) for link in dag.links) <= MAX_LINK_ENDS:
            links = [[[dag.nodes[one].name for one in ends] for ends in link[:2]] for link in dag.links]
            self._store.write("INSERT INTO dag_links VALUES (?, ?)", (dag_id, json.dumps(links)))

    def links(self, dag: str) -> tuple[DagLink, ...] | None:
        if (text := self._store.value("SELECT links FROM dag_links WHERE dag = ?", (dag,))) is None:
            return None
        return tuple(DagLink(tuple(parents), tuple(children)) for parents, children in json.loads(text))

    def files(self, dag: str) -> dict[str, bytes]:
        rows = self._store.read("SELECT name, content FROM dag_files WHERE dag = ?", (dag,))
        return {json.loads(name): content for name, content in rows}

    def set_progress(self, dag: str, text: str) -> None:
        self._store.write("UPDATE dags SET progress = ? WHERE id = ?", (text, dag))

    def close(self, dag: str, terms: Terms, progress: Progress) -> None:
        row = (json.dumps(asdict(terms)), progress.text(), dag)
        self._store.write("UPDATE dags SET terms = ?, progress = ? WHERE id = ?", row)
        self._store.write("DELETE FROM dag_files WHERE dag = ?", (dag,))

    def remove(self, dag: str) -> None:
        self._store.write("DELETE FROM dags WHERE id = ?", (dag,))
        for table in ("dag_files", "dag_nodes", "dag_links"):
            self._store.write(f"DELETE FROM {table} WHERE dag = ?", (dag,))

    def set_nodes(self, dag: str, nodes: Iterable[tuple[int, "Node", NodeRun]]) -> None:
        """Each with its version."""
        self._store.write_many(
            "INSERT OR REPLACE INTO dag_nodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((dag, node.number, version, node.name, *_columns(run)) for version, node, run in nodes),
        )

    def last_version(self, dag: str) -> int:
        return self._store.value("SELECT max(version) FROM dag_nodes WHERE dag = ?", (dag,)) or 0

    def runs(self, dag: str) -> Iterator[tuple[int, NodeRun]]:
        number = -1
        while rows := self._store.read(
            "SELECT number, state, retry, cluster, returned, detail, more FROM dag_nodes"
            " WHERE dag = ? AND number > ? ORDER BY number LIMIT ?",
            (dag, number, _ROWS_PER_READ),
        ):
            for number, *columns in rows:
                yield number, _run_from(*columns)

    def changes(self, dag: str, after: int, through: int, limit: int) -> list[tuple[int, NodeStatus]]:
        rows = self._store.read(
            "SELECT version, name, state, retry, cluster, returned, detail FROM dag_nodes"
            " INDEXED BY dag_nodes_by_version WHERE dag = ? AND version > ? AND version <= ?"
            " ORDER BY version LIMIT ?",
            (dag, after, through, limit),
        )
        return [(version, node_status(name, _run_from(*columns))) for version, name, *columns in rows]


def _columns(run: NodeRun) -> tuple[object, ...]:
    more = (run.count, run.pre_returned, run.codes, run.scripts_ended, run.hold_scripts, run.held)
    detail = json.dumps(run.detail) if run.detail else None
    return (
        int(run.state),
        run.retry,
        run.cluster,
        run.returned,
        detail,
        None if more == _NOTHING_MORE else json.dumps(more),
    )


def _run_from(
    state: int,
    retry: int,
    cluster: int | None,
    returned: int | None,
    detail: str | None,
    more: str | None = None,
) -> NodeRun:
    count, pre_returned, codes, scripts_ended, hold_scripts, held = (
        json.loads(more) if more else _NOTHING_MORE
    )
    run = NodeRun(NodeState(state), retry, cluster, count, returned, pre_returned, tuple(codes))
    run.detail = json.loads(detail) if detail else ""
    run.scripts_ended, run.hold_scripts, run.held = scripts_ended, hold_scripts, tuple(held)
    return run
