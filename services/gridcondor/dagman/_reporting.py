"""The files in which a DAG tells its owner how it fares."""

import asyncio
import math
import time
from collections.abc import Callable

from gridcondor.dagman import _files
from gridcondor.dagman._facts import Phase
from gridcondor.dagman._terms import Terms
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages.dag import NodeReport, NodeState, dot_text, rescue_text, status_text
from gridcondor.transfer import TransferError, append_logs, as_user
from gridcondor.workflow import next_rescue_file
from gridcontainer.hosting import Container, sliced, steady_time
from gridcontainer.soap import Fault

_SHARE_OF_TIME = 0.1  # For the files that have every node in them.
_FAILURES = (OSError, ValueError, Fault)


class Reports:
    """A file that cannot be written is warned of, and does not stop the DAG."""

    def __init__(
        self, container: Container, terms: Terms, workflow: Workflow, warn: Callable[[str], None]
    ) -> None:
        self._container, self._terms, self._workflow, self._warn = container, terms, workflow, warn
        self._dag = dag = workflow.dag
        self._lines: list[str] = []
        self._not_before = {
            name: 0.0 for name, wanted in (("status", dag.status_file), ("dot", dag.dot)) if wanted
        }
        self._stale = set(self._not_before)
        self._dot_number = 0

    def log(self, text: str) -> None:
        self._lines.append(f"{time.strftime('%m/%d/%y %H:%M:%S')} {text}\n")

    def nodes_changed(self) -> None:
        self._stale.update(name for name in self._not_before if name == "status" or self._updates_dot)

    @property
    def _updates_dot(self) -> bool:
        return bool(self._dag.dot and self._dag.dot.update)

    @property
    def next_due(self) -> float:
        return 0.0 if self._lines else min(map(self._not_before.__getitem__, self._stale), default=math.inf)

    async def write_what_is_due(self, *, last: bool = False) -> None:
        if last:
            self.nodes_changed()
        for name in [one for one in self._stale if last or self._not_before[one] <= steady_time()]:
            self._stale.discard(name)
            began = steady_time()
            seconds = await (self._write_status() if name == "status" else self._write_dot())
            self._not_before[name] = began + max(seconds, (steady_time() - began) / _SHARE_OF_TIME)
        lines, self._lines = self._lines, []
        try:
            account = self._terms.account(self._container)
            problems = await as_user(account, append_logs, {self._terms.path(self._terms.log): lines}, False)
        except Fault as fault:
            problems = {"": TransferError(fault.description)}
        for problem in problems.values():
            self._warn(problem.message)

    async def _snapshot(self) -> list[NodeReport]:
        return [run.report() async for run in sliced(self._workflow.board.runs)]

    async def _write_status(self) -> float:
        wanted = self._dag.status_file
        assert wanted
        course, state = self._workflow.course, NodeState.SUBMITTED
        if course.phase is Phase.OVER:
            state = NodeState.ERROR if course.exit_code else NodeState.DONE
        elif wanted.always:
            self._stale.add("status")
        text = await asyncio.to_thread(
            status_text, self._dag, await self._snapshot(), self._terms.file, state, time.time()
        )
        await self._write(wanted.file, text)
        return wanted.seconds

    async def _write_dot(self) -> float:
        dot = self._dag.dot
        assert dot
        name, text = (
            dot.file,
            await asyncio.to_thread(dot_text, self._dag, await self._snapshot(), time.time()),
        )
        if not dot.overwrite:
            try:
                account, path = self._terms.account(self._container), self._terms.path(name)
                self._dot_number = await as_user(account, _files.unused_name, path, self._dot_number)
            except Fault as fault:
                self._warn(f"cannot write {name}: {fault}")
            name = f"{name}.{self._dot_number}"
        await self._write(name, text)
        return 0

    async def name_rescue_file(self) -> str | None:
        terms, most = self._terms, self._dag.knobs.max_rescue_num
        try:
            account = terms.account(self._container)
            return await as_user(account, next_rescue_file, terms.folder, terms.file, most) if most else None
        except Fault as fault:
            self._warn(f"cannot write a rescue file: {fault}")
            return None

    async def write_rescue_file(self, name: str) -> bool:
        text = await asyncio.to_thread(
            rescue_text, self._dag, await self._snapshot(), self._terms.file, time.time()
        )
        return await self._write(name, text, durable=True)

    async def _write(self, name: str, text: str, *, durable: bool = False) -> bool:
        try:
            account = self._terms.account(self._container)
            await as_user(account, _files.replace_file, self._terms.path(name), text, durable)
        except _FAILURES as error:
            self._warn(TransferError.wrap(f"cannot write {name}", error).message)
            return False
        return True
