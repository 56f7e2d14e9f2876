import asyncio
import uuid

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import Advertiser
from gridcondor.common.unsupported import EngineService
from gridcondor.messages.common import CONDOR
from gridcondor.messages.execution import AssignJob
from gridcondor.policy import Policy
from gridcondor.shadow._base import ShadowKnobs
from gridcondor.shadow._service import Shadow, transfers
from gridcontainer.home import SUBMIT
from gridcontainer.hosting import Container, Factory, Operation, Service, service_data, split_handle
from gridcontainer.security import Caller, Level
from gridcontainer.soap import LimitExceeded, NotAuthorized, Unavailable

MAX_SHADOWS = 100_000


class _Handover:
    """The work of a stopped factory's Shadows, for the next one to rejoin. After a restart of the whole
    container the Scheduler asks for that itself, but it does not hear of this factory's own."""

    def __init__(self, container: Container) -> None:
        self.shadows: list[Shadow] = []


class ShadowFactory(Factory, EngineService):
    interface = CONDOR["ShadowFactory"]
    creates = Shadow
    creation_parameters = (AssignJob,)
    creation_level = Level.ADMINISTRATOR  # A Shadow reads and writes as whichever user its order names.

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._shadows: dict[str, Shadow] = {}
        self.knobs = ShadowKnobs(Policy.of(container))
        container.host(Shadow, self._shadows)
        self._advertiser = None
        if joined := container.peers.membership:  # A manager has enough to do.
            ad = ClassAd({"MyType": "ShadowFactory", "Name": joined.name, "MyAddress": self.handle})
            self._advertiser = Advertiser(container, path, "ShadowFactory", lambda: (ad,))

    def authorize(self, operation: Operation, caller: Caller) -> None:
        if not (operation.contract.name == "createService" and caller.has_role(SUBMIT)):
            super().authorize(operation, caller)

    async def run(self) -> None:
        if self._advertiser:
            await self._advertiser.run()

    async def start(self) -> None:
        predecessors = self.container.shared(_Handover).shadows
        while predecessors:
            old = predecessors.pop()
            shadow = self._shadows[old.id] = Shadow(self, old.id, self._shadows)
            shadow.take_over(old)

    async def stop(self) -> None:
        self.container.shared(_Handover).shadows += self._shadows.values()

    async def create(self, parameters: object, caller: Caller) -> Service:
        order = parameters if isinstance(parameters, AssignJob) else None
        if self.creation_level not in caller.levels:
            self._check_guest(order, caller)
        # Named by its attempt, a Shadow has the same handle when it is made again after a restart.
        shadow_id = order.attempt if order else uuid.uuid4().hex
        if shadow_id not in self._shadows:
            if len(self._shadows) >= MAX_SHADOWS:
                raise LimitExceeded(f"this factory is at its limit of {MAX_SHADOWS:,} Shadows")
            shadow = Shadow(self, shadow_id, self._shadows)
            if order:
                shadow.begin(order)
            else:
                shadow.await_job()
            self._shadows[shadow_id] = shadow
            self.container.began(shadow)
        return self._shadows[shadow_id]

    def _check_guest(self, order: AssignJob | None, caller: Caller) -> None:
        """Another container's job never touches this one's disk, or its spool."""
        if (
            order is None
            or not caller.is_at(order.scheduler)
            or split_handle(order.scheduler)[0] == self.container.id
        ):
            raise NotAuthorized(f"{caller.name} may have Shadows only for the jobs of its own Schedulers")
        if transfers(order) and not order.spooled:
            raise NotAuthorized(f"{caller.name} may not have a Shadow that moves files on this machine")
        if self.container.draining:
            raise Unavailable("the container is stopping")

    async def drain(self) -> None:
        ours = [shadow for shadow in self._shadows.values() if not shadow.is_guest]
        await asyncio.gather(*(shadow.retire("the container is stopping") for shadow in ours))
        if self._advertiser:
            await self._advertiser.leave()

    @service_data
    def shadow_count(self, caller: Caller) -> int:
        return len(self._shadows)
