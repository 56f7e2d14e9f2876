"""Virtual time, and the processes that take turns in it. All chance comes from one seed.

Each process is an asyncio loop of its own, so its tasks, futures and timers belong to it whoever wakes them.
To kill one is to run nothing more of it: no `finally`, no goodbye.
"""

import asyncio
import contextlib
import contextvars
import heapq
import random
import secrets
import time
import traceback
import uuid
from collections import Counter, deque
from unittest.mock import patch

EPOCH = 1_700_000_000.0  # In the past, or real files would seem old enough to be swept.
_STEP_SECONDS = 1e-5
_TICK_SECONDS = 1e-6  # More than a float's step at the epoch, so that no timer rings early.
_MOST_STEPS = 400_000


class Violation(Exception):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


class World:
    def __init__(self, seed, *, verbose=False):
        self.seed, self.verbose, self.random = seed, verbose, random.Random(seed)
        self.now, self.steps, self.serial = 0.0, 0, 0
        self.ready, self.timers, self.processes = deque(), [], []
        self.lines, self.counts, self.violation = [], Counter(), None
        self.nature = self.current = Process(self, "world", Clock())  # For what no crash can stop.

    def note(self, who, text, count=None):
        self.lines.append((self.now, who, text))
        if count:
            self.counts[count] += 1

    def fail(self, invariant, detail):
        """Not raised here, where the product might catch it."""
        if not self.violation:
            self.note("VIOLATED", f"{invariant}: {detail}")
            self.violation = Violation(invariant, detail)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, least, most):
        """As likely in each order of magnitude."""
        return least * (most / least) ** self.random.random()

    def after(self, seconds, callback, *arguments):
        return self.nature.call_later(seconds, callback, *arguments)

    def run(self, story):
        global _world
        _world, main = self, self.nature.create_task(story)
        random.seed(self.seed)
        ready, timers = self.ready, self.timers
        asyncio._set_running_loop(self.nature)
        try:
            while not (self.violation or main.done()):
                if not ready:
                    self.now = max(self.now, timers[0][0])
                while timers and timers[0][0] <= self.now:
                    ready.append(heapq.heappop(timers)[2])
                if not (step := ready.popleft()).is_cancelled:
                    self._take(step)
            if not self.violation and (error := main.exception()):
                self.fail("no internal error", f"{error!r}\n{''.join(traceback.format_exception(error))}")
        finally:
            self.violation, found = self.violation or True, self.violation  # Nothing counts from here on.
            lines, counts, self.lines, self.counts = self.lines, self.counts, [], Counter()
            for process in self.processes:
                process.bury()
            asyncio._set_running_loop(None)
            self.violation, self.lines, self.counts = found, lines, counts

    def _take(self, step):
        process = step.process
        if process.is_dead:
            return
        if process.held is not None:
            process.held.append(step)
            return
        if process is not self.current:
            self.current = process
            asyncio._set_running_loop(process)
            process.on_turn()
        self.now += _STEP_SECONDS
        self.steps += 1
        step.context.run(step.callback, *step.arguments)
        process.fuse -= 1
        if not process.fuse:
            process.blow()
        if self.steps == _MOST_STEPS:
            self.fail("everything ends", f"{process.name} is still busy after {_MOST_STEPS:,} steps")


class Clock:
    """A machine's. No two agree on the time, or quite on its rate."""

    def __init__(self, offset=0.0, uptime=0.0, rate=1.0):
        self.offset, self.uptime, self.rate = offset, uptime, rate
        self.boots = self.set_back = 0

    def wall(self, now):
        return EPOCH + self.offset + now * self.rate

    def monotonic(self, now):
        return self.uptime + now * self.rate


class _Step:
    __slots__ = ("arguments", "callback", "context", "is_cancelled", "process")

    def __init__(self, process, callback, arguments, context):
        self.process, self.callback, self.arguments = process, callback, arguments
        self.context, self.is_cancelled = contextvars.copy_context() if context is None else context, False

    def cancel(self):
        self.is_cancelled = True


class _Future(asyncio.Future):
    """A set of these is in an order that the seed decides, and not their addresses."""

    def __hash__(self):
        return self.lot


