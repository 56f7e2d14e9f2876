"""Who goes next, within a DAG's limits. No I/O, and the time is passed in."""

import heapq
import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from gridcondor.dagman._facts import RunScript
from gridcondor.languages.dag import Dag, Kind, Knobs, Node, ScriptType

_MOST_SUBMITTING = 8  # Enough to share commits, and few enough for priorities to count.

_Entry = tuple[int, int, int]


class ReadyNodes:
    def __init__(self, dag: Dag) -> None:
        self._dag, self._knobs = dag, dag.knobs
        self._ready: list[_Entry] = []
        self._parked: dict[str, list[_Entry]] = defaultdict(list)  # Their category is full.
        self._order = itertools.count(1)
        self._submitted = 0
        self._by_category: Counter[str | None] = Counter()
        self.submitting = self.idle_jobs = 0

    def add(self, node: Node, *, first: bool = False) -> None:
        order = next(self._order) * (-1 if first or self._knobs.submit_depth_first else 1)
        urgency = 2**32 if node.kind is Kind.SERVICE else node.priority
        heapq.heappush(self._ready, (-urgency, order, node.number))

    def clear(self) -> None:
        self._ready.clear()
        self._parked.clear()

    def _has_room(self) -> bool:
        return (
            self.submitting < _MOST_SUBMITTING
            and self._submitted < (self._knobs.max_jobs_submitted or math.inf)
            and self.idle_jobs + self.submitting < (self._knobs.max_jobs_idle or math.inf)
        )

    def next(self) -> Node | None:
        while self._ready and self._has_room():
            node = self._dag.nodes[(entry := heapq.heappop(self._ready))[2]]
            if not node.category or self._by_category[node.category] < self._limit(node.category):
                return node
            heapq.heappush(self._parked[node.category], entry)
        return None

    def _limit(self, category: str) -> float:
        return self._dag.max_jobs.get(category, math.inf)

    def enter(self, node: Node) -> None:
        self._submitted += node.kind is not Kind.SERVICE
        self._by_category[node.category] += 1

    def leave(self, node: Node) -> None:
        self._submitted -= node.kind is not Kind.SERVICE
        self._by_category[node.category] -= 1
        if parked := self._parked.get(node.category or ""):
            heapq.heappush(self._ready, heapq.heappop(parked))


class WaitingScripts:
    def __init__(self, knobs: Knobs) -> None:
        limits = (knobs.max_pre_scripts, knobs.max_post_scripts, knobs.max_hold_scripts)
        self._limits = {kind: limit or math.inf for kind, limit in zip(ScriptType, limits, strict=True)}
        self._waiting: dict[ScriptType, deque[RunScript]] = {kind: deque() for kind in ScriptType}
        self._running: dict[ScriptType, set[tuple[int, int]]] = {kind: set() for kind in ScriptType}
        self._deferred: list[tuple[float, int, RunScript]] = []
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._deferred) + sum(map(len, (*self._waiting.values(), *self._running.values())))

    @property
    def holds(self) -> int:
        return len(self._waiting[ScriptType.HOLD]) + len(self._running[ScriptType.HOLD])

    @property
    def next_due(self) -> float:
        return self._deferred[0][0] if self._deferred else math.inf

    def add(self, run: RunScript, not_before: float | None = None) -> None:
        if not_before is None:
            self._waiting[run.script.type].append(run)
        else:
            heapq.heappush(self._deferred, (not_before, next(self._order), run))

    def due(self, now: float) -> Iterator[RunScript]:
        while self.next_due <= now:
            self.add(heapq.heappop(self._deferred)[2])
        for kind, waiting in self._waiting.items():
            while waiting and len(self._running[kind]) < self._limits[kind]:
                run = waiting.popleft()
                self._running[kind].add((run.node.number, run.serial))
                yield run

    def is_running(self, run: RunScript) -> bool:
        return (run.node.number, run.serial) in self._running[run.script.type]

    def end(self, run: RunScript) -> bool:
        """False for one that was given up."""
        known = self.is_running(run)
        self._running[run.script.type].discard((run.node.number, run.serial))
        return known

    def clear(self) -> None:
        self._deferred.clear()
        for kind in ScriptType:
            self._waiting[kind].clear()
            self._running[kind].clear()
