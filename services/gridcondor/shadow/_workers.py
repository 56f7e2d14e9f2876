"""A Shadow as its job's manager of resources: it speaks to the Scheduler for this attempt, and no other."""

from abc import ABC
from dataclasses import replace
from typing import TypeVar

from gridcondor.messages.common import job_id_of
from gridcondor.messages.workers import (
    DismissWorker,
    Letters,
    ReceiveLetters,
    RequestWorkers,
    SendLetter,
    Sent,
    Workers,
)
from gridcondor.shadow._base import ShadowBase
from gridcontainer.hosting import operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

R = TypeVar("R", RequestWorkers, DismissWorker, SendLetter, ReceiveLetters)


class ShadowOfWorkers(ShadowBase, ABC):
    routine = ("sendLetter", "receiveLetters")

    def _as_ours(self, request: R, caller: Caller) -> R:
        order = self.order_for(caller)
        return replace(request, job_id=job_id_of(order.job), attempt=order.attempt)

    @operation(Level.DAEMON)
    async def request_workers(self, request: RequestWorkers, caller: Caller) -> Workers:
        return await self.scheduler.call(self._as_ours(request, caller))

    @operation(Level.DAEMON)
    async def dismiss_worker(self, request: DismissWorker, caller: Caller) -> Done:
        return await self.scheduler.call(self._as_ours(request, caller))

    @operation(Level.DAEMON)
    async def send_letter(self, request: SendLetter, caller: Caller) -> Sent:
        return await self.scheduler.call(self._as_ours(request, caller))

    @operation(Level.DAEMON)
    async def receive_letters(self, request: ReceiveLetters, caller: Caller) -> Letters:
        return await self.scheduler.call(self._as_ours(request, caller))
