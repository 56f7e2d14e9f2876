"""Requests for a resource that come from a client, and not from a queue."""

import json
import secrets
import uuid
from typing import Any

from gridcondor.classad import ClassAd, from_json_object, symmetric_match
from gridcondor.common.ownership import user_named
from gridcondor.messages import matchmaking
from gridcondor.messages.common import CONDOR, Ad, InvalidJob, ad_to_text
from gridcontainer.hosting import Lifetime, Pulse, Service, bounded_wait, operation, service_data, topic_of
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, LimitExceeded, element_name

MAX_ALLOCATIONS = 10_000
MAX_CHARACTERS = 65_536
DEFAULT_SECONDS = 600

_TOPIC = topic_of(CONDOR["Allocated"])
_SCHEMA = [
    """
    CREATE TABLE allocations (
        id TEXT NOT NULL UNIQUE, ad TEXT NOT NULL, claim_id TEXT NOT NULL, resource TEXT
    )
    """
]


class Allocation(Service):
    interface = CONDOR["Allocation"]
    longest_lease = 86_400
    topics = {_TOPIC: element_name(matchmaking.AllocationStatus)}  # noqa: RUF012

    def __init__(
        self,
        allocations: "Allocations",
        allocation_id: str,
        ad: ClassAd,
        claim_id: str,
        resource: ClassAd | None,
    ) -> None:
        negotiator = allocations.negotiator
        super().__init__(negotiator.container, f"Allocation/{allocation_id}", negotiator)
        self._allocations, self._id, self._resource = allocations, allocation_id, resource
        self.ad, self.claim_id = ad, claim_id
        self._changed = Pulse()

    @property
    def waiting(self) -> bool:
        return self._resource is None and self._id in self._allocations

    @property
    def wanted_type(self) -> str:
        return self.ad.get_str("TargetType").lower()

    def grant(self, resource: ClassAd) -> None:
        if self.waiting:
            self._resource = resource
            self.container.store.write(
                "UPDATE allocations SET resource = ? WHERE id = ?", (ad_to_text(resource), self._id)
            )
            self.publish(_TOPIC, AnyElement.of(self._status()))
            self.changed()
            self._changed.fire()

    def _status(self) -> matchmaking.AllocationStatus:
        if (resource := self._resource) is None:
            return matchmaking.AllocationStatus(False)
        address, name = resource.get_str("MyAddress"), resource.get_str("Name")
        return matchmaking.AllocationStatus(True, address, name, self.claim_id, self.ad, resource)

    @operation(Level.READ)
    async def wait_for_match(
        self, request: matchmaking.WaitForMatch, caller: Caller
    ) -> matchmaking.AllocationStatus:
        await self._changed.until(
            lambda: not self.waiting, bounded_wait(60 if request.wait is None else request.wait)
        )
        return self._status()

    @service_data
    def matched(self, caller: Caller) -> bool:
        return self._resource is not None

    @service_data
    def request_ad(self, caller: Caller) -> Ad:
        return Ad.typed(self.ad)

    async def destroy(self) -> None:
        if self._allocations.pop(self._id, None):
            self.container.store.write("DELETE FROM allocations WHERE id = ?", (self._id,))
            self.container.ended(self)
            self._changed.fire()


class Allocations(dict[str, Allocation]):
    """By id, oldest first."""

    def __init__(self, negotiator: Service) -> None:
        self.negotiator, self._container = negotiator, negotiator.container
        self._container.store.migrate("allocations", _SCHEMA)
        self._container.host(Allocation, self)

    def load(self) -> None:
        def read(text: Any) -> ClassAd:
            return from_json_object(json.loads(text))

        for allocation_id, ad, claim_id, resource in self._container.store.read(
            "SELECT * FROM allocations ORDER BY rowid"
        ):
            self[allocation_id] = Allocation(
                self, allocation_id, read(ad), claim_id, read(resource) if resource else None
            )

    def waiting(self) -> list[Allocation]:
        return [one for one in self.values() if one.waiting]

    def add(self, given: ClassAd, lifetime: Lifetime, caller: Caller) -> Allocation:
        if (free := MAX_ALLOCATIONS - len(self)) <= 0:
            raise LimitExceeded(f"the Negotiator is at its limit of {MAX_ALLOCATIONS:,} allocations")
        self._container.ownership.check_room(caller, "Allocation", free=free)
        if len(text := ad_to_text(ad := _as_request(given, user_named(caller.name)))) > MAX_CHARACTERS:
            raise LimitExceeded(f"the ad is past the limit of {MAX_CHARACTERS:,} characters")
        allocation_id, claim_id = uuid.uuid4().hex, secrets.token_hex(16)
        self._container.store.write(
            "INSERT INTO allocations VALUES (?, ?, ?, NULL)", (allocation_id, text, claim_id)
        )
        allocation = self[allocation_id] = Allocation(self, allocation_id, ad, claim_id, None)
        self._container.grant(allocation, lifetime)
        self._container.began(allocation, caller)
        return allocation


def _as_request(given: ClassAd, user: str) -> ClassAd:
    ad = ClassAd({"TargetType": "Machine", "Requirements": True})
    ad.update(given)
    if not ad.get_str("TargetType"):
        raise InvalidJob("TargetType must be a string: the MyType of the ads to match")
    ad.update(MyType="Job", User=user, Owner=user.partition("@")[0])
    return ad


class Providers:
    """Ads of services that are not slots. Each is given out once, until its provider advertises again."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], int] = {}

    def best_for(self, request: ClassAd, ads: list[ClassAd]) -> ClassAd | None:
        fresh = (ad for ad in ads if self._given.get(_key(ad)) != ad.get_int("UpdateSequenceNumber"))
        matching = [ad for ad in fresh if symmetric_match(request, ad)]
        if not matching:
            return None
        best = max(
            matching, key=lambda ad: (request.get_float("Rank", 0.0, ad), ad.get_float("Rank", 0.0, request))
        )
        self._given[_key(best)] = best.get_int("UpdateSequenceNumber")
        return best

    def keep_only(self, ad_type: str, ads: list[ClassAd]) -> None:
        present = set(map(_key, ads))
        self._given = {key: one for key, one in self._given.items() if key[0] != ad_type or key in present}


def _key(ad: ClassAd) -> tuple[str, str]:
    return ad.get_str("MyType").lower(), ad.get_str("Name").lower()
