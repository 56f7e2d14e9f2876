import os
from pathlib import Path

import psutil


def file_system_type(path: Path) -> str:
    real = Path(os.path.realpath(path))
    above = [one for one in psutil.disk_partitions(all=True) if real.is_relative_to(one.mountpoint)]
    # Of two on one folder, the later is on top.
    return max(reversed(above), key=lambda one: len(one.mountpoint)).fstype if above else "unknown"
