"""Holding what was found against what was acknowledged. No I/O."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.faults.soak.load import DAG_NODES, Acknowledged, Job

# HTCondor's numbers, for the events that these jobs can have.
LOG_CODES = {
    "Submit": 0,
    "Execute": 1,
    "Evicted": 4,
    "Terminated": 5,
    "ShadowException": 7,
    "Generic": 8,
    "Aborted": 9,
    "Held": 12,
    "Released": 13,
    "Disconnected": 22,
    "Reconnected": 23,
    "ReconnectFailed": 24,
}
_NEXT = {
    "new": {"Submit": "idle"},
    "idle": {
        **dict.fromkeys(("Evicted", "ShadowException"), "idle"),  # Lost before its start was heard of.
        "Execute": "running",
        "Held": "held",
        "Aborted": "over",
    },
    "running": {
        **dict.fromkeys(("Evicted", "ShadowException"), "idle"),
        "Terminated": "over",
        "Aborted": "over",
        "Held": "held",
        "ReconnectFailed": "given up",
    },
    "given up": {"Evicted": "idle", "Execute": "running", "Held": "held", "Aborted": "over"},
    "held": {"Released": "idle", "Aborted": "over"},
    "over": {},
}
_ANY_TIME = ("Disconnected", "Reconnected", "ReconnectFailed", "Generic")  # Even before a start is heard of.
_SETBACKS = ("Evicted", "ShadowException", "ReconnectFailed", "Held")
_ENTRY = re.compile(
    r"(\d{3}) \((\d+)\.(\d+)\.000\) \d{4}-\d\d-\d\d \d\d:\d\d:\d\d .*\n(?:[ \t].*\n)*\.\.\.\n"
)


class Event(NamedTuple):
    sequence: int
    job_id: str
    type: str
    reason: str | None = None


@dataclass
class Found:
    history: list[dict] = field(default_factory=list)  # JobId, JobStatus, ExitCode and Name.
    queued: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    ledger: list[list[str]] = field(default_factory=list)  # What happened, to which job's name, in which run.
    outputs: dict[str, bytes] = field(default_factory=dict, repr=False)  # By name.
    logs: list[str] = field(default_factory=list)
    uploads: dict[str, int] = field(default_factory=dict)
    received: dict[str, list[Event]] = field(default_factory=dict)  # By subscription.
    leftovers: dict[str, list[str]] = field(default_factory=dict)  # By kind.


class Row(NamedTuple):
    what: str
    expected: int
    found: int
    problems: list[str]


def _row(what, verdicts):
    """Each verdict is what is wrong with one thing, or something false."""
    problems = list(filter(None, verdicts := list(verdicts)))
    return Row(what, len(verdicts), len(verdicts) - len(problems), problems)


class Audit:
    def __init__(self, acknowledged: Acknowledged, found: Found):
        self._acknowledged, self._found = acknowledged, found
        self._records = defaultdict(list)
        for record in found.history:
            self._records[record["JobId"]].append(record)
        nodes = {f"{dag}-{node}" for dag in acknowledged.dags.values() for node in DAG_NODES}
        self._nodes = {
            one["JobId"]: Job(one["Name"], "node", 0) for one in found.history if one["Name"] in nodes
        }
        self._jobs = acknowledged.jobs | self._nodes
        self._events = defaultdict(list)
        for event in found.events:
            self._events[event.job_id].append(event)
        self._runs = defaultdict(list)
        for what, name, token in found.ledger:
            self._runs[what, name].append(token)

    def rows(self):
        acknowledged, found = self._acknowledged, self._found
        known = self._jobs.keys() | acknowledged.dags.keys()
        completed = [one for one in self._jobs if self._types(one)[-1:] == ["Terminated"]]
        strangers = sorted({*self._records, *found.queued, *self._events} - known)
        once = [job for job in self._jobs.values() if job.kind == "once"]
        logged, torn = self._read_logs()
        return [
            _row("jobs, each with one result", map(self._result, known)),
            Row("jobs that nobody submitted", 0, len(strangers), strangers),
            _row("jobs whose runs are accounted for", map(self._side_effects, self._jobs)),
            _row("at-most-once jobs", (len(self._runs["start", job.name]) > 1 and job.name for job in once)),
            _row("outputs, whole and of the last run", map(self._output, completed)),
            _row("DAGs, each node once and in order", map(self._dag, acknowledged.dags.values())),
            _row("holds", (self._hold(*hold) for hold in acknowledged.holds)),
            _row("removals", ("Aborted" not in self._types(one) and one for one in acknowledged.removals)),
            _row(
                "uploads",
                (found.uploads.get(one) != size and one for one, size in acknowledged.uploads.items()),
            ),
            _row("jobs with events in a legal order", map(self._order, known)),
            _row("jobs whose log has just those events", (self._log(one, logged) for one in self._jobs)),
            Row("torn entries in logs", 0, len(torn), torn),
            *(self._subscriber(name, since) for name, (since, _) in acknowledged.subscriptions.items()),
            *(Row(kind, 0, len(things), things) for kind, things in found.leftovers.items()),
        ]

    def _types(self, job_id):
        return [event.type for event in self._events[job_id]]

    def _result(self, job_id):
        records, types = self._records[job_id], self._types(job_id)
        ends = [one for one in types if one in ("Terminated", "Aborted")]
        if len(records) != 1 or len(ends) != 1 or job_id in self._found.queued:
            return f"{job_id} is in the history {len(records)} times, and had {types}"
        job = self._jobs.get(job_id, Job("", "dag", 0))
        if ends == ["Aborted"]:
            return job.kind not in ("steered", "once") and f"{job_id} was removed, by nobody"
        return records[0]["ExitCode"] != job.exit_code and f"{job_id} has the wrong result: {records[0]}"

    def _side_effects(self, job_id):
        name, types = self._jobs[job_id].name, self._types(job_id)
        if self._runs["overlap", name]:
            return f"{job_id} ran twice at the same time"
        runs = len(self._runs["start", name])
        return runs > 1 + sum(map(types.count, _SETBACKS)) and f"{job_id} ran {runs} times, with only {types}"

    def _output(self, job_id):
        job = self._jobs[job_id]
        last = self._runs["start", job.name][-1:]
        if not last or last != self._runs["end", job.name][-1:]:
            return f"{job_id} has a result, but its last run did not end"
        output = self._found.outputs.get(job.name)
        return output != f"{job.name} {last[0]}\n".encode() + job.data and f"{job_id} has {output!r:.80}"

    def _dag(self, name):
        counts = Counter(job.name for job in self._nodes.values())
        if any(counts[f"{name}-{node}"] != 1 for node in DAG_NODES):
            return f"{name} has the nodes {[one for one in counts.elements() if one.startswith(f'{name}-')]}"
        order = "".join(one[1][-1] for one in self._found.ledger if one[1].startswith(f"{name}-"))
        return not re.fullmatch("a+[bc]+d+", order) and f"{name} ran its nodes as {order}"

    def _hold(self, job_id, reason):
        held = any(event.type == "Held" and event.reason == reason for event in self._events[job_id])
        return not held and f"{job_id} was never held: {self._types(job_id)}"

    def _order(self, job_id):
        state = "new"
        for kind in (types := self._types(job_id)):
            if kind in _NEXT[state]:
                state = _NEXT[state][kind]
            elif kind in LOG_CODES and (kind not in _ANY_TIME or state in ("new", "over")):
                return f"{job_id} had {types}"
        return None

    def _read_logs(self):
        logged, torn = defaultdict(list), []
        for text in self._found.logs:
            for code, cluster, proc in _ENTRY.findall(text):
                logged[f"{int(cluster)}.{int(proc)}"].append(int(code))
            torn += filter(None, [_ENTRY.sub("", text)[:200]])
        return logged, torn

    def _log(self, job_id, logged):
        codes = [LOG_CODES[kind] for kind in self._types(job_id) if kind in LOG_CODES]
        return (
            logged[job_id] != codes and f"{job_id} had the events {codes}, and its log has {logged[job_id]}"
        )

    def _subscriber(self, name, since):
        """An event may come again, under its own number. Its first coming must be in its turn."""
        wanted = [event[:3] for event in self._found.events if event.sequence > since]
        got = list(
            dict.fromkeys(one[:3] for one in self._found.received.get(name, ()) if one.sequence > since)
        )
        odd = sorted(set(wanted) ^ set(got))
        problems = [f"missing or made up: {odd[:5]}" if odd else "out of order"] if got != wanted else []
        return Row(f"events at the subscriber `{name}`", len(wanted), len(got), problems)
