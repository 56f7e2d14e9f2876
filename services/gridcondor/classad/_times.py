"""Absolute and relative times, and their text."""

import math
import re
import time
from typing import Final

_YEAR_1000 = -30_610_224_000
_YEAR_10000 = 253_402_300_800
_DAY = 86_400

_ZONE = r"(?:[zZ]\s*|([-+])(\d\d):?(\d\d))\Z"
_DATE = r"\D*(\d{4})" + r"(?:\D*(\d\d))?" * 5 + r"\D*"
_DURATION = r"(-?)(?:(\d*)[dD+])?(?:(\d*)[hH:])??(?:(\d*)[mM:])?(\d+\.?\d*|\.\d+)?[sS]?"
_LONGEST_TEXT = 80


class AbsTime:
    """Seconds since 1970 in UTC, and the offset in seconds east of UTC at which to show them."""

    __slots__ = ("offset", "seconds")

    def __init__(self, seconds: int, offset: int = 0) -> None:
        self.seconds: Final = int(seconds)
        self.offset: Final = int(offset)

    def __eq__(self, other: object) -> bool:
        return type(other) is AbsTime and (self.seconds, self.offset) == (other.seconds, other.offset)

    def __hash__(self) -> int:
        return hash((self.seconds, self.offset))

    def __repr__(self) -> str:
        return f"AbsTime({self.seconds}, {self.offset})"

    def __str__(self) -> str:
        if not self.has_date():
            return str(self.seconds)
        date = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(self.seconds + self.offset))
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        return f"{date}{'+' if self.offset > 0 else '-'}{hours:02}:{minutes:02}"

    def has_date(self) -> bool:
        """Whether the year has four digits."""
        return _YEAR_1000 <= self.seconds + self.offset < _YEAR_10000


class RelTime:
    """A length of time in seconds."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        if not math.isfinite(seconds):
            raise ValueError(f"{seconds} is not a length of time")
        self.seconds: Final = seconds + 0.0

    def __eq__(self, other: object) -> bool:
        return type(other) is RelTime and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"RelTime({self.seconds})"

    def __str__(self) -> str:
        days, hours, minutes, seconds = split_duration(abs(self.seconds))
        text = f"{seconds:02g}"
        if days:
            text = f"{days}+{hours:02}:{minutes:02}:{text}"
        elif hours:
            text = f"{hours:02}:{minutes:02}:{text}"
        elif minutes:
            text = f"{minutes:02}:{text}"
        return "-" + text if self.seconds < 0 else text


def split_duration(seconds: float) -> tuple[int, int, int, float]:
    """Days, hours, minutes and seconds in a duration that is not negative."""
    days, rest = divmod(int(seconds), _DAY)
    return days, rest // 3600, rest % 3600 // 60, rest % 60 + seconds % 1


def local_time(seconds: int) -> AbsTime:
    """The moment as this machine's time zone shows it."""
    in_utc = AbsTime(seconds)
    return AbsTime(seconds, time.localtime(seconds).tm_gmtoff) if in_utc.has_date() else in_utc


def parse_abs_time(text: str) -> AbsTime | None:
    """Read year, month, day, hour, minute and second, with any separators and an optional zone."""
    import calendar

    if len(text) > _LONGEST_TEXT:
        return None
    zone = re.search(_ZONE, text, re.ASCII)
    date = re.fullmatch(_DATE, text[: zone.start()] if zone else text, re.ASCII)
    if not date:
        return None
    year, month, day, hour, minute, second = (
        int(field or default) for field, default in zip(date.groups(), (0, 1, 1, 0, 0, 0), strict=True)
    )
    # Fields that are too large carry over, as in C's mktime().
    year, month = divmod(year * 12 + month - 1, 12)
    if not 1000 <= year <= 9999:
        return None
    fields = (year, month + 1, day, hour, minute, second)
    wall_clock = calendar.timegm(fields)
    if zone is None:
        return local_time(int(time.mktime((*fields, 0, 0, -1))))
    offset = int(zone[1] + "1") * (int(zone[2]) * 3600 + int(zone[3]) * 60) if zone[1] else 0
    return AbsTime(wall_clock - offset, offset)


def parse_rel_time(text: str) -> RelTime | None:
    """Read `[-][days+][[hours:]minutes:]seconds` or `1d 2h 3m 4s`."""
    if len(text) > _LONGEST_TEXT or re.search(r"\d\s+\d", text):
        return None
    found = re.fullmatch(_DURATION, "".join(text.split()), re.ASCII)
    if not found:
        return None
    days, hours, minutes, seconds = (float(field or 0) for field in found.groups()[1:])
    total = days * _DAY + hours * 3600 + minutes * 60 + seconds
    return RelTime(-total if found[1] else total)
