"""How long a job may run with no word from whoever follows it. No I/O, and no clock.

Each answer to the follower has a stamp of this machine's clock, and the follower echoes it in its next call.
The lease runs from the stamp, which was made before the follower got it. So a follower that has had no answer
for the length of the lease knows that it has ended, however late its last call arrives, with no common clock.
"""

import math
from dataclasses import dataclass

from gridcondor.classad import ClassAd
from gridcondor.messages.execution import LEASE_ATTRIBUTE

_LONGEST_SECONDS = 10**9
_FIRST_ECHO_SECONDS = 60  # A sender that has died must not keep the slot for a whole lease.


class LeaseExpired(Exception):
    pass


@dataclass
class Lease:
    seconds: float
    ends: float
    began: float  # An older stamp was made by another Starter, which has run this attempt already.
    echoed: bool = False  # Until then nothing runs: the order may have come after its sender gave up.

    @classmethod
    def of(cls, job: ClassAd, now: float, *, taken_over: bool = False) -> "Lease | None":
        seconds = min(job.get_float(LEASE_ATTRIBUTE), _LONGEST_SECONDS)
        began = -math.inf if taken_over else now
        return cls(seconds, now + min(seconds, _FIRST_ECHO_SECONDS), began) if seconds > 0 else None

    def renew(self, stamp: float, now: float) -> bool:
        """A stamp from the future is none of ours, and an old one shortens nothing."""
        if not self.began <= stamp <= now or (self.echoed and stamp + self.seconds <= self.ends):
            return False
        self.ends, self.echoed = stamp + self.seconds, True
        return True
