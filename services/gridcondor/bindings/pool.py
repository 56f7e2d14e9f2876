"""The collector: reading its ads, and sending it ours."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from gridcondor.bindings._library import Refused, collector, library

AdKey = tuple[str, str]  # MyType, and what tells the ad from the others of its type, in lower case.

_CONFIRMATION_SECONDS = 2
_RECHECK_SECONDS = 0.1
_SENT_MARK = "GridContainerUpdate"
# Each schedd has an ad for a submitter, and each negotiator for an account.
_SENDER = {"submitter": "ScheddName", "accounting": "NegotiatorName"}
_IDENTITY = ["MyType", "Name", *_SENDER.values(), "LastHeardFrom"]
_HEARD = "(LastHeardFrom ?: 0)"
# The collector keeps a table for each of these, and takes any other type as generic.
_TABLES = {
    "machine": "STARTD",
    "scheduler": "SCHEDD",
    "submitter": "SUBMITTOR",
    "daemonmaster": "MASTER",
    "negotiator": "NEGOTIATOR",
    "collector": "COLLECTOR",
    "accounting": "ACCOUNTING",
    "license": "LICENSE",
}


def json_text(ad: Any) -> str:
    try:
        return str(ad.formatJson())
    except UnicodeDecodeError as error:
        return bytes(error.object).decode(errors="replace")


def _lowered(ad: Any, name: str) -> str:
    try:
        return value.lower() if isinstance(value := ad.get(name), str) else ""
    except UnicodeDecodeError:
        return ""


def _key_of(ad: Any) -> AdKey:
    ad_type, name = _lowered(ad, "MyType"), _lowered(ad, "Name")
    sender = _lowered(ad, _SENDER[ad_type]) if ad_type in _SENDER else ""
    return ad_type, f"{name} {sender}" if sender else name


def _heard(ad: Any) -> int:
    return heard if type(heard := ad.get("LastHeardFrom")) is int else 0


def _query(constraint: str | None, projection: Sequence[str] = ()) -> list[Any]:
    # This type leaves out the startds' private ads, which hold the claim ids.
    return list(collector().query(library().AdType.Any, constraint, list(projection)))


def times_heard() -> dict[AdKey, int]:
    """Every ad, with the second in which the collector last had it from its sender."""
    times: dict[AdKey, int] = {}
    for ad in _query(None, _IDENTITY):
        if all(key := _key_of(ad)):
            times[key] = max(times.get(key, 0), _heard(ad))
    return times


def ads_heard(first: int, last: int | None) -> list[tuple[AdKey, str]]:
    """In JSON, oldest first."""
    ads = _query(f"{_HEARD} >= {first}" + ("" if last is None else f" && {_HEARD} <= {last}"))
    return [(_key_of(ad), json_text(ad)) for ad in sorted(ads, key=_heard)]


def local_machine() -> str:
    return str(library().param["FULL_HOSTNAME"])


def advertise(texts: Sequence[str]) -> None:
    mark, by_command = uuid.uuid4().hex, defaultdict(list)
    for text in texts:
        ad = library().classad.ClassAd(text)
        ad[_SENT_MARK] = mark
        table = _TABLES.get(ad["MyType"].lower())
        by_command[f"UPDATE_{table}_AD" if table else "UPDATE_AD_GENERIC"].append(ad)
    _send(by_command)
    confirm(
        lambda: len(_query(f'{_SENT_MARK} == "{mark}"', ["Name"])) >= len(texts),
        "the collector did not store every ad; its log says why",
    )


def invalidate(ad_type: str, constraint: str) -> None:
    """The type is spelt as in the ads, and the constraint is of the container's own making."""
    order = library().classad.ClassAd(f"[Requirements = {constraint}]")
    order.update({"MyType": "Query", "TargetType": ad_type})
    table = _TABLES.get(ad_type.lower())
    _send({f"INVALIDATE_{table}_ADS" if table else "INVALIDATE_ADS_GENERIC": [order]})
    confirm(lambda: not _query(constraint, ["Name"]), "the collector did not drop every ad; its log says why")


def _send(by_command: dict[str, list[Any]]) -> None:
    for command, ads in by_command.items():
        try:
            collector().advertise(ads, command)
        except library().HTCondorException as error:
            _query("false")  # The library has the same words for a refusal and for an outage.
            raise Refused(f"the collector refuses {command} to the container's identity: {error}") from None


def confirm(done: Callable[[], bool], otherwise: str) -> None:
    """For the commands to which a daemon gives no answer, whether or not it obeys."""
    deadline = time.monotonic() + _CONFIRMATION_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise Refused(otherwise)
        time.sleep(_RECHECK_SECONDS)
