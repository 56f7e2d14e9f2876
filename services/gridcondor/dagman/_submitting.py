"""Queueing a node's jobs, once only for each try, and the DAG's own job."""

import asyncio
import shlex
import time
from collections.abc import Callable, Mapping

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import all_ads
from gridcondor.common.following import Queued
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.common.patience import PatientPort
from gridcondor.common.queueing import adding, queue_once
from gridcondor.dagman._terms import Terms
from gridcondor.languages.dag import Dag
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, InvalidJob
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.workflows import DAG_FILE, DAG_LOG, SUBMIT_FOLDER
from gridcondor.workflow import NodeOrder
from gridcondor.workflow.unattended import expand_as_owner
from gridcontainer.hosting import Container
from gridcontainer.settings import BUILT_IN_ENGINE

_SLOTS_KEPT_SECONDS = 10
_SCHEDULER_UNIVERSE = 7


def _queued(answer: messages.Submitted) -> Queued:
    return Queued(
        JobId.parse(answer.job_ids[0]).cluster, len(answer.job_ids), answer.repeated, answer.sequence
    )


async def queue_dag(container: Container, handle: str, terms: Terms, dag: Dag) -> Queued:
    ad = dag.attributes.copy()
    ad.update(terms.inherited, Cmd="dagman", TransferExecutable=False, JobUniverse=_SCHEDULER_UNIVERSE)
    ad.update(Iwd=terms.folder, UserLog=terms.path(f"{terms.file}.dagman.log"), Requirements=True)
    ad["Arguments"] = shlex.quote(terms.file.replace("'", ""))
    ad.update({HOSTED_BY: handle, DAG_FILE: terms.real_path, DAG_LOG: terms.log})
    if terms.sandbox:
        ad[SUBMIT_FOLDER] = terms.folder.removeprefix(terms.sandbox) or "/"
    if terms.node:
        ad["DAGNodeName"] = terms.node
    submit = messages.Submit(jobs=(Ad(text=ad),), submission_id=handle, hold=terms.hold)
    return _queued(await terms.scheduler(container).call(submit))


class NodeSubmitter:
    def __init__(self, container: Container, terms: Terms, dag: Dag, warn: Callable[[str], None]) -> None:
        self._container, self._terms, self._dag, self._warn = container, terms, dag, warn
        self._scheduler = terms.scheduler(container)
        self._embedded = container.engine == BUILT_IN_ENGINE
        self._slots: list[ClassAd] = []
        self._slots_until = 0.0

    async def submit(self, key: str, order: NodeOrder, attributes: Mapping[str, str | int]) -> Queued:
        """Raises a Fault that says why not."""
        answer = await queue_once(
            self._scheduler, key, lambda transaction: self._stage(transaction, order, attributes)
        )
        for warning in answer.warnings:
            self._warn(warning)
        return _queued(answer)

    async def _stage(self, transaction: str, order: NodeOrder, attributes: Mapping[str, str | int]) -> None:
        cluster = (await self._scheduler.call(messages.NewCluster(transaction))).cluster_id
        jobs = await self._jobs(order, cluster)
        if len(jobs) > 1 and self._dag.knobs.prohibit_multi_jobs:
            raise InvalidJob(f"it queues {len(jobs):,} jobs, and DAGMAN_PROHIBIT_MULTI_JOBS is set")
        common = jobs[0].parent
        assert common is not None
        common.update({name: value for name, value in attributes.items() if not name.startswith("JobBatch")})
        common.update({name: value for name, value in attributes.items() if name not in common})
        await self._scheduler.call(adding(transaction, cluster, jobs, renumber=not self._embedded))

    async def _jobs(self, order: NodeOrder, cluster: int) -> list[ClassAd]:
        terms, account = self._terms, self._terms.account(self._container)
        environment = terms.environment | self._dag.environment
        made = await expand_as_owner(
            account, order, terms.folder, environment, terms.owner, cluster, self._universes
        )
        for warning in (*made.warnings, *(made.limitations if self._embedded else ())):
            self._warn(warning)
        return await self._fitted(made.jobs, order) if terms.fit else made.jobs

    async def _universes(self) -> set[str]:
        from gridcondor.universes.worker import names_in

        return names_in(await self._pool_slots())

    async def _fitted(self, jobs: list[ClassAd], order: NodeOrder) -> list[ClassAd]:
        from gridcondor.analysis import fit_jobs

        fitted = await asyncio.to_thread(fit_jobs, jobs, await self._pool_slots(), embedded=self._embedded)
        source = order.file or order.place.source
        for note in (*fitted.changes, *(f"cannot mend this: {reason}" for reason in fitted.unmended)):
            self._warn(f"--fit: {source}: {note}")
        return fitted.jobs

    async def _pool_slots(self) -> list[ClassAd]:
        if time.monotonic() > self._slots_until:
            collector = PatientPort(self._container.port(self._container.peers.head_handle("Collector")))
            self._slots = await all_ads(collector, QueryAds("Machine"))
            self._slots_until = time.monotonic() + _SLOTS_KEPT_SECONDS
        return self._slots
