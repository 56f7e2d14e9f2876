"""A model of a container, for the `decisions` depth: no XML, no guard and a dictionary for a store."""

import asyncio
import functools
import re
from types import SimpleNamespace

from gridcondor.runner import Runner
from gridcondor.transfer import OWN_ACCOUNT
from gridcontainer.hosting import FOREVER, Factory, Pulse, split_handle
from gridcontainer.hosting._observer import Observers
from gridcontainer.hosting._owners import Owner
from gridcontainer.hosting._waiting import Deadlines
from gridcontainer.messages import ogsi
from gridcontainer.security import EVERY_LEVEL, Caller
from gridcontainer.soap import Fault
from tests.simulation.network import Port

ACCOUNTS = SimpleNamespace(with_ids=lambda ids: OWN_ACCOUNT)
_POOL = Caller("daemon@sim", EVERY_LEVEL, "")


class Store:
    """With group commit. What has not reached `disk` goes with the process."""

    def __init__(self, disk, witness):
        self.disk, self._witness = disk, witness
        self._rows, self._events, self._flusher = {}, [], None
        self._begun, self._done, self._progress = 0, 0, Pulse()

    def put(self, key, value):
        self._rows[key] = value
        self._flusher = self._flusher or asyncio.create_task(self._flush())

    def add_event(self, *event):
        self._events.append(event)

    async def committed(self):
        if (batch := self._begun + bool(self._rows)) > self._done:
            await self._progress.until(lambda: self._done >= batch)

    async def _flush(self):
        while self._rows:
            batch, self._rows, self._events = (self._rows, self._events), {}, []
            self._begun += 1
            await asyncio.get_running_loop().run_in_executor(None, self._commit, *batch)
            self._done += 1
            self._progress.fire()
        self._flusher = None

    def _commit(self, rows, events):
        self.disk.update(rows)
        for event in events:
            self._witness.event(*event)


class Bench:
    draining = False

    def __init__(self, machine, head, network, store):
        self.id, self.store, self._network = machine.id, store, network
        self.owner = Owner("the container")
        self.spawn, self.deadlines, self.observers = (
            self.owner.spawn,
            Deadlines(self.owner),
            Observers(self.owner),
        )
        self.head = f"gsh://{head.id}"
        self.peers = SimpleNamespace(head=None, members=(), is_foreign=lambda handle: False)
        self.persistent, self.transient, self.runner = {}, {}, None
        self.lifetimes = _Lifetimes()
        self._ended = set()

    def handle(self, path):
        return f"gsh://{self.id}/{path}"

    def shared(self, kind):
        return _NOTHING

    async def connect_runner(self):
        self.runner = self.runner or await Runner.connect(_NOWHERE, may_start=False)
        return self.runner

    def began(self, service, creator=None):
        pass

    def ended(self, service):
        self._ended.add(service.path)
        self.lifetimes.pop(service.path, None)
        self.deadlines.clear(service.path)

    def has_ended(self, path):
        return path in self._ended

    def grant(self, service, lifetime):
        self.lifetimes[service.path] = lifetime
        self.deadlines.set(service.path, lifetime.before, lambda: self.spawn(service.destroy()))
        return lifetime

    def port(self, handle):
        container_id, path = split_handle(handle)
        if container_id != self.id:
            return Port(self._network, container_id, path)
        return SimpleNamespace(call=functools.partial(self._call_within, path))

    async def _call_within(self, path, request):
        """A call that waits outlasts its caller."""
        if type(request).__name__ in _QUICK:
            return await self.call(path, request)
        return await asyncio.shield(self.spawn(self.call(path, request), awaited=True))

    async def call(self, path, request, user=None):
        kind, _, name = path.partition("/")
        if (service := self.transient[kind].get(name) if name else self.persistent[kind]) is None:
            raise ogsi.NoSuchService(f"{path} has ended, or never existed")
        try:
            reply = await _perform(service, request, user or _POOL)
        except Fault:
            await self.store.committed()
            raise
        await self.store.committed()
        return reply


async def _perform(service, request, caller):
    if isinstance(request, ogsi.CreateService):
        order = request.creation_parameters.value.decode(service.creation_parameters[0])
        instance = await service.create(order, _POOL)
        output = service.creation_output(instance, _POOL) if isinstance(service, Factory) else None
        return ogsi.Created(None, None, output and ogsi.Extensibility(output))
    if isinstance(request, ogsi.Destroy):
        return await service.destroy()
    return await getattr(service, _method_for(type(request)))(request, caller)


class _Lifetimes(dict):
    def get(self, path):
        return super().get(path, FOREVER)


@functools.cache
def _method_for(request_type):
    return re.sub(r"(?<=.)([A-Z])", r"_\1", request_type.__name__).lower()


_QUICK = ("ReportProgress", "ReportAttempt", "CreateService", "Vacate", "GetResourceRequests", "Offer")
_NOTHING = SimpleNamespace(job_left=lambda *_: None, add=lambda *_: None)  # No checkpoints or litter.
_NOWHERE = SimpleNamespace(absolute=lambda: "the runner")
