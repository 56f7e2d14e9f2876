"""What is done to the machines, until the storm is over."""

import math

_FOR_WORKERS = ("runner crash", "owner")
_SPANS = ((0.2, 10), (8, 80))  # In seconds: within a lease, or about as long as one.
_LONG_SPAN = (2500, 3000)
_OUTAGES = ("crash", "reboot", "shutdown", "partition", "freeze", "service restart")


class Storm:
    def __init__(self, world, plan, machines, network, witness):
        self._world, self._machines, self._network = world, machines, network
        self._is_over, self._lurking, self._witness = False, [], witness
        self._long_outage = plan.long_outage
        witness.on_news = self._pounce
        for machine in machines:
            self._start(machine)
        for moment, kind in plan.faults:
            if world.chance(0.4):
                world.after(moment * world.chance(0.5), self._lurking.append, kind)
            else:
                world.after(moment, self._aim, kind)

    def end(self):
        """What is down or cut off comes back in its own time."""
        self._is_over, self._network.faults = True, {}
        self._world.note("world", "the faults stop")

    def _start(self, machine):
        machine.start(self._network.came_back)
        if self._world.now and self._world.chance(0.15):  # Again, while it recovers.
            self._arm(machine, "crash")

    def _pounce(self, where):
        """A process has just begun or ended there, or an event has been committed, and few know it yet."""
        if self._lurking and self._world.chance(0.5 if where else 0.15):
            self._aim(self._lurking.pop(), where if self._world.chance(0.6) else None, most_steps=20)

    def _aim(self, kind, target=None, most_steps=None):
        kind = "crash" if kind in self._machines[0].depth.lacks else kind
        machines = [one for one in self._machines if one.has("execute") or kind not in _FOR_WORKERS]
        if kind == "owner":
            machines = [one for one in machines if one.site.policy == "desktop"]
        if machines := [one for one in machines if one.process]:
            weights = [1 + 2 * one.has("submit") + 4 * bool(one.runner.journal) for one in machines]
            target = target if target in machines else self._world.random.choices(machines, weights)[0]
            self._arm(target, kind, most_steps)

    def _arm(self, machine, kind, most_steps=None):
        """Counted in the steps of its process, so that it comes in the middle of work and not of a wait."""
        process, world = machine.process, self._world

        def strike():
            if machine.process is process and not self._is_over:
                getattr(self, f"_{kind.replace(' ', '_')}")(machine, self._span(kind))

        if world.chance(0.6):
            process.fuse, process.blow = int(world.between(1, most_steps or machine.depth.busy_steps)), strike
        else:
            world.after(0, strike)

    def _span(self, kind):
        world = self._world
        seconds = world.between(*world.random.choice(_SPANS))
        if kind in _OUTAGES:
            if self._long_outage and self._witness.alive:
                seconds, self._long_outage = world.between(*_LONG_SPAN), False
                world.counts["long outage"] += 1
            self._witness.outage_seconds += seconds
        return seconds

    def _crash(self, machine, seconds):
        self._world.note(machine.name, f"CRASHES, for {seconds:.1f} s", "crash")
        self._kill(machine, seconds, quietly=False)

    def _reboot(self, machine, seconds):
        self._world.note(machine.name, f"REBOOTS, for {seconds:.1f} s", "reboot")
        self._kill(machine, seconds, quietly=True)
        machine.runner.crash(with_its_jobs=True)
        for program in machine.runner.journal.values():
            program.is_orphan = True
        machine.clock.boots += 1
        machine.clock.uptime = -self._world.now * machine.clock.rate

    def _kill(self, machine, seconds, *, quietly):
        machine.kill()
        self._network.lost(machine, quietly=quietly)
        self._world.after(seconds, self._start, machine)

    def _shutdown(self, machine, seconds):
        async def shut_down():
            await machine.depth.shut_down(machine)
            self._world.note(machine.name, "is down")
            self._kill(machine, seconds, quietly=False)

        if machine.container:
            self._world.note(machine.name, f"SHUTS DOWN, for {seconds:.1f} s", "shutdown")
            self._witness.saw_shutdown = True
            machine.process.create_task(shut_down())

    def _runner_crash(self, machine, seconds):
        self._world.note(machine.name, "its RUNNER CRASHES", "runner crash")
        machine.runner.crash(with_its_jobs=False)

    def _partition(self, machine, seconds):
        self._world.note(machine.name, f"is CUT OFF, for {seconds:.1f} s", "partition")
        machine.cut_off_until = max(machine.cut_off_until, self._world.now + seconds)
        self._network.fell_silent(machine)
        self._world.after(seconds, self._network.came_back)

    def _freeze(self, machine, seconds):
        self._world.note(machine.name, f"FREEZES, for {seconds:.1f} s", "freeze")
        machine.process.freeze()
        self._network.fell_silent(machine)
        self._world.after(seconds, machine.process.thaw)
        self._world.after(seconds, self._network.came_back)

    def _service_restart(self, machine, seconds):
        if machine.container:
            machine.process.create_task(machine.depth.restart_service(machine, seconds))

    def _clock_jump(self, machine, seconds):
        jump = math.ceil(seconds) * self._world.random.choice((-1000, -1, 1, 1000))
        self._world.note(machine.name, f"its CLOCK JUMPS by {jump} s", "clock jump")
        machine.clock.offset += jump
        machine.clock.set_back += max(-jump, 0)

    def _owner(self, machine, seconds):
        self._world.note(machine.name, f"its OWNER types, for {seconds:.1f} s", "owner")
        machine.owner_leaves = max(machine.owner_leaves, self._world.now + seconds)
