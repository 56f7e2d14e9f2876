"""The nodes of the parallel jobs that are under way. To `Attempts`, they are a queue of jobs."""

import json
import time
from collections.abc import Callable, Iterator

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._effects import measured
from gridcondor.engines.embedded._gang_rules import Node, shared_by_nodes
from gridcondor.engines.embedded._stages import WITHOUT_ATTEMPT, Cause, Stage, Stimulus
from gridcondor.engines.embedded._states import decide
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.messages.common import OUTCOME_UNKNOWN, ad_to_text
from gridcontainer.hosting import Store

_SCHEMA = [
    """
    CREATE TABLE {prefix}nodes (
        cluster INTEGER NOT NULL,
        number INTEGER NOT NULL,
        proc INTEGER NOT NULL,
        stage TEXT NOT NULL,
        ad TEXT NOT NULL,
        attempt TEXT,
        story TEXT NOT NULL,
        PRIMARY KEY (cluster, number)
    )
    """
]


class NodeQueue:
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._table = store, f"{prefix}nodes"
        store.migrate(self._table, [step.format(prefix=prefix) for step in _SCHEMA])
        self.gangs: dict[int, list[Node]] = {}
        self._by_attempt: dict[str, Node] = {}
        self.observers: list[Callable[[Job, ClassAd], None]] = []
        self.followers: list[Callable[[Node, Stimulus | None], None]] = []  # With None, usage was measured.
        self.mourners: list[Callable[[str], None]] = []  # Told the id of each attempt that ends.

    def load(self, job_ad: Callable[[JobId], ClassAd]) -> None:
        shared: dict[JobId, ClassAd] = {}
        for cluster, number, proc, stage, ad, attempt, story in self._store.read(
            f"SELECT * FROM {self._table} ORDER BY cluster, number"
        ):
            if (job_id := JobId(cluster, proc)) not in shared:
                shared[job_id] = shared_by_nodes(job_ad(job_id))
            node = Node(
                JobId(cluster, number),
                Stage(stage),
                Attempt.read(attempt) if attempt else None,
                job_id=job_id,
                ad=from_json_object(json.loads(ad), parent=shared[job_id]),
            )
            node.started, node.order, node.dismissed, ending = json.loads(story)
            if ending:
                cause, reason, attributes, *codes = ending
                node.ending = Stimulus(Cause[cause], reason, from_json_object(attributes), *codes)
            self.gangs.setdefault(cluster, []).append(node)
            if node.attempt:
                self._by_attempt[node.attempt.id] = node

    def running(self) -> Iterator[Node]:
        return iter(list(self._by_attempt.values()))

    def making(self, attempt_id: str) -> Node | None:
        return self._by_attempt.get(attempt_id)

    def get(self, job_id: JobId) -> Node | None:
        nodes = self.gangs.get(job_id.cluster, ())
        return nodes[job_id.proc] if job_id.proc < len(nodes) else None

    def ad(self, job_id: JobId) -> ClassAd:
        """A report may be handled after its gang has gone, and then counts for nothing."""
        return node.ad if (node := self.get(job_id)) else ClassAd()

    def drop(self, cluster: int) -> None:
        del self.gangs[cluster]
        self._store.write(f"DELETE FROM {self._table} WHERE cluster = ?", (cluster,))

    def measure(self, job: Job, usage: ClassAd) -> None:
        assert isinstance(job, Node)
        job.ad = measured(job.ad, usage)
        for follower in self.followers:
            follower(job, None)

    def apply(self, job: Job, stimulus: Stimulus) -> None:
        """Raises IllegalMove, and then has changed nothing."""
        assert isinstance(job, Node)
        node = job
        change, attempt = decide(node.stage, node.ad, stimulus, int(time.time())), node.attempt
        node.stage, node.ad = change.stage, change.ad
        node.started |= stimulus.cause in (Cause.STARTED, Cause.EXITED)
        if node.stage in WITHOUT_ATTEMPT:
            self._note_end(node, stimulus)
        elif attempt:
            self._by_attempt[attempt.id] = node
            if attempt.stop is None:
                attempt.stop, attempt.signal = change.stop, change.signal
        self._save(node)
        for observer in self.observers:
            observer(node, node.ad)
        for follower in self.followers:
            follower(node, stimulus)

    note = apply

    def _note_end(self, node: Node, ending: Stimulus) -> None:
        if attempt := node.attempt:
            self._by_attempt.pop(attempt.id, None)
            for mourner in self.mourners:
                mourner(attempt.id)
            node.dismissed = ending.cause is Cause.EVICTED and attempt.stop == (
                ending.reason or attempt.stop or ""
            )
        else:  # Its ad could not be filled in for its slot.
            ending = Stimulus(Cause.FAILED, ending.reason)
        kept = {OUTCOME_UNKNOWN: bool(ending.attributes.get(OUTCOME_UNKNOWN))}
        node.ending = Stimulus(ending.cause, ending.reason, kept, ending.hold_code, ending.hold_subcode)
        node.attempt, node.order = None, 1 + max(one.order for one in self.gangs[node.id.cluster])

    def _save(self, node: Node) -> None:
        ending = (end := node.ending) and (
            *(end.cause.name, end.reason, to_json_object(ClassAd(end.attributes))),
            *(end.hold_code, end.hold_subcode),
        )
        story = json.dumps([node.started, node.order, node.dismissed, ending])
        attempt, ad = node.attempt and node.attempt.text(), ad_to_text(node.ad.own())
        self._store.write(
            f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*node.id, node.job_id.proc, node.stage.value, ad, attempt, story),
        )
