"""Carrying out a workflow's actions, each only once the state that called for it is on disk."""

import contextlib
import math
from typing import Protocol

from gridcondor.common.following import News, Queued
from gridcondor.common.queueing import own_scheduler
from gridcondor.dagman._facts import Action, Phase, RemoveJobs, RunScript, StopScripts, Submit
from gridcondor.dagman._nodes import Family, NodeJobs
from gridcondor.dagman._own_job import OwnJob
from gridcondor.dagman._record import Record
from gridcondor.dagman._reporting import Reports
from gridcondor.dagman._scripts import Scripts, words_of
from gridcondor.dagman._submitting import queue_dag
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages.dag import NodeState
from gridcondor.messages import scheduler as messages
from gridcontainer.hosting import Pulse, steady_time
from gridcontainer.soap import Fault

_REPORT_SECONDS = 1
_LOGGED_OUTPUT_CHARACTERS = 4000


class Runs(Family, Protocol):
    runs: dict[str, "Run"]


class Run:
    def __init__(self, family: Runs, record: Record, workflow: Workflow) -> None:
        self._family, self._record, self._workflow = family, record, workflow
        container = self._container = record.service.container
        terms, self._dag = record.terms, workflow.dag
        self._stirred, self._has_news = Pulse(), True
        self._job = OwnJob(record, workflow, self._stirred)
        self._reports = Reports(container, terms, workflow, self._warn)
        self._nodes = NodeJobs(family, record, workflow, self._warn, self._stir)
        self._has_scripts = any(node.scripts for node in self._dag.nodes)
        self.scripts = Scripts(container, record.id, terms, self._warn)
        self._rescue_name = record.progress.rescue_file
        record.workflow, workflow.paused = workflow, terms.hold
        for warning in self._dag.warnings:
            self._warn(str(warning))

    def _stir(self) -> None:
        self._has_news = True
        self._stirred.fire()

    def _warn(self, text: str) -> None:
        if self._record.warn(text):
            self._reports.log(text)
            self._stir()
            if above := self._family.runs.get(self._record.terms.parent or ""):
                above._warn(text)

    async def enter_queue(self, *, anew: bool) -> bool:
        """False if it is new, and yet has been queued before. Raises a Fault if the Scheduler refuses it."""
        record, fresh = self._record, []

        async def submit() -> Queued:
            if record.cluster:
                return Queued(record.cluster, 1, earlier=True)
            return await queue_dag(self._container, record.service.handle, record.terms, self._dag)

        def begin(queued: Queued) -> None:
            fresh.append(not queued.earlier)
            if not record.cluster:
                record.progress.job_id, record.progress.sequence = f"{queued.cluster}.0", queued.sequence

        def hear(news: News) -> None:
            self._job.hear(news)
            self._stir()

        await self._family.follower.follow(submit, begin, hear)
        return fresh[0] or not anew

    async def see_through(self) -> None:
        record, workflow, reports = self._record, self._workflow, self._reports
        done, total = workflow.board.counts[NodeState.DONE], workflow.board.total
        reports.log(
            f"Running {record.terms.file} as job {record.cluster}.0: {done:,} of {total:,} nodes are done"
        )
        reporter = self._container.spawn(self._keep_reporting())
        while await self._step():
            wait = workflow.scripts.next_due - steady_time()
            await self._stirred.until(
                lambda: self._has_news, None if wait == math.inf or workflow.paused else wait
            )
        if workflow.course.exit_code:
            await self._write_rescue()
        self._stirred.fire()
        await reporter
        reports.log(f"Ended with exit code {workflow.course.exit_code}. {workflow.course.reason}".strip())
        await reports.write_what_is_due(last=True)
        await self.scripts.close()
        await self._job.end()
        record.close()

    async def _step(self) -> bool:
        workflow, self._has_news = self._workflow, False
        if self._container.draining:
            workflow.paused = True
        actions = workflow.advance(steady_time())
        over = workflow.course.phase is Phase.OVER
        await self._store()
        for action in actions:
            await self._carry_out(action)
        if workflow.has_more:
            self._stir()
        return not over

    async def _store(self) -> None:
        board = self._workflow.board
        while True:
            for node in (one for one in self._record.store_some() if one.state != "Futile"):
                job = f" as job {node.cluster_id}" if node.state == "Submitted" and not node.detail else ""
                self._reports.log(
                    f"Node {node.name}: {node.state}{job}" + (f": {node.detail}" if node.detail else "")
                )
            self._reports.nodes_changed()
            if not (board.changed or board.moves):
                break
            await self._container.store.committed()
        self._stirred.fire()
        await self._container.store.committed()

    async def _keep_reporting(self) -> None:
        def is_over() -> bool:
            return self._workflow.course.phase is Phase.OVER

        def is_due() -> bool:
            return self._job.is_behind or self._reports.next_due <= steady_time()

        while not is_over():
            if self._job.is_behind:
                await self._job.report()
            await self._reports.write_what_is_due()
            await self._stirred.until(is_over, _REPORT_SECONDS)
            due = self._reports.next_due
            wait = None if due == math.inf else due - steady_time()
            await self._stirred.until(lambda: is_over() or is_due() or self._reports.next_due < due, wait)  # noqa: B023

    async def _carry_out(self, action: Action) -> None:
        if isinstance(action, Submit):
            self._container.spawn(self._nodes.submit(action))
        elif isinstance(action, RunScript):
            if self._workflow.scripts.is_running(action):  # It may have been given up since.
                self._container.spawn(
                    self._run_script(action, words_of(action, self._workflow, self._record.cluster))
                )
        elif isinstance(action, RemoveJobs):
            request = messages.RemoveJobs(tuple(map(str, action.clusters)), reason=action.reason)
            try:
                await own_scheduler(self._container).call(request)
            except Fault as fault:
                self._warn(f"cannot remove the jobs of a node: {fault}")
        elif isinstance(action, StopScripts):
            await self.stop_scripts(forget=True)
        else:
            await self._write_rescue()

    async def _write_rescue(self) -> None:
        """One run has one, which may be written several times."""
        name = self._rescue_name = self._rescue_name or await self._reports.name_rescue_file()
        if name and await self._reports.write_rescue_file(name) and not self._record.progress.rescue_file:
            self._record.progress.rescue_file = name
            self._reports.log(f"Wrote {name}")
            await self._store()

    # Scripts

    async def _run_script(self, order: RunScript, words: tuple[str, ...]) -> None:
        environment = (
            self._record.terms.environment
            | self._dag.environment
            | {"CONDOR_ID": f"{self._record.cluster}.0"}
        )
        result = await self.scripts.run(order, words, environment)
        if result.returned and (printed := result.output[-_LOGGED_OUTPUT_CHARACTERS:].rstrip()):
            self._reports.log(f"Node {order.node.name}: its {order.script.type} script printed:\n{printed}")
        if self._record.workflow:
            self._workflow.script_ended(order, result.returned, result.problem, steady_time())
            await self._store()
            self.scripts.forget(order)
            self._stir()

    async def stop_scripts(self, *, forget: bool) -> None:
        if self._has_scripts:
            await self.scripts.stop_all(forget=forget)

    async def drain(self) -> None:
        """Its scripts run again at the next start, as its vacated jobs do."""
        self._workflow.paused = True
        await self.stop_scripts(forget=False)
        with contextlib.suppress(Fault):
            await self._reports.write_what_is_due()
