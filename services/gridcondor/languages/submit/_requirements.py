"""The job's Requirements: the user's own, and the clauses that its other attributes imply."""

import re
from collections.abc import Iterator

from gridcondor.classad import ClassAd, Expr, unparse
from gridcondor.machine import ARCH, OPSYS

from ._draft import Draft, Stored
from ._grid import GRID, is_matched
from ._policy import DEFERRAL_ATTRIBUTES
from ._universes import JAVA, LOCAL, ON_EXECUTE_MACHINES, STANDARD, UNIVERSE_NAME, VM, in_container

PER_FILE_ENCRYPTION = (
    "EncryptInputFiles",
    "EncryptOutputFiles",
    "DontEncryptInputFiles",
    "DontEncryptOutputFiles",
)
_OPSYS_NAMES = {"opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"}
_SAME_FILE_SYSTEM = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_FIRST_IMPLIED = re.compile(r"\(?(TARGET\.(Arch ==|HasJava)|stringListIMember\([^)]*TARGET\.Universes)")


def has_own_requirements(ad: ClassAd) -> bool:
    """The user's come before those that are implied."""
    requirements = ad.get("Requirements", True)
    return not _FIRST_IMPLIED.match(str(requirements)) if isinstance(requirements, Expr) else not requirements


def set_requirements(job: Draft) -> None:
    setting = job.setting("requirements")
    if job.has("Requirements"):
        if setting:
            job.warn(setting, "requirements has no effect, because +Requirements replaces it")
        return
    clauses: list[str] = []
    mentioned: set[str] = set()
    if setting:
        given = setting.expression()
        mentioned = {name.lower() for name in given.references()} if isinstance(given, Expr) else set()
        if "requirements" in mentioned:
            raise setting.error("it refers to itself; $(requirements) is the value that it had before")
        clauses.append(f"({setting.text})")
    if is_matched(job.get):
        clauses += _platform_clauses(job, mentioned)
        clauses += _resource_clauses(job, mentioned)
        clauses += _transfer_clauses(job, mentioned)
        clauses += _feature_clauses(job)
    job.set("Requirements", job.compose(" && ".join(clauses) or "true"), setting)


def _platform_clauses(job: Draft, mentioned: set[str]) -> Iterator[str]:
    universe = job.get("JobUniverse")
    if universe == JAVA:
        yield "TARGET.HasJava"
        return
    if name := job.string(UNIVERSE_NAME):  # Like a class, a script runs on any platform.
        yield f"stringListIMember({unparse(name)}, TARGET.Universes)"
        return
    if "arch" not in mentioned:
        yield f'(TARGET.Arch == "{ARCH}")'
    if universe == VM:
        yield "(TARGET.HasVM =?= true) && (TARGET.VM_Type == MY.JobVMType) && (TARGET.VM_AvailNum > 0)"
    elif job.get("WantDocker") is True:
        yield "TARGET.HasDocker"
        if job.string("DockerNetworkType") not in ("", "host", "none", "nat"):
            yield "StringListMember(MY.DockerNetworkType, TARGET.DockerNetworks)"
    elif in_container(job):
        yield "TARGET.HasContainer"
        if job.has("DockerImage") or job.has("WantDockerImage"):
            yield "TARGET.HasDockerURL"
        else:
            yield "TARGET.HasSIF" if job.has("WantSIF") else "TARGET.HasSandboxImage"
    elif mentioned.isdisjoint(_OPSYS_NAMES):
        yield f'(TARGET.OpSys == "{OPSYS}")'


def _may_exceed(request: Stored | None, amount: int) -> bool:
    return isinstance(request, Expr) or (isinstance(request, int | float) and request > amount)


def _resource_clauses(job: Draft, mentioned: set[str]) -> Iterator[str]:
    universe = job.get("JobUniverse")
    if not job.has("RequestDisk"):
        yield "(TARGET.Disk >= DiskUsage)"
    elif _may_exceed(job.get("RequestDisk"), 0):
        yield "(TARGET.Disk >= RequestDisk)"
    if universe == VM:
        yield "(TARGET.TotalMemory >= MY.JobVMMemory) && (TARGET.VM_Memory >= MY.JobVMMemory)"
        if job.get("JobVMNetworking") is True:
            yield "TARGET.VM_Networking"
    elif _may_exceed(job.get("RequestMemory"), 1):
        yield "(TARGET.Memory >= RequestMemory)"
    if _may_exceed(job.get("RequestCpus"), 1) and universe != GRID and "cpus" not in mentioned:
        yield "(TARGET.Cpus >= RequestCpus)"
    for attribute in job.names_starting("request"):
        resource = attribute[len("Request") :]
        if resource.lower() in {"cpus", "memory", "disk", *mentioned} or not _is_resource_name(resource):
            continue
        request = job.get(attribute)
        if request and isinstance(request, str):
            yield f"regexp({attribute}, TARGET.{resource})"
        elif _may_exceed(request, 0) and not isinstance(request, bool):
            # Stated even beside the clause below, so that it remains if that one is dropped.
            yield f"(TARGET.{resource} >= {attribute})"
            if job.has("Require" + resource):
                yield f"(countMatches(MY.Require{resource}, TARGET.Available{resource}) >= {attribute})"


def _is_resource_name(name: str) -> bool:
    return len(name) > 1 and name[0].isalpha() and name.isascii() and name.isidentifier()


def _transfer_clauses(job: Draft, mentioned: set[str]) -> Iterator[str]:
    if job.get("JobUniverse") not in ON_EXECUTE_MACHINES:
        return
    mode = job.string("ShouldTransferFiles").upper()
    if mode == "NO":
        if "filesystemdomain" not in mentioned:
            yield _SAME_FILE_SYSTEM
        return
    if "hasfiletransfer" not in mentioned:
        either = mode != "YES" and "filesystemdomain" not in mentioned
        yield f"({_SAME_FILE_SYSTEM} || (TARGET.HasFileTransfer))" if either else "(TARGET.HasFileTransfer)"
    # HTCondor nests these in the clause above, where a shared disk would satisfy them.
    if job.string("TransferPlugins"):
        yield "TARGET.HasJobTransferPlugins"
    if any(job.has(attribute) for attribute in PER_FILE_ENCRYPTION):
        yield "TARGET.HasPerFileEncryption"
    for method in job.string("WantTransferPluginMethods").split(","):
        if method.replace("-", "").replace(".", "").isalnum():
            yield f'stringListIMember("{method}", TARGET.HasFileTransferPluginMethods)'


def _feature_clauses(job: Draft) -> Iterator[str]:
    if job.get("JobUniverse") == STANDARD:
        yield "TARGET.HasRemoteSyscalls"
    if job.has("ToolDaemonCmd"):
        yield "TARGET.HasTDP"
    if job.get("EncryptExecuteDirectory") is True:
        yield "TARGET.HasEncryptExecuteDirectory"
    if any(job.has(attribute) for attribute in DEFERRAL_ATTRIBUTES):
        if job.get("JobUniverse") != LOCAL:
            yield "TARGET.HasJobDeferral"
        yield (
            "(((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
            " && (time() < (DeferralTime + DeferralWindow)))"
        )
    if job.get("WantFTOnCheckpoint") is True:
        yield "TARGET.HasSelfCheckpointTransfers"
    if job.has("CUDAVersion"):
        yield "CUDAVersion <= TARGET.CUDAMaxSupportedVersion"
