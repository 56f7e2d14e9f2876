"""Following a DAG until it has ended, or can go no further without a person."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from gridcondor.analysis import Verdict
from gridcondor.classad import ClassAd
from gridcondor.cli._progress import progress
from gridcondor.cli._text import say, warn
from gridcondor.client.holds import held_for_good
from gridcondor.client.jobs import ID_ATTRIBUTES, IS_IDLE, clusters_of, status_of
from gridcondor.client.pool import Pool
from gridcondor.client.verdicts import explanation, judge_idle_jobs
from gridcondor.client.words import counted
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.messages.common import JobStatus, job_id_of
from gridcondor.messages.scheduler import QueryJobs, RemoveJobs
from gridcondor.messages.workflows import ROOT_JOB, DagState, DagStatus, NodePage, NodeStatus, QueryNodes
from gridcontainer.client import LONGEST_WAIT_SECONDS
from gridcontainer.soap import NotFound, Unavailable

_FEW_NODES = 30
_PAGE = 2000
_MOST_SETBACKS = 20
_QUIET_SECONDS = 1.0
_BATCH_SECONDS = 0.2  # Of a large DAG, whose every change need not cost a call.
_MOST_EXPLANATIONS = 5


class NodeTally:
    noun = "node"

    def __init__(self, status: DagStatus) -> None:
        self.status = status

    def __len__(self) -> int:
        return self.status.counts.total

    @property
    def active(self) -> int:
        counts = self.status.counts
        return counts.total - counts.done - counts.failed - counts.futile

    def __str__(self) -> str:
        counts = self.status.counts
        kinds = {
            "done": counts.done,
            "failed": counts.failed,
            "submitted": counts.submitted,
            "in scripts": counts.pre + counts.post,
            "not run" if self.status.state.has_ended else "waiting": counts.not_ready + counts.ready,
            "given up": counts.futile,
        }
        return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)


def all_nodes(pool: Pool, dagman: str) -> Iterator[NodeStatus]:
    after = 0
    while (page := pool.call(QueryNodes(after, limit=_PAGE), dagman)).nodes:
        yield from page.nodes
        if len(page.nodes) < _PAGE:
            return
        after = page.version


class DagWatch:
    def __init__(self, pool: Pool, dagman: str, *, removes_hopeless: bool) -> None:
        self._pool, self.dagman, self._removes_hopeless = pool, dagman, removes_hopeless
        self.tally = NodeTally(pool.call(QueryNodes(-1), dagman).status)
        self._told: Counter[str] = Counter()
        self._version = 0
        self._explained: set[str] = set()
        self._stuck_at: object = None

    @property
    def status(self) -> DagStatus:
        return self.tally.status

    def follow(self) -> None:
        few, quiet = len(self.tally) <= _FEW_NODES, _QUIET_SECONDS
        with progress(self.tally, lines=not few) as update:
            while True:
                page = self._next_page(quiet)
                for node in page.nodes:
                    self._tell(node, every_step=few)
                update()
                if len(page.nodes) == _PAGE:
                    continue
                if self.status.state.has_ended:
                    return
                if self.status.state is DagState.HELD and held_for_good(
                    self._pool, [self.status.job_id or ""]
                ):
                    say(f"Job {self.status.job_id} is held.", err=True)
                    return
                if page.nodes:
                    quiet = _QUIET_SECONDS
                    time.sleep(0 if few else _BATCH_SECONDS)
                    continue
                began = time.monotonic()
                if self._is_stuck():
                    return
                cost = 20 * (time.monotonic() - began)
                quiet = _QUIET_SECONDS if self._stuck_at else min(max(2 * quiet, cost), LONGEST_WAIT_SECONDS)

    def _next_page(self, wait: float) -> NodePage:
        call = self._pool.client.call
        page = self._pool.polling(
            lambda seconds: call(self.dagman, QueryNodes(self._version, seconds, _PAGE)), wait
        )
        for warning in page.status.warnings[self._told["warnings"] :]:
            warn(warning)
        self._told["warnings"] = len(page.status.warnings)
        self._version, self.tally.status = page.version, page.status
        return page

    def _tell(self, node: NodeStatus, *, every_step: bool) -> None:
        step = f"{node.name} {node.state} {node.retry} {node.detail}"
        if node.state == "Failed" or (node.state == "Submitted" and node.detail):
            self._setback(
                step, f"Node {node.name}{' failed' if node.state == 'Failed' else ''}: {node.detail}"
            )
            for line in self._failures_below(node) if self._told["setbacks"] <= _MOST_SETBACKS else ():
                say(line, err=True)
        elif not every_step or self._told[step]:
            return
        elif node.state == "Submitted" and node.cluster_id:
            again = f", for retry {node.retry}" if node.retry else ""
            say(f"Node {node.name} was submitted as job {node.cluster_id}{again}.")
        elif node.state == "Done" and (node.returned is not None or not node.detail):
            after = f", after {counted(node.retry + 1, 'attempt')}" if node.retry else ""
            say(f"Node {node.name} is done{after}" + (f": {node.detail}." if node.detail else "."))
        self._told[step] += 1

    def _setback(self, step: str, text: str) -> None:
        if not self._told[step]:
            self._told["setbacks"] += 1
            if self._told["setbacks"] <= _MOST_SETBACKS:
                say(text, err=True)
            elif self._told["setbacks"] == _MOST_SETBACKS + 1:
                say(f"There are more; `gridcontainer dag {self.status.job_id}` lists them.", err=True)

    def _failures_below(self, node: NodeStatus) -> Iterator[str]:
        """What went wrong in a sub-DAG."""
        if node.state != "Failed" or not node.cluster_id:
            return
        with contextlib.suppress(NotFound):
            jobs = self._pool.find([f"{node.cluster_id}.0"], (HOSTED_BY,))[0]
            nodes = all_nodes(self._pool, jobs[0].get_str(HOSTED_BY)) if HOSTED_BY in jobs[0] else ()
            for inner in [one for one in nodes if one.state == "Failed"][:_MOST_EXPLANATIONS]:
                yield f"  Node {inner.name} failed: {inner.detail}"
                yield from (f"  {line}" for line in self._failures_below(inner))

    # When nothing has happened for a while

    def _is_stuck(self) -> bool:
        """Only if two looks in a row agree, since a job may have ended between the questions of one."""
        cluster = (self.status.job_id or "").partition(".")[0]
        wanted = (
            *ID_ATTRIBUTES,
            "JobStatus",
            HOSTED_BY,
            "DAGLifetimeJob",
            "DAGNodeName",
            "DAGManJobId",
            "HoldReason",
        )
        family = f"{ROOT_JOB} =?= {cluster} || DAGManJobId =?= {cluster}"
        jobs = list(self._pool.ads(QueryJobs((), family, wanted, own=True)))
        hopeless = self._hopeless([job for job in jobs if HOSTED_BY not in job])
        held = held_for_good(self._pool, [job_id_of(job) for job in jobs if status_of(job) is JobStatus.HELD])
        needed = {
            job_id_of(job) for job in jobs if HOSTED_BY not in job and not job.get_bool("DAGLifetimeJob")
        }
        blocked = held | hopeless
        stuck = bool(blocked & (needed | held)) and needed <= blocked and not self._is_busy(jobs)
        before, self._stuck_at = self._stuck_at, (self._version, blocked) if stuck else None
        if not stuck or before != self._stuck_at:
            return False
        for job in [job for job in jobs if job_id_of(job) in held][:_MOST_EXPLANATIONS]:
            node = job.get_str("DAGNodeName")
            say(
                f"The DAG waits for node {node}: job {job_id_of(job)} is held: {job.get_str('HoldReason')}",
                err=True,
            )
        return True

    def _is_busy(self, jobs: list[ClassAd]) -> bool:
        """Whether it or a sub-DAG has work that the queue does not show: a script, or a slow submit file."""
        below = [job.get_str(HOSTED_BY) for job in jobs if HOSTED_BY in job]
        try:
            statuses = [self._pool.call(QueryNodes(-1), one).status for one in (self.dagman, *below)]
        except NotFound:
            return True
        nodes = {
            (job.get_int("DAGManJobId"), job.get_int("ClusterId"))
            for job in jobs
            if not job.get_bool("DAGLifetimeJob")
        }
        queued = Counter(f"{above}.0" for above, _ in nodes)
        return any(one.active_scripts or one.counts.submitted > queued[one.job_id or ""] for one in statuses)

    def _hopeless(self, jobs: list[ClassAd]) -> set[str]:
        """Those that can never match, and are still queued."""
        idle = {job_id_of(job): job for job in jobs if status_of(job) is JobStatus.IDLE}
        hopeless: list[str] = []
        with contextlib.suppress(Unavailable):
            verdicts = judge_idle_jobs(self._pool.impatient(), clusters_of(list(idle))) if idle else {}
            for analysis, job_ids in verdicts.items():
                hopeless += job_ids if analysis.verdict is Verdict.NEVER else ()
                if analysis.verdict in (Verdict.NEVER, Verdict.LATER) and not self._explained.issuperset(
                    job_ids
                ):
                    self._explained.update(job_ids)
                    node = idle[job_ids[0]].get_str("DAGNodeName") if job_ids[0] in idle else ""
                    self._setback(job_ids[0], f"Node {node}: {explanation(analysis, job_ids)}")
        if not (hopeless and self._removes_hopeless):
            return set(hopeless)
        self._pool.call(RemoveJobs(tuple(hopeless), IS_IDLE, "it can never match in this pool"))
        say(f"Removed {counted(len(hopeless), 'job')} that can never match; --fit may mend that.", err=True)
        return set()
