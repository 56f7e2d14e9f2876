"""What only a running DAG needs is imported on use, since every container starts this service."""

import asyncio
import contextlib
import hashlib
import logging
import os
import time
import uuid
import weakref
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from gridcondor.common.following import Follower, Queued
from gridcondor.common.ownership import user_named
from gridcondor.dagman import _files
from gridcondor.dagman._facts import Phase
from gridcondor.dagman._record import Record
from gridcondor.dagman._sandbox import in_sandbox, remove_sandbox
from gridcondor.dagman._service import DAGMan
from gridcondor.dagman._tables import DagTables, Progress
from gridcondor.dagman._terms import Terms, terms_of
from gridcondor.limits import SUBDAG_DEPTH
from gridcondor.messages.common import CONDOR, FileInfo, InvalidJob, WrongState
from gridcondor.messages.workflows import DagState, StartDag
from gridcondor.spool import accept
from gridcondor.transfer import as_user
from gridcontainer.hosting import FOREVER, Container, Factory, Quota, service_data
from gridcontainer.security import Caller
from gridcontainer.settings import BadSetting
from gridcontainer.soap import Fault, LimitExceeded, NotAuthorized

if TYPE_CHECKING:
    from gridcondor.dagman._run import Run

MAX_RUNNING = 10_000
MAX_RUNNING_PER_USER = 1000
MAX_ENDED_PER_USER = 500  # Then the oldest go early, unless they have a sandbox.

_EMPTY_SECONDS = 600
_SUB_DAG_SECONDS = 60  # How long one that has succeeded stays.
_ENDING_SECONDS = 30
_OPEN_TRANSACTIONS = 32  # Well within what the Scheduler gives one user.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DagmanSettings:
    sandboxes: str = field(default_factory=lambda: os.environ.get("TMPDIR") or "/var/tmp")
    keep_days: float = 7
    scripts: bool | None = None  # For other users. None: if this container runs their jobs too.

    def __post_init__(self) -> None:
        if not os.path.isabs(self.sandboxes):
            raise BadSetting("sandboxes", "must be an absolute path")
        if not self.keep_days > 0:
            raise BadSetting("keep_days", "must be more than 0")


