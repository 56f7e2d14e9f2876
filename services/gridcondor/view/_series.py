"""Load over time, in a fixed amount of space. No I/O, and the time is passed in."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridcondor.messages.view import LoadPoint

STEPS = (10, 240, 7200)  # Seconds in a point, for an hour, a day and 30 days.
POINTS = 360


class Levels(NamedTuple):
    idle: float = 0
    running: float = 0
    held: float = 0
    cpus: float = 0
    claimed_cpus: float = 0


class Bucket(NamedTuple):
    seconds: float = 0  # Of its step, for which the container was up.
    completed: int = 0
    areas: tuple[float, ...] = Levels()


Key = tuple[int, int]  # The step, and the start.


class Series:
    def __init__(self, stored: Iterable[tuple[Key, Bucket]] = ()) -> None:
        self._buckets = dict(stored)
        self._unsaved: set[Key] = set()
        self.levels, self._since = Levels(), math.inf

    def note(self, now: float, levels: Levels, completed: int = 0) -> None:
        """The former levels have held until now."""
        for step in STEPS:
            begin = max(min(self._since, now), now - step * POINTS)  # The clock may have been set.
            for start in range(int(begin // step) * step, int(now) + 1, step):
                seconds = min(now, start + step) - max(begin, start)
                old = self._buckets.get((step, start), Bucket())
                areas = (area + seconds * level for area, level in zip(old.areas, self.levels, strict=True))
                ended = old.completed + (completed if now < start + step else 0)
                self._buckets[step, start] = Bucket(old.seconds + seconds, ended, tuple(areas))
                self._unsaved.add((step, start))
        self.levels, self._since = levels, now

    def points(self, now: float, span: float) -> tuple[int, list[LoadPoint]]:
        """With their step, which is the finest that reaches so far back."""
        self.note(now, self.levels)
        step = next((step for step in STEPS if span <= step * POINTS), STEPS[-1])
        first = int(max(now - span, now - step * POINTS) // step) * step
        buckets = ((start, self._buckets.get((step, start))) for start in range(first, int(now) + 1, step))
        return step, [_point(start, one) for start, one in buckets if one and one.seconds]

    def take_unsaved(self, now: float) -> Iterator[tuple[Key, Bucket | None]]:
        """None stands for one that is too old to keep."""
        old = {(step, start) for step, start in self._buckets if start < now - step * (POINTS + 1)}
        unsaved, self._unsaved = self._unsaved | old, set()
        for key in old:
            del self._buckets[key]
        return ((key, self._buckets.get(key)) for key in unsaved)


def _point(start: int, bucket: Bucket) -> LoadPoint:
    means = Levels(*(round(area / bucket.seconds, 3) for area in bucket.areas))
    return LoadPoint(start, *means, bucket.completed)
