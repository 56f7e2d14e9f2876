"""The slots of glide-ins that advertise to their owner's private Collector, and not to the pool's."""

import contextlib

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import all_ads
from gridcondor.messages.common import AdFormat
from gridcondor.messages.glideins import AD_TYPE
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault

_GROUPS = QueryAds(AD_TYPE, "isString(Collector)", ("Collector",), AdFormat.JSON)
# An ad that the owner made up has their name on it, and has not been confined to their jobs.
_SLOTS = QueryAds("Machine", "AuthenticatedIdentity =?= undefined", format=AdFormat.JSON)


async def private_slots(container: Container) -> list[ClassAd]:
    slots: list[ClassAd] = []
    if container.peers.members:
        groups = await all_ads(container.port(container.handle("Collector")), _GROUPS)
        for path in {group.get_str("Collector") for group in groups}:
            with contextlib.suppress(Fault):  # It has been destroyed.
                slots += await all_ads(container.port(container.handle(path)), _SLOTS)
    return slots
