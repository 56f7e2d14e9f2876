"""What can be read from this machine itself: its load, its keyboards and its clock."""

import contextlib
import os
import time
from collections.abc import Iterable

import psutil

from gridcondor.classad import ClassAd


def sense(console_devices: list[str], now: float) -> ClassAd:
    console = _last_use(console_devices) or psutil.boot_time()
    keyboard = max(console, _last_use(user.terminal for user in psutil.users() if user.terminal))
    clock = time.localtime(now)
    return ClassAd(
        {
            "TotalLoadAvg": round(os.getloadavg()[0], 2),
            "KeyboardIdle": max(int(now - keyboard), 0),
            "ConsoleIdle": max(int(now - console), 0),
            "ClockMin": clock.tm_hour * 60 + clock.tm_min,
            "ClockDay": (clock.tm_wday + 1) % 7,
        }
    )


def _last_use(devices: Iterable[str]) -> float:
    """A terminal is read from when someone types on it."""
    latest = 0.0
    for device in devices:
        with contextlib.suppress(OSError):
            latest = max(latest, os.stat(os.path.join("/dev", device)).st_atime)
    return latest
