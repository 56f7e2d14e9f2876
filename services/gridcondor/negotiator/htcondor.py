"""The Negotiator that speaks for a real one."""

from itertools import count, takewhile

from gridcondor.bindings import negotiator
from gridcondor.classad import ClassAd
from gridcondor.messages import matchmaking
from gridcondor.messages.common import Ad
from gridcondor.negotiator._cycles import CycleRecord
from gridcondor.site import Answers, Mirror, Site
from gridcontainer.hosting import Container, operation, service_data
from gridcontainer.security import Caller, Level


class HTCondorNegotiator(CycleRecord):
    left_out = ("requestAllocation",)

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._mirror, self._answers = container.shared(Mirror), Answers(container.shared(Site))

    async def run(self) -> None:
        async for ads in self._mirror.versions():
            if keys := [key for key in ads if key[0] == "negotiator"]:
                self._note_new_cycles(ads[min(keys)].packed.unpacked())

    def _note_new_cycles(self, ad: ClassAd) -> None:
        """The ad has no totals. It tells of the last few cycles, and numbers the newest 0."""
        told = takewhile(lambda age: f"LastNegotiationCycleTime{age}" in ad, count())
        for age in reversed(list(told)):
            began, duration, matches = (
                ad.get_float(f"LastNegotiationCycle{name}{age}") for name in ("Time", "Duration", "Matches")
            )
            if began > (self._last_began or 0):
                self._note_cycle(began, duration, int(matches))

    @operation(Level.WRITE)
    async def negotiate(self, request: matchmaking.Negotiate, caller: Caller) -> matchmaking.Negotiated:
        await self._answers.ask(negotiator.reschedule)
        return matchmaking.Negotiated(0)

    @operation(Level.WRITE)
    async def request_allocation(
        self, request: matchmaking.RequestAllocation, caller: Caller
    ) -> matchmaking.NewAllocation:
        raise self.not_supported("requestAllocation", "its negotiator matches only a schedd's jobs")

    @service_data
    def rules(self, caller: Caller) -> Ad | None:
        """They are in the negotiator's own configuration."""
        return None

    @service_data
    def obstacles(self, caller: Caller) -> tuple[Ad, ...]:
        return ()
