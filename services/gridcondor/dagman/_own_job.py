"""A DAG's job in the queue: users steer the DAG through it, and see its progress there."""

import contextlib

from gridcondor.classad import ClassAd
from gridcondor.common.following import News
from gridcondor.common.queueing import own_scheduler
from gridcondor.dagman._record import Record
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages.dag import NodeState
from gridcondor.messages.common import JobStatus
from gridcondor.messages.scheduler import ReportHostedJob
from gridcontainer.hosting import Pulse
from gridcontainer.soap import Fault

_AGAIN_SECONDS = 30
_COUNTS = dict(
    zip(
        ("Unready", "Ready", "Prerun", "Queued", "Postrun", "Done", "Failed", "Futile"),
        NodeState,
        strict=True,
    )
)


class OwnJob:
    def __init__(self, record: Record, workflow: Workflow, stirred: Pulse) -> None:
        self._record, self._workflow, self._stirred = record, workflow, stirred
        self._scheduler = own_scheduler(record.service.container)
        self._reported: dict[str, int] = {}
        self._gone = False

    def hear(self, news: News) -> None:
        record, workflow = self._record, self._workflow
        if news.is_end:
            self._gone = True
            workflow.remove(news.reason or "its job left the queue")
        elif news.status is JobStatus.IDLE:
            self._reported = {}  # The next report starts it again.
        record.held = workflow.paused = news.status is JobStatus.HELD
        self._stirred.fire()

    def _attributes(self) -> dict[str, int]:
        board = self._workflow.board
        counts = {f"DAG_Nodes{name}": board.counts[state] for name, state in _COUNTS.items()}
        return {**counts, "DAG_NodesTotal": board.total, "DAG_Status": int(self._workflow.course.status)}

    @property
    def is_behind(self) -> bool:
        return not (self._gone or self._record.held) and self._attributes() != self._reported

    async def report(self, exit_code: int | None = None) -> None:
        before, self._reported = self._reported, self._attributes()
        changes = ClassAd(
            {name: value for name, value in self._reported.items() if before.get(name) != value}
        )
        changes.setdefault("DAG_Status", self._reported["DAG_Status"])
        job_id, handle = self._record.progress.job_id or "", self._record.service.handle
        with contextlib.suppress(Fault):  # It has left the queue, as its events will tell.
            await self._scheduler.call(ReportHostedJob(job_id, handle, changes, exit_code))

    async def end(self) -> None:
        """A held one ends when it is released."""
        while not self._gone:
            await self._stirred.until(lambda: not self._record.held)
            await self.report(self._workflow.course.exit_code)
            await self._stirred.until(lambda: self._gone or self._record.held, _AGAIN_SECONDS)
