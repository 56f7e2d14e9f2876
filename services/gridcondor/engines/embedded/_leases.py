"""How long an attempt is waited for.

The lease is a chain. A Starter's lease runs from a stamp of its own clock, and a Shadow echoes a stamp only
once this Scheduler has answered a report sent after it. So a lease's length after the last such report the
job is dead, or has finished, and may be run again. That takes no common clock, and holds however many
Shadows the attempt has had. Nothing about it is stored: after a restart the count begins again.
"""

import asyncio
from dataclasses import dataclass, field

from gridcondor.classad import ClassAd
from gridcondor.engines.embedded._tables import Attempt
from gridcondor.languages.submit import DEFAULT_LEASE, SHORTEST_LEASE
from gridcontainer.hosting import Pulse

_MARGIN_SECONDS = 2  # For the kill to take effect.
_DRIFT = 1.01  # Between two clocks' rates.
_LONGEST_LEASE = 10**8
_GLIDEIN_LEASE = 300  # One that is killed never comes back, so a long wait for it is wasted.


def lease_for(job: ClassAd, slot: ClassAd, *, remote: bool) -> float:
    """0 for none. On the Scheduler's own machine, only a job that asks for a lease has one."""
    asked = job.get_float("JobLeaseDuration", DEFAULT_LEASE)
    if not slot.get_bool("HasReconnect"):
        return 0
    if asked == DEFAULT_LEASE and slot.get_bool("IS_GLIDEIN"):
        return _GLIDEIN_LEASE
    if not asked > 0:
        return SHORTEST_LEASE if remote else 0
    return min(max(asked, 1), _LONGEST_LEASE) if remote or asked != DEFAULT_LEASE else 0


@dataclass(slots=True)
class Watch:
    """Its timeout ends the work on an attempt: when the lease runs out, or once the attempt is over."""

    attempt: Attempt
    timeout: asyncio.Timeout
    may_have_run: bool  # A job with a lease is not spawned before the first report has been answered.
    changed: Pulse = field(default_factory=Pulse)

    def end_in(self, seconds: float) -> None:
        if not self.timeout.expired():
            self.timeout.reschedule(asyncio.get_running_loop().time() + seconds)

    def renew(self) -> None:
        if lease := self.attempt.lease:
            self.end_in(lease * _DRIFT + _MARGIN_SECONDS)
