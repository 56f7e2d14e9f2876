"""One history, from its seed to its verdict."""

import asyncio
import contextlib
import gc
import hashlib
import logging
import warnings
from unittest.mock import patch

from gridcondor.classad import ClassAd
from gridcondor.runner import client
from gridcondor.startd import _watch
from gridcontainer.hosting import _clock
from tests.simulation import runner
from tests.simulation.decisions import Decisions
from tests.simulation.faults import Storm
from tests.simulation.machine import Machine
from tests.simulation.network import Network
from tests.simulation.plan import make_plan
from tests.simulation.rare_paths import counting_rare_paths
from tests.simulation.services import Services
from tests.simulation.users import Users
from tests.simulation.witness import ENDS, ERROR, Witness
from tests.simulation.world import World, current, virtual_reality

DEPTHS = {"decisions": Decisions, "services": Services}
_TIDYING_SECONDS = 12_000


class _Errors(logging.Handler):
    def emit(self, record):
        process, error = current(), record.exc_info and record.exc_info[1]
        if record.levelno >= logging.ERROR:
            trace = logging.Formatter().formatException(record.exc_info) if error else ""
            process.world.fail(ERROR, f"{process.name} logs: {record.getMessage()}\n{trace}".strip())


def _clock_set_by():
    """The product keeps this for its process, and here many share one."""
    process = current()
    return round(process.clock.offset - process.first_offset)


def _sense(console_devices, now):
    return ClassAd({"TotalLoadAvg": 0.0, "KeyboardIdle": current().machine.keyboard_idle})


@contextlib.contextmanager
def simulating(depth):
    """Gives a function from a seed to the world that it ends in."""
    root, depth_type = logging.getLogger(), DEPTHS[depth]
    with (
        depth_type.prepared() as shared,
        virtual_reality(),
        warnings.catch_warnings(),
        patch.object(client, "open_link", runner.open_link),
        patch.multiple(_clock, _lead=_clock_set_by, _first_lead=0, _jumped=0.0),
        patch.object(_watch, "sense", _sense),
        patch.object(root, "handlers", [_Errors(logging.ERROR)]),
        counting_rare_paths(),
    ):
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # Its process was killed.

        def run(seed, *, verbose=False):
            world, collecting = World(seed, verbose=verbose), gc.isenabled()
            gc.disable()
            try:
                world.run(_story(world, depth_type, shared))
            finally:
                if collecting:
                    gc.enable()
            return world

        yield run


async def _story(world, depth_type, shared):
    plan = make_plan(world, depth_type.lacks)
    for part in (*plan.sites, *plan.jobs, *plan.nodes):
        world.note("plan", part)
    witness = Witness(world, plan)
    machines = [Machine(world, site, number, witness) for number, site in enumerate(plan.sites)]
    network = Network(world, machines, plan.message_faults)
    depth = depth_type(shared, world, machines, network, witness)
    for machine in machines:
        machine.depth = depth
    storm = Storm(world, plan, machines, network, witness)
    users = Users(world, plan, witness, network, next(one for one in machines if one.has("submit")))
    await asyncio.sleep(plan.stormy_seconds)
    storm.end()
    await users.see_out()
    await depth.check_results(users)

    deadline, pause, thorough = world.now + _TIDYING_SECONDS, 0.5, world.seed % 20 == 0
    while left := [f"{one.name} {it}" for one in machines for it in _left_on(one, witness, thorough)]:
        if world.now > deadline:
            return world.fail(ENDS, f"{', '.join(left)}, {_TIDYING_SECONDS} s after the last job")
        await asyncio.sleep(pause := min(pause * 1.5, 30))
    return None


def _left_on(machine, witness, thorough):
    """To see everything go can take as long as a result is kept, so few histories are thorough."""
    yield from (f"runs {one}" for one in witness.alive if one.machine is machine)
    if not machine.container:
        yield "is down"
        return
    if startd := machine.container.persistent.get("Startd"):
        yield from (f"has a claim on {claim.name}" for claim in startd._slots.claims.values())
    if thorough and machine.clock.set_back < 1000:  # No lifetime ends before the time that was granted.
        yield from (f"keeps {one}" for one in machine.depth.kept_on(machine))
        yield from (
            f"keeps the exit of {name[:8]}" for name, one in machine.runner.journal.items() if one.part
        )


def trace(world):
    return "\n".join(f"{moment:10.4f}  {who:<9} {text}" for moment, who, text in world.lines)


def report(world, depth, bug=None):
    command = f"python -m tests.simulation --depth {depth} --replay {world.seed}"
    command += f" --plant {bug}" if bug else ""
    return f'{trace(world)}\nSeed {world.seed} breaks "{world.violation.invariant}". To replay it: {command}'


def digest(world):
    return hashlib.sha256(f"{world.steps} {trace(world)}".encode()).hexdigest()[:16]
