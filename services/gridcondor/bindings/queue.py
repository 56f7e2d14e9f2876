"""Reading and steering the schedd's queue."""

import contextlib
import functools
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from gridcondor.bindings._library import Refused, library, schedd, schedd_location, spent, target

ORIGINAL = "GridContainer_"  # Before an attribute's name: its value as submitted, where ours differs.
# What differs for a job whose sandbox passes through the container.
MOVED = (
    "Iwd",
    "Cmd",
    "In",
    "Out",
    "Err",
    "UserLog",
    "TransferInput",
    "TransferOutputRemaps",
    "LeaveJobInQueue",
)
MOST_ROWS = 20_000
_RUNNING = 2

_GUARDED = ("IMMUTABLE_JOB_ATTRS", "PROTECTED_JOB_ATTRS", "SECURE_JOB_ATTRS")
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Row(NamedTuple):
    cluster: int
    proc: int
    user: str  # The schedd's name for the owner.
    status: int  # 0 if the projection has no need of it.
    attempt: int  # Of a running job.
    text: str  # The projected ad, as a JSON object.


_row = functools.partial(tuple.__new__, Row)


class Rows(list[Row]):
    def __reduce__(self) -> tuple[Any, ...]:
        """Columns are several times quicker to pickle than named tuples."""
        return _from_columns, tuple(zip(*self, strict=True))


def _from_columns(*columns: Sequence[Any]) -> list[Row]:
    return list(map(_row, zip(*columns, strict=True)))


class Sighting(NamedTuple):
    cluster: int
    proc: int
    user: str
    status: int
    executing: bool  # Whether its program is known to have begun.
    moves: int  # Its holds and attempts so far.


class Configuration(NamedTuple):
    uid_domain: str
    event_log: str | None


def configuration() -> Configuration:
    param = library().param
    return Configuration(
        param.get("UID_DOMAIN", ""), None if target.schedd else param.get("EVENT_LOG") or None
    )


def guarded_attributes() -> set[str]:
    """Those that the site lets only a super user edit, in lower case."""
    remote = library().RemoteParam(schedd_location())
    lists = (remote.get(prefix + name, "") for name in _GUARDED for prefix in ("", "SYSTEM_"))
    return set(" ".join(lists).replace(",", " ").lower().split())


def query(constraint: str, projection: tuple[str, ...]) -> tuple[list[Row], bool]:
    """The first MOST_ROWS jobs in order of id, and whether there are more."""
    ads = schedd().query(constraint, _asked_for(projection), limit=MOST_ROWS + 1)
    if more := len(ads) > MOST_ROWS:  # The schedd sends them in no order.
        ids = sorted(
            (ad["ClusterId"], ad["ProcId"]) for ad in schedd().query(constraint, ["ClusterId", "ProcId"])
        )
        cluster, proc = ids[:MOST_ROWS][-1] if ids else (0, 0)
        first = f"ClusterId < {cluster} || ClusterId == {cluster} && ProcId <= {proc}"
        ads = schedd().query(f"({first}) && ({constraint})", _asked_for(projection))
    (rows := _rows(ads, projection)).sort()
    return rows, more


def history(
    constraint: str, projection: tuple[str, ...], most: int, since: str | None = None
) -> list[Row] | None:
    """Newest first, back to the job `since`. None if the site keeps no history."""
    try:
        return _rows(schedd().history(constraint, _asked_for(projection), most, since), projection)
    except library().HTCondorException as error:
        if "HISTORY undefined" in str(error):
            return None
        raise


def survey(constraint: str) -> list[Sighting]:
    numbers = ("JobCurrentStartDate", "JobCurrentStartExecutingDate", "NumHolds", "NumShadowStarts")

    def sighting(ad: Any) -> Sighting:
        matched, began, holds, attempts = (_number(ad, name) for name in numbers)
        job = ad["ClusterId"], ad["ProcId"], _user(ad), _number(ad, "JobStatus")
        return Sighting(*job, began >= matched > 0, holds + attempts)

    return [
        sighting(ad)
        for ad in schedd().query(constraint, ["ClusterId", "ProcId", "User", "JobStatus", *numbers])
    ]


