"""Which gang slots are kept for, from round to round. No I/O, and the time is passed in.

A gang gets the reservation in its turn, or regardless of turns once it has been passed over for long. It
does not keep it for ever: a running job may be waiting for one that the reservation keeps out. So it lapses
for a while, and lasts twice as long the next time, which in the end is longer than any job in the way.

If all this is lost in a restart, the waiting only begins again.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from gridcondor.negotiator._rules import Rules


@dataclass
class _Wait:
    since: float
    term: float  # Of its next reservation.
    barred_until: float = 0.0


class Reservation:
    def __init__(self, rules: Rules) -> None:
        self._delay, self._first_term = rules.reservation_delay, rules.reservation_time
        self._waits: dict[Hashable, _Wait] = {}
        self.holder: Hashable | None = None
        self._lapses = self._last_overdue = self._now = 0.0

    def claimants(self, gangs: Iterable[Hashable], now: float) -> list[Hashable]:
        """Begins a round. Of the gangs that wait, those that need not wait for their turn, best first."""
        self._now = now
        self._waits = {gang: self._waits.get(gang) or _Wait(now, self._first_term) for gang in gangs}
        if wait := self._waits.get(self.holder):
            if now - wait.since > self._delay:  # The next one that is overdue leaves others some time.
                self._last_overdue = now
            if now < self._lapses:
                return [self.holder]
            wait.term, wait.barred_until, self.holder = 2 * wait.term, now + self._delay, None
        waited = {gang: now - max(wait.since, self._last_overdue) for gang, wait in self._waits.items()}
        return sorted(
            (gang for gang, seconds in waited.items() if seconds > self._delay),
            key=lambda gang: self._waits[gang].since,
        )

    def is_open_to(self, gang: Hashable) -> bool:
        return self._now >= self._waits[gang].barred_until

    def give(self, gang: Hashable | None) -> None:
        """Ends a round."""
        if gang is not None and gang != self.holder:
            self._lapses = self._now + self._waits[gang].term
        self.holder = gang
