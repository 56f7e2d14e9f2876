"""What a container counts, as plain numbers. Only a scrape puts them in Prometheus's terms."""

import bisect
import time
from collections import Counter
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Literal, NamedTuple

from gridcontainer.soap import Fault

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)  # Seconds.
MAX_SERIES = 2000  # Of one metric. Labels come from code and never from callers, but code can be reloaded.
OTHER = "other"

Labels = tuple[str, ...]


class Durations:
    __slots__ = ("counts", "seconds")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)  # Up to each bound from the one before, and past them all.
        self.seconds = 0.0

    def note(self, seconds: float) -> None:
        self.counts[bisect.bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


class Metric(NamedTuple):
    name: str  # Without the prefix `gridcontainer_`, or a counter's `_total`.
    help: str
    values: float | Durations | Mapping[Any, float] | Mapping[Any, Durations]  # By a tuple of labels' values.
    labels: Labels = ()
    kind: Literal["gauge", "counter", "histogram"] = "gauge"


def _fault_name(error: BaseException) -> str:
    if isinstance(error, Fault):
        return type(error).__name__
    return "InternalError" if isinstance(error, Exception) else "Cancelled"


def _bounded(labels: Labels, known: Mapping[Labels, object]) -> Labels:
    return labels if len(known) < MAX_SERIES or labels in known else (OTHER,) * len(labels)


class Calls:
    def __init__(self) -> None:
        self.durations: dict[Labels, Durations] = {}
        self.faults: Counter[Labels] = Counter()
        self.rejected: Counter[Labels] = Counter()
        self.in_progress = 0

    def timing(self, path: str, operation: str, origin: Literal["outside", "inside"]) -> "_Timing":
        return _Timing(self, (path.partition("/")[0], operation, origin))

    def reject(self, fault: Fault) -> None:
        """A request that reached no operation."""
        self.rejected[_bounded((_fault_name(fault),), self.rejected)] += 1

    def metrics(self) -> list[Metric]:
        by = ("service", "operation", "origin")
        counts = {labels: sum(one.counts) for labels, one in self.durations.items()}
        return [
            Metric("calls", "Calls that have ended, well or not.", counts, by, "counter"),
            Metric("faults", "Calls that ended in a fault.", dict(self.faults), (*by, "fault"), "counter"),
            Metric("call_seconds", "Time in a call, with its commit.", dict(self.durations), by, "histogram"),
            Metric("calls_in_progress", "Calls under way, long polls included.", self.in_progress),
            Metric(
                "rejected_requests",
                "SOAP requests that reached no operation.",
                dict(self.rejected),
                ("fault",),
                "counter",
            ),
        ]


class _Timing:
    __slots__ = ("_began", "_calls", "_labels")

    def __init__(self, calls: Calls, labels: Labels) -> None:
        self._calls, self._labels = calls, labels

    def __enter__(self) -> None:
        self._calls.in_progress += 1
        self._began = time.perf_counter()

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        calls = self._calls
        calls.in_progress -= 1
        if (durations := calls.durations.get(self._labels)) is None:
            durations = calls.durations.setdefault(_bounded(self._labels, calls.durations), Durations())
        durations.note(time.perf_counter() - self._began)
        if error is not None:
            calls.faults[_bounded((*self._labels, _fault_name(error)), calls.faults)] += 1
