"""An executor's decisions: which worker gets which task, and how many there should be.

No I/O, and the time is passed in. News goes in by one method for each kind, and `decide` says what to do. A
worker has one task at a time, so when it is lost there is no doubt which task to run again, or to blame.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

MOST_EVICTIONS = 100  # Of one task, which may be what brings its machines down.
_MOST_FALSE_STARTS = 3
_LONGEST_PAUSE_SECONDS = 60


@dataclass(eq=False)
class Task:
    payload: bytes
    begin: Callable[[], bool]  # Before its first run. False if it has been cancelled.
    crashes: int = 0
    evictions: int = 0


class Duty(Enum):
    SETTING_UP = auto()
    IDLE = auto()
    BUSY = auto()
    QUITTING = auto()


@dataclass
class Worker:
    duty: Duty = Duty.SETTING_UP
    task: Task | None = None
    idle_since: float = 0.0


class Assign(NamedTuple):
    worker: str
    task: Task


class Quit(NamedTuple):
    worker: str


class Want(NamedTuple):
    workers: int


class Plan:
    def __init__(self, least: int, most: int, idle_seconds: float, retries: int) -> None:
        self._least, self._most, self._idle_seconds, self._retries = least, most, idle_seconds, retries
        self.waiting: OrderedDict[Task, None] = OrderedDict()
        self.workers: dict[str, Worker] = {}
        self.closing = False
        self.broken: str | None = None  # Why no task will ever be run.
        self._asked: int | None = 0  # None if the Scheduler's count has changed since.
        self._false_starts = 0
        self._grow_at = 0.0

    def _on(self, *duties: Duty) -> list[tuple[str, Worker]]:
        return [(name, worker) for name, worker in self.workers.items() if worker.duty in duties]

    def joined(self, name: str) -> None:
        self.workers[name] = Worker()

    def ready(self, name: str, now: float) -> Task | None:
        """It has been set up, or has finished the task that is returned."""
        worker = self.workers[name]
        if worker.duty is Duty.SETTING_UP:
            self._false_starts = 0
        task, worker.task, worker.duty, worker.idle_since = worker.task, None, Duty.IDLE, now
        return task

    def left(self, name: str, reason: str, now: float, *, crashed: bool) -> Task | None:
        """Returns its task, if that has had all its tries."""
        self._asked = None
        if not (worker := self.workers.pop(name, None)):
            return None
        if crashed and worker.duty is Duty.SETTING_UP:
            self.failed(reason, now)
        if task := worker.task:
            task.crashes += crashed
            task.evictions += not crashed
            if task.crashes > self._retries or task.evictions > MOST_EVICTIONS:
                return task
            self.waiting[task] = None
            self.waiting.move_to_end(task, last=False)
        return None

    def failed(self, reason: str, now: float) -> None:
        """A worker could not start. While others work, that may be the fault of one machine."""
        self._asked, self._false_starts = None, self._false_starts + 1
        if self._on(Duty.IDLE, Duty.BUSY):
            self._grow_at = now + min(2.0 ** min(self._false_starts, 10), _LONGEST_PAUSE_SECONDS)
        elif self._false_starts >= _MOST_FALSE_STARTS and not self._on(Duty.SETTING_UP):
            self.broken = f"its workers cannot start: {reason}"

    def decide(self, now: float) -> Iterator[Assign | Quit | Want]:
        # The one that has been idle for the shortest time goes first, so that spare ones time out.
        idle = sorted(self._on(Duty.IDLE), key=lambda pair: pair[1].idle_since)
        while idle and self.waiting:
            task, _ = self.waiting.popitem(last=False)
            if task.crashes or task.evictions or task.begin():
                name, worker = idle.pop()
                worker.duty, worker.task = Duty.BUSY, task
                yield Assign(name, task)
        busy, least = len(self._on(Duty.BUSY)), 0 if self.closing else self._least
        staying = len(self.workers) - len(self._on(Duty.QUITTING))
        for name, worker in idle:
            if staying > least and (self.closing or now >= worker.idle_since + self._idle_seconds):
                worker.duty, staying = Duty.QUITTING, staying - 1
                yield Quit(name)
        demand = max(len(self.waiting) + busy, least) if now >= self._grow_at or not staying else 0
        if (wanted := min(max(demand, staying), self._most)) != self._asked:
            self._asked = wanted
            yield Want(wanted)

    def next_time(self, now: float) -> float:
        """When to decide again, if there is no news."""
        moments = (self._grow_at, *(one.idle_since + self._idle_seconds for _, one in self._on(Duty.IDLE)))
        return min((moment for moment in moments if moment > now), default=math.inf)

    @property
    def is_done(self) -> bool:
        return self.closing and not self.waiting and not self._on(Duty.BUSY)
