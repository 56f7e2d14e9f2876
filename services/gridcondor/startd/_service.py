import asyncio
import logging
import os
import tempfile
import time
import uuid
from typing import cast

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.advertising import Advertiser
from gridcondor.common.ownership import user_named
from gridcondor.common.shared_runner import SharedRunner
from gridcondor.common.unsupported import EngineService
from gridcondor.messages import claims
from gridcondor.messages.common import CONDOR, Ad, ClaimRefused
from gridcondor.messages.execution import LEASE_ATTRIBUTE, StartJob
from gridcondor.policy import Policy
from gridcondor.runner import Runner, RunnerError
from gridcondor.startd import _admission as admission
from gridcondor.startd._abilities import Abilities
from gridcondor.startd._claims import Claim, Successor
from gridcondor.startd._drains import Drain
from gridcondor.startd._machine import make_slots
from gridcondor.startd._probes import probes_of
from gridcondor.startd._rules import Rules
from gridcondor.startd._settings import StartdSettings
from gridcondor.startd._slots import Slots
from gridcondor.startd._states import Eviction, Haste
from gridcondor.startd._warden import Warden
from gridcondor.startd._watch import Watch
from gridcondor.starter import (
    LightWork,
    ScratchRoot,
    Seat,
    Starter,
    UsageKnobs,
    end_errands,
    remove_scratch,
    survivors,
)
from gridcondor.transfer import OWN_ACCOUNT
from gridcontainer.home import HomeError
from gridcontainer.hosting import (
    Container,
    Factory,
    Operation,
    Pulse,
    Restoration,
    Service,
    operation,
    refuse_large_service_data,
    service_data,
)
from gridcontainer.messages.ogsi import Done, ServiceHasTerminated
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, LimitExceeded, NotAuthorized

MAX_STARTERS = 100_000
MAX_DEMANDS = 1000
_LONGEST_REASON = 1000
_HAND_BACK_SECONDS = 10

log = logging.getLogger(__name__)


