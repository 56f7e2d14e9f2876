"""The Startd at the `decisions` depth, with Starters that have no files."""

import asyncio
import time
from types import SimpleNamespace
from typing import NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.messages.execution import Ending, Outcome, Phase
from gridcondor.runner import Spawn, SpawnFailure, lease_clock
from gridcondor.startd import Startd
from gridcondor.startd._slots import Slots
from gridcondor.startd._warden import Warden
from gridcondor.startd._watch import Watch
from gridcondor.starter._lease import Lease, LeaseExpired
from gridcondor.starter._process import exit_status, failure_outcome
from gridcondor.starter._running import lease_expired
from gridcondor.starter._steering import SteeredAttempt, Stopped
from gridcontainer.hosting import Pulse, Service
from tests.simulation.bench import ACCOUNTS


class _Note(NamedTuple):
    job: ClassAd
    claim: list
    started: ClassAd


class BenchStarter(SteeredAttempt):
    takes_checkpoint_signal, load = False, 0.0

    def __init__(self, site, starter_id):
        super().__init__(site, site, starter_id)

    def usage(self):
        return None

    def begin(self, order, caller):
        self._seat = self._site.take_seat(order.claim_id, self.id, order.job)
        self._follow(order.job, self._run(order.job))

    def rejoin(self, note, seat):
        self._seat, self._started = seat, note.started
        self._take_over_suspension()
        self._follow(note.job, self._await_exit(), taken_over=True)

    def _follow(self, job, work, *, taken_over=False):
        async def see_through():
            try:
                outcome = await work
            except Stopped:
                outcome = self._stopped()
            except LeaseExpired:
                outcome = lease_expired()
            if seat := self._seat:
                self._seat = None
                seat.leave()
            self._keep_result(time.time())
            self._end(outcome)

        self._lease = Lease.of(job, lease_clock(), taken_over=taken_over)
        self._take(job)
        self.container.spawn(see_through())

    async def _run(self, job):
        await self._until(lambda: not self._lease or self._lease.echoed)
        started = ClassAd({"JobCurrentStartDate": int(time.time())})
        note, ends = _Note(job, self._seat.claim, started), self._lease and self._lease.ends
        spawn = Spawn(self.id, "", ("", *job["Args"].split()), {}, "/", lease_ends=ends, note=note)
        if isinstance(answer := await self._site.runner.start(spawn), SpawnFailure):
            return failure_outcome(answer)
        self._started = started
        return await self._await_exit()

    async def _await_exit(self):
        self._enter(Phase.RUNNING)
        self._site.runner.watch(self.id, self._note_suspension)
        self._pass_on_stop()
        self._pass_on_suspension()
        exit = await self._site.runner.wait(self.id)
        if exit.lost:
            return Outcome(Ending.EVICTED, "the job was lost", update=ClassAd({"AttemptLost": True}))
        if exit.lease_expired:
            return lease_expired()
        if exit.signalled_by_us:
            return self._stopped()
        return Outcome(Ending.EXITED, update=ClassAd(exit_status(exit)))

    async def destroy(self):
        await self.evict("its Starter was destroyed")
        if self._site.unlist(self.id):
            self.container.ended(self)
            self._site.runner.acknowledge(self.id)


class BenchStartd(Startd):
    """Its operations are the product's. Only its making, its start and its advertising are not."""

    accounts = ACCOUNTS

    def __init__(self, container, slots, rules, advertiser):
        Service.__init__(self, container, "Startd")
        self._rules, self._slots, self._changed = rules, Slots(slots), Pulse()
        self._advertiser = advertiser(lambda: tuple(self._slots.ads()))
        no_drain = SimpleNamespace(migrate=lambda *_: None, read=lambda *_: ())
        parts = SimpleNamespace(deadlines=container.deadlines, store=no_drain)
        self._warden = Warden(parts, self._slots, rules, self._slots_changed)
        self._watch = Watch(self._slots, rules, [], self._warden, self._slots_changed)
        self._starters = container.transient["Starter"] = self._warden.starters

    async def start(self):
        self._runner = runner = await self.container.connect_runner()
        for name, note in runner.recovered.items():
            if note:
                starter = self._starters[name] = BenchStarter(self, name)
                is_over = runner.has_ended(name)
                starter.rejoin(note, None if is_over else self._warden.reseat(note, name, runner.usage(name)))
        self._warden.resume()

    async def run(self):
        await asyncio.gather(self._advertiser.run(), self._watch.run(self.container))
