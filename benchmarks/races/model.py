"""What a race is, and how its figures are judged."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

OURS = "gridcontainer"


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    unit: str
    bound: float | None = None  # The worst that ours may be.
    leads: dict[str, float] = field(default_factory=dict)  # By peer: how many times better ours must be.

    @property
    def more_is_better(self):
        return "/" in self.unit

    def lead(self, ours, theirs):
        return ours / theirs if self.more_is_better else theirs / ours

    def is_met(self, ours, leads):
        """None without a target, or without a peer that it names."""
        verdicts = [
            statistics.median(leads[peer]) >= least for peer, least in self.leads.items() if peer in leads
        ]
        if self.bound is not None:
            middle = statistics.median(ours)
            verdicts.append(middle >= self.bound if self.more_is_better else middle <= self.bound)
        if not verdicts or (all(verdicts) and self.leads.keys() - leads.keys()):
            return None
        return all(verdicts)


@dataclass(frozen=True)
class Race:
    """A contender takes a function that scales a count, and returns its figures by the rows' keys."""

    name: str
    contenders: dict[str, Callable]
    rows: tuple[Row, ...]
    most_rounds: int = 100
