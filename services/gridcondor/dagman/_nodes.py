"""The jobs and sub-DAGs of a DAG's nodes: queueing them, and telling its workflow how they fare."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from gridcondor.common.following import Follower, News, Queued
from gridcondor.dagman._facts import Submit
from gridcondor.dagman._record import Record
from gridcondor.dagman._scripts import how_it_ended
from gridcondor.dagman._submitting import NodeSubmitter
from gridcondor.dagman._terms import Terms
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages.dag import Kind, Node, NodeState
from gridcondor.messages.common import JobStatus
from gridcondor.messages.workflows import ROOT_JOB
from gridcondor.workflow import node_order
from gridcontainer.soap import Fault


class Family(Protocol):
    """What the DAGs of a container share."""

    follower: Follower
    transactions: asyncio.Semaphore

    async def start_sub_dag(self, terms: Terms) -> Queued: ...

    async def sub_dag_ended(self, parent: str, node: str) -> None: ...


class NodeJobs:
    def __init__(
        self,
        family: Family,
        record: Record,
        workflow: Workflow,
        warn: Callable[[str], None],
        stir: Callable[[], None],
    ) -> None:
        self._family, self._record, self._workflow, self._stir = family, record, workflow, stir
        self._container, self._dag = record.service.container, workflow.dag
        self._submitter = NodeSubmitter(self._container, record.terms, self._dag, warn)

    async def submit(self, order: Submit) -> None:
        node, workflow = order.node, self._workflow

        def begin(queued: Queued) -> None:
            workflow.submitted(node, queued.cluster, queued.count)

        try:
            await self._family.follower.follow(partial(self._queue, order), begin, partial(self._hear, node))
        except Fault as fault:
            workflow.submit_failed(node, f"it could not be submitted: {fault.description}")
        self._stir()

    async def _queue(self, order: Submit) -> Queued:
        node, terms, board = order.node, self._record.terms, self._workflow.board
        if cluster := (run := board.runs[node.number]).cluster:
            return Queued(cluster, run.count, earlier=True)
        key = f"{self._record.id}.{node.number}.{order.retry}"
        priority = terms.priority + self._dag.knobs.default_priority
        attributes: dict[str, str | int] = {
            "JobBatchName": f"{terms.file}+{self._record.cluster}",
            "JobBatchId": f"{self._record.cluster}.0",
            ROOT_JOB: self._record.cluster,
            **terms.inherited,
            "DAGManJobId": self._record.cluster,
        }
        if node.kind is Kind.SUBDAG:
            return await self._family.start_sub_dag(self._terms_for(order, key, priority, attributes))
        variables = {
            **terms.variables,
            "RETRY": str(order.retry),
            "DAG_STATUS": str(int(self._workflow.course.status)),
            "FAILED_COUNT": str(board.counts[NodeState.ERROR]),
            "DAGManJobId": str(self._record.cluster),
        }
        described = node_order(self._dag, node, variables, terms.overrides, priority)
        attributes["DAGParentNodeNames"] = described.variables["DAG_PARENT_NAMES"]
        attributes["SubmitEventNotes"] = f"DAG Node: {node.name}"
        if node.kind is Kind.SERVICE:
            attributes["DAGLifetimeJob"] = True
        async with self._family.transactions:
            return await self._submitter.submit(key, described, attributes)

    def _terms_for(self, order: Submit, key: str, priority: int, inherited: dict[str, str | int]) -> Terms:
        terms, node = self._record.terms, order.node
        assert isinstance(node.description, str)
        return replace(
            terms,
            file=node.description,
            folder=terms.path(node.folder) if node.folder else terms.folder,
            environment=terms.environment | self._dag.environment,
            force=terms.force and not order.retry,
            hold=False,
            key=key,
            sandbox=None,
            parent=self._record.id,
            node=node.name,
            depth=terms.depth + 1,
            priority=priority + node.priority,
            inherited=inherited,
        )

    def _hear(self, node: Node, news: News) -> None:
        if not news.is_end:
            held_for = news.reason if news.status is JobStatus.HELD else None
            self._workflow.job_changed(node, news.proc, idle=news.status is JobStatus.IDLE, held_for=held_for)
            self._stir()
        elif node.kind is Kind.SUBDAG:
            self._container.spawn(self._end_with_its_nodes(node, news))
        else:
            self._end(node, news)

    async def _end_with_its_nodes(self, node: Node, news: News) -> None:
        """So that no POST script, retry or FINAL node begins while they are still stopping."""
        await self._family.sub_dag_ended(self._record.id, node.name)
        self._end(node, news)

    def _end(self, node: Node, news: News) -> None:
        job = f"job {self._workflow.board.runs[node.number].cluster}.{news.proc}"
        removed = news.status is JobStatus.REMOVED
        how = f"was removed: {news.reason}" if removed else how_it_ended(news.returned)
        self._workflow.job_ended(node, news.proc, news.returned, f"{job} {how}")
        self._stir()
