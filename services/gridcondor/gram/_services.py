"""Managed computations: whether one may run, and the rules by which the queue restarts it. No I/O."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gridcondor.classad import ClassAd, Expr, parse_expr, unparse
from gridcondor.common.grid import is_grid, manager_words
from gridcondor.common.resources import chose_memory
from gridcondor.gram._settings import GramSettings
from gridcondor.languages.submit import universe_of
from gridcondor.messages.common import HoldCode

# Neither is a failure.
BY_A_PERSON = (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD)

FAILURE_ATTRIBUTES = ("NumSystemHolds", "NumHolds", "NumHoldsByReason")

_FAILURES = "(NumSystemHolds ?: 0)"
# HTCondor counts in NumSystemHolds only the holds of its schedd and its grid manager.
_FAILURES_IN_HTCONDOR = (
    "((NumHolds ?: 0) - (NumHoldsByReason.UserRequest ?: 0) - (NumHoldsByReason.SubmittedOnHold ?: 0))"
)


def demands(manager: str, jobs: Sequence[ClassAd]) -> dict[str, object]:
    """From the ads, since submit commands may have changed them. A submit file has none yet."""

    def total(name: str) -> int | None:
        amounts = [job.get(name) for job in jobs]
        if not amounts or not all(isinstance(amount, int) for amount in amounts):
            return None
        return sum(job.get_int(name) * max(job.get_int("MaxHosts"), 1) for job in jobs)

    if jobs and is_grid(jobs[0]):
        manager = manager_words(jobs[0].get_str("GridResource"))[0]
    elif jobs and universe_of(jobs[0].get) in ("local", "scheduler"):
        manager = "fork"
    memory = total("RequestMemory") if all(map(chose_memory, jobs)) else None  # The default is no limit.
    return {"manager": manager, "cpus": total("RequestCpus"), "memory": memory}


def judge(question: Mapping[str, Any], settings: GramSettings) -> bool | str:
    """The built-in policy. Like one that stands in for it, it answers True or the reason for a refusal."""
    user, manager = question["user"], question["manager"]
    if question["restarts"] > settings.max_restarts:
        return f"{question['restarts']:,} restarts are past gram.max_restarts, {settings.max_restarts:,}"
    if not question["service"]:
        return True
    if not any(fnmatchcase(user, pattern) for pattern in settings.service_users):
        return f"{user} is not among gram.service_users"
    if not any(fnmatchcase(manager, pattern) for pattern in settings.service_managers):
        return f"services run on {', '.join(settings.service_managers) or 'no job manager'}, not on {manager}"
    for name, most, unit in (
        ("cpus", settings.max_service_cpus, "CPUs"),
        ("memory", settings.max_service_memory, "MiB of memory"),
    ):
        if most is not None and (question[name] is None or question[name] > most):
            return f"it must ask for at most {most:,} {unit} in all, by gram.max_service_{name}"
    if question["own_services"] >= settings.max_services_per_user:
        return f"{user} is at gram.max_services_per_user, {settings.max_services_per_user:,}"
    if question["services"] >= settings.max_services:
        return f"this container is at gram.max_services, {settings.max_services:,}"
    return True


def failures(*, embedded: bool) -> Expr:
    return parse_expr(_FAILURES if embedded else _FAILURES_IN_HTCONDOR)


def restart_rules(job: ClassAd, restarts: int, *, embedded: bool) -> dict[str, Expr]:
    """A failure holds the job, and a hold is released so many times. Its own rules can only end it sooner."""

    def own(name: str, default: str) -> str:
        return f"({unparse(job[name])})" if name in job else default

    count = failures(embedded=embedded)
    failed = " && ".join(("JobStatus == 5", *(f"HoldReasonCode != {code:d}" for code in BY_A_PERSON)))
    spent = f"{failed} && {count} > {restarts}"
    rules = {
        "OnExitHold": f"ExitBySignal || ExitCode != 0 || {own('OnExitHold', 'false')}",
        "OnExitHoldReason": (
            'ExitBySignal ? strcat("it was killed by signal ", ExitSignal)'
            ' : strcat("it exited with ", ExitCode)'
        ),
        "PeriodicRelease": f"{failed} && {count} <= {restarts} && {own('PeriodicRelease', 'true')}",
        "PeriodicRemove": f"({spent}) || {own('PeriodicRemove', 'false')}",
        "PeriodicRemoveReason": (
            f'({failed}) ? strcat("it has used its restarts (", {count} - 1, "), and ", HoldReason)'
            f" : {own('PeriodicRemoveReason', 'undefined')}"
        ),
    }
    return {name: parse_expr(text) for name, text in rules.items()}
