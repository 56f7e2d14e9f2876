"""The clock, and taking times apart."""

import re
import time
from collections.abc import Callable

from .._ad import ClassAd
from .._operators import rel_time
from .._scope import Operand, Scope
from .._times import AbsTime, RelTime, local_time, parse_abs_time, parse_rel_time, split_duration
from .._values import ERROR, UNDEFINED, Special, truncate
from .conversions import to_integer
from .registry import function

_DATE_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_LONGEST_FORMAT = 1024
_HUGE_WIDTH = r"%[-_0^#+]*\d{3}"


@function("time")
def _epoch_seconds() -> int:
    return int(time.time())


@function("currentTime")
def _now() -> AbsTime:
    return local_time(_epoch_seconds())


@function("timeZoneOffset")
def _zone_offset() -> RelTime:
    return RelTime(_now().offset)


@function("dayTime")
def _time_of_day() -> RelTime:
    now = _now()
    return RelTime((now.seconds + now.offset) % 86_400)


def _whole_seconds(value: Operand) -> int | Special:
    if type(value) in (int, float):
        return truncate(value)
    return truncate(value.seconds) if type(value) is RelTime else ERROR


@function("absTime")
def _to_abs_time(value: Operand = None, offset: Operand = None) -> Operand:
    east = None if offset is None else _whole_seconds(offset)
    if isinstance(east, Special):
        return ERROR
    if value is None:
        return _now()
    if value is UNDEFINED or type(value) is AbsTime:
        return value
    if type(value) is str:
        moment = parse_abs_time(value)
        return ERROR if moment is None else moment if east is None else AbsTime(moment.seconds, east)
    seconds = _whole_seconds(value)
    if isinstance(seconds, Special):
        return ERROR
    return local_time(seconds) if east is None else AbsTime(seconds, east)


@function("relTime")
def _to_rel_time(value: Operand) -> Operand:
    if type(value) in (int, float):
        return rel_time(value)
    if type(value) in (AbsTime, RelTime):
        return RelTime(value.seconds)
    if type(value) is str:
        return parse_rel_time(value) or ERROR
    return UNDEFINED if value is UNDEFINED else ERROR


def _register_field(name: str, of_date: Callable[[time.struct_time], int] | None, part: int | None) -> None:
    """`part` is the field's place in `split_duration`. Dates are read in this machine's zone."""

    def field(value: Operand) -> int | Special:
        if type(value) is AbsTime and of_date and AbsTime(value.seconds).has_date():
            return of_date(time.localtime(value.seconds))
        if type(value) is RelTime and part is not None:
            size = split_duration(abs(value.seconds))[part]
            return truncate(-size if value.seconds < 0 else size)
        return ERROR

    function(name)(field)


_register_field("getYear", lambda date: date.tm_year, None)
_register_field("getMonth", lambda date: date.tm_mon, None)
_register_field("getDayOfYear", lambda date: date.tm_yday - 1, None)
_register_field("getDayOfMonth", lambda date: date.tm_mday, None)
_register_field("getDayOfWeek", lambda date: (date.tm_wday + 1) % 7, None)
_register_field("getDays", None, 0)
_register_field("getHours", lambda date: date.tm_hour, 1)
_register_field("getMinutes", lambda date: date.tm_min, 2)
_register_field("getSeconds", lambda date: date.tm_sec, 3)


def _moment(value: Operand) -> AbsTime | None:
    if type(value) in (int, float) and isinstance(seconds := truncate(value), int):
        value = local_time(seconds)
    return value if type(value) is AbsTime and value.has_date() else None


@function("splitTime")
def _split_time(scope: Scope, value: Operand) -> Operand:
    if type(value) is RelTime and truncate(value.seconds) is not ERROR:
        parts = list(split_duration(abs(value.seconds)))
        if value.seconds < 0:
            largest = next(index for index, part in enumerate(parts) if part)
            parts[largest] = -parts[largest]
        fields = dict(zip(("Days", "Hours", "Minutes", "Seconds"), parts, strict=True))
        return scope.nested(ClassAd({"Type": "RelativeTime", **fields}))
    if moment := _moment(value):
        fields = dict(zip(_DATE_FIELDS, time.gmtime(moment.seconds + moment.offset), strict=False))
        return scope.nested(ClassAd({"Type": "AbsoluteTime", **fields, "Offset": moment.offset}))
    return UNDEFINED if value is UNDEFINED else ERROR


def _moment_from_fields(ad: Scope) -> AbsTime | None:
    """Undo splitTime()."""
    defaults = {"year": 1900, "month": 1, "day": 1, "hours": 0, "minutes": 0, "seconds": 0}
    fields = [ad.look_up(key) if key in ad.ad else default for key, default in defaults.items()]
    if not all(type(field) is int and field >= 0 for field in fields):
        return None
    return parse_abs_time("{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*fields))


@function("formatTime")
def _format_time(scope: Scope, value: Operand = None, layout: Operand = "%c") -> Operand:
    if type(value) is Scope:
        value = _moment_from_fields(value) or ERROR
    moment = _now() if value is None else _moment(value)
    if moment is None or type(layout) is not str:
        return ERROR
    if len(layout) > _LONGEST_FORMAT or re.search(_HUGE_WIDTH, layout):
        return ERROR
    scope.run.spend(20 + len(layout))
    date = time.localtime(moment.seconds)
    if date.tm_gmtoff != moment.offset:
        if abs(moment.offset) >= 86_400:
            return ERROR
        shifted = time.gmtime(moment.seconds + moment.offset)
        date = time.struct_time((*shifted, str(moment)[-6:] if moment.offset else "UTC", moment.offset))
    # strftime() would take the fields for local time in working out %s.
    layout = re.sub("%[%s]", lambda found: str(moment.seconds) if found[0] == "%s" else "%%", layout)
    try:
        return time.strftime(layout, date)
    except ValueError:
        return ERROR


@function("interval")
def _interval(value: Operand) -> Operand:
    total = to_integer(value)
    if isinstance(total, Special):
        return ERROR
    # The same as a relative time's text, but with no leading zero.
    text = str(RelTime(abs(total))).removeprefix("0")
    return "-" + text if total < 0 else text
