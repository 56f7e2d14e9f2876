"""Accounting groups and their quotas, from the policy's GROUP_ knobs. No I/O."""

import re
from typing import NamedTuple

from gridcondor.policy import Policy

MAX_GROUPS = 10_000
NO_GROUP = "<none>"


class Group(NamedTuple):
    name: str
    parent: str  # In lower case; empty at the top.
    quota: float | None  # In slot weight.
    fraction: float  # Of its parent's quota, if it has none of its own.
    accepts_surplus: bool


class Groups(dict[str, Group]):
    """By name in lower case, parents first."""

    def __init__(self, policy: Policy) -> None:
        names = policy.words("GROUP_NAMES")
        if len(names) > MAX_GROUPS:
            raise policy.error("GROUP_NAMES", f"there are more groups than the limit of {MAX_GROUPS:,}")
        surplus = bool(names) and policy.flag("GROUP_ACCEPT_SURPLUS", False)
        for name in sorted(names, key=str.lower):
            if not re.fullmatch(r"\w+(\.\w+){0,15}", name, re.ASCII):
                raise policy.error("GROUP_NAMES", f"'{name}' is not a name such as physics or physics.lab1")
            if (parent := name.rpartition(".")[0]) and parent.lower() not in self:
                raise policy.error("GROUP_NAMES", f"{name} is part of {parent}, which is not listed")
            quota = policy.number(f"GROUP_QUOTA_{name}", None, most=1e12)
            fraction = policy.number(f"GROUP_QUOTA_DYNAMIC_{name}", 0.0, most=1) if quota is None else 0.0
            accepts = policy.flag(f"GROUP_ACCEPT_SURPLUS_{name}", surplus)
            self[name.lower()] = Group(name, parent.lower(), quota, fraction, accepts)

    def of(self, submitter: str) -> str:
        """The key of the innermost listed group that `group.user@domain` is in, or empty."""
        key = submitter.partition("@")[0].lower().rpartition(".")[0]
        while key and key not in self:
            key = key.rpartition(".")[0]
        return key

    def quotas(self, pool_weight: float) -> dict[str, float]:
        """With the whole pool's under the empty key. Fractions that add up to more than 1 are scaled down."""
        sums = dict.fromkeys(("", *self), 0.0)
        for group in self.values():
            sums[group.parent] += group.fraction
        quotas = {"": pool_weight}
        for key, group in self.items():
            dynamic = quotas[group.parent] * group.fraction / max(sums[group.parent], 1)
            quotas[key] = dynamic if group.quota is None else group.quota
        return quotas
