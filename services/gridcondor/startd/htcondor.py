"""Startds that speak for the real ones: an instance for each, and the persistent one for this machine's."""

import contextlib
import operator
from collections import defaultdict

from gridcondor.bindings import pool
from gridcondor.common.listed_ads import ListedAd
from gridcondor.common.startds import STARTD_TYPE, startd_id
from gridcondor.common.unsupported import EngineService
from gridcondor.messages import claims
from gridcondor.messages.common import CONDOR, Ad
from gridcondor.messages.execution import StartJob
from gridcondor.site import Mirror, MirroredAd, Version
from gridcondor.starter import Starter
from gridcontainer.hosting import (
    Container,
    Factory,
    Service,
    operation,
    refuse_large_service_data,
    service_data,
    sliced,
)
from gridcontainer.messages.ogsi import Done, ServiceNotDestroyed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, Fault

_NO_CLAIMS = "only HTCondor's schedds claim its slots; submit the job to the Scheduler"
_NO_DRAINS = "use condor_drain"


class _Slots(Factory, EngineService):
    interface = CONDOR["Startd"]
    creates = Starter
    creation_parameters = (StartJob,)
    creation_level = Level.DAEMON
    left_out = (
        "requestClaim",
        "releaseClaim",
        "createService",
        "notifyMatch",
        "preemptClaim",
        "claimOnDemand",
        "drainJobs",
        "cancelDrain",
    )

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self.ads: list[MirroredAd] = []

    def show(self, ads: list[MirroredAd]) -> None:
        if len(ads) != len(self.ads) or any(map(operator.is_not, ads, self.ads)):
            self.ads = ads
            self.changed(CONDOR["slot"])

    async def create(self, parameters: object, caller: Caller) -> Service:
        raise self.not_supported("createService", _NO_CLAIMS)

    @operation(Level.DAEMON)
    async def request_claim(self, request: claims.RequestClaim, caller: Caller) -> claims.Claimed:
        raise self.not_supported("requestClaim", _NO_CLAIMS)

    @operation(Level.DAEMON)
    async def release_claim(self, request: claims.ReleaseClaim, caller: Caller) -> Done:
        raise self.not_supported("releaseClaim", _NO_CLAIMS)

    @operation(Level.NEGOTIATOR)
    async def notify_match(self, request: claims.NotifyMatch, caller: Caller) -> Done:
        raise self.not_supported("notifyMatch", _NO_CLAIMS)

    @operation(Level.NEGOTIATOR)
    async def preempt_claim(self, request: claims.PreemptClaim, caller: Caller) -> Done:
        raise self.not_supported("preemptClaim", _NO_CLAIMS)

    @operation(Level.WRITE)
    async def claim_on_demand(self, request: claims.ClaimOnDemand, caller: Caller) -> claims.Claimed:
        raise self.not_supported("claimOnDemand", _NO_CLAIMS)

    @operation(Level.OWNER)
    async def drain_jobs(self, request: claims.DrainJobs, caller: Caller) -> Done:
        raise self.not_supported("drainJobs", _NO_DRAINS)

    @operation(Level.OWNER)
    async def cancel_drain(self, request: claims.CancelDrain, caller: Caller) -> Done:
        raise self.not_supported("cancelDrain", _NO_DRAINS)

    @service_data
    def policy(self, caller: Caller) -> Ad | None:
        return None

    @service_data
    def slots(self, caller: Caller) -> tuple[AnyElement, ...]:
        refuse_large_service_data(len(self.ads), "the Collector's queryAds")
        return tuple(ListedAd(CONDOR["slot"], ad.packed.unpacked()) for ad in self.ads)


class MachineStartd(_Slots):
    survives_restart = False
    shared = True

    @property
    def fixed_lifetime(self) -> bool:
        return True

    async def destroy(self) -> None:
        raise ServiceNotDestroyed(f"{self.path} lasts as long as its startd is in the pool")


class HTCondorStartd(_Slots):
    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._mirror = container.shared(Mirror)
        self._startds: dict[str, MachineStartd] = {}
        self._machine: str | None = None
        container.host(MachineStartd, self._startds)

    async def run(self) -> None:
        async for ads in self._mirror.versions():
            if self._machine is None:
                with contextlib.suppress(Fault):  # The next version brings another try.
                    self._machine = startd_id(await self._mirror.lane.call(pool.local_machine))
            await self._follow(ads)

    async def _follow(self, ads: Version) -> None:
        named = defaultdict(list)
        async for ad_type, name in sliced(ads):
            if ad_type == "machine":
                named[startd_id(name)].append(name)
        async for gone in sliced(self._startds.keys() - named.keys()):
            self.container.ended(self._startds.pop(gone))
        local = []
        async for one, names in sliced(named.items()):
            startd = self._startds.get(one) or MachineStartd(self.container, f"{STARTD_TYPE}/{one}")
            startd.show([ads["machine", name] for name in sorted(names)])
            if one not in self._startds:
                self._startds[one] = startd
                self.container.began(startd)
            if startd_id(names[0].rpartition("@")[2]) == self._machine:
                local += startd.ads
        self.show(local)
