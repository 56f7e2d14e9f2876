"""A Shadow's line to its worker. The Scheduler hears how it stands, and says when to give up."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from gridcondor.classad import ClassAd
from gridcondor.messages.common import job_id_of
from gridcondor.messages.execution import LEASE_ATTRIBUTE, AssignJob, Notice
from gridcondor.messages.scheduler import ReportProgress
from gridcontainer.hosting import Container, Port, split_handle
from gridcontainer.messages import ogsi
from gridcontainer.soap import Fault, NotAuthorized, Request, Unavailable

T = TypeVar("T")

GONE = (ogsi.NoSuchService, ogsi.ServiceHasTerminated)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4


class Superseded(Exception):
    """The attempt is no longer the job's, so nothing more of it may be saved."""


class Line:
    def __init__(
        self,
        container: Container,
        order: AssignJob,
        scheduler: Port,
        fell_silent: Callable[[], None],
        came_back: Callable[[], None],
    ) -> None:
        """`came_back` repeats whatever the worker may have missed."""
        self._container, self._order, self._scheduler = container, order, scheduler
        self._fell_silent, self._came_back = fell_silent, came_back
        worker = split_handle(order.startd)[0]
        # Never the handle that the Startd answers: it could name anything here, for us to destroy.
        self.starter = f"gsh://{worker}/Starter/{order.attempt}"
        self.lease = order.job.get_float(LEASE_ATTRIBUTE)
        self.silent = False
        self._can_break = bool(self.lease) or worker != container.id
        self._reported = time.monotonic()

    async def call(self, request: Request[T], again: Request[T] | None = None) -> T:
        """To the Starter. `again` is what to ask after a break, if that differs."""
        return await self._call(self.starter, request, again, _may_still_run)

    async def call_startd(self, request: Request[T]) -> T:
        return await self._call(
            self._order.startd, request, None, lambda fault: isinstance(fault, Unavailable)
        )

    async def _call(
        self, handle: str, request: Request[T], again: Request[T] | None, is_silence: Callable[[Fault], bool]
    ) -> T:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                reply = await self._container.port(handle).call(request)
                break
            except Fault as fault:
                if not (is_silence(fault) if self.lease else isinstance(fault, Unavailable)):
                    raise
                silence = fault.description
            if self._can_break:
                self.silent = True
                self._fell_silent()
                await self._send(
                    ReportProgress(job_id_of(self._order.job), self._order.attempt, silence=silence)
                )
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS, self.lease / 10 or _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)
            request = again or request
        if self.silent:
            self._came_back()
        if again is None and (self.silent or 0 < self.lease < 4 * (time.monotonic() - self._reported)):
            await self.report()
        return reply

    async def report(
        self, started: ClassAd | None = None, usage: ClassAd | None = None, notices: tuple[Notice, ...] = ()
    ) -> None:
        """The worker has answered. Once this returns, any stamp that it has given may be echoed."""
        self.silent, self._reported = False, time.monotonic()
        await self._send(
            ReportProgress(job_id_of(self._order.job), self._order.attempt, started, usage, notices)
        )

    async def _send(self, report: ReportProgress) -> None:
        try:
            current = (await self._scheduler.call(report)).current
        except GONE:
            current = False
        if not current:
            raise Superseded


def _may_still_run(fault: Fault) -> bool:
    """A worker that has left the pool runs its job until the lease ends."""
    return isinstance(fault, Unavailable | NotAuthorized | ogsi.NoReferencesAvailable) and not isinstance(
        fault, GONE
    )
