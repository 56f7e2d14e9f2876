"""The Grid Shell: `python shell.py FOLDER` runs a job on a batch system's node, and records how it fares.

The order comes as JSON and the program is started with no shell, so nothing that a user wrote is ever quoted.
The record outlasts the batch system's memory of the job, and tells a signal from an exit code.
A copy of this file is run by whatever Python the node has, from 3.7 on, so it imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import Any

ORDER, CLAIM, RECORD = "order.json", "claim", "record"
NEWS = "news"  # Beside the folder. Touching it spares the batch system most questions.
_SAMPLE_SECONDS = (1, 30)  # At first, and at most.
_STOPS = (signal.SIGTERM, signal.SIGINT)
_STOP_LAG_SECONDS = 2
# These describe this batch job, whatever `getenv` has brought from another.
_OF_THE_SYSTEM = ("SLURM_", "PBS_", "LSB_", "CUDA_VISIBLE_DEVICES")


class Record:
    def __init__(self, folder: str, task: str) -> None:
        self._folder, self._path = folder, os.path.join(folder, RECORD + (task and f".{task}"))
        self._facts: dict[str, Any] = {}
        self._draft = os.path.join(folder, f"draft.{task}")

    def add(self, **facts: Any) -> None:
        self._facts.update(facts)
        with open(self._draft, "w") as file:
            json.dump(self._facts, file)
            if "ended" in facts:
                file.flush()
                os.fsync(file.fileno())
        os.replace(self._draft, self._path)

    def announce(self, **facts: Any) -> None:
        self.add(**facts)
        news = os.path.join(os.path.dirname(self._folder), NEWS)
        with contextlib.suppress(OSError), open(news, "a"):
            os.utime(news)


class Stop:
    """The batch system signals us as it does the job's processes. We stay, to say what came of it."""

    def __init__(self) -> None:
        self._heard: dict[int, float] = {}
        for number in (*_STOPS, signal.SIGCONT):
            signal.signal(number, lambda number, _: self._heard.update({number: time.monotonic()}))

    def has_come(self, suspected: bool) -> bool:
        """The program may get its signal, and end, before we get ours. Slurm sends us all SIGCONT first."""
        since = time.monotonic() if suspected else self._heard.get(signal.SIGCONT, -math.inf)
        while self._heard.keys().isdisjoint(_STOPS):
            if time.monotonic() > since + _STOP_LAG_SECONDS:
                return False
            time.sleep(0.01)
        return True


def claim(folder: str, job_id: str) -> bool:
    """If a submission was ever repeated, only the first copy to start runs the job."""
    with contextlib.suppress(FileExistsError):
        os.symlink(job_id, os.path.join(folder, CLAIM))
    return os.readlink(os.path.join(folder, CLAIM)) == job_id


def start(order: dict[str, Any], record: Record) -> subprocess.Popen[bytes] | None:
    streams: dict[str, int | None] = {}
    allocation = {name: value for name, value in os.environ.items() if name.startswith(_OF_THE_SYSTEM)}
    what, path = "directory", order["directory"]
    try:
        if path:
            os.chdir(path)
        for what in ("stdin", "stdout", "stderr"):
            path = order[what]
            if what == "stderr" and path and path == order["stdout"]:
                streams[what] = streams["stdout"]
            else:
                flags = os.O_RDONLY if what == "stdin" else os.O_WRONLY | os.O_CREAT | os.O_APPEND
                streams[what] = os.open(path, flags, 0o666) if path else None
        what, path = "executable", order["argv"][0]
        return subprocess.Popen(
            order["argv"],
            env={**os.environ, **order["environment"], **allocation},
            stdin=streams["stdin"],
            stdout=streams["stdout"],
            stderr=streams["stderr"],
        )
    except OSError as error:
        record.announce(ended=time.time(), failed=what, path=path, errno=error.errno)
        return None


def sample(root: int) -> dict[str, Any]:
    """Of a process and its descendants."""
    fields: dict[int, list[bytes]] = {}
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            fields[pid] = file.read().rpartition(b")")[2].split()
            children.setdefault(int(fields[pid][1]), []).append(pid)
    family = [root] if root in fields else []
    for pid in family:
        family += children.pop(pid, [])

    def total(*columns: int) -> int:
        return sum(int(fields[pid][column]) for pid in family for column in columns)

    ticks = os.sysconf("SC_CLK_TCK")
    return {
        "user_cpu": total(11, 13) / ticks,
        "system_cpu": total(12, 14) / ticks,
        "rss_kib": total(21) * os.sysconf("SC_PAGE_SIZE") // 1024,
        "processes": len(family),
    }


def measure(pid: int, record: Record, ended: threading.Event) -> None:
    pause, peak = float(_SAMPLE_SECONDS[0]), 0
    while not ended.wait(pause):
        with contextlib.suppress(OSError):
            usage = sample(pid)
            usage["rss_kib"] = peak = max(peak, usage["rss_kib"])
            record.add(**usage)
        pause = min(pause * 1.2, _SAMPLE_SECONDS[1])


def main(folder: str) -> int:
    with open(os.path.join(folder, ORDER)) as file:
        order = json.load(file)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as given:
        if b"LC_CTYPE=" not in given.read():  # Python has set it, for its own sake.
            os.environ.pop("LC_CTYPE", None)
    job_id, task = (
        next(filter(None, map(os.environ.get, order[names])), "") for names in ("job_id_in", "task_in")
    )
    if not claim(folder, re.split(r"[.[]", job_id)[0] or "unknown"):
        return 0
    record = Record(folder, "" if task == order["no_task"] else task)
    stop = Stop()
    record.add(host=socket.gethostname(), started=time.time())
    process = start(order, record)
    if process is None:
        return 1
    for warning in (signal.SIGUSR1, signal.SIGUSR2):  # As asked for by `sbatch --signal=B:USR1`.
        signal.signal(warning, lambda number, _: os.kill(process.pid, number))
    record.announce()
    ended = threading.Event()
    meter = threading.Thread(target=measure, args=(process.pid, record, ended))
    if order["measure"]:
        meter.start()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if order["measure"]:
        meter.join()
    killed, end = os.WIFSIGNALED(status), time.time()
    interrupted = stop.has_come(suspected=killed and os.WTERMSIG(status) in _STOPS)
    result = {"signal": os.WTERMSIG(status)} if killed else {"exit_code": os.WEXITSTATUS(status)}
    used = {"user_cpu": usage.ru_utime, "system_cpu": usage.ru_stime, "rss_kib": usage.ru_maxrss}
    record.announce(ended=end, interrupted=interrupted, **result, **used)
    return 128 + result["signal"] if killed else result["exit_code"]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
