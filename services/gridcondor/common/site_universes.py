"""Which universes a service should accept in submit text, beyond the built-in ones."""

import asyncio
from collections.abc import Callable

from gridcondor.common.advertising import all_ads
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.universes.worker import NAMING_ATTRIBUTES, names_in
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault

_PATIENCE_SECONDS = 10


async def universes_of_the_pool(container: Container) -> set[str]:
    query = QueryAds("Machine", projections=NAMING_ATTRIBUTES)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return names_in(await all_ads(container.port(container.peers.head_handle("Collector")), query))
    except (Fault, TimeoutError):
        return set()


def asking_the_pool(container: Container) -> Callable[[], set[str]]:
    """The `site_universes` of `expand_submit`, which must run in another thread than this call."""
    loop = asyncio.get_running_loop()
    return lambda: asyncio.run_coroutine_threadsafe(universes_of_the_pool(container), loop).result(
        2 * _PATIENCE_SECONDS
    )
