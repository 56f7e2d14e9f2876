"""The invariants. They are judged from the committed events and from the processes that really ran."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

LOST = "no job lost"
OVERCOMMITTED = "no slot overcommitted"
TWICE = "no two live attempts"
AT_MOST_ONCE = "at most once"
WASTED = "no run wasted"
ORDER = "legal event order"
DAG_ORDER = "DAG order"
ENDS = "everything ends"
ERROR = "no internal error"

# From each state, where an event leads. An attempt that has not reached its Execute is still idle here.
_ANY_ATTEMPT = {"Held": "held", "Aborted": "removed", "ShadowException": "idle"}
_EXECUTING = {**_ANY_ATTEMPT, "Evicted": "idle", "Terminated": "completed"}
_MOVES = {
    "new": {"Submit": "idle"},
    "idle": {**_ANY_ATTEMPT, "Execute": "running"},
    "running": {**_EXECUTING, "Suspended": "suspended"},
    "suspended": {**_EXECUTING, "Unsuspended": "running"},
    "held": {"Released": "idle", "Aborted": "removed"},
    "completed": {},
    "removed": {},
}
_ASIDES = {  # With whether the job must be disconnected before it, and is after it.
    "Disconnected": (False, True),
    "Reconnected": (True, False),
    "ReconnectFailed": (True, False),
}
_SLACK_SECONDS = 600  # More than lost messages and pauses between tries can add to the outages.


@dataclass
class Story:
    """Of one job."""

    tag: str | None = None  # The DAG's own job has none.
    state: str = "new"
    disconnected: bool = False
    exit_code: int | None = None
    events: list[str] = field(default_factory=list)
    runs: dict = field(default_factory=lambda: defaultdict(list))  # Of processes: one list, or one a node.
    removal_asked: bool = False
    stop_asked: bool = False

    @property
    def has_ended(self):
        return self.state in ("completed", "removed")


class Witness:
    def __init__(self, world, plan):
        self._world, self.plan = world, plan
        self.work = {one.tag: one for one in (*plan.jobs, *plan.nodes)}
        self.jobs = defaultdict(Story)
        self.alive = []
        self.tries = defaultdict(list)  # By tag: its clusters.
        self._finishes, self._scripts = Counter(), {}
        self.outage_seconds, self.saw_shutdown = 0.0, False
        self.on_news = None

    def require(self, holds, invariant, detail):
        if not holds:
            self._world.fail(invariant, detail)

    def jobs_of(self, cluster):
        return [story for job, story in self.jobs.items() if job.partition(".")[0] == cluster]

    # Events

    def event(self, job, kind, details):
        story = self.jobs[job]
        reason = next(filter(None, map(details.get, ("Reason", "HoldReason", "Message", "LogNotes"))), "")
        self._world.note(f"job {job}", f"{kind} {reason[:70]}".rstrip(), f"event {kind}")
        self._move(job, story, kind)
        story.events.append(kind)
        self.on_news(None)
        if kind == "Submit":
            self._submitted(job, story, details.get("LogNotes", "").removeprefix("DAG Node: ") or None)
        elif kind == "Execute" and story.tag:
            is_real = story.events.count(kind) <= sum(map(len, story.runs.values()))
            self.require(is_real, ORDER, f"job {job} has an Execute with no process")
        elif kind == "Suspended":
            real = sum(one.usage.get("suspensions", 0) for runs in story.runs.values() for one in runs)
            self.require(story.events.count(kind) <= real, ORDER, f"job {job} has a suspension told twice")
        elif kind == "Terminated":
            story.exit_code = details.get("ExitCode")
            self._terminated(job, story)
        elif kind == "Aborted":
            wanted = story.removal_asked or self.work.get(story.tag) not in self.plan.jobs
            self.require(wanted, LOST, f"job {job} was removed, and nobody asked for that")

    def _move(self, job, story, kind):
        under_way = story.state in ("idle", "running", "suspended")
        if kind in _ASIDES:
            before, after = _ASIDES[kind]
            legal, story.disconnected = under_way and story.disconnected == before, after
        elif kind in ("PolicyViolation", "NodeExecute", "NodeTerminated"):
            legal = under_way
        else:
            legal = kind in _MOVES[story.state] and not (kind == "Terminated" and story.disconnected)
            story.state = _MOVES[story.state].get(kind, story.state)
            story.disconnected &= story.state in ("running", "suspended")
        self.require(legal, ORDER, f"job {job} has {kind} after {', '.join(story.events) or 'nothing'}")

    def _submitted(self, job, story, tag):
        story.tag, cluster, tries = tag, job.partition(".")[0], self.tries[tag]
        if cluster in tries:
            return
        if (node := self.work.get(tag)) in self.plan.nodes:
            for parent in node.parents:
                self.require(self.has_succeeded(parent), DAG_ORDER, f"{tag} began before {parent} succeeded")
            if tries:
                failed = all(one.has_ended for one in self.jobs_of(tries[-1])) and not self.has_succeeded(tag)
                self.require(failed, DAG_ORDER, f"{tag} was queued again, and had not failed")
            self.require(len(tries) <= node.retries, DAG_ORDER, f"{tag} has more tries than RETRY allows")
            prepared = "PRE" not in node.scripts or ("PRE", tag) in self._scripts
            self.require(prepared, DAG_ORDER, f"{tag} began before its PRE script ended")
            self._world.counts["node retried"] += bool(tries)
        else:
            self.require(not tries, LOST, f"the submission {tag or 'of the DAG'} was queued twice")
        tries.append(cluster)

    def has_succeeded(self, tag):
        tries = self.tries[tag]
        jobs_did = bool(tries) and all(one.exit_code == 0 for one in self.jobs_of(tries[-1]))
        return jobs_did and ("POST" not in self.work[tag].scripts or self._scripts.get(("POST", tag)) == 0)

    def _terminated(self, job, story):
        if story.tag:
            codes = [runs[-1].exit["exit_code"] for runs in story.runs.values()]
            is_real = story.exit_code is not None and codes == [story.exit_code] * self.work[story.tag].nodes
            self.require(
                is_real, LOST, f"job {job} has the result {story.exit_code}, and its last run {codes}"
            )

    # Processes

    def spawned(self, program):
        self._world.note(program.machine.name, f"starts {program}")
        self.alive.append(program)
        self.on_news(program.machine)
        if not program.part:
            program.left = self._world.between(0.01, 5)
            return
        work = self.work[program.words[0]]
        program.left, program.stubborn = work.seconds, work.stubborn
        self._check_attempt(program, work)
        machine = program.machine
        used = sum(self.work[one.words[0]].cpus for one in self.alive if one.part and one.machine is machine)
        cpus = machine.site.cpus
        self.require(used <= cpus, OVERCOMMITTED, f"{machine.name} has jobs on {used} of its {cpus} CPUs")
        machine.depth.check_input(program)

    def _check_attempt(self, program, work):
        job = program.part if work.nodes == 1 else f"{program.part.partition('.')[0]}.0"
        runs = (story := self.jobs[job]).runs[program.part]
        self.require(story.events, LOST, f"job {job} runs before it is on disk")
        self.require(story.state != "completed", TWICE, f"job {job} runs again after its result")
        for other in runs:
            self.require(other.attempt != program.attempt, TWICE, f"the attempt {other} runs again")
            # Nothing keeps a lease while the runner and its container are both dead.
            is_rival = other.is_alive and not other.is_orphan
            self.require(not is_rival, TWICE, f"job {job} is still running on {other.machine.name}")
        if work.at_most_once:
            allowed = story.events.count("Released") + min(self._finishes[program.part], work.retries)
            self.require(len(runs) <= allowed, AT_MOST_ONCE, f"job {job} runs again unasked")
        if runs:
            self._world.counts["job ran again"] += 1
            is_needed = self._may_follow(runs[-1], story, work)
            self.require(is_needed, WASTED, f"job {job} runs again, and nothing was wrong with {runs[-1]}")
        runs.append(program)

    def _may_follow(self, last, story, work):
        """Crashes and cuts that are well within its lease must not cost a job its run."""
        return (
            work.lease < _SLACK_SECONDS + self.outage_seconds
            or last.is_orphan
            or (last.exit["exit_code"] and work.retries)
            or story.stop_asked
            or self.saw_shutdown
            or work.extra
            or last.machine.site.policy in ("rank", "desktop")
            or (last.exit["signalled_by_us"] and any(site.roles == ("shadows",) for site in self.plan.sites))
        )

    def is_shown_truly(self, story):
        """The queue says that it runs if it does, and that it waits if it does."""
        alive = [one for runs in story.runs.values() for one in runs if one.is_alive]
        if story.state == "running":
            return alive and all(one.since is not None for one in alive) and not story.disconnected
        return story.state != "suspended" and not alive

    def exit_code_of(self, program):
        words = program.words
        if not program.part:
            self._scripts[words[:2]] = code = min(abs(int(words[2])), 1)
            return code
        earlier = int(words[1]) if words[1:] else self._finishes[program.part]
        self._finishes[program.part] += 1
        return int(earlier < self.work[words[0]].failures)

    def ended(self, program, how):
        self._world.note(program.machine.name, f"{program} {how}")
        self.alive.remove(program)
        self.on_news(program.machine)
