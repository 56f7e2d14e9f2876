"""A Collector of one user's own. It lasts through a restart, but like the pool's keeps its ads in memory."""

import contextlib
from collections import ChainMap

from gridcondor.classad import ClassAd
from gridcondor.collector._service import Collector, CollectorEntry
from gridcondor.common.advertising import LostMembers
from gridcondor.common.private import PrivateFactory
from gridcondor.messages.common import CONDOR
from gridcontainer.hosting import Container, Operation
from gridcontainer.security import HOME, Caller, Level
from gridcontainer.soap import Fault

MAX_ADS = 10_000
_FOR_GLIDEINS = ("advertise", "invalidateAds", "queryAds")


class PrivateCollectorEntry(CollectorEntry):
    shared = False
    trusts = ()

    @property
    def owner(self) -> str | None:
        return self.group.owner


class PrivateCollector(Collector):
    entry_type = PrivateCollectorEntry
    registration_level = Level.WRITE
    _most_ads = MAX_ADS

    def __init__(self, factory: "CollectorFactory", instance_id: str) -> None:
        super().__init__(factory.container, f"PrivateCollector/{instance_id}")
        self.factory = self._factory = factory
        factory.entries.maps.append(self._by_id)

    def authorize(self, operation: Operation, caller: Caller) -> None:
        name, lent_by = operation.contract.name, caller.origin and caller.origin.user
        if name in _FOR_GLIDEINS and lent_by == (self.owner or self.container.own_caller.name):
            return
        if name == "queryAds" and caller.identity == HOME:  # The Negotiator's, when calls go over SOAP.
            return
        super().authorize(operation, caller)
        self.access.require(caller, self.path)
        self._factory.require_creator(self, operation, caller)

    def _check_users_ads(self, ads: list[ClassAd], caller: Caller) -> None:
        """The Negotiator reads only its glide-ins' ads, so these may be of any type."""
        self._check_sizes(ads)

    def _user_in(self, caller: Caller) -> str | None:
        return None if caller.origin else caller.name

    def _note_change(self) -> None:
        super()._note_change()
        if self.container.peers.members:  # The Negotiator listens to the pool's Collector alone.
            with contextlib.suppress(Fault):
                if isinstance(pools := self.container.find("Collector"), Collector):
                    pools._note_change()

    async def destroy(self) -> None:
        for entry in list(self._by_id.values()):
            self.drop(entry)
        self._factory.entries.maps[:] = [one for one in self._factory.entries.maps if one is not self._by_id]
        self._factory.unlist(self)


class CollectorFactory(PrivateFactory[PrivateCollector]):
    interface = CONDOR["CollectorFactory"]
    creates = PrivateCollector

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self.entries: ChainMap[str, CollectorEntry] = ChainMap()
        container.host(PrivateCollectorEntry, self.entries)
        container.observers.append(
            LostMembers(container, lambda: [one.path for one in self.instances.values()])
        )

    async def _bring_up(self, instance_id: str) -> PrivateCollector:
        return PrivateCollector(self, instance_id)
