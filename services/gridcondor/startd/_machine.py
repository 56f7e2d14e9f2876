"""From the settings and what this machine has, to its slots."""

import shutil
import time

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.common.resources import STANDARD
from gridcondor.machine import ARCH, HOST, OPSYS, detected_cpus, detected_memory_mib
from gridcondor.startd._settings import StartdSettings
from gridcondor.startd._slots import Share, Slot

# What a job asks for by default. Each CPU on offer comes with at least this, so that each can run one.
_DEFAULT_JOB_MEMORY_MIB = 128
_DEFAULT_JOB_DISK_KIB = 2**20
# Jobs of the scheduler and local universes run where they were submitted.
_NOT_FOR_THE_HEAD = "TARGET.JobUniverse =!= 7 && TARGET.JobUniverse =!= 12"


def make_slots(settings: StartdSettings, address: str, scratch: str, worker: str | None = None) -> list[Slot]:
    """`worker` is its name in the pool that it has joined. Unlike a host's own, that is unique there."""
    whole = _whole_machine(settings, scratch)
    machine = _machine_ad(settings, whole, address, worker)
    if settings.static_slots is None:
        return [Slot(1, machine, whole, partitionable=True)]
    count = settings.static_slots
    return [
        Slot(index + 1, machine, _part(whole, index, count), partitionable=False) for index in range(count)
    ]


def _whole_machine(settings: StartdSettings, scratch: str) -> Share:
    cpus = settings.cpus or max(detected_cpus(), settings.static_slots or 0)
    amounts = {
        "Cpus": cpus,
        "Memory": settings.memory_mib or max(detected_memory_mib(), cpus * _DEFAULT_JOB_MEMORY_MIB),
        "Disk": (settings.disk_mib or 0) * 1024
        or max(shutil.disk_usage(scratch).free // 1024, cpus * _DEFAULT_JOB_DISK_KIB),
    }
    devices = {}
    for name, given in settings.resources.items():
        if name.lower() == "gpus":
            name, given = "GPUs", given if isinstance(given, list) else list(map(str, range(given)))
        if isinstance(given, list):
            devices[name] = given
        amounts[name] = len(given) if isinstance(given, list) else given
    return Share(amounts, devices)


def _part(whole: Share, index: int, count: int) -> Share:
    """Dealt out like cards, so that nothing is left over."""
    return Share(
        {name: len(range(index, amount, count)) for name, amount in whole.amounts.items()},
        {name: ids[index::count] for name, ids in whole.devices.items()},
    )


def _machine_ad(settings: StartdSettings, whole: Share, address: str, worker: str | None) -> ClassAd:
    limits = (
        f"MY.{name} > 0 && (TARGET.Request{name} ?: 1) <= MY.{name}"
        if name in STANDARD
        else f"(TARGET.Request{name} ?: 0) <= MY.{name}"
        for name in whole.amounts
    )
    host, also = (worker, f" && {_NOT_FOR_THE_HEAD}") if worker else (HOST, "")
    ad = ClassAd({"Machine": host, "Arch": ARCH, "OpSys": OPSYS, "FileSystemDomain": host, "UidDomain": host})
    ad.update(settings.attributes)
    ad.update(
        {f"Total{name}": amount for name, amount in whole.amounts.items()},
        MyType="Machine",
        TargetType="Job",
        MyAddress=address,
        HasFileTransfer=True,
        DetectedCpus=detected_cpus(),
        DetectedMemory=detected_memory_mib(),
        DaemonStartTime=int(time.time()),
        MachineResources=" ".join(whole.amounts),
        Start=parse_expr(settings.start),
        Rank=parse_expr(settings.rank),
        WithinResourceLimits=parse_expr(" && ".join(limits)),
        Requirements=parse_expr(f"START && WithinResourceLimits{also}"),
    )
    return ad
