"""A model of the calls and links between containers: what `gridcontainer.server` promises, and no more.

A call ends with its answer or, within the network's `silence`, with Unavailable. Then its request may have
been carried out, may be yet, or may never be.
"""

from dataclasses import dataclass

from gridcontainer.soap import Unavailable
from tests.simulation.world import current

SILENCE_SECONDS = 15
_LATEST_SECONDS = 60


@dataclass(eq=False)
class _Exchange:
    source: object  # None for a user.
    target: object
    path: str
    name: str
    letter: object
    sender: object
    answer: object

    def __str__(self):
        return f"{self.name} to {self.target.name}/{self.path[:16]}"

    @property
    def origin(self):
        return self.source.name if self.source else self.sender


class Network:
    def __init__(self, world, machines, faults):
        self._world, self.faults = world, faults
        self._head, *self._members = machines
        self._by_id = {machine.id: machine for machine in machines}
        self._open = {}
        self._links = {}  # By member: the two containers that are linked.

    def machine_with(self, container_id):
        return self._by_id[container_id]

    async def call(self, target, path, request, user=None):
        process, world = current(), self._world
        source, letter = process.machine, target.depth.pack(request)
        name = type(request).__name__
        exchange = _Exchange(source, target, path, name, letter, user or source, process.create_future())
        self._open[exchange] = None
        world.counts["messages"] += 1
        if self._strikes("repeated", exchange):
            world.after(world.between(0.001, _LATEST_SECONDS), self._arrive, exchange, False)
        self._carry(exchange, "request", self._arrive, exchange, True)
        try:
            return target.depth.unpack(await exchange.answer, request)
        finally:
            del self._open[exchange]

    def _strikes(self, fault, exchange):
        if struck := fault in self.faults and self._world.chance(self.faults[fault]):
            self._world.note(exchange.origin, f"{fault}: {exchange}", fault)
        return struck

    def _carry(self, exchange, what, deliver, *arguments):
        world = self._world
        if self._strikes(f"lost {what}", exchange):
            world.after(world.between(0.01, SILENCE_SECONDS), self._give_up, exchange)
            return
        delay = world.between(0.0002, 0.02)
        if self._strikes(f"late {what}", exchange):
            delay = world.between(0.5, _LATEST_SECONDS)
        if delay > SILENCE_SECONDS:
            world.after(SILENCE_SECONDS, self._give_up, exchange)
        world.after(delay, deliver, *arguments)

    def _is_cut(self, exchange):
        return exchange.target.is_cut_off or (exchange.source is not None and exchange.source.is_cut_off)

    def _arrive(self, exchange, is_awaited):
        world, target = self._world, exchange.target
        if self._is_cut(exchange) or not target.container:
            if is_awaited:
                longest = SILENCE_SECONDS if self._is_cut(exchange) else 1
                world.after(world.between(longest / 15, longest), self._give_up, exchange)
            return
        if world.verbose:
            world.note(exchange.origin, f"  {exchange}")
        serving = target.process.create_task(
            target.depth.serve(target.container, exchange.path, exchange.letter, exchange.sender)
        )
        if is_awaited:
            serving.add_done_callback(
                lambda _: self._carry(exchange, "reply", self._return, exchange, serving.result())
            )
            if target.is_frozen:
                world.after(SILENCE_SECONDS, self._give_up_if_silent, exchange)

    def _return(self, exchange, reply):
        if self._is_cut(exchange):
            self._world.after(self._world.between(1, SILENCE_SECONDS), self._give_up, exchange)
        elif not exchange.answer.done():
            exchange.answer.set_result(reply)

    def _give_up(self, exchange):
        if not exchange.answer.done():
            if self._world.verbose:
                self._world.note(exchange.origin, f"  no answer to {exchange}")
            exchange.answer.set_exception(Unavailable(f"{exchange.target.name} did not answer"))

    def _give_up_if_silent(self, exchange):
        if self._is_cut(exchange) or exchange.target.is_frozen:
            self._give_up(exchange)

    # What becomes of a machine

    def lost(self, machine, *, quietly):
        """A process that dies closes its connections. A machine that does so just says nothing more."""
        delay = self._world.random.uniform(2, SILENCE_SECONDS) if quietly else 0.001
        for exchange in self._open:
            if exchange.target is machine:
                self._world.after(delay, self._give_up, exchange)
        self._world.after(delay, self.relink)

    def fell_silent(self, machine):
        for exchange in self._open:
            if machine in (exchange.source, exchange.target):
                self._world.after(SILENCE_SECONDS, self._give_up_if_silent, exchange)
        self._world.after(SILENCE_SECONDS, self.relink)

    def came_back(self):
        self._world.after(self._world.between(0.01, 2), self.relink)

    def relink(self):
        head = self._head
        for member in self._members:
            ends = tuple((one, one.process, one.container) for one in (head, member))
            can_link = all(one.container and not (one.is_cut_off or one.is_frozen) for one in (head, member))
            if member in self._links and not (can_link and self._links[member] == ends):
                self._tell_ends(self._links.pop(member), is_open=False)
            if can_link and member not in self._links:
                self._links[member] = ends
                self._tell_ends(ends, is_open=True)

    def _tell_ends(self, ends, *, is_open):
        for (machine, process, container), (other, *_) in (ends, ends[::-1]):
            process.call_soon(machine.depth.note_link, container, other, is_open)


@dataclass
class Port:
    network: object
    container_id: str
    path: str

    def call(self, request):
        return self.network.call(self.network.machine_with(self.container_id), self.path, request)
