"""From the settings, the policy and what this machine has, to its slots."""

import shutil
import time

import psutil

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.common.resources import DEFAULT_REQUESTS, STANDARD
from gridcondor.machine import ARCH, HOST, OPSYS, detected_cpus, detected_memory_mib
from gridcondor.policy import Policy
from gridcondor.startd._claims import Share
from gridcondor.startd._layout import Layout
from gridcondor.startd._rules import Rules
from gridcondor.startd._settings import LARGEST_AMOUNT, MAX_CPUS, StartdSettings
from gridcondor.startd._slots import Slot
from gridcontainer.home import SUBMIT, Membership

# Jobs of the scheduler and local universes run where they were submitted.
_NOT_FOR_A_WORKER = "TARGET.JobUniverse =!= 7 && TARGET.JobUniverse =!= 12"


def make_slots(
    settings: StartdSettings,
    policy: Policy,
    rules: Rules,
    address: str,
    scratch: str,
    joined: Membership | None,
    abilities: ClassAd,
    worked_out: dict[str, object],
) -> list[Slot]:
    layout = Layout(policy, settings)
    whole = _whole_machine(settings, policy, layout.slots, scratch)
    worked_out |= {
        "startd.cpus": whole.amounts["Cpus"],
        "startd.memory_mib": whole.amounts["Memory"],
        "startd.disk_mib": whole.amounts["Disk"] // 1024,
        "startd.scratch": scratch,
    }
    machine, now = _machine_ad(rules, whole, address, joined), time.time()
    machine.parent = abilities
    return [
        Slot(
            number,
            ClassAd(attributes, parent=machine) if attributes else machine,
            share,
            now,
            partitionable=partitionable,
            rank_preempts=rules.rank_preempts,
        )
        for number, (share, partitionable, attributes) in enumerate(layout.divide(whole, _swap_kib), 1)
    ]


def _swap_kib() -> int:
    return psutil.swap_memory().total // 1024


def _whole_machine(settings: StartdSettings, policy: Policy, slots: int, scratch: str) -> Share:
    """By default each CPU on offer comes with enough to run a job of the default size."""
    cpus = settings.cpus or int(
        policy.number("NUM_CPUS", max(detected_cpus(), slots), least=1, most=MAX_CPUS)
    )
    memory_mib = max(detected_memory_mib(), cpus * DEFAULT_REQUESTS["Memory"])
    amounts = {
        "Cpus": cpus,
        "Memory": settings.memory_mib
        or int(policy.number("MEMORY", memory_mib, least=1, most=LARGEST_AMOUNT)),
        "Disk": (settings.disk_mib or 0) * 1024
        or max(shutil.disk_usage(scratch).free // 1024, cpus * DEFAULT_REQUESTS["Disk"]),
    }
    devices = {}
    for name, given in settings.resources.items():
        if name.lower() == "gpus":
            name, given = "GPUs", given if isinstance(given, list) else list(map(str, range(given)))
        if isinstance(given, list):
            devices[name] = given
        amounts[name] = len(given) if isinstance(given, list) else given
    return Share(amounts, devices)


def _machine_ad(rules: Rules, whole: Share, address: str, joined: Membership | None) -> ClassAd:
    limits = (
        f"MY.{name} > 0 && (TARGET.Request{name} ?: 1) <= MY.{name}"
        if name in STANDARD
        else f"(TARGET.Request{name} ?: 0) <= MY.{name}"
        for name in whole.amounts
    )
    host = joined.name if joined else HOST  # Unlike a host's own name, a member's is unique in its pool.
    also = f" && {_NOT_FOR_A_WORKER}" if joined and SUBMIT not in joined.roles else ""
    ad = ClassAd({"Machine": host, "Arch": ARCH, "OpSys": OPSYS, "FileSystemDomain": host, "UidDomain": host})
    ad.update(rules.advertised)
    ad.update(
        {f"Total{name}": amount for name, amount in whole.amounts.items()},
        MyType="Machine",
        TargetType="Job",
        MyAddress=address,
        HasFileTransfer=True,
        HasIOProxy=True,
        HasJobDeferral=True,
        HasSelfCheckpointTransfers=True,
        HasReconnect=True,
        DetectedCpus=detected_cpus(),
        DetectedMemory=detected_memory_mib(),
        DaemonStartTime=int(time.time()),
        MachineResources=" ".join(whole.amounts),
        WithinResourceLimits=parse_expr(" && ".join(limits)),
        Requirements=parse_expr(f"START && WithinResourceLimits{also}"),
    )
    return ad
