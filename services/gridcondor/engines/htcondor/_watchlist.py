"""Many clients that each poll their own few jobs share one query, for all of those jobs together."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gridcondor.bindings import queue
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.engines.htcondor._constraints import both, selecting
from gridcondor.site import Answers

_REMEMBERED_SECONDS = 10
_MOST_JOBS = 1000  # In one shared query.
_MOST_EACH = 100  # Of one client's, for it to take part.
_MOST_LISTS = 100


@dataclass
class _List:
    asked: dict[str, tuple[float, int]] = field(
        default_factory=dict
    )  # By id: when last, and its number of jobs.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Watchlists:
    def __init__(self, answers: Answers, jobs_in: Callable[[int], int]) -> None:
        self._answers, self._jobs_in = answers, jobs_in
        self._lists: dict[tuple[str, tuple[str, ...]], _List] = {}

    async def rows(
        self, selection: Selection, constraint: str, projection: tuple[str, ...]
    ) -> list[queue.Row] | None:
        """None if this selection is to be asked for by itself."""
        now, key = time.monotonic(), (constraint, projection)
        sizes = {str(one): 1 for one in selection.jobs} | {
            str(one): self._jobs_in(one) or 1 for one in selection.clusters
        }
        shared = self._lists[key] = self._lists.pop(key, _List())
        if len(self._lists) > _MOST_LISTS:
            del self._lists[next(iter(self._lists))]
        if not shared.turn.locked():
            shared.asked = {
                one: last for one, last in shared.asked.items() if last[0] > now - _REMEMBERED_SECONDS
            }
        others = sum(size for one, (_, size) in shared.asked.items() if one not in sizes)
        if not 0 < sum(sizes.values()) <= min(_MOST_EACH, _MOST_JOBS - others):
            return None
        shared.asked |= {one: (now, size) for one, size in sizes.items()}
        async with shared.turn:  # Those who come meanwhile add to the next query.
            wanted = both(selecting(Selection(shared.asked)), constraint)
            rows, more = await self._answers.ask(queue.query, wanted, projection, since=now)
        return None if more else [row for row in rows if JobId(row.cluster, row.proc) in selection]
