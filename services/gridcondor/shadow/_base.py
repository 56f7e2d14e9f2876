"""What the parts of a Shadow that answer its running job have in common."""

import asyncio
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar, cast

from gridcondor.classad import ClassAd
from gridcondor.common.attempt import JobAttempt
from gridcondor.messages.common import AdFormat, WrongState, job_id_of
from gridcondor.messages.execution import AssignJob, Notice, Phase
from gridcondor.messages.remote import JobNews
from gridcondor.messages.scheduler import QueryJobs, ReportProgress
from gridcondor.policy import Policy
from gridcontainer.hosting import Port, Service, split_handle
from gridcontainer.security import Caller, Level
from gridcontainer.soap import NotAuthorized

T = TypeVar("T")

_REMEMBERED_CALLS = 1024
_START_SECONDS = 5


class ShadowKnobs:
    def __init__(self, policy: Policy) -> None:
        self.ceiling = tuple(policy.words("LIMIT_DIRECTORY_ACCESS"))
        if not all(map(os.path.isabs, self.ceiling)):
            raise policy.error("LIMIT_DIRECTORY_ACCESS", "must list absolute paths")
        host = policy.text("CKPT_SERVER_HOST")
        # Empty for the manager's, and None to keep checkpoints here.
        self.checkpoint_server = host if policy.flag("USE_CKPT_SERVER", bool(host)) else None
        self.server_patience = policy.number("CKPT_SERVER_CLIENT_TIMEOUT", 5) or math.inf


class _Factory(Protocol):
    knobs: ShadowKnobs


class ShadowBase(JobAttempt, ABC):
    scheduler: Port

    def __init__(self, factory: Service, shadow_id: str) -> None:
        super().__init__(factory, shadow_id)
        self._knobs = cast(_Factory, factory).knobs
        self._order: AssignJob | None = None
        self._calls: dict[str, asyncio.Task[Any]] = {}

    @property
    def is_guest(self) -> bool:
        """Its Scheduler is in another container, and will make another Shadow if this one goes."""
        return self._order is not None and split_handle(self._order.scheduler)[0] != self.container.id

    def order_for(self, caller: Caller) -> AssignJob:
        """Only the worker that has this attempt speaks for the job, and only while the attempt lasts."""
        caller.require(Level.DAEMON)
        if self._order is None or self._phase is Phase.ENDED:
            raise WrongState(f"{self.path} has no running job")
        if not (caller.is_at(self._order.startd) or self._lent_the_slot(caller, self._order.startd)):
            raise NotAuthorized(f"{caller.name} is not running the job of {self.path}")
        return self._order

    def _lent_the_slot(self, caller: Caller, startd: str) -> bool:
        """A call from another pool comes in that pool's name. Only a manager knows which pool leads where."""
        peers, worker = self.container.peers, split_handle(startd)[0]
        origin = caller.origin.container_id if caller.origin else self.container.id
        if any(one == self.container.id or peers.with_id(one) for one in (worker, origin)):
            return False
        lenders = [partner.key for partner in peers.partners_for(worker)]
        return origin in lenders or (not lenders and peers.head is not None)

    async def _once(self, call_id: str | None, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """A repeat gets the first try's answer, even if it has overtaken that."""
        if call_id is None:
            return await work()
        if call_id not in self._calls:
            self._calls[call_id] = self.container.spawn(work(), awaited=True)
            if len(self._calls) > _REMEMBERED_CALLS:
                del self._calls[next(iter(self._calls))]
        return cast(T, await asyncio.shield(self._calls[call_id]))

    async def _queued(self, order: AssignJob, *names: str) -> ClassAd:
        """The job's ad as it is now, or these attributes of it."""
        page = await self.scheduler.call(QueryJobs((job_id_of(order.job),), None, names, AdFormat.JSON))
        if not (ads := page.parsed()):
            raise WrongState("the job has left the queue")
        return ads[0]

    async def _tell(
        self,
        order: AssignJob,
        news: JobNews,
        text: str = "",
        ad: ClassAd | None = None,
        *,
        early: bool = False,
    ) -> None:
        """Returns once it is on the Scheduler's disk. Unless `early`, it follows the job's start."""
        if self._started is None and not early:
            await self._changed.until(lambda: self._started is not None, _START_SECONDS)
        await self._report(order, ad, Notice(0, news.value, time.time(), text))

    @abstractmethod
    async def _sync_remote_writes(self) -> None:
        """Raises TransferError."""

    async def _report(self, order: AssignJob, ad: ClassAd | None, *notices: Notice) -> None:
        report = ReportProgress(job_id_of(order.job), order.attempt, self._started, ad, notices)
        if not (await self.scheduler.call(report)).current:
            raise WrongState("the Scheduler has given up this attempt")
