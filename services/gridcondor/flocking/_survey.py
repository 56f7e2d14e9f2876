"""What a pool's own Schedulers are asking for."""

import asyncio
import contextlib
from collections.abc import Iterable

from gridcondor.classad import ClassAd
from gridcondor.common.advertising import all_ads
from gridcondor.common.parallel import is_parallel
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


def _may_leave(job: ClassAd) -> bool:
    """A gang needs all its slots from one Negotiator, and masters and workers trust each other."""
    return not (is_parallel(job) or "MasterJobId" in job or job.get_int("MaxWorkers") > 0)


async def survey(
    container: Container, schedulers: Iterable[str], significant: Iterable[str]
) -> dict[Source, ResourceRequest]:
    question = GetResourceRequests(tuple(sorted({*significant, "jobuniverse", "user"})))

    async def ask(scheduler: str) -> dict[Source, ResourceRequest]:
        with contextlib.suppress(Fault, TimeoutError):
            reply = await asyncio.wait_for(container.port(scheduler).call(question), ANSWER_SECONDS)
            return {(scheduler, one.request_id): one for one in reply.requests if _may_leave(one.job)}
        return {}

    return {
        source: one for some in await asyncio.gather(*map(ask, schedulers)) for source, one in some.items()
    }
