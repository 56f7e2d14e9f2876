"""This machine, as ads name it. Private."""

import os
import platform

ARCH = {"x86_64": "X86_64", "arm64": "aarch64"}.get(platform.machine(), platform.machine())
OPSYS = {"Darwin": "macOS"}.get(platform.system(), platform.system().upper())
HOST = platform.node() or "localhost"


def detected_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def detected_memory_mib() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
