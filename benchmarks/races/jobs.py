"""Jobs from submit to result. A slow peer gets fewer, which flatters its queue."""

import contextlib
import os
import platform
import statistics
import time
from functools import partial

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import (
    IN_PLACE,
    SLOTS,
    container,
    cpu_seconds,
    folder,
    htcondor,
    mib_of,
    seconds_for,
)
from gridcondor import PoolClient
from tests.grid.slurm import Slurm
from tests.network.support import Cluster
from tests.outside import missing, need_module
from tests.pool import eventually

COPY = """
    executable = /bin/cp
    transfer_executable = false
    arguments = in.dat out.$(Process)
    transfer_input_files = in.dat
    transfer_output_files = out.$(Process)
    should_transfer_files = YES
"""
CHAIN = "".join(f"JOB n{n} true.sub\n" for n in range(20))
CHAIN += "".join(f"PARENT n{n} CHILD n{n + 1}\n" for n in range(19))


def rate(start, text, count, sized):
    with start() as pool:
        (pool.folder / "in.dat").write_bytes(os.urandom(1024))
        pool.run(f"{text}queue {SLOTS}")
        return {"rate": sized(count) / seconds_for(pool.run, f"{text}queue {sized(count)}")}


@contextlib.contextmanager
def multi_user():
    """With ids that no account has. The home's token bears the name of the first."""
    if os.geteuid():
        missing("only root can run jobs under other accounts")
    with container(slots=None) as pool:
        pool.folder.parent.chmod(0o755)
        os.chown(pool.folder, 60901, 60901)
        pool.configure(
            f'[accounts]\ncontainer = "60900:60900"\nusers."uid60900@{platform.node()}" = "60901:60901"'
        )
        yield pool.up("--slots", SLOTS)


def in_hyperqueue(sized):
    hyperqueue = need_module("hyperqueue")
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    def run(count):
        job = hyperqueue.Job(default_workdir=root)
        for _ in range(count):
            job.program(["/bin/true"], stdout=None, stderr=None)
        client.wait_for_jobs([client.submit(job)])

    with folder() as root, LocalCluster(str(root / "server"), WorkerConfig(SLOTS)) as cluster:
        client = cluster.client()
        run(SLOTS)
        return {"rate": sized(10_000) / seconds_for(run, sized(10_000))}


def in_slurm(sized):
    def run(count):
        slurm.run("sbatch", f"--array=1-{count}%{SLOTS}", "--output=/dev/null", "--wrap", "/bin/true")
        eventually(lambda: not slurm.jobs(), 600)

    with Slurm() as slurm:
        return {"rate": sized(100) / seconds_for(run, sized(100))}


def spawned(sized):
    def run(count):
        for number in range(count + SLOTS):
            if number >= SLOTS:
                os.wait()
            if number < count:
                os.posix_spawn("/bin/true", ["true"], {})

    count = max(sized(10_000), SLOTS)
    return {"rate": count / seconds_for(run, count)}


