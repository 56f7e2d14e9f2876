"""Stopping, suspending and continuing a job. An order that comes before its process does waits for it."""

import asyncio
import logging
import signal
from abc import ABC
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from gridcondor.classad import ClassAd
from gridcondor.common.patience import pauses_for_room
from gridcondor.messages.execution import Ending, NoticeType, Outcome, Phase, VacateWithSignal
from gridcondor.runner import lease_clock
from gridcondor.starter._following import FollowedAttempt
from gridcondor.starter._lease import LeaseExpired
from gridcondor.starter._process import kill_signal, signal_named, vacate_seconds
from gridcondor.starter._seat import Seat
from gridcontainer.hosting import operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import InvalidRequest

T = TypeVar("T")

_ROOM_SECONDS = 300  # Then the job may do better on another machine.

log = logging.getLogger(__name__)


class Stopped(Exception):
    pass


class SteeredAttempt(FollowedAttempt, ABC):
    _seat: Seat | None = None
    _signal: int | None = None  # In place of the job's KillSig.
    _hold: tuple[int, int] | None = None  # The code and subcode, if being stopped is to hold it.
    _pauses: Iterator[float] | None = None
    _suspension: str | None = None  # Why it is to be suspended.
    _told_suspended = False

    def revoke(self, reason: str, *, hard: bool = False, hold: tuple[int, int] | None = None) -> None:
        """The first reason stands, but a later call may cut the job's time to vacate short."""
        if hard:
            self._signal = signal.SIGKILL
        if self._stop_reason is None:
            self._hold = hold
            self.stop_job(reason)
        elif hard:
            self._pass_on_stop()

    async def _until(self, ready: Callable[[], object], unless: Callable[[], bool] | None = None) -> None:
        """Wait while no process runs, for as long as the job is wanted. Raises Stopped or LeaseExpired."""
        is_stopped = unless or (lambda: self._stop_reason is not None)
        while not is_stopped():
            left = self._lease.ends - lease_clock() if self._lease else None
            if left is not None and left <= 0:
                raise LeaseExpired
            if ready():
                return
            await self._changed.until(lambda: ready() or is_stopped(), left)
        raise Stopped

    async def _while_wanted(
        self, work: Coroutine[Any, Any, T], unless: Callable[[], bool] | None = None
    ) -> T:
        task = self.container.spawn(work, awaited=True)
        task.add_done_callback(lambda _: self._changed.fire())
        try:
            await self._until(task.done, unless)
            return task.result()
        finally:
            task.cancel()

    async def _wait_for_disk(self, trouble: object) -> bool:
        """Whether to try again. To fail at once would have one full disk hold every job in the queue."""
        if self._pauses is None:
            log.warning("%s waits for its disk: %s", self.path, trouble)
            self._pauses = pauses_for_room(_ROOM_SECONDS)
        if pause := next(self._pauses, 0):
            await self._while_wanted(asyncio.sleep(pause))
        return bool(pause)

    def _pass_on_stop(self) -> None:
        if self._stop_reason is None:
            return
        self._changed.fire()
        if self._phase is Phase.RUNNING and self._seat:
            job = self._require_job()
            seconds = vacate_seconds(job, self._seat.slot())
            self._site.runner.stop(self._process, self._signal or self._soft_signal(job), seconds)

    def _soft_signal(self, job: ClassAd) -> int:
        return kill_signal(job)

    def _stopped(self, update: ClassAd | None = None) -> Outcome:
        reason = self._stop_reason or "the job was vacated"
        if self._hold:
            return Outcome(Ending.FAILED, reason, *self._hold, update)
        return Outcome(Ending.EVICTED, reason, update=update)

    @operation(Level.WRITE)
    async def vacate_with_signal(self, request: VacateWithSignal, caller: Caller) -> Done:
        if (number := signal_named(request.signal)) is None:
            raise InvalidRequest(f"{request.signal!r} is not the name or number of a signal")
        if self._stop_reason is None and self._phase is not Phase.IDLE:
            self._signal = number
            self.stop_job(request.reason or f"vacated by {caller.name}")
        return Done()

    def suspend(self, reason: str) -> None:
        self._suspension = reason
        self._pass_on_suspension()

    def _take_over_suspension(self) -> None:
        """The last Starter's notices died with it, perhaps unheard, so the present state is told again."""
        usage = self._site.runner.usage(self._process)
        if usage.suspended_since:
            self.suspend("it was suspended when its container restarted")
        elif usage.suspensions:
            self.tell(NoticeType.UNSUSPENDED)

    def resume(self) -> None:
        self._suspension = None
        self._site.runner.suspend(self._process, False)

    def _pass_on_suspension(self) -> None:
        if (
            self._suspension
            and self._phase is Phase.RUNNING
            and not self._site.runner.suspend(self._process, True)
        ):
            self.stop_job(f"{self._suspension}, and the runner from before the upgrade cannot suspend")

    def _note_suspension(self) -> None:
        """Followers are told of what the runner has done, not of what it was asked to."""
        suspended = bool(self._site.runner.usage(self._process).suspended_since)
        if suspended != self._told_suspended:
            self._told_suspended = suspended
            self.tell(NoticeType.SUSPENDED if suspended else NoticeType.UNSUSPENDED, self._suspension)
