"""The cron_* commands, in local time."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from gridcondor.classad import UNDEFINED, Value

from .._errors import excerpt

CRON_FIELDS = {
    "CronMinute": (0, 59),
    "CronHour": (0, 23),
    "CronDayOfMonth": (1, 31),
    "CronMonth": (1, 12),
    "CronDayOfWeek": (0, 7),
}
_PART = re.compile(r"(?:\*|(\d{1,4})(?:-(\d{1,4}))?)(?:/(\d{1,4}))?", re.ASCII)
_LONGEST_GAP_DAYS = 8 * 366  # Between two 29ths of February.
_LONGEST_FIELD = 1000


@lru_cache(maxsize=256)  # A cluster's jobs share their schedule, and enter the queue in one step.
def cron_values(attribute: str, text: str) -> frozenset[int]:
    """Raises ValueError."""
    if len(text) > _LONGEST_FIELD:
        raise ValueError(f"'{excerpt(text)}' is past the limit of {_LONGEST_FIELD:,} characters")
    least, most = CRON_FIELDS[attribute]
    values: set[int] = set()
    for part in "".join(text.split()).split(","):
        if found := _PART.fullmatch(part):
            first, step = int(found[1] or least), int(found[3] or 1)
            last = int(found[2]) if found[2] else first if found[1] and not found[3] else most
            if step and least <= first <= last <= most:
                values.update(range(first, last + 1, step))
                continue
        raise ValueError(f"'{excerpt(text)}' is not a list such as 5, 1-4 or */2, from {least} to {most}")
    return frozenset(values)


class CronSchedule(NamedTuple):
    """None stands for `*`."""

    minutes: frozenset[int] | None
    hours: frozenset[int] | None
    days: frozenset[int] | None
    months: frozenset[int] | None
    weekdays: frozenset[int] | None

    @classmethod
    def of(cls, evaluate: Callable[[str], Value]) -> "CronSchedule | None":
        """None for a job that has none. Raises ValueError."""
        given = {name: value for name in CRON_FIELDS if (value := evaluate(name)) is not UNDEFINED}
        texts = ((name, str(given.get(name, "*")).strip()) for name in CRON_FIELDS)
        return (
            cls(*(None if text == "*" else cron_values(name, text) for name, text in texts))
            if given
            else None
        )

    def next_after(self, moment: float) -> int:
        """Raises ValueError if the day never comes."""
        day = date.fromtimestamp(moment) - timedelta(1)
        while found := _day_after(day, self.days, self.months, self.weekdays):
            day = found
            for hour in sorted(self.hours or range(24)):
                if datetime(day.year, day.month, day.day, hour, 59).timestamp() > moment:
                    for minute in sorted(self.minutes or range(60)):
                        if (
                            start := datetime(day.year, day.month, day.day, hour, minute).timestamp()
                        ) > moment:
                            return int(start)
        raise ValueError("no month that it names has such a day")


@lru_cache(maxsize=1024)
def _day_after(
    day: date, days: frozenset[int] | None, months: frozenset[int] | None, weekdays: frozenset[int] | None
) -> date | None:
    """Given both a day of the month and one of the week, either will do."""
    sunday_first = {one % 7 for one in weekdays or ()}
    for _ in range(_LONGEST_GAP_DAYS):
        day += timedelta(1)
        if (not months or day.month in months) and (
            not (days or weekdays) or day.day in (days or ()) or day.isoweekday() % 7 in sunday_first
        ):
            return day
    return None
