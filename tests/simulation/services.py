"""The `services` depth: whole containers, with their SQLite stores and their files, talking SOAP."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import sqlite3
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

from gridcondor.accountant import Accountant
from gridcondor.collector import Collector
from gridcondor.dagman import DAGManFactory
from gridcondor.messages.scheduler import QueryJobs, ReadJobFile
from gridcondor.negotiator import Negotiator
from gridcondor.scheduler import Scheduler
from gridcondor.shadow import ShadowFactory
from gridcondor.startd import Startd
from gridcondor.starter import _light_work, _note
from gridcondor.starter import _service as _starter
from gridcondor.transfer import _disk
from gridcondor.universes import worker
from gridcontainer.home import EXECUTE, ROLES, SUBMIT, Home, Membership
from gridcontainer.hosting import Container, Peer
from gridcontainer.hosting import _disk as _room
from gridcontainer.hosting._store_health import Mark
from gridcontainer.messages.ogsi import Locator
from gridcontainer.ports import ADAPTERS
from gridcontainer.ports.faults import ogsi_detail
from gridcontainer.security import Caller, Identity, Level, account_name, with_implied
from gridcontainer.settings import Settings
from gridcontainer.soap import (
    SOAP_11,
    Envelope,
    Fault,
    Unavailable,
    decode,
    name_of,
    read_envelope,
    read_reply,
    write_fault,
    write_reply,
    write_request,
)
from gridcontainer.soap.contracts import COMMON_FAULTS, Contracts
from tests.simulation.network import Port
from tests.simulation.plan import INPUT, POLICIES
from tests.simulation.witness import LOST
from tests.simulation.world import current

_SERVICES = {
    "manager": (Accountant, Collector, Negotiator),
    "submit": (DAGManFactory, Scheduler, ShadowFactory),
    "shadows": (ShadowFactory,),
    "execute": (Startd,),
}
_LOG_CODES = {"Submit": "000", "Execute": "001", "Terminated": "005", "Aborted": "009", "Held": "012"}

log = logging.getLogger(__name__)


@dataclass
class _Shared:
    folder: Path
    contracts: Contracts
    types: dict


class Services:
    busy_steps, lacks = 600, ()

    @staticmethod
    @contextlib.contextmanager
    def prepared():
        def connect(*arguments, **options):
            """A process that is killed leaves what it had not committed."""
            current().open_files.append(connection := real_connect(*arguments, **options))
            return connection

        def hold(mark, **options):
            """And lets go of its locks."""
            if mark not in (files := current().open_files):
                files.append(mark)
            real_hold(mark, **options)

        real_connect, real_hold = sqlite3.connect, Mark.hold
        universes = dict.fromkeys(("vanilla", "parallel"), worker.installed()["vanilla"])
        with (
            tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder,
            patch.object(sqlite3, "connect", connect),
            patch.object(Mark, "hold", hold),
            patch.object(worker, "installed", lambda: universes),
            patch.object(_disk, "INLINE_FILE_BYTES"),
            patch.object(_room, "_RESERVE_BYTES", 1),
            patch.object(_light_work, "file_system_type", lambda path: "ext4"),
            patch.object(_note, "BOOT"),
            patch.object(_starter, "BOOT"),
        ):
            yield _Shared(Path(folder), Contracts(), {})

    def __init__(self, shared, world, machines, network, witness):
        self._shared, self._world, self._machines = shared, world, machines
        self._network, self._witness = network, witness
        self._folder, self._heard = shared.folder / "history", 0
        shutil.rmtree(self._folder, ignore_errors=True)
        self._head = machines[0]
        _disk.INLINE_FILE_BYTES = world.random.choice((0, 1000))  # With 0, each file takes calls of its own.
        self._peers = {one: Peer(f"/CN={one.name}", one.name, one.id, None, _roles(one)) for one in machines}
        for machine in machines:
            home = Home(self._folder / machine.name)
            (home.path / "scratch").mkdir(parents=True)
            (home.path / "policy").write_text(POLICIES[machine.site.policy])
            if machine is not self._head:
                head = self._peers[self._head]
                home.record(Membership(machine.name, "https://head", head[2], head.subject, _roles(machine)))

    # A container's life

    async def open(self, machine):
        home, site = Home(self._folder / machine.name), machine.site
        overrides = {"accounts.shared": account_name(), "policy.file": str(home.path / "policy")}
        if machine.has("submit"):
            overrides["dagman.scripts"] = True
        if machine.has("execute"):
            overrides |= {"startd.cpus": site.cpus, "startd.memory_mib": 8192, "startd.disk_mib": 100_000}
            overrides["startd.scratch"] = str(home.path / "scratch")
            overrides |= {"startd.static_slots": site.cpus} if site.static else {}
        machine.process.on_turn = partial(_show_boot, machine)
        _show_boot(machine)
        with patch("uuid.uuid4", partial(_Id, machine.id)):
            container = Container(
                home, Settings(None, overrides), self._shared.contracts, ADAPTERS, _Around(self._network)
            )
        container._types = self._shared.types  # Checked against the contracts once, for all histories.
        machine.process.open_files.append(container.guard)
        container.peers.remember(
            *(peer for one, peer in self._peers.items() if one not in (machine, self._head))
        )
        container.attach_adapters()
        for role in site.roles:
            for service in _SERVICES[role]:
                container.deployments.add(service.__name__, service)
        if machine.has("submit"):
            machine.process.after_thread = partial(self._hear_events, sqlite3.connect(home.store))
        await container.start()
        return container

    def _hear_events(self, store):
        query = "SELECT sequence, subject, type, details FROM events WHERE sequence > ? AND source = ?"
        for sequence, job, kind, details in store.execute(query, (self._heard, "Scheduler")).fetchall():
            self._heard = sequence
            if job:
                self._witness.event(job, kind, json.loads(details))

    async def shut_down(self, machine):
        container = machine.container
        if self._world.chance(0.6):  # Otherwise it keeps its work, as after a failed commit.
            await container.drain()
        machine.container = None
        await container.stop()

    async def restart_service(self, machine, seconds):
        deployments = machine.container.deployments
        name = self._world.random.choice(list(deployments))
        self._world.note(machine.name, f"its {name} is STOPPED, for {seconds:.1f} s", "service restart")
        with contextlib.suppress(Unavailable):
            await machine.container.answer(deployments[name].stop)
            await asyncio.sleep(seconds)
            await machine.container.answer(deployments[name].start) if machine.container else None

    def note_link(self, container, other, is_open):
        if not container.owner.closed:
            container.peers.note_link(self._peers[other], is_open=is_open)

    # Calls

    pack = staticmethod(write_request)

    @staticmethod
    def unpack(reply, request):
        return read_reply(reply, type(request))

    async def serve(self, container, path, letter, sender):
        envelope, declared = Envelope(SOAP_11), COMMON_FAULTS
        payload = read_envelope(letter, envelope)
        try:
            service = await container.reach(path)
            operation = container.operation(service, name_of(payload))
            contract, declared = operation.contract, operation.contract.faults or declared
            read = partial(decode, payload, operation.request_type)
            result = await container.serve(service, operation, read, self._caller(sender))
            return write_reply(envelope, contract.output, result, contract.reply_action)
        except Fault as error:
            fault = error
        except Exception:
            log.exception("%s failed to answer", path)
            fault = Fault("internal error")
        return write_fault(envelope, fault, ogsi_detail(fault, Locator(), declared))[1]

    def _caller(self, sender):
        if isinstance(sender, str):
            levels = frozenset({Level.READ, Level.WRITE})
            return Caller(sender, levels, "https://pool", identity=Identity("SSL", sender, levels))
        peer = self._peers[sender]
        levels = with_implied(peer.levels) - (set() if SUBMIT in peer.roles else {Level.WRITE})
        identity = Identity("SSL", peer.subject)
        return Caller(peer.name, levels, "https://pool", identity=identity, origin=peer.origin)

    # Files

    def dag_folder(self):
        (folder := self._folder / "dag").mkdir(exist_ok=True)
        (folder / "dag").write_text(self._witness.plan.dag_text())
        return str(folder)

    def check_input(self, program):
        path = Path(program.folder, INPUT.name)
        is_whole = program.words[0].startswith("N") or (path.exists() and path.read_bytes() == INPUT.data)
        self._witness.require(is_whole, LOST, f"{program} starts without its input")

    def write_output(self, program):
        with contextlib.suppress(FileNotFoundError):
            Path(program.stdout).write_text(program.attempt)

    async def check_results(self, users):
        """What the owner fetches is of the run that was recorded, and the log tells each thing once."""
        witness = self._witness
        queue = await users.call("ann@sim", QueryJobs())
        witness.require(not queue.parsed(), LOST, "the queue has jobs that the events have not")
        for job, story in witness.jobs.items():
            if not (story.tag and story.state == "completed"):
                continue
            user, name = users.owner_of(story), f"{job}.out"
            output = (await users.call(user, ReadJobFile(job, name))).data.decode()
            is_right = output == story.runs[job][-1].attempt
            witness.require(is_right, LOST, f"the output of job {job} is {output!r}, not its last run's")
            if story.tag.startswith("J"):
                text = (await users.call(user, ReadJobFile(job, "log"))).data.decode()
                cluster, proc = map(int, job.split("."))
                for kind, code in _LOG_CODES.items():
                    count = text.count(f"{code} ({cluster:03}.{proc:03}.000)")
                    is_right = count == story.events.count(kind)
                    witness.require(is_right, LOST, f"the log of job {job} has {count} of {kind}")

    def kept_on(self, machine):
        container = machine.container
        for kind in ("Shadow", "Starter"):
            yield from (f"the {kind} {one[:8]}" for one in container.transient.get(kind, ((), ()))[1])
        yield from ("a scratch folder" for _ in os.listdir(container.home.path / "scratch"))


def _show_boot(machine):
    _note.BOOT = _starter.BOOT = f"boot {machine.clock.boots}"


def _roles(machine):
    return ROLES if machine.has("manager") else (EXECUTE,) if machine.has("execute") else (SUBMIT,)


@dataclass
class _Id:
    hex: str


@dataclass
class _Around:
    """The process around a container."""

    network: object
    url = named_url = "https://pool"
    always_deployed = ()

    def waits_for_use(self, name):
        return None

    def soap_port(self, path):
        return None

    def peer_port(self, container_id, path, caller=None, through=None):
        return Port(self.network, container_id, path)
