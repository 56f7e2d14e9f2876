from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from gridcondor.common.advertising import Advertiser
from gridcondor.flocking._border import PASSAGES, GuestClaims, Side
from gridcondor.flocking._borrowing import Borrower
from gridcondor.flocking._lending import GuestScheduler
from gridcondor.messages.claims import RequestClaim
from gridcondor.messages.common import CONDOR
from gridcondor.messages.flocking import ReportDemand
from gridcondor.messages.matchmaking import GetResourceRequests, OfferMatches, ResourceRequests
from gridcondor.policy import Policy
from gridcontainer.home import EXECUTE, SUBMIT
from gridcontainer.hosting import (
    Border,
    Container,
    Observer,
    Peer,
    Service,
    operation,
    service_data,
    split_handle,
)
from gridcontainer.messages.ogsi import CreateService, Done
from gridcontainer.security import Caller, Level, Origin, with_implied
from gridcontainer.soap import Element, NotAuthorized, QName, decode, name_of

_NEWS_OF_JOBS = {"Scheduler": CONDOR["job"], "Collector": CONDOR["ad"]}


class _Watch(Observer):
    def __init__(self, flocking: "Flocking") -> None:
        self._flocking, self._peers = flocking, flocking.container.peers

    def changed(self, service: Service, names: Collection[QName]) -> None:
        if _NEWS_OF_JOBS.get(service.path) in names and self._peers.linked:
            self._flocking.borrower.stir()

    def linked(self, container_id: str) -> None:
        self._flocking.borrower.links_changed()

    def unlinked(self, container_id: str) -> None:
        self._flocking.dismiss(container_id)
        self._flocking.borrower.links_changed()


class Flocking(Border):
    interface = CONDOR["Flocking"]
    of_borrowers = ("Shadow", "Credential")

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        policy = Policy.of(container)
        self.borrower = Borrower(container, policy)
        self._lend = None if container.peers.head else policy.expression("GATEWAY_LEND")
        self._guests: dict[str, GuestScheduler] = {}
        self._claims = GuestClaims()
        self._advertiser = Advertiser(
            container, path, "Scheduler", lambda: (one.ad for one in self._guests.values())
        )
        container.host(GuestScheduler, self._guests)
        container.observers.append(_Watch(self))

    async def run(self) -> None:
        self.container.spawn(self._advertiser.run())
        await self.borrower.run()

    # As a lender

    @operation(Level.DAEMON)
    async def report_demand(self, request: ReportDemand, caller: Caller) -> Done:
        guest = self.container.peers.partner_calling(caller)
        if request.idle_jobs <= 0:
            self.dismiss(guest.key)
            return Done()
        if guest.key not in self._guests:
            self._guests[guest.key] = GuestScheduler(
                self, guest, self._lend, partial(self.dismiss, guest.key)
            )
            self.container.began(self._guests[guest.key])
        self._guests[guest.key].note_demand(request.idle_jobs)
        self._advertiser.changed()
        return Done()

    def dismiss(self, key: str) -> None:
        if stand_in := self._guests.pop(key, None):
            self.container.ended(stand_in)
            self._advertiser.changed()

    # As a borrower

    @operation(Level.NEGOTIATOR)
    async def get_resource_requests(self, request: GetResourceRequests, caller: Caller) -> ResourceRequests:
        lender = self.container.peers.partner_calling(caller)
        return ResourceRequests(await self.borrower.requests(lender, request.significant_attributes))

    @operation(Level.NEGOTIATOR)
    async def offer_matches(self, request: OfferMatches, caller: Caller) -> Done:
        await self.borrower.take(self.container.peers.partner_calling(caller), request.offers)
        return Done()

    @service_data
    def flock_to(self, caller: Caller) -> tuple[str, ...]:
        return tuple(host.host for host in self.borrower.direct_lenders())

    # As the border

    def admit(self, partner: Peer, handle: str, request: Element, caller: Caller) -> Caller:
        (side, level), name = _passage(handle, request), name_of(request).local
        if not (partner.borrows if side is Side.BORROWER else partner.lends):
            raise NotAuthorized(f"{partner.host} is not a {side.value} to this pool")
        if level is Level.DAEMON and side is Side.BORROWER:  # These are read here.
            self.container.contracts.validate(request)
        if name == "requestClaim":
            offered = self._guests[partner.key].offered if partner.key in self._guests else Counter()
            self._claims.check_claim(partner, handle, decode(request, RequestClaim), offered)
        elif name == "createService":
            is_theirs = partial(self.container.peers.leads_to, partner)
            self._claims.check_start(partner, decode(request, CreateService), is_theirs)
        clients = partner.users if level is Level.WRITE else ()
        origin = Origin(partner.key, frozenset({SUBMIT, EXECUTE}))
        return replace(caller, levels=with_implied({level}), clients=clients, origin=origin)

    def let_out(self, handle: str, request: Element, caller: Caller) -> None:
        side, _ = _passage(handle, request)
        if split_handle(handle)[1] == self.path:
            raise NotAuthorized("only a pool's manager negotiates with another pool")
        caller.require_role(SUBMIT if side is Side.BORROWER else EXECUTE)


def _passage(handle: str, request: Element) -> tuple[Side, Level]:
    kind, name = split_handle(handle)[1].partition("/")[0], name_of(request).local
    if (kind, name) not in PASSAGES:
        raise NotAuthorized(f"{name} on a {kind} does not pass between pools")
    return PASSAGES[kind, name]
