from gridcondor.common.unsupported import EngineService
from gridcondor.messages.common import CONDOR
from gridcontainer.hosting import Container, Metric, service_data
from gridcontainer.security import Caller
from gridcontainer.soap import Instant


class CycleRecord(EngineService):
    """The Negotiator's service data, on every engine."""

    interface = CONDOR["Negotiator"]

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._cycles = self._matches = 0
        self._last_began: float | None = None
        self._last_duration: float | None = None

    def _note_cycle(self, began: float, duration: float, matches: int) -> None:
        self._cycles += 1
        self._matches += matches
        self._last_began, self._last_duration = began, duration
        self.changed()

    async def metrics(self) -> list[Metric]:
        return [
            Metric("negotiation_cycles", "Cycles of the Negotiator.", self._cycles, kind="counter"),
            Metric("matches", "Matches that it has made.", self._matches, kind="counter"),
            Metric("last_negotiation_seconds", "How long its last cycle took.", self._last_duration or 0),
        ]

    @service_data
    def cycle_count(self, caller: Caller) -> int:
        return self._cycles

    @service_data
    def match_count(self, caller: Caller) -> int:
        return self._matches

    @service_data
    def last_cycle_time(self, caller: Caller) -> Instant | None:
        return self._last_began

    @service_data
    def last_cycle_duration(self, caller: Caller) -> float | None:
        return self._last_duration
