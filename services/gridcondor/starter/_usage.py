"""What a job has used, in HTCondor's attributes, and how much memory it may use."""

import contextlib
import logging
import os
import time
from pathlib import Path

from gridcondor.classad import ClassAd
from gridcondor.common.resources import DEFAULT_REQUESTS
from gridcondor.messages.common import HoldCode
from gridcondor.messages.execution import Ending, Outcome
from gridcondor.policy import Policy
from gridcondor.runner import CGROUP_MOUNT, Exit, Usage
from gridcondor.starter._chirp import allowed_by

_MEMORY_SUBCODE = 102

log = logging.getLogger(__name__)


class UsageKnobs:
    def __init__(self, policy: Policy) -> None:
        self.update_seconds = policy.number("STARTER_UPDATE_INTERVAL", 300, least=1)
        self.chirp = allowed_by(policy)
        self._enforcement = policy.text("CGROUP_MEMORY_LIMIT_POLICY").lower() or "requested"
        if self._enforcement not in ("requested", "hard", "none"):
            raise policy.error("CGROUP_MEMORY_LIMIT_POLICY", "must be requested, hard or none")
        self.cgroup = None if self._enforcement == "none" else _delegated_cgroup(policy)
        if self.cgroup:
            log.info("memory limits are enforced in the cgroup %s", self.cgroup)

    def memory_limit_kib(self, job: ClassAd, slot: ClassAd) -> int | None:
        """A request that the job never made is no promise of its own."""
        default = DEFAULT_REQUESTS["Memory"]
        chosen = job.get_bool("EnforceRequestMemory") or (
            job.get("RequestMemory") != default and job.get_float("RequestMemory", 0.0, slot) > 0
        )
        enforced = self._enforcement == "hard" or (self._enforcement == "requested" and chosen)
        return slot.get_int("Memory") * 1024 if enforced else None


def _delegated_cgroup(policy: Policy) -> str | None:
    if not (name := policy.text("BASE_CGROUP").strip("/")):
        with contextlib.suppress(OSError, ValueError):
            return found_cgroup(Path("/proc/self/cgroup").read_text(), CGROUP_MOUNT, os.geteuid())
        return None
    for folder in (f"{CGROUP_MOUNT}/memory/{name}", f"{CGROUP_MOUNT}/{name}"):
        if _is_usable(folder):
            return folder
    raise policy.error("BASE_CGROUP", f"{name} is not a memory cgroup that this account may write in")


def found_cgroup(memberships: str, mount: str, uid: int) -> str | None:
    """Being able to write in one is not enough: root can in all, and a desktop's user in their session's."""
    paths = {names: path for _, names, path in (line.split(":", 2) for line in memberships.splitlines())}
    if "memory" in paths:
        folder = f"{mount}/memory{paths['memory']}"
        return folder if uid and _is_usable(folder) and os.stat(folder).st_uid == uid else None
    folder = mount + os.path.dirname(paths.get("", "/"))
    with contextlib.suppress(OSError):
        if _is_usable(folder) and os.getxattr(folder, "user.delegate") == b"1":
            return folder
    return None


def _is_usable(folder: str) -> bool:
    limited = any(os.path.exists(f"{folder}/memory.{one}") for one in ("max", "limit_in_bytes"))
    return limited and os.access(folder, os.W_OK)


def usage_ad(usage: Usage, disk_kib: int, started: float, exit: Exit | None = None) -> ClassAd:
    user, system, resident = usage.user_cpu, usage.system_cpu, usage.max_rss_kib
    seconds = max((exit.ended if exit else time.time()) - started, 0.0)
    ad = ClassAd(
        {
            "RemoteUserCpu": round(user, 3),
            "RemoteSysCpu": round(system, 3),
            "CpusUsage": round((user + system) / seconds, 3) if seconds else 0.0,
            "ResidentSetSize": resident,
            "MemoryUsage": -(-resident // 1024),
            "ImageSize": max(usage.image_kib, resident),
        }
    )
    if disk_kib:
        ad["DiskUsage"] = disk_kib
    if exit:
        ad["RemoteWallClockTime"] = round(seconds, 3)
    else:
        ad["NumPids"] = usage.processes
    if usage.suspensions:
        ad.update(
            TotalSuspensions=usage.suspensions,
            CumulativeSuspensionTime=round(usage.suspended_seconds),
            LastSuspensionTime=int(usage.suspended_since),
        )
    return ad


def over_memory(limit_kib: int, update: ClassAd) -> Outcome:
    reason = (
        f"the job went over its memory limit of {limit_kib // 1024} MiB, and had used"
        f" {update.get_int('MemoryUsage')} MiB when it was stopped; raise request_memory"
    )
    return Outcome(Ending.FAILED, reason, HoldCode.OUT_OF_RESOURCES.value, _MEMORY_SUBCODE, update)
