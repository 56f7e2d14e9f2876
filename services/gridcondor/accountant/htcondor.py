"""The Accountant that speaks for the accounts in a real negotiator."""

from gridcondor.accountant._base import BaseAccountant, checked_factor, checked_user
from gridcondor.bindings import negotiator
from gridcondor.common.pages import page_of
from gridcondor.messages.accounting import (
    QueryPriorities,
    RecordUsage,
    ResetUsage,
    SetPriorityFactor,
    Standings,
    UnknownUser,
)
from gridcondor.messages.common import Ad, AdPage
from gridcondor.site import Answers, Site, read_ad
from gridcontainer.hosting import Container, operation, service_data, sliced
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level


class HTCondorAccountant(BaseAccountant):
    left_out = ("recordUsage",)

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
        await self._lane.call(negotiator.set_factor, checked_user(request.user), checked_factor(request))
        self._answers.outdate()
        return Done()

    @operation(Level.ADMINISTRATOR)
    async def reset_usage(self, request: ResetUsage, caller: Caller) -> Done:
        if not await self._lane.call(negotiator.reset_usage, checked_user(request.user)):
            raise UnknownUser(f"the negotiator has no account for {request.user}")
        self._answers.outdate()
        return Done()

    @operation(Level.NEGOTIATOR)
    async def record_usage(self, request: RecordUsage, caller: Caller) -> Standings:
        raise self.not_supported("recordUsage", "its negotiator keeps the accounts")

    @service_data
    def rules(self, caller: Caller) -> Ad | None:
        """They are in the negotiator's own configuration."""
        return None
