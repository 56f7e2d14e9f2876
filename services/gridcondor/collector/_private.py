"""A Collector of one user's own. It lasts through a restart, but like the pool's keeps its ads in memory."""

from collections import ChainMap

from gridcondor.classad import ClassAd
from gridcondor.collector._service import Collector, CollectorEntry
from gridcondor.common.private import PrivateFactory
from gridcondor.messages.common import CONDOR
from gridcontainer.hosting import Container, Operation
from gridcontainer.security import Caller, Level

MAX_ADS = 10_000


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
        super().authorize(operation, caller)
        self.access.require(caller, self.path)
        self._factory.require_creator(self, operation, caller)

    def _check_users_ads(self, ads: list[ClassAd], caller: Caller) -> None:
        """No negotiator reads them, so they may be of any type."""
        self._check_sizes(ads)

    def _user_in(self, caller: Caller) -> str | None:
        return caller.name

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

    async def _bring_up(self, instance_id: str) -> PrivateCollector:
        return PrivateCollector(self, instance_id)
