"""The community's policy, as the Negotiator obeys and publishes it. No I/O."""

import math
import re

from gridcondor.classad import ClassAd, Expr, parse_expr
from gridcondor.common.groups import Groups
from gridcondor.policy import Policy

_DEFAULTS = {
    "PREEMPTION_REQUIREMENTS": "false",
    "PREEMPTION_RANK": "RemoteUserPrio * 1000000 - (time() - (JobStart ?: time()))",
    "NEGOTIATOR_PRE_JOB_RANK": None,
    "NEGOTIATOR_POST_JOB_RANK": None,
}


class Rules:
    def __init__(self, policy: Policy) -> None:
        self.groups = Groups(policy)
        self.interval = policy.number("NEGOTIATOR_INTERVAL", 60, least=0.1, most=120)
        self.preempts = policy.flag("NEGOTIATOR_CONSIDER_PREEMPTION", True)
        self.reservation_delay = policy.number("PARALLEL_RESERVATION_DELAY", 600, least=1)
        self.reservation_time = policy.number("PARALLEL_RESERVATION_TIME", 3600, least=1)
        self.expressions: dict[str, Expr] = {
            name: expression
            for name, default in _DEFAULTS.items()
            if (expression := policy.expression(name) or (parse_expr(default) if default else None))
        }
        self._limits = {
            found[0].upper(): policy.number(found[0], math.inf)
            for found in policy.names(r".+_LIMIT|CONCURRENCY_LIMIT_DEFAULT(_.+)?")
            if not found[0].upper().startswith("CGROUP_")
        }

    def limit(self, name: str) -> float:
        family, dot, _ = name.upper().partition(".")
        knobs = (f"{name.upper()}_LIMIT", dot and f"CONCURRENCY_LIMIT_DEFAULT_{family}")
        found = (self._limits[knob] for knob in (*knobs, "CONCURRENCY_LIMIT_DEFAULT") if knob in self._limits)
        return next(found, math.inf)

    def published(self) -> ClassAd:
        ad = ClassAd({"NEGOTIATOR_INTERVAL": self.interval, "NEGOTIATOR_CONSIDER_PREEMPTION": self.preempts})
        ad.update(self.expressions)
        ad["PARALLEL_RESERVATION_DELAY"] = self.reservation_delay
        ad["PARALLEL_RESERVATION_TIME"] = self.reservation_time
        ad.update({name.replace(".", "_"): amount for name, amount in self._limits.items()})
        ad["GROUP_NAMES"] = ", ".join(group.name for group in self.groups.values())
        return ad


def limits_of(ad: ClassAd, other: ClassAd | None = None) -> dict[str, float]:
    """From `licence, db:2`. As in HTCondor, an amount that cannot be read counts as 1."""
    amounts: dict[str, float] = {}
    text = ad.evaluate("ConcurrencyLimits", other)
    for word in text.lower().replace(",", " ").split() if isinstance(text, str) else ():
        name, _, amount = word.partition(":")
        readable = re.fullmatch(r"\d{1,12}(\.\d*)?|\.\d+", amount, re.ASCII)
        amounts[name] = amounts.get(name, 0) + ((float(amount) if readable else 0) or 1)
    return amounts
