"""A model of the runner process and its jobs, which the product's own client talks to."""

import asyncio
import math
import signal
from collections import deque
from dataclasses import dataclass, field

from gridcondor.runner.wire import ADDITIONS, PROTOCOL_VERSION, blank_exit
from tests.simulation.world import current


@dataclass(eq=False)
class Program:
    """A process, and what the journal has of it."""

    machine: object
    attempt: str
    words: tuple[str, ...]
    note: str
    folder: str
    stdout: str | None
    exit: dict
    left: float = 0.0  # Of its work, in seconds.
    since: float | None = None  # None while it is suspended.
    stubborn: bool = False
    is_alive: bool = True
    is_orphan: bool = False  # Its runner has died, or its machine before its outputs were synced.
    usage: dict = field(default_factory=dict)
    timers: dict = field(default_factory=dict)

    def __str__(self):
        return self.attempt[:8] if self.part else " ".join(self.words)

    @property
    def part(self):
        """The id of its job, or of its node of a parallel job. A DAG's script has none."""
        return None if self.attempt.startswith("dag:") else self.attempt.partition("-")[0]


class Link:
    version, additions, pid = PROTOCOL_VERSION, ADDITIONS, 1

    def __init__(self, runner):
        self._runner, self._process = runner, current()
        self._inbox, self._arrived, self.is_open = deque(), asyncio.Event(), True
        self._unsent = []

    def send(self, message):
        if not self._unsent:
            self._process.call_soon(self._flush)
        self._unsent.append(dict(message))

    def _flush(self):
        messages, self._unsent = self._unsent, []
        self._runner.world.after(0.001, self._runner.take, self, messages)

    def deliver(self, message):
        self._inbox.append(message)
        self._arrived.set()

    async def receive(self):
        while not self._inbox:
            self._arrived.clear()
            await self._arrived.wait()
        return self._inbox.popleft()

    def close(self):
        self.is_open = False

    async def wait_for_process_end(self):
        pass


async def open_link(directory, *, may_start=True):
    await asyncio.sleep(0.01)
    return current().machine.runner.connect()


class Runner:
    def __init__(self, machine, witness):
        self.machine, self.world, self._witness = machine, machine.world, witness
        self.journal, self._links = {}, []

    def _wall(self):
        return self.machine.clock.wall(self.world.now)

    def connect(self):
        for program in self.journal.values():
            if program.is_orphan and program.is_alive:
                self._end(program, "is killed by a new runner")
        self._links = [*(link for link in self._links if link.is_open), link := Link(self)]
        return link, [
            {
                "attempt": one.attempt,
                "note": one.note,
                "pid": 2,
                "exit": None if one.is_alive else dict(one.exit),
                "usage": dict(one.usage),
            }
            for one in self.journal.values()
        ]

    def crash(self, *, with_its_jobs):
        links, self._links = self._links, []
        for link in links:
            link.deliver(None)
        for program in self.journal.values():
            if program.is_alive:
                program.is_orphan = True
                for name in ("lease", "kill", "usage"):
                    self._set(program, name, math.inf)
                if with_its_jobs:
                    self._end(program, "dies with its machine")

    def _tell(self, message):
        for link in self._links:
            link.deliver(dict(message))

    def take(self, link, messages):
        for message in messages if link in self._links else ():
            program = self.journal.get(name := message.get("attempt"))
            match message["op"]:
                case "bye":
                    link.deliver({"op": "staying"})
                case "start":
                    self._start(link, program, message)
                case "acknowledge":
                    if program and not program.is_alive:
                        del self.journal[name]
                    link.deliver({"op": "forgotten", "attempt": name})
                case _ if not (program and program.is_alive):
                    pass
                case "renew":
                    self._lease(program, message["lease_ends"])
                case "suspend":
                    self._suspend(program, message["suspended"] and not program.exit["signalled_by_us"])
                    self._report_usage(program)
                    self._witness.on_news(self.machine)
                case "stop":
                    self._stop(program, message["signal"], message["kill_after"])

    def _start(self, link, program, request):
        name, lease_ends = request["attempt"], request["lease_ends"] or math.inf
        if not program and lease_ends <= self.machine.clock.monotonic(self.world.now):
            failure = {"what": "runner", "path": "", "errno": 110, "message": "the job's lease ran out"}
            link.deliver({"op": "failed", "attempt": name, "failure": failure})
            return
        if not program:
            words, exit = tuple(request["argv"][1:]), blank_exit(self._wall(), self._wall())
            program = Program(
                self.machine, name, words, *map(request.get, ("note", "directory", "stdout")), exit
            )
            self.journal[name] = program
            self._witness.spawned(program)
            self._lease(program, lease_ends)
            self._work(program)
            self._set(program, "usage", 1, self._report_usage)
        link.deliver({"op": "started", "attempt": name, "pid": 2})
        if not program.is_alive:
            link.deliver({"op": "exited", "attempt": name, "exit": dict(program.exit)})

    def _set(self, program, name, seconds, action=None):
        if timer := program.timers.pop(name, None):
            timer.cancel()
        if seconds != math.inf:
            program.timers[name] = self.world.after(seconds, action, program)

    def _work(self, program):
        program.since = self.world.now
        self._set(program, "work", program.left, self._finish)

    def _lease(self, program, ends):
        clock = self.machine.clock
        self._set(program, "lease", (ends - clock.monotonic(self.world.now)) / clock.rate, self._expire)

    def _expire(self, program):
        self.world.counts["lease ran out"] += 1
        self._end(program, "is killed: its lease ran out", signal=signal.SIGKILL, lease_expired=True)

    def _suspend(self, program, suspended):
        usage = program.usage
        if suspended and program.since is not None:
            program.left, program.since = program.left - (self.world.now - program.since), None
            self._set(program, "work", math.inf)
            usage.update(suspended_since=self._wall(), suspensions=usage.get("suspensions", 0) + 1)
        elif not suspended and program.since is None:
            spent = self._wall() - usage.pop("suspended_since")
            usage["suspended_seconds"] = usage.get("suspended_seconds", 0) + spent
            self._work(program)

    def _report_usage(self, program):
        program.usage["processes"] = 1
        self._tell({"op": "usage", "attempt": program.attempt, "usage": dict(program.usage)})

    def _stop(self, program, number, kill_after):
        program.exit["signalled_by_us"] = True
        self._suspend(program, False)
        if number == signal.SIGKILL or not program.stubborn:
            self._end(program, "is stopped", signal=number)
        elif "kill" not in program.timers:
            self._set(program, "kill", kill_after, lambda _: self._stop(program, signal.SIGKILL, 0))

    def _finish(self, program):
        code = self._witness.exit_code_of(program)
        if program.stdout:
            self.machine.depth.write_output(program)
        self._end(program, f"exits with {code}", exit_code=code)

    def _end(self, program, how, **facts):
        program.is_alive = False
        program.exit.update({"lost": True} if program.is_orphan else facts, ended=self._wall())
        for name in list(program.timers):
            self._set(program, name, math.inf)
        self._witness.ended(program, how)
        self._tell({"op": "exited", "attempt": program.attempt, "exit": dict(program.exit)})