class DAGManFactory(Factory):
    interface = CONDOR["DAGManFactory"]
    creates = DAGMan
    creation_parameters = (StartDag,)

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._settings = container.settings.table("dagman", DagmanSettings)
        self._tables = DagTables(container.store)
        self._instances: dict[str, DAGMan] = {}
        self._running: dict[str, Record] = {}
        self.runs: dict[str, Run] = {}
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.follower = Follower(container)
        self.transactions = asyncio.Semaphore(_OPEN_TRANSACTIONS)
        container.host(DAGMan, self._instances)

    async def start(self) -> None:
        for dag_id, terms, progress in self._tables.dags():
            dagman = self._instances[dag_id] = DAGMan(self, dag_id)
            dagman.record = Record(dagman, self._tables, terms, progress)
            if not dagman.record.has_ended:
                self._running[dag_id] = dagman.record

    async def run(self) -> None:
        for record in self._running.values():
            if record.id not in self.runs:
                self.container.spawn(self._resume(record))

    async def drain(self) -> None:
        await asyncio.gather(*(run.drain() for run in self.runs.values()))

    async def stop(self) -> None:
        for run in list(self.runs.values()):
            await run.scripts.close()

    @service_data
    def instance_count(self, caller: Caller) -> int:
        return len(self._instances)

    # Starting

    @contextlib.asynccontextmanager
    async def _turn(self, key: str) -> AsyncIterator[None]:
        async with self._turns.setdefault(key, asyncio.Lock()):
            yield

    async def create(self, parameters: object, caller: Caller) -> DAGMan:
        if isinstance(parameters, StartDag):
            return await self._find_or_make(self._terms_of(parameters, caller), parameters.files, caller)
        self.container.ownership.check_room(caller, "DAGMan")
        dagman = DAGMan(self, uuid.uuid4().hex)
        self._list(dagman, caller)
        self.container.grant(dagman, FOREVER.not_after(time.time() + _EMPTY_SECONDS))
        return dagman

    async def start_in(self, dagman: DAGMan, request: StartDag, caller: Caller) -> None:
        terms = self._terms_of(request, caller)
        async with self._turn(dagman.id):
            if dagman.record is None:
                await self._begin(dagman, terms, await self._accept(request.files, caller), None)
                self.container.grant(dagman, FOREVER)
            elif not terms.key or terms.key != dagman.record.terms.key:
                raise WrongState(f"{dagman.path} has had its DAG; a DAGMan runs only one")
            elif not await dagman.is_queued():
                raise InvalidJob(
                    f"the Scheduler refused the job of {terms.file}; the container's log says why"
                )

    async def start_sub_dag(self, terms: Terms) -> Queued:
        if terms.depth > SUBDAG_DEPTH.value:
            raise InvalidJob(f"sub-DAGs are nested past {SUBDAG_DEPTH}")
        earlier = _id_of(terms) in self._instances
        dagman = await self._find_or_make(terms, (), replace(self.container.own_caller, name=terms.owner))
        assert dagman.record, "it has just been queued"
        return Queued(dagman.record.cluster, 1, earlier)

    def _terms_of(self, request: StartDag, caller: Caller) -> Terms:
        if caller.identity.limited:
            raise NotAuthorized("a limited proxy may move files, but not start jobs")
        return terms_of(request, caller)

    async def _find_or_make(self, terms: Terms, files: Sequence[FileInfo], caller: Caller) -> DAGMan:
        async with self._turn(dag_id := _id_of(terms)):
            if not ((dagman := self._instances.get(dag_id)) and await dagman.is_queued()):
                await self._forget_oldest(terms.owner)
                dagman = DAGMan(self, dag_id)
                with self.container.ownership.place_for(caller, dagman.path):
                    await self._begin(dagman, terms, await self._accept(files, caller), caller)
            return dagman

    async def _forget_oldest(self, owner: str) -> None:
        ended = [
            one
            for one in self._instances.values()
            if (record := one.record)
            and record.terms.owner == owner
            and record.has_ended
            and not record.terms.sandbox
        ]
        for dagman in ended[:-MAX_ENDED_PER_USER]:
            await self.unlist(dagman)

    async def _accept(self, files: Sequence[FileInfo], caller: Caller) -> list[FileInfo]:
        quota = Quota.of(self.container.settings, caller)
        return await accept(self.container, user_named(caller.name), quota, files)

    async def _begin(
        self, dagman: DAGMan, terms: Terms, files: Sequence[FileInfo], creator: Caller | None
    ) -> None:
        """With a creator, it is listed as theirs. If this raises, nothing is left of the DAG."""
        own = sum(record.terms.owner == terms.owner for record in self._running.values())
        if len(self._running) >= MAX_RUNNING or own >= MAX_RUNNING_PER_USER:
            limit = f"{MAX_RUNNING_PER_USER:,} for one user and {MAX_RUNNING:,} in all"
            raise LimitExceeded(f"running DAGs are at their limit, of {limit}")
        if files:
            terms = await in_sandbox(self.container, terms, files, self._settings.sandboxes)
        try:
            account = terms.account(self.container)
            terms = replace(terms, real_path=await as_user(account, _files.real_path, terms.path(terms.file)))
            async with self._turn(terms.real_path):
                await self._refuse_twin(terms)
                await self._admit(dagman, terms, creator)
        except Fault:
            await remove_sandbox(self.container, terms)
            raise

    async def _refuse_twin(self, terms: Terms) -> None:
        for other in [one for one in self._running.values() if one.terms.real_path == terms.real_path]:
            if other.progress.course.phase is not Phase.RUNNING:
                await other.changed.until(lambda: other.has_ended, _ENDING_SECONDS)  # noqa: B023
            if not other.has_ended:
                raise WrongState(f"{terms.file} is running already, as job {other.progress.job_id}")

    def _may_run_scripts(self, owner: str) -> bool:
        """A site that only queues here has not agreed to its users' programs on this machine."""
        allowed = self._settings.scripts
        if allowed is None:
            allowed = "Startd" in self.container.deployments
        return allowed or owner == self.container.own_caller.name

    async def _admit(self, dagman: DAGMan, terms: Terms, creator: Caller | None) -> None:
        from gridcondor.dagman import _opening
        from gridcondor.dagman._run import Run

        terms, dag, files = await _opening.read_anew(self.container, terms)
        for node in () if self._may_run_scripts(terms.owner) else (one for one in dag.nodes if one.scripts):
            cause = f"node {node.name} has a script, which this site does not run; see dagman.scripts"
            raise InvalidJob(str(node.place.error(cause)))
        record = Record(dagman, self._tables, terms, Progress())
        run = Run(self, record, await _opening.workflow_of(record, dag))
        if terms.force:
            await _opening.set_rescue_files_aside(self.container, terms)
        self._tables.add(dagman.id, terms, record.progress, files)
        self._tables.add_links(dagman.id, dag)
        dagman.record, self._running[dagman.id], self.runs[dagman.id] = record, record, run
        if creator:
            self._list(dagman, creator)
        try:
            await self.container.store.committed()  # Or its job could be left with no DAG.
            if not await run.enter_queue(anew=True):
                raise WrongState(
                    f"that submission id was used for job {record.progress.job_id}, which has ended"
                )
        except Fault:
            self._discard(dagman, listed=creator is not None)
            raise
        record.store_progress()
        self.container.spawn(self._see_through(record, run))

    def _list(self, dagman: DAGMan, creator: Caller) -> None:
        self._instances[dagman.id] = dagman
        self.container.began(dagman, creator)
        self.changed()

    async def _resume(self, record: Record) -> None:
        from gridcondor.dagman import _opening
        from gridcondor.dagman._run import Run

        workflow = await _opening.workflow_of(record, await _opening.read_again(record))
        run = self.runs[record.id] = Run(self, record, workflow)
        try:
            await run.enter_queue(anew=False)
        except Fault as fault:  # Its submitter had no answer, and so does not count on it.
            log.warning("the DAG %s could not be queued: %s", record.terms.real_path, fault)
            self._discard(self._instances[record.id], listed=True)
            await remove_sandbox(self.container, record.terms)
        else:
            record.changed.fire()
            await self._see_through(record, run)

    # Ending

    async def _see_through(self, record: Record, run: "Run") -> None:
        await run.see_through()
        del self._running[record.id], self.runs[record.id]
        brief = record.terms.parent and record.state is DagState.SUCCEEDED
        until = time.time() + (_SUB_DAG_SECONDS if brief else self._settings.keep_days * 86_400)
        if until < (lifetime := record.service.lifetime).before:
            self.container.grant(record.service, lifetime.not_after(until))

    async def sub_dag_ended(self, parent: str, node: str) -> None:
        """A removed one's job leaves the queue at once, and its own nodes and FINAL take longer."""
        for record in self._running.values():
            if (record.terms.parent, record.terms.node) == (parent, node):
                await record.changed.until(lambda: record.has_ended)  # noqa: B023
                return

    def _discard(self, dagman: DAGMan, *, listed: bool) -> None:
        record, dagman.record = dagman.record, None
        self._running.pop(dagman.id, None)
        self.runs.pop(dagman.id, None)
        if record:
            self._tables.remove(dagman.id)
            record.changed.fire()
        if listed and dagman.id in self._instances:
            del self._instances[dagman.id]
            self.container.ended(dagman)

    async def unlist(self, dagman: DAGMan) -> None:
        if dagman.record:
            await remove_sandbox(self.container, dagman.record.terms)
        self._discard(dagman, listed=True)


def _id_of(terms: Terms) -> str:
    """A repeated submission finds the DAGMan that the first one made."""
    if not terms.key:
        return uuid.uuid4().hex
    return hashlib.sha256(repr((terms.owner, terms.parent, terms.key)).encode()).hexdigest()[:32]
