"""The negotiator: asking for a cycle, and its accounts."""

import math
from typing import Any

from gridcondor.bindings._library import Refused, Unreachable, collector, library, schedd
from gridcondor.bindings.pool import confirm, json_text

_SINGLE_PRECISION = 1e-6


def _negotiator() -> Any:
    if not (found := collector().locateAll(library().DaemonType.Negotiator)):
        raise Unreachable("the collector knows of no negotiator")
    return library().Negotiator(min(found, key=lambda ad: str(ad["Name"])))


def reschedule() -> None:
    schedd().reschedule()


def priorities() -> list[str]:
    """In JSON."""
    return [json_text(ad) for ad in _negotiator().getPriorities()]


def _account(negotiator: Any, user: str) -> Any:
    return next((ad for ad in negotiator.getPriorities() if ad["Name"] == user), None)


def set_factor(user: str, factor: float) -> None:
    def is_set() -> bool:
        account = _account(negotiator, user)
        return account is not None and math.isclose(
            account["PriorityFactor"], factor, rel_tol=_SINGLE_PRECISION
        )

    (negotiator := _negotiator()).setFactor(user, factor)
    confirm(is_set, "the negotiator did not set the factor; the container's identity needs ADMINISTRATOR")


def reset_usage(user: str) -> bool:
    """False if there is no such account."""
    if _account(negotiator := _negotiator(), user) is None:
        return False
    try:
        negotiator.resetUsage(user)
    except library().HTCondorException as error:
        negotiator.getPriorities()  # The library has the same words for a refusal and for an outage.
        raise Refused(
            f"the negotiator refuses to reset usage; the container's identity needs ADMINISTRATOR: {error}"
        ) from None
    return True
