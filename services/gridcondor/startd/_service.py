import asyncio
import tempfile
import time
import uuid

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.advertising import Advertiser
from gridcondor.common.unsupported import EngineService
from gridcondor.messages.claims import Claimed, ReleaseClaim, RequestClaim
from gridcondor.messages.common import CONDOR, Ad, ClaimRefused, job_id_of
from gridcondor.messages.execution import StartJob
from gridcondor.runner import Runner, RunnerError
from gridcondor.startd._machine import make_slots
from gridcondor.startd._settings import StartdSettings
from gridcondor.startd._slots import Claim, Slots
from gridcondor.starter import Note, ScratchRoot, Seat, Starter, remove_scratch
from gridcontainer.home import HomeError
from gridcontainer.hosting import (
    Container,
    Factory,
    Operation,
    Pulse,
    Service,
    operation,
    refuse_large_service_data,
    service_data,
)
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import LimitExceeded

UNUSED_CLAIM_SECONDS = 60
MAX_STARTERS = 100_000
_ACTIVITY_DELAY_SECONDS = 0.25
_HAND_BACK_SECONDS = 10


class Startd(Factory, EngineService):
    interface = CONDOR["Startd"]
    creates = Starter
    creation_parameters = (StartJob,)
    creation_level = Level.DAEMON

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        settings = container.settings.table("startd", StartdSettings)
        self.scratch = ScratchRoot(settings.scratch or tempfile.gettempdir(), str(container.home.path))
        self.accounts = container.shared(Accounts)
        self.starters: dict[str, Starter] = {}
        joined = container.peers.membership
        self._slots = Slots(
            make_slots(settings, self.handle, self.scratch.folder, joined.name if joined else None)
        )
        self._advertiser = Advertiser(container, path, "Machine", self._slots.ads)
        self._changed = Pulse()
        self._runner: Runner | None = None
        container.host(Starter, self.starters)

    def authorize(self, operation: Operation, caller: Caller) -> None:
        self.container.peers.refuse_worker(caller, self.path)
        super().authorize(operation, caller)

    @property
    def runner(self) -> Runner:
        assert self._runner, "connected before any service answers"
        return self._runner

    async def start(self) -> None:
        if self.accounts.multi_user:
            self.scratch.check_for_many_users()
        try:
            self._runner = await self.accounts.connect_runner()
        except RunnerError as error:
            raise HomeError(str(error)) from None
        notes = {starter_id: Note.read(text) for starter_id, text in self._runner.recovered.items()}
        for starter_id, note in notes.items():
            starter = self.starters[starter_id] = Starter(self, starter_id)
            starter.rejoin(note, self._seat(self._slots.restore(note.claim), starter_id, note.job))
        in_use = {note.sandbox.scratch for note in notes.values()}
        for ids, litter in (await asyncio.to_thread(self.scratch.folders_except, in_use)).items():
            self.container.spawn(remove_scratch(self.accounts.with_ids(ids), *litter))

    async def run(self) -> None:
        await self._advertiser.run()

    async def drain(self) -> None:
        starters = list(self.starters.values())
        await asyncio.gather(*(starter.evict("the container is stopping") for starter in starters))
        if self.container.peers.membership:  # The head is not stopping with us, and must hear of this.
            await self._advertiser.leave()
            await self._changed.until(lambda: not self._slots.claims, _HAND_BACK_SECONDS)

    async def stop(self) -> None:
        if self._runner:
            await self._runner.close()

    async def create(self, parameters: object, caller: Caller) -> Service:
        order = parameters if isinstance(parameters, StartJob) else None
        starter_id = (order and order.attempt) or uuid.uuid4().hex
        if starter_id not in self.starters:
            if len(self.starters) >= MAX_STARTERS:
                raise LimitExceeded(f"this machine is at its limit of {MAX_STARTERS:,} Starters")
            starter = Starter(self, starter_id)
            if order:
                starter.begin(order, caller)
            else:
                starter.await_job()
            self.starters[starter_id] = starter
            self.container.began(starter)
        return self.starters[starter_id]

    @operation(Level.DAEMON)
    async def request_claim(self, request: RequestClaim, caller: Caller) -> Claimed:
        self._refuse_if_draining()
        claim = self._slots.claim(request.claim_id, request.slot_name, request.job)
        self._settle(claim)
        self._slots_changed()
        return Claimed(claim.ad)

    @operation(Level.DAEMON)
    async def release_claim(self, request: ReleaseClaim, caller: Caller) -> Done:
        if claim := self._slots.claims.get(request.claim_id):
            self._give_up(claim)
        return Done()

    def _slots_changed(self, within: float = 0.0) -> None:
        self._advertiser.changed(within)
        self._changed.fire()
        self.changed(CONDOR["slot"])

    def _refuse_if_draining(self) -> None:
        if self.container.draining:
            raise ClaimRefused("the container is stopping")

    def _give_up(self, claim: Claim) -> None:
        claim.single_use = True
        for starter_id in claim.jobs:
            self.starters[starter_id].stop_job("the claim was released")
        self._settle(claim)

    def _settle(self, claim: Claim) -> None:
        deadlines = self.container.deadlines
        deadlines.clear(claim)
        if claim.jobs:
            return
        if claim.single_use:
            self._slots.release(claim)
            self._slots_changed()
        else:
            deadlines.set(claim, time.time() + UNUSED_CLAIM_SECONDS, lambda: self._give_up(claim))

    def take_seat(self, claim_id: str | None, starter_id: str, job: ClassAd) -> Seat:
        self._refuse_if_draining()
        if claim_id:
            return self._seat(self._slots.usable(claim_id, job), starter_id, job)
        claim = self._slots.claim_any(uuid.uuid4().hex, job)
        self._slots_changed()
        return self._seat(claim, starter_id, job)

    def _seat(self, claim: Claim, starter_id: str, job: ClassAd) -> Seat:
        def changed() -> None:
            self._settle(claim)
            self._slots_changed(within=_ACTIVITY_DELAY_SECONDS)

        def leave() -> None:
            claim.leave(starter_id)
            changed()

        claim.occupy(starter_id, job_id_of(job))
        changed()
        return Seat(claim.ad, claim.record(), leave)

    @service_data
    def slots(self, caller: Caller) -> tuple[Ad, ...]:
        ads = list(self._slots.ads())
        refuse_large_service_data(len(ads), "the Collector's queryAds")
        return tuple(map(Ad.typed, ads))
