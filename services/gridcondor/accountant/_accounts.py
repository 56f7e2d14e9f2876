"""Usage, and how it fades. No I/O, and the time is passed in."""

from dataclasses import dataclass, replace

from gridcondor.common.groups import Groups
from gridcondor.policy import Policy

LEAST_REAL_PRIORITY = 0.5
MAX_FACTOR = 1e12


@dataclass(frozen=True, slots=True)
class Account:
    """What the Accountant knows of one submitter."""

    name: str
    factor: float
    real_priority: float = LEAST_REAL_PRIORITY  # The weight in use, averaged with a half-life.
    slots: int = 0  # In use now.
    weight: float = 0.0
    slot_seconds: float = 0.0  # Used since the last reset.
    weighted_seconds: float = 0.0
    first_used: float = 0.0
    last_used: float = 0.0
    as_of: float = 0.0


def aged(account: Account, now: float, half_life: float) -> Account:
    seconds = max(now - account.as_of, 0.0)
    kept = 0.5 ** (seconds / half_life)
    return replace(
        account,
        real_priority=max(kept * account.real_priority + (1 - kept) * account.weight, LEAST_REAL_PRIORITY),
        slot_seconds=account.slot_seconds + seconds * account.slots,
        weighted_seconds=account.weighted_seconds + seconds * account.weight,
        first_used=account.first_used or (account.as_of if account.slots else 0.0),
        last_used=now if account.slots else account.last_used,
        as_of=now,
    )


def claim_on_the_pool(priority: float, factor: float) -> float:
    """Slots are shared out in proportion to this.

    HTCondor uses 1 / priority. But a priority is usage times the factor, so there factors of 1 and 3 settle
    at 1.7 to 1. Counting the factor again settles them at 3 to 1, where their priorities are equal.
    """
    return 1 / (priority * factor)


class Factors:
    """Those of submitters for whom none has been set."""

    def __init__(self, policy: Policy, groups: Groups) -> None:
        def factor(knob: str, default: float) -> float:
            return policy.number(knob, default, least=1, most=MAX_FACTOR)

        self._groups, self._local_domain = groups, policy.text("ACCOUNTANT_LOCAL_DOMAIN").lower()
        self.knobs = {
            "DEFAULT_PRIO_FACTOR": factor("DEFAULT_PRIO_FACTOR", 1000),
            "NICE_USER_PRIO_FACTOR": factor("NICE_USER_PRIO_FACTOR", 1e10),
            **({"REMOTE_PRIO_FACTOR": factor("REMOTE_PRIO_FACTOR", 1e7)} if self._local_domain else {}),
        }
        self._of_group = {key: factor(f"GROUP_PRIO_FACTOR_{one.name}", 0) for key, one in groups.items()}

    def of(self, submitter: str) -> float:
        if submitter.startswith("nice-user."):
            return self.knobs["NICE_USER_PRIO_FACTOR"]
        if of_group := self._of_group.get(self._groups.of(submitter)):
            return of_group
        remote = self._local_domain and submitter.rpartition("@")[2].lower() != self._local_domain
        return self.knobs["REMOTE_PRIO_FACTOR" if remote else "DEFAULT_PRIO_FACTOR"]
