"""The side whose slots are used: a stand-in for each guest, which the Negotiator takes for a Scheduler."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.advertising import all_ads
from gridcondor.flocking._borrowing import REPORT_SECONDS
from gridcondor.flocking._survey import ANSWER_SECONDS, pools_schedulers, survey
from gridcondor.flocking._terms import confined, is_guests, is_unwanted
from gridcondor.messages.common import CONDOR, AdFormat
from gridcondor.messages.matchmaking import (
    GetResourceRequests,
    OfferMatches,
    QueryAds,
    ResourceRequest,
    ResourceRequests,
)
from gridcontainer.home import GATEWAY
from gridcontainer.hosting import Lifetime, Peer, Service, operation, sliced
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault

_IDLE_SLOTS = QueryAds("Machine", 'State == "Unclaimed" && Cpus > 0', format=AdFormat.JSON)
_MOST_REQUESTS = 1000

log = logging.getLogger(__name__)


class GuestScheduler(Service):
    """It lasts while its guest reports idle jobs."""

    interface = CONDOR["GuestScheduler"]
    survives_restart = False
    shared = True

    def __init__(self, factory: Service, guest: Peer, lend: Expr | None, unlist: Callable[[], None]) -> None:
        super().__init__(factory.container, f"GuestScheduler/{guest.key}", factory)
        self.guest, self._lend, self._unlist = guest, lend, unlist
        self.ad = ClassAd()
        self.offered: Counter[tuple[str, str]] = Counter()  # By Startd and slot: what it may claim now.
        self._port = self.container.peers.partner_port(guest, "Flocking")
        self._strangers: set[str] = set()

    def note_demand(self, idle_jobs: int) -> None:
        host, ends = self.guest.host, time.time() + 3 * REPORT_SECONDS
        self.ad = ClassAd(
            {"MyType": "Scheduler", "Name": f"flock@{host}", "Machine": host, "FlockedFrom": host}
        )
        self.ad.update(MyAddress=self.handle, TotalIdleJobs=idle_jobs)
        self.container.grant(self, Lifetime(ends, ends))

    @operation(Level.NEGOTIATOR)
    async def get_resource_requests(self, request: GetResourceRequests, caller: Caller) -> ResourceRequests:
        is_gateway = GATEWAY in self.guest.roles
        names = {
            *request.significant_attributes,
            *(self._lend.references() if self._lend and is_gateway else ()),
        }
        try:
            reply = await asyncio.wait_for(
                self._port.call(GetResourceRequests(tuple(names))), 2 * ANSWER_SECONDS
            )
        except (Fault, TimeoutError) as error:
            log.warning("cannot negotiate with %s: %s", self.guest.host, str(error) or "it is silent")
            self._unlist()  # Or every cycle would wait for it.
            return ResourceRequests(())
        requests = [one for one in reply.requests if self._is_welcome(one.job)][:_MOST_REQUESTS]
        if is_gateway and requests:
            requests = await self._for_spare_slots(requests, request.significant_attributes)
        return ResourceRequests(tuple(requests))

    def _is_welcome(self, job: ClassAd) -> bool:
        if is_guests(job, self.guest.users):
            return True
        if (user := job.get_str("User")[:200]) not in self._strangers and len(self._strangers) < 100:
            self._strangers.add(user)
            log.warning("%s was not invited to bring the jobs of %r", self.guest.host, user)
        return False

    async def _for_spare_slots(
        self, requests: list[ResourceRequest], significant: tuple[str, ...]
    ) -> list[ResourceRequest]:
        container = self.container
        idle = await all_ads(container.port(container.handle("Collector")), _IDLE_SLOTS)
        own = await survey(container, await pools_schedulers(container), significant)
        spare = [slot async for slot in sliced(idle) if is_unwanted(slot, own.values())]
        return [narrowed async for one in sliced(requests) if (narrowed := confined(one, spare, self._lend))]

    @operation(Level.NEGOTIATOR)
    async def offer_matches(self, request: OfferMatches, caller: Caller) -> Done:
        self.offered = Counter((offer.startd, offer.slot_name) for offer in request.offers)
        with contextlib.suppress(Fault, TimeoutError):
            await asyncio.wait_for(self._port.call(request), 2 * ANSWER_SECONDS)
        return Done()

    async def destroy(self) -> None:
        self._unlist()
