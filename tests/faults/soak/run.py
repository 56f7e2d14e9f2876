"""One soak: load, kills, a wait for the pool to finish, and a look at everything."""

import contextlib
import random
import time
from collections import defaultdict

from gridcondor.messages.common import UnknownFile, UnknownJob, job_id_of
from gridcondor.messages.scheduler import (
    CheckUploads,
    GetEvents,
    QueryHistory,
    ReleaseJobs,
    RemoveJobs,
)
from gridcontainer.soap import Fault
from tests.faults.soak.audit import Event, Found
from tests.faults.soak.load import Load
from tests.faults.soak.site import Site
from tests.pool import eventually

_LONGEST_PAUSE = 2.5
_SETTLING_SECONDS = 90  # Longer than an unused claim lasts.
_TIDYING_SECONDS = 30
_SPARE_DESCRIPTORS = 12  # For connections that are kept open, which an unused container has yet to make.


def soak(root, kills, seed, say=lambda text: None):
    """What was acknowledged, what was found, and the count of each kind of kill."""
    (evidence := root / "evidence").mkdir()
    chance = random.Random(seed)
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(contextlib.closing(Site(root)))
        load = stack.enter_context(contextlib.closing(Load(site.open(), evidence, seed)))
        unused = [len(machine.descriptors()) for machine in site.machines]
        load.begin()
        while site.kills.total() < kills:
            time.sleep(chance.uniform(0, _LONGEST_PAUSE))  # The moment of a kill is what is left to chance.
            site.kill_one(chance)
            load.check_clients()
            say(f"{site.kills.total()} kills, {len(load.acknowledged.jobs)} jobs")
        site.await_all()
        load.end()
        say("waiting for the queue to empty")
        _finish_queue(load)
        found = _collect(load)
        load.api.close()
        load.pool.client.close()
        found.leftovers = _leftovers(site, unused)
        return load.acknowledged, found, site.kills


def _until_none(things, seconds):
    with contextlib.suppress(AssertionError):
        eventually(lambda: not things() or time.sleep(0.1), seconds)
    return things()


def _finish_queue(load):
    """As their owners would, it removes at-most-once jobs that are held, and releases its own holds."""
    left, deadline = None, 0
    while (jobs := load.queued()) and (len(jobs) != left or time.monotonic() < deadline):
        if len(jobs) != left:
            left, deadline = len(jobs), time.monotonic() + _SETTLING_SECONDS
        for job_id in (job_id_of(job) for job in jobs if job["JobStatus"] == 5):
            job = load.acknowledged.jobs.get(job_id)
            if action := {"once": RemoveJobs, "steered": ReleaseJobs}.get(job and job.kind):
                with contextlib.suppress(UnknownJob):
                    load.pool.call(action((job_id,)))
        time.sleep(0.2)


def _collect(load):
    pool, acknowledged, found = load.pool, load.acknowledged, Found()
    found.queued = list(map(job_id_of, load.queued()))
    wanted = ("ClusterId", "ProcId", "ExitCode", "Out")
    found.history = [
        {
            "JobId": job_id_of(job),
            "ExitCode": job.get("ExitCode"),
            "Name": job.get_str("Out").removeprefix("out/"),
        }
        for job in pool.ads(QueryHistory(projections=wanted))
    ]
    after = 0
    while (page := pool.call(GetEvents(after, brief=True))).events:
        found.events += (Event(one.sequence, one.job_id, one.type, one.reason) for one in page.events)
        after = page.sequence
    found.ledger = [line.split() for line in (load.evidence / "ledger").read_text().splitlines()]
    found.outputs = {path.name: path.read_bytes() for path in (load.head.folder / "out").iterdir()}
    found.logs = [(log := load.head.folder / "jobs.log").read_text()]
    for job_id, job in acknowledged.jobs.items():
        if job.kind == "spooled":
            with contextlib.suppress(UnknownFile, UnknownJob):
                found.outputs[job.name] = b"".join(
                    pool.client.download("Scheduler", f"{job_id}/out/{job.name}")
                )
                if job_id.endswith(".0"):
                    found.logs.append(load.api.read(job_id, str(log)).decode())
    uploads = pool.call(CheckUploads(tuple(acknowledged.uploads))).uploads
    found.uploads = {one.sha256: one.received for one in uploads if one.complete}
    found.received = _received(load, found.events[-1].sequence)
    return found


def _received(load, last):
    taken = defaultdict(list)

    def notes():
        return {**{name: one.notes for name, one in load.consumers.items()}, **load.pulled, **taken}

    def behind():
        with contextlib.suppress(Fault):  # A subscription that is gone is found wanting.
            load.pull()
        for name, more in load.take_from_pull_points().items():
            taken[name] += more
        since = load.acknowledged.subscriptions
        return [name for name, got in notes().items() if (got[-1].sequence if got else since[name][0]) < last]

    _until_none(behind, _SETTLING_SECONDS)
    return {name: list(map(_event_in, got)) for name, got in notes().items()}


def _event_in(note):
    return Event(note.sequence, note.payload.findtext("{*}jobId"), note.payload.findtext("{*}type"))


def _leftovers(site, unused):
    def descriptors():
        odd = []
        for machine, before in zip(site.machines, unused, strict=True):
            held = machine.descriptors()
            odd += (one for one in held if one.endswith(" (deleted)") or f"{machine.pool.scratch}/" in one)
            if len(held) > before + _SPARE_DESCRIPTORS:
                odd.append(f"the {machine.role} had {before} open, and has {len(held)}: {sorted(held)}")
        return odd

    found = {"scratch folders and drafts left": _until_none(site.litter, _TIDYING_SECONDS)}
    found["descriptors left"] = _until_none(descriptors, _TIDYING_SECONDS)
    for machine in reversed(site.machines):
        machine.stop()
    found["processes left"] = [f"{pid}: {words}" for pid, words in _until_none(site.processes, 10).items()]
    logs = [machine.log() for machine in site.machines]
    found["tracebacks in logs"] = [text[:1500] for log in logs for text in log.split("Traceback")[1:]]
    return found
