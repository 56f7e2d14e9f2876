"""The Accountant that speaks for the accounts in a real negotiator."""

import re

from gridcondor.bindings import negotiator
from gridcondor.common.pages import page_of
from gridcondor.common.unsupported import EngineService
from gridcondor.messages.accounting import QueryPriorities, ResetUsage, SetPriorityFactor, UnknownUser
from gridcondor.messages.common import CONDOR, AdPage
from gridcondor.site import Answers, Site, read_ad
from gridcontainer.hosting import Container, operation, sliced
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import InvalidRequest

MAX_FACTOR = 1e12
_USER = re.compile(r"[\w.+-]{1,255}@[\w.-]{1,255}", re.ASCII)


def _checked(user: str) -> str:
    if not _USER.fullmatch(user):
        raise InvalidRequest(f"user: {user[:100]!r} is not a name such as alice@example.org")
    return user


class HTCondorAccountant(EngineService):
    interface = CONDOR["Accountant"]

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        site = container.shared(Site)
        self._lane = site.own_lane()  # A negotiator answers nobody while it runs a cycle.
        self._answers = Answers(site, self._lane)

    @operation(Level.READ)
    async def query_priorities(self, request: QueryPriorities, caller: Caller) -> AdPage:
        ads = [read_ad(text) async for text in sliced(await self._answers.ask(negotiator.priorities))]
        by_name = {ad.get_str("Name"): ad for ad in ads}
        names = sorted(name for name in by_name if name > (request.cursor or ""))
        return await page_of(request, ((name, by_name[name]) for name in names))

    @operation(Level.ADMINISTRATOR)
    async def set_priority_factor(self, request: SetPriorityFactor, caller: Caller) -> Done:
        if not 1 <= request.factor <= MAX_FACTOR:
            raise InvalidRequest(f"factor must be from 1 to {MAX_FACTOR:g}")
        await self._lane.call(negotiator.set_factor, _checked(request.user), request.factor)
        self._answers.outdate()
        return Done()

    @operation(Level.ADMINISTRATOR)
    async def reset_usage(self, request: ResetUsage, caller: Caller) -> Done:
        if not await self._lane.call(negotiator.reset_usage, _checked(request.user)):
            raise UnknownUser(f"the negotiator has no account for {request.user}")
        self._answers.outdate()
        return Done()
