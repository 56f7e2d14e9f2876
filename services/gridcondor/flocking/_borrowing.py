"""The side whose jobs go: it tells lenders of them, and takes their offers to the Schedulers."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import Advertiser
from gridcondor.flocking._survey import ANSWER_SECONDS, pools_schedulers, survey
from gridcondor.flocking._terms import Backlog, for_export
from gridcondor.messages.flocking import ReportDemand
from gridcondor.messages.matchmaking import Match, OfferMatches, ResourceRequest
from gridcondor.policy import Policy
from gridcontainer.home import GATEWAY
from gridcontainer.hosting import Container, Peer, Pulse
from gridcontainer.soap import Fault, NotAuthorized

REPORT_SECONDS = 20  # While jobs wait, a lender hears of them at least this often.

log = logging.getLogger(__name__)


class Borrower:
    def __init__(self, container: Container, policy: Policy) -> None:
        self._container, self._peers = container, container.peers
        self._order = (
            [name.lower() for name in policy.words("FLOCK_TO")] if policy.names("FLOCK_TO") else None
        )
        self._delay = policy.number("FLOCK_DELAY", 5.0, least=0.1, most=86_400)
        self._borrow = None if self._peers.head else policy.expression("GATEWAY_BORROW")
        self._backlog = Backlog()
        self._reported: dict[Peer, tuple[object, float]] = {}  # What each lender last heard, and when.
        self._stirred, self._woken = True, Pulse()
        self._advertiser = Advertiser(container, "Flocking", "Lender", self._ads)

    def direct_lenders(self) -> list[Peer]:
        joined = [host for host, _ in self._peers.hosts.values() if GATEWAY not in host.roles]
        if self._order is None:
            return joined
        return [host for name in dict.fromkeys(self._order) for host in joined if host.host == name]

    def _waits(self) -> dict[Peer, float]:
        """For how long a request must have waited, before each lender hears of it."""
        direct = {host: self._delay * place for place, host in enumerate(self.direct_lenders(), 1)}
        return direct | {peer: self._delay for peer in self._peers.partners() if GATEWAY in peer.roles}

    def _ads(self) -> Iterator[ClassAd]:
        """So that `run` and `wait` do not give up on a job that only another pool's slots suit."""
        for lender in self._waits():
            if lender.is_host or lender.key in self._peers.linked:  # A guest may have left for good.
                name, address = f"{lender.key}@{self._container.id}", self._container.handle("Flocking")
                ad = ClassAd({"MyType": "Lender", "Name": name, "Machine": lender.host, "MyAddress": address})
                ad["IsGateway"] = GATEWAY in lender.roles
                yield ad

    def stir(self) -> None:
        self._stirred = True
        self._woken.fire()

    def links_changed(self) -> None:
        self._reported.clear()
        self._advertiser.changed()
        self.stir()

    async def run(self) -> None:
        self._container.spawn(self._advertiser.run())
        joined = {host.host for host, _ in self._peers.hosts.values()}
        for name in (name for name in self._order or () if name not in joined):
            log.warning("FLOCK_TO names %s, which this container has not joined", name)
        while True:
            await self._woken.until(lambda: self._stirred or self._backlog)
            self._stirred = False
            lenders = [peer for peer in self._waits() if peer.key in self._peers.linked]
            with contextlib.suppress(Fault):
                await self._refresh((), lenders)
                await asyncio.gather(*map(self._report, lenders))
            await asyncio.sleep(min(self._delay / 2, 1))

    async def _refresh(self, significant: Iterable[str], lenders: Iterable[Peer]) -> None:
        container, schedulers = self._container, set()
        for lender in lenders:
            schedulers |= {*await pools_schedulers(container)} if GATEWAY in lender.roles else {self._own}
        names = {*significant, *(self._borrow.references() if self._borrow else ())}
        self._backlog.update(await survey(container, schedulers, names), time.monotonic())

    @property
    def _own(self) -> str:
        return self._container.handle("Scheduler")

    def _due(self, lender: Peer) -> list[ResourceRequest]:
        if (wait := self._waits().get(lender)) is None:
            return []
        requests, sources = self._backlog.since(time.monotonic() - wait), self._backlog.sources()
        return [one for one in requests if GATEWAY in lender.roles or sources[one.request_id][0] == self._own]

    async def _report(self, lender: Peer) -> None:
        counts = {request.request_id: request.count for request in self._due(lender)}
        told, when = self._reported.get(lender, ({}, 0.0))
        if counts != told or (counts and time.monotonic() > when + REPORT_SECONDS):
            port = self._peers.partner_port(lender, "Flocking")
            with contextlib.suppress(Fault, TimeoutError):
                await asyncio.wait_for(port.call(ReportDemand(sum(counts.values()))), ANSWER_SECONDS)
                self._reported[lender] = (counts, time.monotonic())

    async def requests(self, lender: Peer, significant: Iterable[str]) -> tuple[ResourceRequest, ...]:
        await self._refresh(significant, self._waits())
        borrow = self._borrow if GATEWAY in lender.roles else None
        return tuple(for_export(request, borrow) for request in self._due(lender))

    async def take(self, lender: Peer, offers: Iterable[Match]) -> None:
        due, sources = {request.request_id for request in self._due(lender)}, self._backlog.sources()
        sorted_out: dict[str, list[Match]] = defaultdict(list)
        for offer in (offer for offer in offers if offer.request_id in due):
            if not self._peers.leads_to(lender, offer.startd):
                raise NotAuthorized(f"{offer.startd} is not in the pool of {lender.host}")
            scheduler, request_id = sources[offer.request_id]
            sorted_out[scheduler].append(replace(offer, request_id=request_id))

        async def pass_on(scheduler: str, some: list[Match]) -> None:
            with contextlib.suppress(Fault):
                await self._container.port(scheduler).call(OfferMatches(tuple(some)))

        await asyncio.gather(*(pass_on(*item) for item in sorted_out.items()))
        # If no claim came of it, nothing else would wake its Negotiator.
        self._reported[lender] = (None, 0.0)
