"""Passing over jobs that cannot meet a constraint, without parsing their ads. No I/O."""

import re
from collections.abc import Callable

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.ownership import PRIVATE
from gridcondor.common.references import depends_on_clock, reachable
from gridcondor.engines.embedded._stages import STATUS, Stage
from gridcondor.messages.common import JobStatus

_ABOUT_STATUS = re.compile(r"JobStatus == \d( \|\| JobStatus == \d)*", re.IGNORECASE)
_UNTRIED: list[str] = []


class Sieve:
    def __init__(self, constraint: Expr | None, common_of: Callable[[int], ClassAd]) -> None:
        self._clauses, self._common_of = constraint.conjuncts() if constraint else (), common_of
        self._needed: dict[int, list[str] | None] = {}

    @property
    def stages(self) -> list[Stage] | None:
        """Those that a job must be in, if the constraint says."""
        for text in filter(_ABOUT_STATUS.fullmatch, map(str, self._clauses)):
            wanted = {JobStatus(int(digit)) for digit in re.findall(r"\d", text)}
            return [stage for stage, status in STATUS.items() if status in wanted]
        return None

    def rules_out(self, cluster: int, own_text: str) -> bool:
        """Whether its cluster's ad fails a clause, and the job has none of that clause's attributes."""
        if cluster not in self._needed:
            self._needed[cluster] = _UNTRIED  # A cluster of one job is quicker to read than to judge.
            return False
        if (needed := self._needed[cluster]) is _UNTRIED:
            needed = self._needed[cluster] = self._failed_on(cluster)
        if needed is None:
            return False
        text = own_text.lower()
        return not any(name in text for name in needed)

    def _failed_on(self, cluster: int) -> list[str] | None:
        for clause in self._clauses:
            names = reachable(clause.references(), common := self._common_of(cluster))
            # What a stranger may not see must make no difference, and an odd name may be escaped in JSON.
            is_plain = names.isdisjoint(PRIVATE) and all(
                one.isascii() and one.isidentifier() for one in names
            )
            if is_plain and not depends_on_clock(clause, common) and not clause.is_true(common):
                return [f'"{name}"' for name in names]
        return None
