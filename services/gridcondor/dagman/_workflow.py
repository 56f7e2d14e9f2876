"""A DAG's life, by the rules of HTCondor's DAGMan. No I/O, and the time is passed in.

It is told what has happened, and `advance` answers with what to do. Made again from what was stored, it
asks again for whatever was under way, so every action must be harmless to repeat.
"""

from gridcondor.dagman._board import ACTIVE, Board
from gridcondor.dagman._facts import (
    JOB_SKIPPED,
    SUBMIT_FAILED,
    Action,
    Course,
    Jobs,
    NodeRun,
    Phase,
    RemoveJobs,
    RunScript,
    Status,
    StopScripts,
    Submit,
    WriteRescue,
)
from gridcondor.dagman._throttles import ReadyNodes, WaitingScripts
from gridcondor.languages.dag import Dag, Kind, Node, NodeState, ScriptType

_EXIT_WHEN_REMOVED = 2
_NOOPS_PER_STEP = 500


class Workflow:
    def __init__(self, dag: Dag, runs: list[NodeRun], course: Course) -> None:
        self.dag, self.course, self.board = dag, course, Board(dag, runs)
        self.scripts = WaitingScripts(dag.knobs)
        self.paused = False
        self.has_more = False  # `advance` has left work for its next call.
        self._ready = ReadyNodes(dag)
        self._actions: list[Action] = []
        for node, run in self.board.in_state(*ACTIVE):
            self._resume(node, run)
        if course.phase is Phase.RUNNING:
            for node, _ in self.board.in_state(NodeState.ERROR):
                self.board.give_up_after(node)
            for node in dag.nodes:
                if node.kind is not Kind.FINAL and self.board.is_free(node):
                    self._start(node)
        elif self._is_halting:
            self._halt(course.phase, "its DAG is ending")
        elif course.phase is Phase.FINAL and course.exit_code:
            self._actions.insert(0, WriteRescue())

    def _resume(self, node: Node, run: NodeRun) -> None:
        if run.state is NodeState.READY:
            self._ready.add(node)
        elif run.state is NodeState.SUBMITTED:
            self._submit(node, run)
        else:
            self._queue_script(node, ScriptType.PRE if run.state is NodeState.PRERUN else ScriptType.POST)

    def advance(self, now: float) -> list[Action]:
        noops = 0
        while not self.paused and noops < _NOOPS_PER_STEP:
            if node := self._ready.next():
                noops += node.noop
                self._launch(node)
            elif not self._next_phase():
                break
        self.has_more = noops >= _NOOPS_PER_STEP
        actions, self._actions = [*self._actions, *(() if self.paused else self.scripts.due(now))], []
        return actions

    # The whole DAG

    def _next_phase(self) -> bool:
        board, course, final = self.board, self.course, self.dag.final
        if board.active or self.scripts.holds or course.phase is Phase.OVER:
            return False
        if course.phase is Phase.CLOSING:
            if any(board.runs[node.number].state in ACTIVE for node in board.services):
                return False
            course.phase = Phase.OVER
            return True
        if course.phase is Phase.RUNNING and (failed := board.counts[NodeState.ERROR]):
            course.exit_code, course.reason = 1, f"{failed:,} of its {board.total:,} nodes failed"
        if final and board.runs[final.number].state is NodeState.NOT_READY:
            self._actions += [WriteRescue()] if course.exit_code else []
            course.phase = Phase.FINAL
            self._start(final)
            return True
        if final and course.phase is Phase.FINAL:  # It has the last word.
            if board.runs[final.number].state is NodeState.DONE:
                course.exit_code = 0
            else:
                course.exit_code, course.reason = 1, f"its FINAL node {final.name} failed"
        self._halt(Phase.CLOSING, "its DAG has ended")
        return True

    def stop(self, status: Status, exit_code: int, reason: str) -> None:
        course = self.course
        if course.phase in (Phase.RUNNING, Phase.FINAL):
            course.status, course.exit_code, course.reason = status, exit_code, reason
            self._halt(
                Phase.STOPPING, "its DAG was removed" if status is Status.REMOVED else "its DAG was aborted"
            )
            self._actions += [WriteRescue()] if exit_code else []

    def remove(self, reason: str) -> None:
        """It is heard of again after each restart, when it must not stop the FINAL node that it started."""
        self.paused = False
        if self.course.status is not Status.REMOVED:
            self.stop(Status.REMOVED, _EXIT_WHEN_REMOVED, reason)

    def _halt(self, phase: Phase, why: str) -> None:
        self.course.phase = phase
        self._ready.clear()
        self.scripts.clear()
        self._actions.append(StopScripts())
        clusters = []
        for node, run in self.board.in_state(*ACTIVE):
            if run.state is NodeState.READY:
                self.board.move(node, NodeState.NOT_READY)
            elif run.state is not NodeState.SUBMITTED:
                self.board.move(node, NodeState.ERROR, f"its script was stopped: {why}")
            elif run.jobs and run.cluster:
                clusters.append(run.cluster)
        if clusters:
            self._actions.append(RemoveJobs(tuple(clusters), why))

    @property
    def _is_halting(self) -> bool:
        return self.course.phase in (Phase.STOPPING, Phase.CLOSING)

    def _abort_if_asked(self, node: Node, returned: int) -> None:
        if node.abort_on == returned:
            exit_code = returned % 256 if node.abort_with is None else node.abort_with
            reason = f"node {node.name} returned {returned}, its value for ABORT-DAG-ON"
            self.stop(Status.OK if node.abort_with == 0 else Status.ABORTED, exit_code, reason)

    # A node's steps

    def _start(self, node: Node, detail: str = "") -> None:
        if node.script(ScriptType.PRE):
            self.board.move(node, NodeState.PRERUN, detail)
            self._queue_script(node, ScriptType.PRE)
        else:
            self.board.move(node, NodeState.READY, detail)
            self._ready.add(node, first=bool(detail) and self.dag.knobs.retry_node_first)

    def _launch(self, node: Node) -> None:
        run = self.board.runs[node.number]
        if node.noop:
            self._ready.enter(node)
            run.returned = 0
            self._after_jobs(node, run, "")
        else:
            self.board.move(node, NodeState.SUBMITTED)
            self._submit(node, run)

    def _submit(self, node: Node, run: NodeRun) -> None:
        self._ready.enter(node)
        self._ready.submitting += 1
        self._actions.append(Submit(node, run.retry))

    def _after_jobs(self, node: Node, run: NodeRun, problem: str) -> None:
        returned = run.returned or 0
        self._ready.leave(node)
        if self._is_halting:
            done = (not returned and not node.script(ScriptType.POST)) or node.kind is Kind.SERVICE
            self.board.move(node, NodeState.DONE if done else NodeState.ERROR, "" if done else problem)
        elif node.script(ScriptType.POST):
            self.board.move(node, NodeState.POSTRUN, problem)
            self._queue_script(node, ScriptType.POST)
        else:
            self._conclude(node, run, problem, may_retry=returned != SUBMIT_FAILED)

    def _conclude(self, node: Node, run: NodeRun, problem: str, *, may_retry: bool = True) -> None:
        returned, run.codes = run.returned or 0, ()
        if not returned:
            self.board.move(node, NodeState.DONE, problem)
            for child in self.board.freed_by(node):
                self._start(child)
        elif may_retry and run.retry < node.retries and returned not in (node.unless_exit, node.abort_on):
            run.retry, run.cluster, run.count, run.returned, run.pre_returned = (
                run.retry + 1,
                None,
                0,
                None,
                -1,
            )
            self._start(node, f"{problem}; retry {run.retry} of {node.retries}")
        else:
            after = f" (after {run.retry} {'retry' if run.retry == 1 else 'retries'})" if run.retry else ""
            self.board.move(node, NodeState.ERROR, problem + after)
            self.board.give_up_after(node)
            if node.kind is not Kind.SERVICE and self.course.status is Status.OK:
                self.course.status = Status.NODE_FAILED
        self._abort_if_asked(node, returned)

    # News of jobs

    def submitted(self, node: Node, cluster: int, count: int) -> None:
        run = self.board.runs[node.number]
        self._ready.submitting -= 1
        self._ready.idle_jobs += count
        run.jobs, run.count, run.returned = Jobs(count, set(range(count))), count, None
        if run.cluster != cluster:
            run.cluster = cluster
            self.board.move(node, NodeState.SUBMITTED)
        if self._is_halting:
            self._actions.append(RemoveJobs((cluster,), "its DAG is ending"))

    def submit_failed(self, node: Node, problem: str) -> None:
        run = self.board.runs[node.number]
        self._ready.submitting -= 1
        run.returned, run.codes = SUBMIT_FAILED, (SUBMIT_FAILED,)
        self._after_jobs(node, run, problem)

    def job_changed(self, node: Node, proc: int, *, idle: bool = False, held_for: str | None = None) -> None:
        run = self.board.runs[node.number]
        if not (jobs := run.jobs) or proc in jobs.ended:
            return
        self._ready.idle_jobs += idle - (proc in jobs.idle)
        (jobs.idle.add if idle else jobs.idle.discard)(proc)
        if (held_for is not None) == (proc in run.held):
            return
        run.held = tuple(one for one in run.held if one != proc) if held_for is None else (*run.held, proc)
        if held_for is not None or not run.held:
            detail = "" if held_for is None else f"job {run.cluster}.{proc} is held: {held_for}"
            self.board.move(node, NodeState.SUBMITTED, detail)
        if held_for is not None and not self._is_halting:
            self._on_hold(node, run)

    def _on_hold(self, node: Node, run: NodeRun) -> None:
        if run.cluster and len(run.held) == self.dag.knobs.max_job_holds:
            self._actions.append(RemoveJobs((run.cluster,), "its node has DAGMAN_MAX_JOB_HOLDS held jobs"))
        if script := node.script(ScriptType.HOLD):
            run.hold_scripts += 1
            self.scripts.add(RunScript(node, script, run.hold_scripts))

    def job_ended(self, node: Node, proc: int, returned: int, problem: str) -> None:
        run = self.board.runs[node.number]
        if not (jobs := run.jobs) or proc in jobs.ended:
            return
        self._ready.idle_jobs -= proc in jobs.idle
        jobs.idle.discard(proc)
        jobs.ended[proc], run.held = returned, tuple(one for one in run.held if one != proc)
        remain = len(jobs.ended) < jobs.count
        if returned and not jobs.failed:
            jobs.failed, run.returned, run.detail = True, returned, problem
            if remain and run.cluster and self.dag.knobs.remove_job_list_on_failure:
                self._actions.append(
                    RemoveJobs((run.cluster,), f"job {run.cluster}.{proc} of its node failed")
                )
        if not remain:
            run.jobs, run.returned = None, run.returned or 0
            run.codes = tuple(code for _, code in sorted(jobs.ended.items()))
            self._after_jobs(node, run, run.detail if jobs.failed else "")
        elif returned and not node.script(ScriptType.POST):
            self._abort_if_asked(node, returned)

    # News of scripts

    def _queue_script(self, node: Node, kind: ScriptType, not_before: float | None = None) -> None:
        script = node.script(kind)
        assert script
        self.scripts.add(RunScript(node, script, self.board.runs[node.number].scripts_ended), not_before)

    def script_ended(self, order: RunScript, returned: int | None, problem: str, now: float) -> None:
        """With None it was lost, or stopped with the container, and runs again."""
        node, script = order.node, order.script
        if not self.scripts.end(order) or script.type is ScriptType.HOLD:
            return
        run = self.board.runs[node.number]
        run.scripts_ended += 1
        self.board.changed[node.number] = None
        if returned is None or returned == script.defer_status:
            self._queue_script(node, script.type, None if returned is None else now + script.defer_seconds)
        elif script.type is ScriptType.POST:
            submitted, run.returned = run.codes != (SUBMIT_FAILED,), returned
            problem = f"{run.detail}, and {problem}" if returned and run.detail else problem
            self._conclude(node, run, problem, may_retry=submitted)
        else:
            self._after_pre(node, run, returned, problem)

    def _after_pre(self, node: Node, run: NodeRun, returned: int, problem: str) -> None:
        run.pre_returned = returned
        if returned == node.pre_skip:
            run.returned = 0
            self._conclude(node, run, "its PRE script asked to skip it")
        elif not returned:
            self.board.move(node, NodeState.READY)
            self._ready.add(node)
            self._abort_if_asked(node, returned)
        elif self.dag.knobs.always_run_post and node.script(ScriptType.POST) and returned != node.abort_on:
            run.returned = JOB_SKIPPED
            self.board.move(node, NodeState.POSTRUN, problem)
            self._queue_script(node, ScriptType.POST)
        else:
            run.returned = returned
            self._conclude(node, run, problem)
