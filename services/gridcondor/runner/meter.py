"""What one job's processes use, from samples of /proc. A job that ends within half a second has none."""

import math
import os
import time

from .processes import read
from .wire import Message

_FIRST_SAMPLE_SECONDS = 0.5
_YOUNG_SECONDS = 10
_SETTLED_GAP_SECONDS = 4.5
_LOAD_SECONDS = 60  # As the kernel's one-minute average.
_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
# Places in /proc/PID/stat, after the program's name.
_STATE, _FLAGS, _VIRTUAL, _RESIDENT = 0, 6, 20, 21
_USER, _SYSTEM, _CHILDREN_USER, _CHILDREN_SYSTEM = 11, 12, 13, 14
_FORKED_WITHOUT_EXEC = 0x40


class Meter:
    def __init__(self, limit_kib: int | None) -> None:
        self.limit_kib = limit_kib or math.inf
        self.figures: Message = {}  # The fields of `Usage` that are known.
        self._began = self._sampled = time.monotonic()
        self._seen: set[int] = set()

    def is_due(self, now: float) -> bool:
        closely = self.limit_kib < math.inf or now - self._began < _YOUNG_SECONDS
        return now - self._sampled >= (_FIRST_SAMPLE_SECONDS if closely else _SETTLED_GAP_SECONDS)

    def sample(self, pids: list[int], reaped: Message) -> bool:
        """`reaped` has the CPU time of processes that we buried. Returns whether memory is over the limit."""
        stats = {pid: read(f"/proc/{pid}/stat").rpartition(b")")[2].split() for pid in pids}
        stats = {pid: fields for pid, fields in stats.items() if fields}

        def total(*places: int) -> int:
            return sum(int(fields[place]) for fields in stats.values() for place in places)

        now, cpu_before = time.monotonic(), self._cpu()
        self.raise_to("user_cpu", reaped["user_cpu"] + total(_USER, _CHILDREN_USER) / _TICKS)
        self.raise_to("system_cpu", reaped["system_cpu"] + total(_SYSTEM, _CHILDREN_SYSTEM) / _TICKS)
        memory = self._measure_memory(stats)
        gap, self._sampled = now - self._sampled, now
        runnable = sum(fields[_STATE] in b"RD" for fields in stats.values())
        load, kept = max(runnable, (self._cpu() - cpu_before) / gap), math.exp(-gap / _LOAD_SECONDS)
        self.figures.update(processes=len(stats), load=self.figures.get("load", 0) * kept + load * (1 - kept))
        return memory > self.limit_kib

    def _measure_memory(self, stats: dict[int, list[bytes]]) -> int:
        # Between vfork and exec, a child shows all of its parent's memory as its own.
        settled = {
            pid: fields
            for pid, fields in stats.items()
            if pid in self._seen or not int(fields[_FLAGS]) & _FORKED_WITHOUT_EXEC
        }
        self._seen = set(stats)
        resident = {pid: int(fields[_RESIDENT]) * _PAGE_KIB for pid, fields in settled.items()}
        if (memory := sum(resident.values())) > self.limit_kib:
            memory = sum(map(_own_kib, resident, resident.values()))
        self.raise_to("max_rss_kib", memory)
        self.raise_to("image_kib", sum(int(fields[_VIRTUAL]) for fields in settled.values()) // 1024)
        return memory

    def _cpu(self) -> float:
        return float(self.figures.get("user_cpu", 0) + self.figures.get("system_cpu", 0))

    def raise_to(self, name: str, value: float) -> None:
        self.figures[name] = max(self.figures.get(name, 0), value)

    @property
    def suspended(self) -> bool:
        return bool(self.figures.get("suspended_since"))

    def note_suspension(self, suspended: bool) -> None:
        figures = self.figures
        if suspended and not self.suspended:
            figures.update(suspended_since=time.time(), suspensions=figures.get("suspensions", 0) + 1)
        elif self.suspended and not suspended:
            spent = max(time.time() - figures.pop("suspended_since"), 0)
            figures["suspended_seconds"] = figures.get("suspended_seconds", 0) + spent


def _own_kib(pid: int, resident_kib: int) -> int:
    """Slower, and fair: a page that processes share counts once, and a mapped file's not at all."""
    rows = [line.split() for line in read(f"/proc/{pid}/smaps_rollup").splitlines()]
    shares = [int(row[1]) for row in rows if row[0] in (b"Pss_Anon:", b"Pss_Shmem:")]
    return sum(shares) if shares or not read(f"/proc/{pid}/cmdline") else resident_kib
