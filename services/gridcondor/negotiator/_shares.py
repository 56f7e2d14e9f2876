"""Whose turn it is. No I/O.

Groups and submitters are one tree. At each level the next slot goes to the branch that has least in use for
its weight: a group's weight is its quota, and a submitter's comes from the Accountant. Filling so gives every
group its quota before any gets a surplus, and divides each surplus by weight among those who can use it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from gridcondor.common.groups import NO_GROUP, Groups
from gridcondor.messages.accounting import Standing

_LEAST_WEIGHT = 1e-9  # Of a group with no quota, which comes after all that have one.
_ROUNDING = 1e-9


@dataclass(eq=False)
class _Branch:
    name: str
    weight: float
    most: float = math.inf
    used: float = 0.0

    def turn(self, change: float) -> float:
        """Counting half of the slot in question makes small numbers round to the nearest."""
        return (self.used + change / 2) / self.weight


class Shares:
    def __init__(self, groups: Groups, pool_weight: float, standings: Mapping[str, Standing]) -> None:
        self._groups, self._standings = groups, standings
        self._quotas = quotas = groups.quotas(pool_weight)
        unassigned = dict(quotas)
        self._to_group: dict[str, tuple[_Branch, ...]] = {"": ()}
        for key, group in groups.items():
            unassigned[group.parent] -= quotas[key]
            most = math.inf if group.accepts_surplus else math.ceil(quotas[key] - _ROUNDING)
            branch = _Branch(group.name, max(quotas[key], _LEAST_WEIGHT), most)
            self._to_group[key] = (*self._to_group[group.parent], branch)
        # A group's own members have what its subgroups' quotas leave.
        self._members = {key: _Branch("", max(rest, _LEAST_WEIGHT)) for key, rest in unassigned.items()}
        self._paths: dict[str, tuple[_Branch, ...]] = {}

    def _path(self, submitter: str) -> tuple[_Branch, ...]:
        if submitter not in self._paths:
            key, own = self._groups.of(submitter), _Branch(submitter, self._standings[submitter].weight)
            self._paths[submitter] = (*self._to_group[key], self._members[key], own)
        return self._paths[submitter]

    def charge(self, submitter: str, weight: float) -> None:
        for branch in self._path(submitter):
            branch.used += weight

    def turn(self, submitter: str) -> list[tuple[float, str]]:
        """The least goes next."""
        return [(branch.turn(1), branch.name) for branch in self._path(submitter)]

    def full_group(self, submitter: str, weight: float, instead_of: str | None = None) -> str | None:
        """The group whose quota this much more would break, even if it came from another submitter."""
        shared = self._path(instead_of) if instead_of is not None else ()
        for branch in self._path(submitter):
            if branch not in shared and branch.used + weight > branch.most + _ROUNDING:
                return branch.name
        return None

    def is_owed(self, taker: str, holder: str, weight: float) -> bool:
        """Whether the holder's slot is better the taker's, and if it were free would go to the taker."""
        for ours, theirs in zip(self._path(taker), self._path(holder), strict=False):
            if ours is not theirs:
                return ours.turn(weight) < theirs.turn(-weight) and ours.turn(1) < theirs.turn(1 - 2 * weight)
        return False

    def figures(self, submitter: str, side: str) -> dict[str, float | str]:
        """For the preemption rules. The side is `Submitter` or `Remote`."""
        key, path = self._groups.of(submitter), self._path(submitter)
        group = path[-3] if key else path[-2]
        return {
            f"{side}UserPrio": self._standings[submitter].priority,
            f"{side}UserResourcesInUse": path[-1].used,
            f"{side}Group": group.name or NO_GROUP,
            f"{side}GroupQuota": self._quotas[key] if key else group.weight,
            f"{side}GroupResourcesInUse": group.used,
        }
