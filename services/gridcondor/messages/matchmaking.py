"""Advertising, negotiation and allocations."""

from gridcondor.messages.common import CONDOR, Ad, AdAttribute, AdFormat, AdPage, AdText
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Instant, Request, message


@message(CONDOR)
class Advertised:
    expires: Instant


@message(CONDOR)
class Advertise(Request[Advertised]):
    ads: tuple[Ad, ...]
    lifetime: int | None = None


@message(CONDOR)
class Invalidated:
    count: int


@message(CONDOR)
class InvalidateAds(Request[Invalidated]):
    ad_type: str
    names: tuple[str, ...] = ()
    constraint: str | None = None


@message(CONDOR)
class QueryAds(Request[AdPage]):
    ad_type: str | None = None
    constraint: str | None = None
    projections: tuple[str, ...] = ()
    format: AdFormat | None = None
    limit: int | None = None
    cursor: str | None = None


@message(CONDOR)
class Generation:
    generation: int


@message(CONDOR)
class WaitForAds(Request[Generation]):
    generation: int
    wait: float | None = None


@message(CONDOR)
class Negotiated:
    offered: int


@message(CONDOR)
class Negotiate(Request[Negotiated]):
    pass


@message(CONDOR)
class ResourceRequest:
    request_id: int
    count: int
    job: AdText


@message(CONDOR)
class ResourceRequests:
    requests: tuple[ResourceRequest, ...]


@message(CONDOR)
class GetResourceRequests(Request[ResourceRequests]):
    significant_attributes: tuple[str, ...]


@message(CONDOR)
class Match:
    request_id: int
    startd: str
    slot_name: str


@message(CONDOR)
class OfferMatches(Request[Done]):
    offers: tuple[Match, ...]


@message(CONDOR)
class NewAllocation:
    handle: str
    url: str


@message(CONDOR)
class RequestAllocation(Request[NewAllocation]):
    ad: Ad
    lifetime: float | None = None


@message(CONDOR, "AllocationStatus")
class AllocationStatus:
    matched: bool
    resource: str | None = None
    name: str | None = None
    claim_id: str | None = None
    request: AdText | None = None
    resource_ad: AdText | None = None


@message(CONDOR)
class WaitForMatch(Request[AllocationStatus]):
    wait: float | None = None


@message(CONDOR, "SlotEvent")
class SlotEvent:
    sequence: int
    name: str
    type: str
    time: Instant
    state: str
    activity: str
    attributes: tuple[AdAttribute, ...] = ()
