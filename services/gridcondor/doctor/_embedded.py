"""This machine as a place to run jobs, and the pool as its services tell of it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.machine import detected_cpus, detected_memory_mib
from gridcondor.messages.common import CONDOR
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.runner.server import LOCK_NAME
from gridcondor.runner.wire import LOG_NAME
from gridcontainer.client import Client
from gridcontainer.doctor import Finding, Patient, check_room, failure, file_system_of, fine, warning
from gridcontainer.home import Home, try_lock
from gridcontainer.messages.core import State
from gridcontainer.messages.ogsi import NoSuchServiceStarted
from gridcontainer.soap import Unavailable

_MOST_SLOTS_READ = 2000


def check_embedded(patient: Patient, home: Home) -> Iterator[Finding]:
    yield from _check_runner(patient, home)
    if not (startd := patient.table("startd")):  # This container runs no jobs.
        return
    if os.geteuid() == 0 and not patient.values.get("accounts.container"):
        yield warning("Every job runs as root.", "Start as an ordinary user, or set accounts.container.")
    for key, has, unit in (("cpus", detected_cpus(), "CPUs"), ("memory_mib", detected_memory_mib(), "MiB")):
        if isinstance(offered := startd.get(key), int) and offered > has:
            text = f"The slots offer {offered:,} {unit}, and this machine has {has:,}."
            yield warning(text, f"Lower startd.{key}, unless jobs use less than they ask for.")
    yield from _check_scratch(Path(str(startd.get("scratch") or tempfile.gettempdir())))


def _check_runner(patient: Patient, home: Home) -> Iterator[Finding]:
    """By its lock: it takes one connection, and would drop the container's for ours."""
    try:
        with (home.runner / LOCK_NAME).open() as lock:
            is_alive = not try_lock(lock, fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        is_alive = False
    if is_alive and home.address():
        yield fine("The runner is up.")
    elif is_alive:
        text = "The runner is up without a container, so jobs may be running."
        yield warning(text, "`gridcontainer up --detach` picks them up, if their leases have not run out.")
    elif any(one.name == "Startd" and one.state is State.RUNNING for one in patient.services):
        text = "The Startd is running, but has no runner."
        yield failure(text, f"Read {home.runner / LOG_NAME}, and restart the container.")


def _check_scratch(folder: Path) -> Iterator[Finding]:
    elsewhere = "Set startd.scratch to another folder."
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        yield failure(f"Jobs' scratch folders cannot be made in {folder}.", elsewhere)
        return
    if os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
        yield failure(f"{folder} is mounted noexec, so no job's program can run from it.", elsewhere)
    kind, is_remote = file_system_of(folder)
    if is_remote:
        yield warning(f"Jobs' scratch folders are on {kind}, which is slow for them.", elsewhere)
    for finding in check_room(folder, "Free some room, or set startd.scratch to another folder."):
        yield finding._replace(text=f"For jobs' scratch folders, {finding.text}")


def check_pool(client: Client, *, needs_slots: bool) -> Iterator[Finding]:
    try:
        names = ("totalIdleJobs", "totalRunningJobs", "totalHeldJobs")
        values = client.service_data(SCHEDULER, *(CONDOR[name] for name in names))
        idle, running, held = (value.decode(int) for value in values)
        yield fine(f"The queue has {idle:,} idle, {running:,} running and {held:,} held jobs.")
    except NoSuchServiceStarted:
        pass
    except Unavailable as error:
        yield _absent("The Scheduler", error)
    if not needs_slots:
        return
    try:
        slots = list(Pool(client).ads(QueryAds("Machine", None, ("State",)), _MOST_SLOTS_READ))
    except NoSuchServiceStarted:
        return
    except Unavailable as error:
        yield _absent("The Collector", error)
        return
    if not slots:
        remedy = "Start the Startd, or add a machine with `gridcontainer invite`."
        yield warning("The pool has no slots, so no job can start in it.", remedy)
    elif all(slot.get_str("State") in ("Owner", "Drained") for slot in slots):
        remedy = "`gridcontainer status` shows them; see START in the policy, and `drain --cancel`."
        yield warning("Every slot is drained, or kept for its owner.", remedy)
    else:
        more = " or more" if len(slots) == _MOST_SLOTS_READ else ""
        yield fine(f"The pool has {len(slots):,} slot(s){more}.")


def _absent(name: str, error: Unavailable) -> Finding:
    return failure(f"{name} does not answer: {error}", "`gridcontainer master list` shows its state.")
