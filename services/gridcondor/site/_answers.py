"""Questions to a daemon on behalf of clients, whose number must not decide its load.

Those who ask the same share one answer. Different questions go one at a time, at a limited rate.
"""

import asyncio
import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, TypeVarTuple, cast

from gridcondor.site._workers import Lane, Site
from gridcontainer.soap import Fault, Unavailable

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

FRESH_SECONDS = 1.0
KEPT_SECONDS = 30.0  # For the later pages of a long answer.
MAX_WAITING = 200
_KEPT_BYTES = 256 * 2**20
_BURST_SECONDS = 2


@dataclass(eq=False)
class _Answer:
    asked: float = math.inf  # Not yet, so it will be fresh enough for anyone.
    done: asyncio.Event = field(default_factory=asyncio.Event)
    result: Any = None
    fault: Fault | None = None
    size: int = 0


class Answers:
    def __init__(self, site: Site, lane: Lane | None = None) -> None:
        self._site, self._lane = site, lane or site.calls
        self._answers: dict[Hashable, _Answer] = {}  # Oldest first.
        self._outdated = self._free_from = -math.inf
        self._turn = asyncio.Lock()
        self._waiting = self._kept_bytes = 0

    def outdate(self) -> None:
        """Something has changed, so what was asked before now will not do."""
        self._outdated = time.monotonic()

    async def ask(
        self,
        function: Callable[[*Arguments], T],
        *arguments: *Arguments,
        stale_too: bool = False,
        since: float = math.inf,
    ) -> T:
        """The arguments must be hashable, and the result is shared: do not change it.

        An answer that was asked for after the monotonic time `since` will do, whatever has changed.
        """
        (result,) = await self.ask_together(function, [arguments], stale_too=stale_too, since=since)
        return result

    async def ask_together(
        self,
        function: Callable[..., T],
        parts: Sequence[tuple[Any, ...]],
        *,
        stale_too: bool = False,
        since: float = math.inf,
    ) -> list[T]:
        """One question in parts, each with its arguments, for several workers to take at once."""
        key = (function, tuple(parts))
        answer = self._answers.get(key)
        if answer is None or not (
            self._is_fresh(answer) or ((stale_too or answer.asked > since) and answer.size)
        ):
            if self._waiting >= MAX_WAITING:
                raise Unavailable(f"{MAX_WAITING} different queries are waiting for HTCondor already")
            self._forget(key, answer)
            answer = self._answers[key] = _Answer()
            self._waiting += 1
            self._site.container.spawn(self._fetch(answer, *key), shared=True)
        await answer.done.wait()
        if answer.fault:
            raise type(answer.fault)(answer.fault.description)
        return cast(list[T], answer.result)

    def _is_fresh(self, answer: _Answer) -> bool:
        recent = not answer.done.is_set() or answer.asked > time.monotonic() - FRESH_SECONDS
        return recent and answer.asked > self._outdated

    async def _fetch(self, answer: _Answer, function: Callable[..., Any], parts: tuple[Any, ...]) -> None:
        key, patience = (function, parts), self._site.settings.patience
        answer.fault = Unavailable(f"HTCondor did not answer in {patience:g} seconds")
        try:
            async with asyncio.timeout(patience), self._turn:
                await asyncio.sleep(self._delay(len(parts)))
                answer.asked = time.monotonic()
                replies = await asyncio.gather(*(self._lane.exchange(function, part) for part in parts))
            answer.result, answer.fault = [result for result, _ in replies], None
            size = sum(size for _, size in replies)
            if self._answers.get(key) is answer:
                answer.size, self._kept_bytes = size, self._kept_bytes + size
        except Fault as fault:
            answer.fault = fault
        except TimeoutError:
            answer.asked = min(answer.asked, time.monotonic())
        finally:
            self._waiting -= 1
            answer.done.set()
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._forget_if_old, key)
        while self._kept_bytes > _KEPT_BYTES:
            self._forget(*next((key, one) for key, one in self._answers.items() if one.size))

    def _delay(self, queries: int) -> float:
        now = time.monotonic()
        start = max(self._free_from, now - _BURST_SECONDS)
        self._free_from = start + queries / self._site.settings.queries_per_second
        return max(start - now, 0)

    def _forget_if_old(self, key: Hashable) -> None:
        answer = self._answers.get(key)
        if answer and answer.done.is_set() and answer.asked < time.monotonic() - KEPT_SECONDS / 2:
            self._forget(key, answer)

    def _forget(self, key: Hashable, answer: _Answer | None) -> None:
        if answer:
            del self._answers[key]
            self._kept_bytes -= answer.size
