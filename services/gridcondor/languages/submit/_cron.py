"""The cron_* commands, in local time."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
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


def cron_values(attribute: str, text: str) -> frozenset[int]:
    """Raises ValueError."""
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
        today = date.fromtimestamp(moment)
        for day in filter(self._has_day, (today + timedelta(days) for days in range(_LONGEST_GAP_DAYS))):
            for hour in sorted(self.hours or range(24)):
                if datetime(day.year, day.month, day.day, hour, 59).timestamp() > moment:
                    for minute in sorted(self.minutes or range(60)):
                        if (
                            start := datetime(day.year, day.month, day.day, hour, minute).timestamp()
                        ) > moment:
                            return int(start)
        raise ValueError("no month that it names has such a day")

    def _has_day(self, day: date) -> bool:
        """Given both a day of the month and one of the week, either will do."""
        tests = [day.day in self.days] if self.days else []
        tests += [day.isoweekday() % 7 in {one % 7 for one in self.weekdays}] if self.weekdays else []
        return (not self.months or day.month in self.months) and (not tests or any(tests))
