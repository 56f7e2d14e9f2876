"""Clients that keep a pool busy, and write down only what it has acknowledged."""

import contextlib
import hashlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lxml import etree

from gridcondor import PoolClient
from gridcondor.client.pool import Pool
from gridcondor.messages.common import UnknownJob
from gridcondor.messages.scheduler import HoldJobs, QueryJobs, ReleaseJobs, RemoveJobs
from gridcontainer.client import Client
from gridcontainer.messages import wsn
from gridcontainer.soap import Unavailable, read_reply
from tests.consumer import Consumer, notes_in
from tests.container.notification.support import ANONYMOUS, subscription_terms
from tests.container.wire import envelope

PATIENCE = 300
LARGE_BYTES = 1_500_000  # More than one chunk.
MOST_QUEUED = 60
DAG_NODES = "abcd"

# The lock shows two runs at once, and the token ties an output to one whole run.
JOB = """#!/bin/sh
name=$1 token=$$-$(basename "$_CONDOR_SCRATCH_DIR")
exec 9>"{evidence}/$name.lock"
flock -n 9 || echo "overlap $name $token" >>"{evidence}/ledger"
echo "start $name $token" >>"{evidence}/ledger"
sleep "$2"
echo "$name $token"
[ -z "$4" ] || cat "$4"
echo "end $name $token" >>"{evidence}/ledger"
exit "$3"
"""
NODE = """JOB {0} {{
executable = job.sh
arguments = {1}-{0} 0.1 0
output = out/{1}-{0}
log = jobs.log
}}
"""


@dataclass
class Job:
    name: str
    kind: str
    exit_code: int
    data: bytes = field(default=b"", repr=False)  # Its input, which it copies to its output.


@dataclass
class Acknowledged:
    jobs: dict[str, Job] = field(default_factory=dict)  # By id.
    dags: dict[str, str] = field(default_factory=dict)  # Each one's name, by its own job's id.
    holds: list[tuple[str, str]] = field(default_factory=list)  # A job and a reason.
    removals: set[str] = field(default_factory=set)
    uploads: dict[str, int] = field(default_factory=dict)  # Sizes, by checksum.
    subscriptions: dict[str, tuple[int, str]] = field(default_factory=dict)  # Since which event; its path.