def on_workers(sized):
    with folder() as root, contextlib.closing(Cluster(root)) as cluster:
        head = cluster.manager("submit")
        for _ in range(2):
            cluster.member(slots=SLOTS // 2)
        eventually(lambda: len(cluster.machines()) == 2)
        client = PoolClient(home=head.home.path)

        def run(count):
            jobs = client.submit(f"executable = /bin/true\ntransfer_executable = false\nqueue {count}")
            assert all(outcome.succeeded for outcome in client.wait(jobs))

        run(SLOTS)
        return {"rate": sized(2000) / seconds_for(run, sized(2000))}


def one_job(start, times, pause, sized):
    def measure():
        time.sleep(pause)  # For the pool to be idle again.
        return seconds_for(pool.until_its_event, f"{IN_PLACE}queue")

    with start() as pool:
        measure()
        return {"latency": 1000 * statistics.median(measure() for _ in range(sized(times)))}


def chain_here(sized):
    with container() as pool:
        pool.write("true.sub", f"{IN_PLACE}queue")
        pool.run(pool.write("warm.dag", "JOB only true.sub"))
        return {"chain": seconds_for(pool.run, pool.write("chain.dag", CHAIN))}


def chain_in_dagman(sized):
    def run():
        pool.site.run("condor_submit_dag", "chain.dag", user="htcalice", cwd=pool.folder)
        pool.site.run("condor_wait", "chain.dag.dagman.log", user="htcalice", cwd=pool.folder, timeout=600)
        assert "EXITING WITH STATUS 0" in (pool.folder / "chain.dag.dagman.out").read_text()

    with htcondor() as pool:
        (pool.folder / "true.sub").write_text(f"{IN_PLACE}queue")
        (pool.folder / "chain.dag").write_text(CHAIN)
        return {"chain": seconds_for(run)}


def memory(start, slots, sized):
    def running():
        started = (
            pool.site.queue("JobStatus == 2")
            if start is htcondor
            else pool.api.queue(constraint="JobStatus == 2")
        )
        return len(started) == slots

    with start(slots) as pool:
        pool.run(f"{IN_PLACE}queue")
        time.sleep(2)
        idle, cpu = mib_of(pool.family()), cpu_seconds(pool.family())
        time.sleep(seconds := sized(20))
        cpu = cpu_seconds(pool.family()) - cpu
        pool.submit(f"{IN_PLACE}executable = /bin/sleep\narguments = 60\nrequest_memory = 1\nqueue {slots}")
        eventually(running, 60)
        time.sleep(2)
        return {"idle": idle, "running": (mib_of(pool.family()) - idle) / slots, "cpu": 100 * cpu / seconds}


RACES = (
    Race(
        "jobs",
        {
            OURS: partial(rate, container, IN_PLACE, 10_000),
            "HTCondor": partial(rate, htcondor, IN_PLACE, 300),
            "HyperQueue": in_hyperqueue,
            "Slurm": in_slurm,
            "bare spawning": spawned,
        },
        (
            Row(
                "rate",
                "10,000 jobs of `/bin/true` on 8 slots",
                "jobs/s",
                leads={"HTCondor": 20, "HyperQueue": 1, "bare spawning": 1 / 3},
            ),
        ),
    ),
    Race(
        "scratch",
        {OURS: partial(rate, container, COPY, 2000), "HTCondor": partial(rate, htcondor, COPY, 100)},
        (Row("rate", "2,000 with a scratch folder, and 1 KiB in and out", "jobs/s", leads={"HTCondor": 15}),),
    ),
    Race(
        "workers",
        {OURS: on_workers, "one container": partial(rate, container, IN_PLACE, 2000)},
        (Row("rate", "2,000 on two workers in other containers", "jobs/s", leads={"one container": 0.5}),),
    ),
    Race(
        "accounts",
        {
            OURS: partial(rate, multi_user, IN_PLACE, 1000),
            "one user": partial(rate, container, IN_PLACE, 1000),
        },
        (Row("rate", "1,000 in a multi-user container", "jobs/s"),),
    ),
    Race(
        "latency",
        {OURS: partial(one_job, container, 50, 0.1), "HTCondor": partial(one_job, htcondor, 5, 2)},
        (Row("latency", "One job on an idle pool, from submit to its end's event", "ms", 15),),
    ),
    Race(
        "dag",
        {OURS: chain_here, "HTCondor": chain_in_dagman},
        (Row("chain", "A chain of 20 DAG nodes", "s", leads={"HTCondor": 50}),),
    ),
    Race(
        "memory",
        {OURS: partial(memory, container, 256), "HTCondor": partial(memory, htcondor, SLOTS)},
        (
            Row("idle", "Memory when idle", "MiB", 80),
            Row("running", "Memory for each running job", "MiB", 0.1),
            Row("cpu", "Processor time when idle", "% of a core", 0.5),
        ),
    ),
)
