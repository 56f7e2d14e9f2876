"""Remote I/O and checkpoints between a submit side and a worker that cannot be dialled, over TLS on loopback.

python benchmarks/remote.py [MIB]
"""

import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))

from gridcondor.messages import scheduler
from tests.network.support import Cluster, until
from tests.services.support import Condor

MOUNTED = """
    import os, sys, time

    def rate(name, count, work):
        began = time.perf_counter()
        for number in range(count):
            work(number)
        print(f"{name}: {count / (time.perf_counter() - began):.0f}/s")

    block, count = os.urandom(2**20), int(sys.argv[1])
    with open("large", "wb") as file:
        rate("MiB written", count, lambda _: file.write(block))
    with open("large", "rb") as file:
        rate("MiB read", count, lambda _: file.read(2**20))
    rate("look-ups of absent files", 500, lambda number: os.path.exists(str(number)))
    rate("empty files made", 200, lambda number: open(str(number), "w").close())
"""
CHECKPOINTING = """
    [ -e "$1/saved" ] && exec test -e state
    [ -e state ] && { touch "$1/saved"; exec sleep 3600; }
    head -c "$2"M /dev/urandom > state; touch "$1/written"; exit 85
"""


def usage(pool):
    pid = pool.home.address().pid
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return sum(psutil.Process(pid).cpu_times()[:2]), int(peak) // 1024


def mount(condor, mib):
    condor.write("job.py", f"    #!{sys.executable}{MOUNTED}", executable=True)
    job_id = condor.submit(f"universe = standard\nexecutable = job.py\narguments = {mib}\noutput = out")
    until(lambda: not condor.queue(job_id), 3600)
    print(condor.read("out"), end="")


def checkpoint(condor, mib, pools):
    before = list(map(usage, pools.values()))
    text = f'arguments = {condor.folder} {mib}\ncheckpoint_exit_code = 85\ntransfer_output_files = ""'
    job_id = condor.script(CHECKPOINTING, f"{text}\ntransfer_checkpoint_files = state")
    until((condor.folder / "written").exists, 3600)
    began = time.perf_counter()
    until((condor.folder / "saved").exists, 3600)
    saved = time.perf_counter()
    condor.call(scheduler.VacateJobs((job_id,)))
    until(lambda: not condor.queue(job_id), 3600)
    restored = time.perf_counter()
    print(f"saved at {mib / (saved - began):.0f} MiB/s, restored at {mib / (restored - saved):.0f} MiB/s")
    for (name, pool), (cpu, peak) in zip(pools.items(), before, strict=True):
        now = usage(pool)
        print(f"  {name}: {now[0] - cpu:.1f} s of CPU, peak memory {peak} to {now[1]} MiB")


def main():
    mib = int(sys.argv[1]) if sys.argv[1:] else 200
    for policy in "", "USE_CKPT_SERVER = true":
        with tempfile.TemporaryDirectory() as root, contextlib.closing(Cluster(Path(root))) as cluster:
            head, worker = cluster.manager("submit", policy=policy), cluster.member(slots=1, nat=True)
            print(
                f"A checkpoint of {mib} MiB, kept {'at the server' if policy else 'by the Shadow'}:", end=" "
            )
            checkpoint(Condor(head), mib, {"submit side": head, "worker": worker})
            if not policy and "standard" in cluster.ads()[0]["Universes"]:
                mount(Condor(head), mib)


if __name__ == "__main__":
    main()