class _Task(asyncio.Task):
    def __init__(self, coroutine, lot, **options):
        self.lot = lot
        super().__init__(coroutine, **options)
        self._log_destroy_pending = False

    def __hash__(self):
        return self.lot


class Process(asyncio.AbstractEventLoop):
    def __init__(self, world, name, clock, machine=None):
        self.world, self.name, self.clock, self.machine = world, name, clock, machine
        self.is_dead, self.held = False, None  # While it is frozen, the steps that wait for it.
        self.fuse, self.blow = -1, None  # After so many more steps, something happens to it.
        self.open_files, self.first_offset = [], clock.offset
        self.on_turn = self.after_thread = lambda: None
        self._tasks, self._in_thread = [], False
        world.processes.append(self)

    def kill(self):
        self.is_dead = True
        while self.open_files:
            self.open_files.pop().close()

    def freeze(self):
        self.held = self.held or []

    def thaw(self):
        held, self.held = self.held or [], None
        self.world.ready.extend(held)

    def bury(self):
        """Or the collector would run its `finally` blocks in the middle of another history."""
        self.kill()
        self.world.current = self
        asyncio._set_running_loop(self)
        for task in self._tasks:
            if not task.done():
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    task.get_coro().close()

    # What asyncio asks of a loop

    def time(self):
        return self.clock.monotonic(self.world.now)

    def call_soon(self, callback, *arguments, context=None):
        self.world.ready.append(step := _Step(self, callback, arguments, context))
        return step

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *arguments, context=None):
        world, step = self.world, _Step(self, callback, arguments, context)
        world.serial += 1
        due = world.now + max(delay, 0) / self.clock.rate + _TICK_SECONDS
        heapq.heappush(world.timers, (due, world.serial, step))
        return step

    def call_at(self, when, callback, *arguments, context=None):
        return self.call_later(when - self.time(), callback, *arguments, context=context)

    def create_future(self):
        future = _Future(loop=self)
        future.lot = self.world.random.getrandbits(30)
        return future

    def create_task(self, coroutine, *, name=None, context=None):
        task = _Task(coroutine, self.world.random.getrandbits(30), loop=self, name=name, context=context)
        self._tasks.append(task)
        return task

    def run_in_executor(self, executor, function, *arguments):
        """The work takes effect at one moment and is heard of at a later one. A crash may come between."""
        future = self.create_future()

        def work():
            self._in_thread, outer = True, self._in_thread
            try:
                settle, value = future.set_result, function(*arguments)
            except Exception as error:
                settle, value = future.set_exception, error
            self._in_thread = outer
            self.after_thread()
            if outer:
                settle(value)
            else:
                self.call_soon(lambda: future.done() or settle(value))

        if self._in_thread:
            work()
        else:
            self.call_later(self.machine.disk_seconds(), work)
        return future

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        """Told only of results that nobody wanted. What matters is logged by the product."""


class _Done:
    def __init__(self, coroutine, loop):
        self._coroutine = coroutine

    def result(self):
        """A thread waits for the loop, and so for other threads, which finish at once."""
        try:
            self._coroutine.send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("a thread waits for more than other threads")


_world = None


def current():
    return _world.current


def _wall():
    return _world.current.clock.wall(_world.now)


def _monotonic():
    return _world.current.clock.monotonic(_world.now)


@contextlib.contextmanager
def virtual_reality():
    """The standard library's clocks and chance, for whichever world is running."""
    replacements = (
        (time, "time", _wall),
        (time, "time_ns", lambda: int(_wall() * 1e9)),
        (time, "monotonic", _monotonic),
        (time, "clock_gettime", lambda which: _wall() if which == time.CLOCK_REALTIME else _monotonic()),
        (time, "thread_time", lambda: 0.0),
        (uuid, "uuid4", lambda: uuid.UUID(int=_world.random.getrandbits(128))),
        (secrets, "token_hex", lambda size: _world.random.randbytes(size).hex()),
        (asyncio, "run_coroutine_threadsafe", _Done),
    )
    state = random.getstate()
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, state)
        for replacement in replacements:
            stack.enter_context(patch.object(*replacement))
        yield
