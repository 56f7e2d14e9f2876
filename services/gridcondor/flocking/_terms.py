"""Which jobs go to another pool, and which slots they may have there. No I/O, and no clock."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gridcondor.classad import ClassAd, Expr, parse_expr, symmetric_match, unparse
from gridcondor.common.ownership import without_secrets
from gridcondor.messages.matchmaking import ResourceRequest
from gridcontainer.security import is_user_name, matches

_STAY_AT_HOME = (7, 12)  # The scheduler and local universes.
_MOST_SLOTS_NAMED = 500

Source = tuple[str, int]  # A Scheduler, and the id of a request there.


class _Seen(NamedTuple):
    number: int
    since: float


class Backlog:
    """Requests that go on being made. Only time tells that a pool cannot serve one: its Negotiator acts at
    once when it can."""

    def __init__(self) -> None:
        self._seen: dict[Source, _Seen] = {}
        self._requests: dict[Source, ResourceRequest] = {}
        self._numbers = itertools.count(1)

    def __bool__(self) -> bool:
        return bool(self._requests)

    def update(self, requests: dict[Source, ResourceRequest], now: float) -> None:
        self._requests = {
            source: one
            for source, one in requests.items()
            if one.job.get_int("JobUniverse") not in _STAY_AT_HOME
        }
        self._seen = {
            source: self._seen.get(source) or _Seen(next(self._numbers), now) for source in self._requests
        }

    def since(self, moment: float) -> list[ResourceRequest]:
        """Those that were waiting even then, each under a number that is unique among the Schedulers."""
        return [
            replace(request, request_id=self._seen[source].number)
            for source, request in self._requests.items()
            if self._seen[source].since <= moment
        ]

    def sources(self) -> dict[int, Source]:
        return {seen.number: source for source, seen in self._seen.items()}


def for_export(request: ResourceRequest, borrow: Expr | None) -> ResourceRequest:
    job = without_secrets(request.job)
    return replace(request, job=_also_requiring(job, "GatewayBorrow", borrow) if borrow else job)


def is_guests(job: ClassAd, users: Iterable[str]) -> bool:
    """A literal, since an expression could name one user here and another at the slot."""
    user = job.get("User")
    if not isinstance(user, str) or not is_user_name(user) or not matches(user, users):
        return False
    return job.get("Owner") in (None, user.partition("@")[0])


def is_unwanted(slot: ClassAd, own: Iterable[ResourceRequest]) -> bool:
    return not any(symmetric_match(request.job, slot) for request in own)


def confined(request: ResourceRequest, spare: Iterable[ClassAd], lend: Expr | None) -> ResourceRequest | None:
    """The request, made to match only the spare slots that may be lent to it."""
    job = request.job
    suitable = (
        slot for slot in spare if (not lend or lend.is_true(slot, job)) and symmetric_match(job, slot)
    )
    names = [unparse(slot.get_str("Name")) for slot in itertools.islice(suitable, _MOST_SLOTS_NAMED)]
    if not names:
        return None
    narrowed = _also_requiring(job, "GatewayLend", parse_expr(f"member(TARGET.Name, {{{', '.join(names)}}})"))
    narrowed["IdleSlotsOnly"] = True  # The Negotiator preempts nobody for it.
    return replace(request, job=narrowed)


def _also_requiring(job: ClassAd, name: str, condition: Expr) -> ClassAd:
    """By reference, since an expression that is just within the limits might not be as part of another."""
    narrowed = job.copy()
    narrowed.update({name: condition, f"Before{name}": job.get("Requirements", True)})
    narrowed["Requirements"] = parse_expr(f"MY.{name} && MY.Before{name}")
    return narrowed
