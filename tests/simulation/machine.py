"""A machine: a clock, a runner, and a container that may be up."""

import math

from tests.simulation.runner import Runner
from tests.simulation.world import Clock, Process


class Machine:
    def __init__(self, world, site, number, witness):
        self.world, self.site, self.name, self.id = world, site, site.name, f"{number + 1:x}" * 32
        dice = world.random
        self.clock = Clock(dice.uniform(-500, 500), dice.uniform(100, 1e6), dice.uniform(0.996, 1.004))
        self.runner = Runner(self, witness)
        self.depth = self.process = self.container = None  # A container is there once it answers.
        self.cut_off_until = 0.0
        self.owner_leaves = -math.inf
        self._slowest_disk = dice.choice((0.002, 0.002, 0.05, 1))

    def has(self, role):
        return role in self.site.roles

    def disk_seconds(self):
        return self.world.between(0.0001, self._slowest_disk)

    @property
    def keyboard_idle(self):
        return int(min(max(self.world.now - self.owner_leaves, 0), 3600))

    @property
    def is_cut_off(self):
        return self.world.now < self.cut_off_until

    @property
    def is_frozen(self):
        return self.process is not None and self.process.held is not None

    def start(self, when_up):
        async def start():
            self.container = await self.depth.open(self)
            self.world.note(self.name, "is up")
            when_up()

        def check(task):
            if task.exception():
                self.world.fail("no internal error", f"{self.name} cannot start: {task.exception()!r}")

        self.process = Process(self.world, self.name, self.clock, self)
        self.process.create_task(start()).add_done_callback(check)

    def kill(self):
        self.process.kill()
        self.process = self.container = None
