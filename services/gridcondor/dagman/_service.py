import contextlib
import os
from typing import TYPE_CHECKING

from gridcondor.common.pages import page_limit
from gridcondor.common.queueing import own_scheduler
from gridcondor.dagman import _sandbox
from gridcondor.dagman._record import TOPICS, Record
from gridcondor.dagman._tables import MAX_LINK_ENDS
from gridcondor.messages.common import CONDOR, Chunk, FileInfo, UnknownFile, WrongState
from gridcondor.messages.scheduler import Files, ListJobFiles, ReadJobFile, RemoveJobs
from gridcondor.messages.workflows import (
    DagLinks,
    DagState,
    DagStatus,
    NodeCounts,
    NodePage,
    NodeStatus,
    QueryLinks,
    QueryNodes,
    StartDag,
)
from gridcondor.transfer import Source, as_they_are, as_user, read_chunk
from gridcontainer.hosting import Service, bounded_wait, operation, refuse_large_service_data, service_data
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, LimitExceeded

if TYPE_CHECKING:
    from gridcondor.dagman._factory import DAGManFactory

_EMPTY = DagStatus(DagState.EMPTY, NodeCounts())
_LOADING_SECONDS = 50


class DAGMan(Service):
    interface = CONDOR["DAGMan"]
    topics = TOPICS

    def __init__(self, factory: "DAGManFactory", dag_id: str) -> None:
        super().__init__(factory.container, f"DAGMan/{dag_id}", factory)
        self._factory, self.id = factory, dag_id
        self.record: Record | None = None

    @operation(Level.WRITE)
    async def start_dag(self, request: StartDag, caller: Caller) -> DagStatus:
        await self._factory.start_in(self, request, caller)
        return self._started().status()

    @operation(Level.READ)
    async def query_nodes(self, request: QueryNodes, caller: Caller) -> NodePage:
        limit, after = page_limit(request.limit), request.after
        if not (record := self.record):
            return NodePage(_EMPTY, (), 0)
        await record.changed.until(
            lambda: record.has_ended or (record.workflow and record.version), _LOADING_SECONDS
        )
        before = record.state, len(record.progress.warnings)

        def has_news() -> bool:
            return (
                record.has_ended
                or record.version > after
                or before != (record.state, len(record.progress.warnings))
            )

        await record.changed.until(has_news, bounded_wait(request.wait))
        status, version = record.status(), record.version
        await self.container.store.committed()
        changes = record.tables.changes(self.id, after, version, limit) if after >= 0 else []
        return NodePage(
            status, tuple(node for _, node in changes), changes[-1][0] if len(changes) == limit else version
        )

    @operation(Level.READ)
    async def query_links(self, request: QueryLinks, caller: Caller) -> DagLinks:
        await self.container.store.committed()
        if (links := self._started().tables.links(self.id)) is None:
            raise LimitExceeded(f"its links are past the limit of {MAX_LINK_ENDS:,} parents and children")
        return DagLinks(links)

    async def is_queued(self) -> bool:
        """A restart may have come between storing the DAG and queueing its job, which may yet be refused."""
        if record := self.record:
            await record.changed.until(lambda: record.progress.job_id or not self.record)
        return self.record is not None

    def _started(self) -> Record:
        if not self.record:
            raise WrongState(f"{self.path} has no DAG yet")
        return self.record

    @operation(Level.READ)
    async def list_job_files(self, request: ListJobFiles, caller: Caller) -> Files:
        terms, account = (record := self._started()).terms, record.terms.account(self.container)
        if not terms.sandbox:
            reports = [Source(terms.path(name), FileInfo(name)) for name in self._reports(record)]
            return Files(tuple(file for _, file in await as_user(account, as_they_are, reports)))
        try:
            return Files(tuple(await as_user(account, _sandbox.outputs_in, terms.sandbox, terms.folder)))
        except ValueError as error:
            raise LimitExceeded(str(error)) from None

    @staticmethod
    def _reports(record: Record) -> list[str]:
        return [name for name in (record.terms.log, record.progress.rescue_file) if name]

    @operation(Level.READ)
    async def read_job_file(self, request: ReadJobFile, caller: Caller) -> Chunk:
        terms = (record := self._started()).terms
        path = terms.path(request.name)
        if request.name not in self._reports(record):
            path = os.path.normpath(path)
            if not (terms.sandbox and path.startswith(f"{terms.sandbox}/")):
                raise UnknownFile(f"the DAG has no file {request.name}; listJobFiles names those that it has")
        return await as_user(terms.account(self.container), read_chunk, path, request.offset, request.length)

    @service_data
    def dag_status(self, caller: Caller) -> DagStatus:
        return self.record.status() if self.record else _EMPTY

    @service_data
    def node(self, caller: Caller) -> tuple[NodeStatus, ...]:
        if not (record := self.record):
            return ()
        refuse_large_service_data(record.status().counts.total, "queryNodes")
        return tuple(node for _, node in record.tables.changes(self.id, 0, 2**62, -1))

    async def destroy(self) -> None:
        """A DAG that is running is removed first, and so writes its rescue file."""
        if (record := self.record) and not record.has_ended:
            self.container.lifetimes.outlive(self.path)
            await self.is_queued()
            removal = RemoveJobs((record.progress.job_id or "",), reason="its DAGMan was destroyed")
            with contextlib.suppress(Fault):
                await own_scheduler(self.container).call(removal)
            await record.changed.until(lambda: record.has_ended or not self.record)
        await self._factory.unlist(self)
