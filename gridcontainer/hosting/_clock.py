"""The clock may be set, by years and either way. What is meant as a length of time must not feel that.

Stamps stay in wall-clock time, which is what people and the standards read. A jump shows as a change in that
clock's lead over one that cannot be set, and that runs on while the machine sleeps.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from gridcontainer.hosting._store import Store

_UNSETTABLE = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_LEAST_JUMP_SECONDS = 1
_LEAST_LEAP_SECONDS = 86_400
_DOUBT_SECONDS = 7 * 86_400
_SAVE_SECONDS = 3600
_WATCH_SECONDS = 2

_SCHEMA = [
    """
    CREATE TABLE clock (seen REAL NOT NULL);
    CREATE TABLE clock_leaps (landed REAL NOT NULL, seconds REAL NOT NULL)
    """
]

log = logging.getLogger(__name__)


def _calendar() -> float:
    """Not `time.time`, which a test may replace in order to let time pass."""
    return time.clock_gettime(time.CLOCK_REALTIME)


def _lead() -> float:
    while True:
        before, wall, after = time.clock_gettime(_UNSETTABLE), _calendar(), time.clock_gettime(_UNSETTABLE)
        if after - before < 0.01:  # Or the process was put aside in between.
            return wall - before


_first_lead = _lead()
_jumped = 0.0


def jumped() -> float:
    """How far the clock has been set forwards since this process began. It changes only at a jump."""
    global _jumped
    if abs((moved := _lead() - _first_lead) - _jumped) >= _LEAST_JUMP_SECONDS:
        _jumped = moved if abs(moved) >= _LEAST_JUMP_SECONDS else 0.0
    return _jumped


def steady_time() -> float:
    """What `time.time()` would be had the clock not been set. It means nothing to another process."""
    return time.time() - jumped()


def wall_time(steady: float) -> float:
    return steady + jumped()


class Calendar:
    """For what is dropped for its age. A leap forwards is not believed for a week, in case it is a mistake.

    At a start there is no telling a leap from a long stop, so both are doubted.
    """

    def __init__(self, store: Store) -> None:
        store.migrate("clock", _SCHEMA)
        self._store = store
        self._saved: float | None = store.value("SELECT seen FROM clock")
        self._leaps: list[tuple[float, float]] = store.read("SELECT * FROM clock_leaps")
        self._unsaved = False
        self._jumped = jumped()
        self._note_leap(_calendar() - (self._saved or _calendar()), _LEAST_LEAP_SECONDS)

    def ago(self, seconds: float) -> float:
        """The stamp of what is surely that old. A leap that is in doubt adds nothing to an age."""
        self._look()
        now = _calendar()
        for landed, size in reversed(self._leaps):
            if 0 <= now - landed < min(seconds, _DOUBT_SECONDS):
                seconds += size
        return time.time() - seconds

    def _look(self) -> None:
        if jump := jumped() - self._jumped:
            self._jumped += jump
            log.warning("the clock has been set %s by %.0f s", "on" if jump > 0 else "back", abs(jump))
            self._leaps = [(landed + jump, size) for landed, size in self._leaps]
            if jump < 0:  # It takes back the latest leaps, as far as it goes.
                self._take_back(-jump)
            self._note_leap(jump, _LEAST_JUMP_SECONDS)
            self._unsaved = True

    def _take_back(self, seconds: float) -> None:
        while seconds > 0 and self._leaps:
            landed, size = self._leaps.pop()
            if size > seconds:
                self._leaps.append((landed, size - seconds))
            seconds -= size

    def _note_leap(self, seconds: float, least: float) -> None:
        if seconds >= least:
            self._leaps.append((_calendar(), seconds))

    def save(self) -> None:
        now = _calendar()
        if self._unsaved or self._saved is None or abs(now - self._saved) >= _SAVE_SECONDS:
            self._leaps = [leap for leap in self._leaps if 0 <= now - leap[0] < _DOUBT_SECONDS]
            self._store.write("DELETE FROM clock")
            self._store.write("INSERT INTO clock VALUES (?)", (now,))
            self._store.write("DELETE FROM clock_leaps")
            self._store.write_many("INSERT INTO clock_leaps VALUES (?, ?)", self._leaps)
            self._saved, self._unsaved = now, False

    async def watch(self, on_jump: Callable[[], None]) -> None:
        told = jumped()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._look()
            if told != self._jumped:
                told = self._jumped
                on_jump()
            self.save()
