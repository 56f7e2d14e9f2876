"""XML Schema's simple types as Python values."""

import base64
import calendar
import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, TypeAlias

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = (datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC) - _EPOCH).total_seconds()
_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?",
    re.ASCII,
)


class Scalar(NamedTuple):
    """Marks `Annotated[T, Scalar(...)]` as travelling in text. `parse` raises ValueError on bad text."""

    parse: Callable[[str], Any]
    format: Callable[[Any], str]
    nil: Any = None  # The value, if there is one, that travels as xsi:nil.


def _parse_boolean(text: str) -> bool:
    if text.strip() not in ("true", "false", "1", "0"):
        raise ValueError(f"{text!r} is not a boolean")
    return text.strip() in ("true", "1")


def _parse_double(text: str) -> float:
    if math.isnan(value := float(text)):
        raise ValueError("NaN is not a usable number")
    return value


def _format_double(value: float) -> str:
    return repr(value).replace("inf", "INF").replace("nan", "NaN")


def parse_instant(text: str) -> float:
    text = text.strip()
    if text == "infinity":
        return math.inf
    # Legal in XML Schema, beyond Python's calendar.
    if text.startswith("-"):
        return 0.0
    if re.match(r"\d{5,}-", text):
        return _LATEST
    moment = datetime.fromisoformat(text.replace("T24:00:00", "T00:00:00"))
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH).total_seconds() + (86400 if "T24:00:00" in text else 0)


def format_instant(seconds: float) -> str:
    if seconds == math.inf:
        return "infinity"
    moment = _EPOCH + timedelta(seconds=min(max(seconds, 0), _LATEST))
    return moment.isoformat().replace("+00:00", "Z")


def instant_after(start: float, duration: str) -> float | None:
    """The end of an xsd:duration, or None if the text is not one."""
    if not (parts := _DURATION.fullmatch(duration)):
        return None
    sign = -1 if parts[1] else 1
    years, months, days, hours, minutes, seconds = (sign * float(part or 0) for part in parts.groups()[1:])
    moment = _EPOCH + timedelta(seconds=start)
    month_count = (moment.year + years) * 12 + moment.month - 1 + months
    year, month = divmod(int(min(max(month_count, 12), 9999 * 12 + 11)), 12)
    moment = moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))
    end = (moment - _EPOCH).total_seconds() + ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return min(max(end, 0.0), _LATEST)


def _parse_expiry(text: str) -> float:
    end = instant_after(time.time(), text.strip())
    return parse_instant(text) if end is None else end


def parse_base64(text: str) -> bytes:
    """libxml2's validator, like Python by default, skips characters that are not base64."""
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return base64.b64decode("".join(text.split()), validate=True)


# Seconds since 1970, written as a dateTime in UTC or as OGSI's "infinity".
Instant: TypeAlias = Annotated[float, Scalar(parse_instant, format_instant)]
# An instant as OASIS has termination times: it may come as a duration from now, and infinity is nil.
Expiry: TypeAlias = Annotated[float, Scalar(_parse_expiry, format_instant, nil=math.inf)]

BUILT_IN: dict[type, Scalar] = {
    str: Scalar(str, str),
    int: Scalar(int, str),
    float: Scalar(_parse_double, _format_double),
    bool: Scalar(_parse_boolean, lambda value: "true" if value else "false"),
    bytes: Scalar(parse_base64, lambda value: base64.b64encode(value).decode()),
}
