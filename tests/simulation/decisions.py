"""The `decisions` depth: the product's engine, Shadows, claims and DAG rules, in a model container."""

import contextlib
import functools
import logging
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from gridcondor.classad import ClassAd
from gridcondor.engines.embedded import _queue
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.negotiator._rules import Rules as PoolRules
from gridcondor.policy import Policy
from gridcondor.shadow import ShadowFactory
from gridcondor.shadow._base import ShadowKnobs
from gridcondor.startd import _service
from gridcondor.startd._machine import make_slots
from gridcondor.startd._rules import Rules
from gridcondor.startd._settings import StartdSettings
from gridcondor.startd._slots import Slot
from gridcontainer.home import Membership
from gridcontainer.hosting import Service
from gridcontainer.soap import Fault
from tests.simulation.bench import Bench, Store
from tests.simulation.bench_manager import BenchAdvertiser, BenchNegotiator
from tests.simulation.bench_queue import BenchDagman, BenchScheduler
from tests.simulation.bench_workers import BenchStartd, BenchStarter
from tests.simulation.plan import POLICIES

log = logging.getLogger(__name__)


class _Shared:
    """What is read from settings, once for all histories."""

    def __init__(self, folder):
        for name, text in POLICIES.items():
            Path(folder, name).write_text(text)
        self._policies = policies = {name: Policy(f"{folder}/{name}") for name in POLICIES}
        plain = policies["none"]
        self.job_policy, self.pool_rules, self.knobs = JobPolicy(plain), PoolRules(plain), ShadowKnobs(plain)
        self.machine = functools.cache(self._machine)

    def _machine(self, name, handle, cpus, static, policy):
        settings, policy = (
            StartdSettings(cpus, 8192, 100_000, cpus if static else None),
            self._policies[policy],
        )
        rules, joined = Rules(policy, settings), Membership(name, "", "", "", ("submit", "execute"))
        abilities = ClassAd({"Universes": "vanilla"})
        return rules, make_slots(settings, policy, rules, handle, "/", joined, abilities, {})


class _ShadowFactory(ShadowFactory):
    def __init__(self, container, knobs):
        Service.__init__(self, container, "ShadowFactory")
        self.knobs, self._advertiser = knobs, None
        self._shadows = container.transient["Shadow"] = {}

    async def start(self):
        pass


class Decisions:
    busy_steps, lacks = 200, ("service restart", "shutdown", "parallel jobs")

    @staticmethod
    @contextlib.contextmanager
    def prepared():
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.object(_service, "Starter", BenchStarter),
            patch.object(_queue, "ad_to_text", lambda ad: ""),
        ):
            yield _Shared(folder)

    def __init__(self, shared, world, machines, network, witness):
        self._shared, self._machines, self._network, self._witness = shared, machines, network, witness
        self._disks = defaultdict(dict)

    async def open(self, machine):
        shared, site = self._shared, machine.site
        container = Bench(
            machine, self._machines[0], self._network, Store(self._disks[machine], self._witness)
        )
        services = container.persistent

        def advertiser(path):
            return functools.partial(BenchAdvertiser, container, path)

        if machine.has("manager"):
            services["Negotiator"] = BenchNegotiator(container, shared.pool_rules)
        if machine.has("submit") or machine.has("shadows"):
            services["ShadowFactory"] = _ShadowFactory(container, shared.knobs)
        if machine.has("submit"):
            others = [f"gsh://{one.id}/ShadowFactory" for one in self._machines if one.has("shadows")]
            scheduler = BenchScheduler(container, shared.job_policy, advertiser("Scheduler"), others)
            services["Scheduler"] = scheduler
            if self._witness.plan.nodes:
                services["DAGManFactory"] = BenchDagman(container, scheduler, self._witness.plan)
        if machine.has("execute"):
            handle = container.handle("Startd")
            rules, slots = shared.machine(site.name, handle, site.cpus, site.static, site.policy)
            services["Startd"] = BenchStartd(container, list(map(_anew, slots)), rules, advertiser("Startd"))
        for service in services.values():
            await service.start()
        for service in services.values():
            container.spawn(service.run())
        return container

    def note_link(self, container, other, is_open):
        if negotiator := container.persistent.get("Negotiator"):
            if not is_open:
                negotiator.withdraw(other.id)
        elif is_open:
            for service in container.persistent.values():
                if advertiser := getattr(service, "_advertiser", None):
                    advertiser.changed()

    @staticmethod
    def pack(request):
        return request

    @staticmethod
    def unpack(reply, request):
        if isinstance(reply, Fault):
            raise reply
        return reply

    async def serve(self, container, path, letter, sender):
        try:
            return await container.call(path, letter, sender if isinstance(sender, str) else None)
        except Fault as fault:
            return fault
        except Exception:
            log.exception("%s failed to answer", path)
            return Fault("internal error")

    def dag_folder(self):
        return "/"

    def check_input(self, program):
        """There are no files."""

    async def check_results(self, users):
        """There are no files."""

    def kept_on(self, machine):
        transient = machine.container.transient
        return [f"the {kind} {one[:8]}" for kind in transient for one in transient[kind]]


def _anew(slot):
    kind = {"partitionable": slot.partitionable, "rank_preempts": slot.rank_preempts}
    return Slot(slot.number, slot._machine, slot.whole, time.time(), **kind)
