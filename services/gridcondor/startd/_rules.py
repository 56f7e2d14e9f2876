"""The machine owner's rules, from the policy file and the `[startd]` settings.

Where both give a value the setting stands, and the knob is left unread, which gets it a warning.
"""

import math
import re

from gridcondor.classad import ClassAd, Expr, is_attribute_name, parse_again, parse_expr
from gridcondor.policy import Policy
from gridcondor.startd._settings import StartdSettings

SHORTEST_POLL_SECONDS = 0.05

# With their defaults. They are kept from the Collector: the Negotiator would take their timers and their
# references to jobs for things that a match depends on.
_ENFORCED = {
    "IS_OWNER": False,
    "WANT_SUSPEND": False,
    "SUSPEND": False,
    "CONTINUE": True,
    "PREEMPT": False,
    "WANT_VACATE": True,
    "KILL": False,
    "WANT_HOLD": False,
}
_OPTIONAL = ("WANT_HOLD_REASON", "WANT_HOLD_SUBCODE")
_ADVERTISED = {
    "SlotWeight": ("SLOT_WEIGHT", "Cpus"),
    "MaxJobRetirementTime": ("MAXJOBRETIREMENTTIME", "0"),
    "CpuBusy": ("CPUBusy", "LoadAvg - CondorLoadAvg >= 0.5"),
}
_EVERY_THREE_HOURS = "time() - LastPeriodicCheckpoint >= 3 * 60 * 60"
_YEAR = 365 * 86_400


class Rules:
    def __init__(self, policy: Policy, settings: StartdSettings) -> None:
        written = {knob: one for knob in (*_ENFORCED, *_OPTIONAL) if (one := policy.expression(knob))}
        self.enforced = ClassAd({**_ENFORCED, **written})
        self.can_be_owned = self.enforced["IS_OWNER"] is not False
        self.advertised = _custom_attributes(policy, settings)
        for name, (knob, default) in _ADVERTISED.items():
            if name not in self.advertised:
                self.advertised[name] = policy.expression(knob) or parse_expr(default)
        if vacate := policy.expression("MachineMaxVacateTime"):
            self.advertised["MachineMaxVacateTime"] = vacate
        self.rank_preempts = settings.rank == StartdSettings.rank
        rank = policy.expression("RANK") if self.rank_preempts else None
        self.advertised.update(Start=_start(policy, settings), Rank=rank or parse_expr(settings.rank))
        self.judges_jobs = bool(written) or isinstance(self.advertised["MaxJobRetirementTime"], Expr)
        checkpoint = policy.expression("PERIODIC_CHECKPOINT")
        self.times_checkpoints = checkpoint is not None  # The default can wait for UPDATE_INTERVAL.
        self.periodic_checkpoint = checkpoint or parse_expr(_EVERY_THREE_HOURS)
        self.polling_seconds = policy.number("POLLING_INTERVAL", 5, least=SHORTEST_POLL_SECONDS, most=_YEAR)
        self.update_seconds = policy.number("UPDATE_INTERVAL", 300, least=1, most=_YEAR)
        self.match_seconds = policy.number("MATCH_TIMEOUT", 120, least=1, most=_YEAR)
        worklife = policy.number("CLAIM_WORKLIFE", 1200, least=-1)
        self.worklife = math.inf if worklife < 0 else worklife
        self.idle_seconds = policy.number("STARTD_NOCLAIM_SHUTDOWN", 0, least=0, most=_YEAR)
        self.console_devices = policy.words("CONSOLE_DEVICES") or ["mouse", "console"]
        self.on_demand_users = policy.words("VALID_COD_USERS")

    def over(self, slot: ClassAd) -> ClassAd:
        """The slot's ad, with the policy that holds there."""
        ad = self.enforced.copy()
        ad.parent = slot
        return ad

    def published(self) -> ClassAd:
        ad = ClassAd(self.over(self.advertised))
        ad.update(
            PERIODIC_CHECKPOINT=self.periodic_checkpoint,
            POLLING_INTERVAL=self.polling_seconds,
            MATCH_TIMEOUT=self.match_seconds,
            CLAIM_WORKLIFE=-1 if self.worklife == math.inf else self.worklife,
        )
        return ad


def _start(policy: Policy, settings: StartdSettings) -> Expr:
    setting, knob = parse_expr(settings.start), policy.expression("START")
    if knob is None or settings.start == StartdSettings.start:
        return knob or setting
    return parse_again(f"({setting}) && ({knob})")


def _custom_attributes(policy: Policy, settings: StartdSettings) -> ClassAd:
    ad, given = ClassAd(), ClassAd(settings.attributes)
    for knob in ("STARTD_ATTRS", "STARTD_EXPRS"):
        for name in policy.words(knob):
            if not (re.fullmatch(r"\w+", name) and is_attribute_name(name)):
                raise policy.error(knob, f"'{name}' cannot be the name of an attribute")
            if name not in given:
                if (value := policy.expression(name)) is None:
                    raise policy.error(knob, f"{name} is listed, but has no value")
                ad[name] = value
    ad.update(given)
    return ad