class Startd(Factory, EngineService):
    interface = CONDOR["Startd"]
    creates = Starter
    creation_parameters = (StartJob,)

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        settings = container.settings.table("startd", StartdSettings)
        self.scratch = ScratchRoot(settings.scratch or tempfile.gettempdir(), str(container.home.path))
        self.light_work = LightWork(self.scratch.folder)
        self.accounts = container.shared(Accounts)
        policy, joined = Policy.of(container), container.peers.membership
        self.usage_knobs, self._rules = UsageKnobs(policy), Rules(policy, settings)
        self._abilities = abilities = Abilities(
            container.settings, policy, self.scratch, self._abilities_changed
        )
        self.universes, self.transfer_plugins = abilities.universes, abilities.transfer_plugins
        self._slots = Slots(
            make_slots(
                settings,
                policy,
                self._rules,
                self.handle,
                self.scratch.folder,
                joined,
                abilities.ad,
                container.settings.worked_out,
            )
        )
        self._warden = Warden(container, self._slots, self._rules, self._slots_changed)
        self._watch = Watch(self._slots, self._rules, probes_of(policy), self._warden, self._slots_changed)
        self._advertiser = Advertiser(container, path, "Machine", self._slots.ads, settings.collector)
        self._starters = self._warden.starters
        self._changed = Pulse()
        self._runner: Runner | None = None
        container.host(Starter, self._starters)

    def authorize(self, operation: Operation, caller: Caller) -> None:
        if operation.level is not Level.READ:
            caller.require_role("submit")
        if not (operation.level is Level.OWNER and Level.ADMINISTRATOR in caller.levels):
            super().authorize(operation, caller)

    @property
    def runner(self) -> Runner:
        assert self._runner, "connected before any service answers"
        return self._runner

    async def start(self) -> None:
        if self.accounts.multi_user:
            self.scratch.check_for_many_users()
        try:
            self._runner = await self.container.shared(SharedRunner).take(self.path)
        except RunnerError as error:
            raise HomeError(str(error)) from None
        await end_errands(self._runner)
        found = survivors(self._runner)
        self._begun = {name: one.note.started.get_float("JobCurrentStartDate") for name, one in found.items()}
        for starter_id, (note, usage, needs_seat) in found.items():
            starter = self._starters[starter_id] = Starter(self, starter_id)
            starter.rejoin(note, self._warden.reseat(note, starter_id, usage) if needs_seat else None)
        self._warden.resume()
        in_use = {one.note.sandbox.scratch for one in found.values()}
        for ids, litter in (await asyncio.to_thread(self.scratch.folders_except, in_use)).items():
            account = OWN_ACCOUNT if ids[0] == os.getuid() else self.accounts.with_ids(ids)  # A probe's.
            self.container.spawn(remove_scratch(account, *litter))

    def restored(self, restoration: Restoration) -> None:
        """The queue has forgotten the attempts that began after the backup, and will make others."""
        if "Scheduler" not in self.container.deployments:  # Then the queue is elsewhere, and has not.
            return
        forgotten = {name for name, begun in self._begun.items() if begun >= int(restoration.taken)}
        for claim in list(self._slots.claims.values()):
            if claim.tenant and claim.tenant.starter_id in forgotten:
                self._warden.evict(claim, Eviction(Haste.KILL, "the container was restored from a backup"))
        for name in forgotten:
            self.container.spawn(self._starters[name].destroy())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run(self.container))
            tasks.create_task(self._abilities.run())
            if self._rules.idle_seconds:
                tasks.create_task(self._leave_when_idle())
            await self._advertiser.run()

    async def _leave_when_idle(self) -> None:
        while await self._changed.until(lambda: self._slots.claims, self._rules.idle_seconds):
            await self._changed.until(lambda: not self._slots.claims)
        log.info("no slot has been claimed for %g seconds, so the container stops", self._rules.idle_seconds)
        self.container.process.shut_down(keep_work=False)

    async def drain(self) -> None:
        starters = list(self._starters.values())
        await asyncio.gather(*(starter.evict("the container is stopping") for starter in starters))
        if self.container.peers.membership:  # The head is not stopping with us, and must hear of this.
            await self._advertiser.leave()
            await self._changed.until(lambda: not self._slots.claims, _HAND_BACK_SECONDS)

    async def stop(self) -> None:
        if self._runner:
            await self.container.shared(SharedRunner).leave(self.path)

    def _slots_changed(self, within: float = 0.0) -> None:
        self._advertiser.changed(within)
        self._watch.stir()
        self._changed.fire()
        self.changed(CONDOR["slot"])

    def _abilities_changed(self) -> None:
        for slot in self._slots.all:
            slot.touch_all()
        self._slots_changed()

    def _refuse_if_stopping(self) -> None:
        if self.container.draining:
            raise ClaimRefused("the container is stopping")

    # Starters

    async def create(self, parameters: object, caller: Caller) -> Service:
        order = parameters if isinstance(parameters, StartJob) else None
        starter_id = (order and order.attempt) or uuid.uuid4().hex
        if known := self._starters.get(starter_id):
            known.access.require(caller, known.path)
            return known
        has_lease = order and order.job.get_float(LEASE_ATTRIBUTE) > 0  # Then a late copy starts nothing.
        if not has_lease and self.container.has_ended(f"Starter/{starter_id}"):
            raise ServiceHasTerminated(f"the attempt {starter_id} has ended; give a new id to run it again")
        if (free := MAX_STARTERS - len(self._starters)) <= 0:
            raise LimitExceeded(f"this machine is at its limit of {MAX_STARTERS:,} Starters")
        if client := None if admission.is_daemon(caller) else caller:
            if not (order and order.claim_id):
                raise NotAuthorized(f"{caller.name} lacks the daemon level, and so needs a job and a claim")
            self.container.ownership.check_room(caller, "Starter", free=free)
        starter = self._starters[starter_id] = Starter(self, starter_id)
        try:
            if order:
                starter.begin(self.admit(order, caller), caller)
            else:
                starter.await_job()
        except BaseException:
            del self._starters[starter_id]
            raise
        self.container.began(starter, client)
        return starter

    def creation_output(self, instance: Service, caller: Caller) -> AnyElement | None:
        return cast(Starter, instance).first_stamp(caller)

    def admit(self, order: StartJob, caller: Caller) -> StartJob:
        return admission.admitted(order, self._slots.claims.get(order.claim_id or ""), caller)

    def take_seat(self, claim_id: str | None, starter_id: str, job: ClassAd) -> Seat:
        self._refuse_if_stopping()
        if claim_id:
            return self._warden.seat(self._slots.usable(claim_id, job), starter_id, job)
        return self._warden.seat(self._slots.claim_any(uuid.uuid4().hex, job, time.time()), starter_id, job)

    def unlist(self, starter_id: str) -> bool:
        return self._starters.pop(starter_id, None) is not None

    # Claims

    def _held(self, claim_id: str, caller: Caller) -> Claim | None:
        if claim := self._slots.claims.get(claim_id):
            admission.require_holder(caller, claim)
        return claim

    @operation(Level.WRITE)
    async def request_claim(self, request: claims.RequestClaim, caller: Caller) -> claims.Claimed:
        self._refuse_if_stopping()
        if not (claim := self._held(request.claim_id, caller)):
            if not (admission.is_daemon(caller) and request.slot_name):
                raise ClaimRefused("no slot is matched or claimed under that id; it may have lapsed")
            claim = self._slots.claim(request.claim_id, request.slot_name, request.job, time.time())
        scheduler = request.job.get_str("ScheddName") if admission.is_daemon(caller) else ""
        if scheduler != claim.scheduler:  # It has changed hands.
            claim.scheduler = scheduler
            claim.touch()
            self._slots_changed()
        self._warden.accept(claim)
        ad = claim.ad
        if "ConcurrencyLimits" in ad or "AccountingGroup" in ad:  # The next cycle must count it.
            await self._advertiser.flushed()
        return claims.Claimed(ad)

    @operation(Level.WRITE)
    async def release_claim(self, request: claims.ReleaseClaim, caller: Caller) -> Done:
        if claim := self._held(request.claim_id, caller):
            self._warden.evict(claim, Eviction(Haste.VACATE, "the claim was released"))
        return Done()

    @operation(Level.NEGOTIATOR)
    async def notify_match(self, request: claims.NotifyMatch, caller: Caller) -> Done:
        self._refuse_if_stopping()
        if request.claim_id not in self._slots.claims:
            now = time.time()
            claim = self._slots.claim(request.claim_id, request.slot_name, request.job, now, direct=True)
            claim.lapses = now + self._rules.match_seconds
            self._warden.review(claim)
            self._slots_changed()
            await self._advertiser.flushed()
        return Done()

    @operation(Level.NEGOTIATOR)
    async def preempt_claim(self, request: claims.PreemptClaim, caller: Caller) -> Done:
        claim, yields = self._slots.claim_named(request.slot_name), request.reason is claims.Preemption.YIELD
        if claim is None or (yields and claim.successor and claim.stage.state == "Preempting"):
            return Done()
        admission.check_preemption(claim, request.job, request.reason)
        claim.successor = Successor(request.job.get_str("User"), request.reason)
        claim.touch()
        self._warden.review(claim)
        self._slots_changed()
        await self._advertiser.flushed()
        return Done()

    @operation(Level.WRITE)
    async def claim_on_demand(self, request: claims.ClaimOnDemand, caller: Caller) -> claims.Claimed:
        admission.require_on_demand_user(caller, self._rules.on_demand_users)
        self._refuse_if_stopping()
        if not (claim := self._held(request.claim_id, caller)):
            if sum(len(slot.demands) for slot in self._slots.all) >= MAX_DEMANDS:
                raise LimitExceeded(f"this machine is at its limit of {MAX_DEMANDS:,} claims on demand")
            user = user_named(caller.name)
            claim = self._slots.claim_on_demand(request.claim_id, request.slot_name, user, time.time())
        elif not claim.on_demand:
            raise ClaimRefused("that is the id of an ordinary claim")
        self._warden.accept(claim)
        return claims.Claimed(claim.ad)

    # The owner's orders

    @operation(Level.OWNER)
    async def drain_jobs(self, request: claims.DrainJobs, caller: Caller) -> Done:
        reason = (request.reason or f"by order of {caller.name}")[:_LONGEST_REASON]
        speed = request.speed or claims.DrainSpeed.GRACEFUL
        self._warden.set_drain(Drain(speed, request.resume_on_completion, reason))
        await self._advertiser.flushed()
        return Done()

    @operation(Level.OWNER)
    async def cancel_drain(self, request: claims.CancelDrain, caller: Caller) -> Done:
        self._warden.set_drain(None)
        await self._advertiser.flushed()
        return Done()

    @service_data
    def policy(self, caller: Caller) -> Ad | None:
        return Ad.typed(self._rules.published())

    @service_data
    def slots(self, caller: Caller) -> tuple[Ad, ...]:
        ads = list(self._slots.ads())
        refuse_large_service_data(len(ads), "the Collector's queryAds")
        return tuple(map(Ad.typed, ads))
