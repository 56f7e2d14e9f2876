"""What the requests of one factory share while they are under way."""

import asyncio
import contextlib
import hashlib
import weakref
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType

from gridcondor.common.following import Follower
from gridcondor.gram import _reading, _services
from gridcondor.gram._deliveries import Deliveries
from gridcondor.gram._managers import Managers
from gridcondor.gram._queueing import OPEN_TRANSACTIONS
from gridcondor.gram._reading import Plan
from gridcondor.gram._record import Record
from gridcondor.gram._run import Run
from gridcondor.gram._settings import GramSettings
from gridcondor.gram._staging import Staging
from gridcondor.gram._states import Part
from gridcondor.gram._transfers import PROBLEMS, Transfers
from gridcondor.messages.gram import CreateManagedJob
from gridcondor.starter import ScratchRoot
from gridcondor.transfer import as_user
from gridcontainer.hosting import Container
from gridcontainer.security import Caller
from gridcontainer.soap import NotAuthorized


class Workshop:
    def __init__(
        self,
        container: Container,
        settings: GramSettings,
        managers: Callable[[], Managers],
        queued: Callable[[Record, Part], None],
    ) -> None:
        self._container, self._settings, self._queued = container, settings, queued
        self._transfers, self._follower = Transfers(container), Follower(container)
        self._managers = managers
        self._room: weakref.WeakValueDictionary[str, asyncio.Semaphore] = weakref.WeakValueDictionary()
        self.deliveries = Deliveries(self._transfers)

    async def read(self, request: CreateManagedJob, caller: Caller) -> Plan:
        managers = self._managers()
        return await _reading.Reading(self._container, self._settings, managers, self._transfers).plan(
            request, caller
        )

    async def run_again(self, record: Record) -> Run:
        return self.run_of(record, await _reading.read_again(record))

    async def remove_files(self, record: Record) -> None:
        await self.deliveries.abandon([one for part in record.parts for one in part.deliveries])
        with contextlib.suppress(*PROBLEMS):
            await as_user(record.terms.account(self._container), ScratchRoot.remove, record.terms.root)

    def run_of(self, record: Record, plan: Plan) -> Run:
        whose = hashlib.sha256(repr((self._container.id, record.terms.owner)).encode()).hexdigest()[:24]
        cache = f"{self._settings.sessions.rstrip('/')}/gridcontainer-codebases-{whose}"
        staging = Staging(record, plan.jobs, self._transfers, self._settings, cache)
        room = self._room.setdefault(record.terms.owner, asyncio.Semaphore(OPEN_TRANSACTIONS))
        return Run(record, plan, staging, self._follower, room, self._queued)

    async def judge(self, plan: Plan, running: Iterable[Record]) -> None:
        """Ask the policy about each part that is a service, or may be restarted. Raises NotAuthorized."""
        if not any(part.allowed_restarts is not None for part in plan.parts):
            return
        owners = [
            one.terms.owner
            for one in running
            for part in one.parts
            if part.service and not part.state.has_ended
        ]
        for part, job in zip(plan.parts, plan.jobs, strict=True):
            if part.allowed_restarts is None:
                continue
            question = {
                "user": plan.terms.user,
                "name": job.name,
                "executable": job.executable,
                "arguments": job.arguments,
                "service": part.service,
                "restarts": part.allowed_restarts,
                **_services.demands(part.manager, plan.ads.get(part.number, [])),
                "attributes": MappingProxyType({**job.others, **job.condor_submit}),
                "services": len(owners),
                "own_services": owners.count(plan.terms.owner),
            }
            if (answer := await self._answer(question)) is not True:
                reason = f": {answer}" if isinstance(answer, str) and answer else ""
                raise NotAuthorized(str(job.place.error(f"the site's policy refuses it{reason}")))
            owners += [plan.terms.owner] * part.service

    async def _answer(self, question: Mapping[str, object]) -> object:
        if self._settings.policy is None:
            return _services.judge(question, self._settings)
        return await self._container.guard.ask(self._settings.policy, question)