class Load:
    def __init__(self, head, evidence, seed):
        self.head, self.evidence, self._seed = head, evidence, seed
        self.acknowledged = Acknowledged()
        self.consumers, self.pull_points, self.pulled = {}, {}, {}
        self.pool = Pool(Client(home=head.home), patience=PATIENCE)
        self.api = PoolClient(home=head.home.path, patience=PATIENCE)
        self._ending, self._threads = threading.Event(), ThreadPoolExecutor(16)
        self._clients = []
        head.write("job.sh", JOB.format(evidence=evidence), executable=True)
        (head.folder / "out").mkdir()
        (evidence / "ledger").touch()

    def begin(self):
        self.api.queue()  # A client is patient only with a container that it has reached.
        for kind in "push", "pull point", "pull":
            self._subscribe(kind)
        kinds = ("plain", "plain", "transferred", "spooled", "spooled", "once", "steered")
        works = [(self._submit, kind) for kind in kinds]
        works += [(self._run_dag, "dag"), (self._upload, "upload"), (self._follow, "follow")]
        self._clients = [self._threads.submit(self._repeat, *work, n) for n, work in enumerate(works)]

    def end(self):
        self._ending.set()
        for client in self._clients:
            client.result()

    def check_clients(self):
        for client in self._clients:
            if client.done():
                client.result()

    def close(self):
        self._ending.set()
        self._threads.shutdown(wait=False)
        for consumer in self.consumers.values():
            consumer.close()
        self.api.close()
        self.pool.client.close()

    def _repeat(self, work, kind, client):
        chance = random.Random(f"{self._seed} {client}")
        for turn in itertools.count():
            work(kind, f"{kind}{client}x{turn}", chance)
            if self._ending.wait(chance.uniform(0.2, 2)):
                return

    def queued(self, *names):
        return list(self.pool.ads(QueryJobs(projections=("ClusterId", "ProcId", "JobStatus", *names))))

    def _is_crowded(self):
        return sum(job["JobStatus"] == 1 for job in self.queued()) > MOST_QUEUED

    # Jobs

    def _submit(self, kind, name, chance):
        if self._is_crowded():
            return
        count, code = chance.randint(1, 3), chance.randint(0, 2)
        seconds = 2 if kind == "steered" else chance.choice((0, 0, 0.1, 0.5, 2))
        lines = [f"output = out/{name}-$(Process)", "log = jobs.log", "executable = job.sh"]
        data = b""
        if kind in ("transferred", "spooled"):
            data = chance.randbytes(chance.choice((10, 5000, 5000, 200_000, LARGE_BYTES)))
            (self.head.folder / name).write_bytes(data)
            lines += [f"transfer_input_files = {name}", "should_transfer_files = YES"]
        if kind == "once":
            lines.append("at_most_once = true")
        lines += [f"arguments = {name}-$(Process) {seconds} {code} {name if data else ''}", f"queue {count}"]
        ids = self.api.submit("\n".join(lines), folder=self.head.folder, spool=kind == "spooled").job_ids
        for number, job_id in enumerate(ids):
            self.acknowledged.jobs[job_id] = Job(f"{name}-{number}", kind, code, data)
        if kind == "steered":
            self._steer(ids, name, chance)

    def _steer(self, ids, name, chance):
        for job_id in ids:
            self._ending.wait(chance.uniform(0, 1))
            with contextlib.suppress(UnknownJob):
                if chance.random() < 0.5:
                    self.acknowledged.removals.update(self.pool.call(RemoveJobs((job_id,))).job_ids)
                    continue
                held = self.pool.call(HoldJobs((job_id,), reason=name)).job_ids
                self.acknowledged.holds += [(one, name) for one in held]
                self.pool.call(ReleaseJobs((job_id,)))

    def _run_dag(self, kind, name, chance):
        if self._is_crowded() or chance.random() < 0.7 * bool(self.acknowledged.dags):
            return
        text = "".join(NODE.format(one, name) for one in DAG_NODES)
        text += "PARENT a CHILD b c\nPARENT b c CHILD d\n"
        (job_id,) = self.api.submit(self.head.write(f"{name}.dag", text), folder=self.head.folder).job_ids
        self.acknowledged.dags[job_id] = name

    def _upload(self, kind, name, chance):
        data = chance.randbytes(chance.choice((100, LARGE_BYTES)))
        checksum = hashlib.sha256(data).hexdigest()
        self.pool.retrying(lambda: self.pool.client.upload("Scheduler", checksum, len(data), [data]))
        self.acknowledged.uploads[checksum] = len(data)

    # Subscribers

    def send(self, service, body):
        """The reply's payload. The messages are plain XML, as from a client with none of our code."""

        def once():
            reply = self.pool.client.post(service, envelope(body).encode())
            payload = etree.fromstring(reply).find("{*}Body")[0]
            if etree.QName(payload).localname == "Fault":
                read_reply(reply, wsn.Subscribe)  # It raises the fault.
            return payload

        return self.pool.retrying(once)

    def last_event(self):
        return next(self.pool.pages(QueryJobs(), 1))[0].sequence

    def _subscribe(self, kind):
        name, address = f"{kind} {len(self.acknowledged.subscriptions)}", ANONYMOUS
        if kind == "push":
            address = self.consumers.setdefault(name, Consumer()).url
        elif kind == "pull point":
            address = _address_in(self.send("PullPointFactory", "<wsnt:CreatePullPoint/>"))
            self.pull_points[name] = address.partition("/services/")[2]
        terms = subscription_terms(
            address, end="<wsnt:InitialTerminationTime>P1D</wsnt:InitialTerminationTime>"
        )
        made = self.send("Scheduler", f"<wsnt:Subscribe>{terms}</wsnt:Subscribe>")
        self.acknowledged.subscriptions[name] = (
            self.last_event(),
            _address_in(made).partition("/services/")[2],
        )
        if kind == "pull":
            self.pulled[name] = []

    def _follow(self, kind, name, chance):
        self.pull()
        if chance.random() < 0.05 and len(self.pulled) < 4:
            self._subscribe("pull")

    def pull(self):
        for name, notes in self.pulled.items():
            while more := self._pull_after(name, notes[-1].sequence if notes else 0):
                notes += more

    def _pull_after(self, name, sequence):
        body = f"<gc:pullEvents><gc:after>{sequence}</gc:after></gc:pullEvents>"
        return notes_in(self.send(self.acknowledged.subscriptions[name][1], body))

    def take_from_pull_points(self):
        """Only once the killing is over: GetMessages has no way to ask again for a reply that was lost."""
        taken = {}
        for name, path in self.pull_points.items():
            with contextlib.suppress(Unavailable):
                taken[name] = notes_in(self.send(path, "<wsnt:GetMessages/>"))
        return taken


def _address_in(reply):
    return reply.findtext(".//{*}Address")
