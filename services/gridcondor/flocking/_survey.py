"""What a pool's own Schedulers are asking for."""

import asyncio
import contextlib
from collections.abc import Iterable

from gridcondor.common.advertising import all_ads
from gridcondor.flocking._terms import Source
from gridcondor.messages.common import AdFormat
from gridcondor.messages.matchmaking import GetResourceRequests, QueryAds, ResourceRequest
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault

ANSWER_SECONDS = 2  # A negotiation cycle may be waiting.

# A guest's jobs are not passed on, so none comes back to its own pool or travels to a third.
_WANTING = QueryAds(
    "Scheduler", "TotalIdleJobs > 0 && isUndefined(FlockedFrom)", ("MyAddress",), AdFormat.JSON
)


async def pools_schedulers(container: Container) -> list[str]:
    return [
        ad.get_str("MyAddress")
        for ad in await all_ads(container.port(container.handle("Collector")), _WANTING)
    ]


async def survey(
    container: Container, schedulers: Iterable[str], significant: Iterable[str]
) -> dict[Source, ResourceRequest]:
    question = GetResourceRequests(tuple(sorted({*significant, "jobuniverse", "user"})))

    async def ask(scheduler: str) -> dict[Source, ResourceRequest]:
        with contextlib.suppress(Fault, TimeoutError):
            reply = await asyncio.wait_for(container.port(scheduler).call(question), ANSWER_SECONDS)
            return {(scheduler, request.request_id): request for request in reply.requests}
        return {}

    return {
        source: one for some in await asyncio.gather(*map(ask, schedulers)) for source, one in some.items()
    }