def act(action: str, jobs: list[str] | str, reason: str) -> dict[str, int]:
    """On ids, or a constraint. Returns how many jobs had each result, such as TotalSuccess."""
    # The schedd pastes the reason between quotes, and the library drops one that comes without a code.
    reason = re.sub(r"[\x00-\x1f]+", " ", reason).replace('"', '\\"')
    totals = schedd().act(getattr(library().JobAction, action), jobs, (reason, 0))
    return {name: value for name, value in totals.items() if isinstance(value, int)}


def edit(jobs: list[str] | str, values: dict[str, str]) -> None:
    for name, value in values.items():
        try:
            schedd().edit(jobs, name, value)
        except library().HTCondorException as error:
            schedd().query("false")  # If this fails too, it was no refusal.
            raise Refused(f"{name}: {error}") from None


def _asked_for(projection: Sequence[str]) -> list[str]:
    if not projection:
        return []
    wanted = {name.lower() for name in projection}
    extra = ("JobStatus", "NumShadowStarts") if "shadowhandle" in wanted else ()
    return [
        "ClusterId",
        "ProcId",
        "User",
        *extra,
        *projection,
        *(ORIGINAL + name for name in MOVED if name.lower() in wanted),
    ]


def _number(ad: Any, name: str) -> int:
    try:
        return value if type(value := ad[name]) is int else 0
    except KeyError:
        return 0


def _user(ad: Any) -> str:
    return user if isinstance(user := ad.get("User"), str) else ""


def _rows(ads: list[Any], projection: Sequence[str]) -> Rows:
    wanted, rows = {name.lower() for name in projection}, Rows()
    has_status = not wanted or not wanted.isdisjoint(("jobstatus", "shadowhandle"))
    for ad in ads:
        text = _json_of(ad)
        if text.isascii() and not _was_changed(text):  # Far quicker than decoding it.
            text = (_only(wanted, text) if wanted else text).replace("\n  ", "").replace("\n", "")
        else:
            fields = _as_submitted(json.loads(text))
            text = _encode({name: fields[name] for name in fields if not wanted or name.lower() in wanted})
        status = _number(ad, "JobStatus") if has_status else 0
        attempt = _number(ad, "NumShadowStarts") if status == _RUNNING else 0
        rows.append(_row((_number(ad, "ClusterId"), _number(ad, "ProcId"), _user(ad), status, attempt, text)))
    spent.append(ads)
    return rows


def _only(wanted: set[str], text: str) -> str:
    """The schedd adds what the wanted attributes refer to. Only an ad's own names are indented by two."""
    fields = text[5:-2].split(',\n  "')
    kept = ',"'.join([field for field in fields if field.partition('"')[0].lower() in wanted])
    return f'{{"{kept}}}' if kept else "{}"


def _json_of(ad: Any) -> str:
    try:
        return str(ad.printJson()).rstrip()
    except UnicodeDecodeError as error:  # One user's stray bytes must not spoil everyone's answer.
        return error.object.decode(errors="surrogateescape").rstrip()


def _was_changed(text: str) -> bool:
    return ORIGINAL in text or "/Expr(eval(" in text


def _respelled(value: Any) -> Any:
    """A string that a submit file cannot spell is sent as the evaluation of its literal."""
    if type(value) is str and value.startswith('/Expr(eval("\\"') and value.endswith('\\""))/'):
        from gridcondor.classad import ClassAd, parse_value, to_json_object

        with contextlib.suppress(ValueError):
            literal = parse_value(value.removeprefix("/Expr(eval(").removesuffix("))/"))
            if isinstance(literal, str) and isinstance(text := parse_value(literal), str):
                return to_json_object(ClassAd({"text": text}))["text"]
    return value


def _as_submitted(fields: dict[str, Any]) -> dict[str, Any]:
    fields = {name: _respelled(value) for name, value in fields.items()}
    # No others, since a job's owner can set such an attribute too.
    originals = {name: fields.pop(ORIGINAL + name) for name in MOVED if ORIGINAL + name in fields}
    replaced = {name.lower() for name in originals}
    kept = {name: value for name, value in fields.items() if name.lower() not in replaced}
    return kept | {name: value for name, value in originals.items() if value is not None}
