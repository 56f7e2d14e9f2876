"""examples/vo: two virtual organisations' schedulers as managed services of one node, in front of Slurm."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from gridcondor.messages import gram
from gridcontainer.home import Home
from gridcontainer.security import account_name
from tests.gram.support import Job
from tests.grid.slurm import free_ports
from tests.pki import Grid
from tests.pool import ROOT, Pool, eventually, is_alive
from tests.services.support import GATED, Condor

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/vo"
# Processes that want a CPU count as load. These yield it to all others, and end by themselves.
HOG = "#!/bin/sh\nfor each in $(seq 16); do timeout 60 nice -19 sh -c 'while :; do :; done' & done; wait"


class Person:
    """Has a proxy and a folder, and nothing else."""

    def __init__(self, node, grid, name, url):
        self.node, self.folder = node, shutil.copytree(EXAMPLE, node.folder / name)
        self.environment = {
            "GRIDCONTAINER_HOME": str(self.folder / "no-home"),
            "GRIDCONTAINER_URL": url,
            "X509_USER_PROXY": str(grid.file(grid.proxy(grid.user(name)))),
            "X509_CERT_DIR": str(grid.folder),
        }

    def cli(self, *arguments, **options):
        return self.node.cli(*arguments, env=self.environment, cwd=self.folder, **options)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)


class Organisation:
    def __init__(self, node, grid, name, member):
        (port,) = free_ports(1)
        self.node, self.home = node, Home(node.folder / f"{name}-state")
        self.administrator = administrator = Person(node, grid, name, node.url)
        self.member = Person(node, grid, member, f"https://127.0.0.1:{port}")
        grid.host().write(administrator.folder / "host.pem")
        script = administrator.folder / "scheduler.sh"  # With DAG scripts, a member can make it use CPUs.
        script.write_text(script.read_text().replace("[grid]\n", "[dagman]\nscripts = true\n[grid]\n"))
        (administrator.folder / "members").write_text(mapped(member))
        variables = {
            "CREDENTIAL": administrator.cli("delegate").stdout.strip(),
            "NODE": node.url,
            "PORT": port,
            "STATE": self.home.path,
            "LISTEN": "127.0.0.1",
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "CERTIFICATES": grid.folder,
            "RESTARTS": 1,
        }
        self.request = ("submit", "scheduler.rsl", *(f"{key}={one}" for key, one in variables.items()))
        (job,) = administrator.json(*self.request)
        self.job_id = f"{job['ClusterId']}.0"
        self.service = Job(node.client, gram.ManagedJobCreated(job["ManagedJob"]))

    def pid(self, other_than=None):
        def running():
            address = self.home.address()
            return address and address.pid != other_than and address.pid

        return eventually(running)


def mapped(*names):
    return "".join(f'"/O=Test/OU=Users/CN={name}" {name}@example.org\n' for name in names)


@pytest.fixture
def grid(tmp_path):
    return Grid(tmp_path)


@pytest.fixture
def node(tmp_path, grid, slurm):
    pool = Pool(tmp_path)
    pool.environment |= slurm.environment
    pool.configure(
        f'{grid.settings()}[logins]\nmapfile = "{pool.write("grid-mapfile", mapped("vo-a", "vo-b"))}"\n'
        f'[accounts]\nshared = "{account_name()}"\n[access]\nwrite = ["*@example.org"]\n'
        + (EXAMPLE / "node.toml").read_text()
    )
    yield pool.up("--slots", 2, "--policy", EXAMPLE / "node.policy")
    try:
        Condor(pool).clear()
    finally:
        pool.close()


def test_two_organisations_share_a_node(node, grid, slurm):
    queue = Condor(node)
    first, second = Organisation(node, grid, "vo-a", "alice"), Organisation(node, grid, "vo-b", "bob")
    alice, bob = first.member, second.member
    assert "max_services_per_user" in first.administrator.cli(*first.request, expect=1).stderr

    # Alice is herself to her VO, and unknown to the node and to the other VO. Her job is the VO's there.
    pid = first.pid()
    node.write(alice.folder / "gated.sh", GATED, executable=True)
    node.write(alice.folder / "long.sub", f"executable = gated.sh\narguments = {node.folder}/gate\nqueue")
    alice.cli("submit", "long.sub")
    eventually(queue.starts)
    assert [job["User"] for job in alice.json("q")] == ["alice@example.org"]
    (forwarded,) = queue.queue(constraint="JobUniverse == 9")
    assert (forwarded["User"], forwarded["GridResource"]) == ("vo-a@example.org", "batch slurm")
    assert slurm.jobs("%T") == ["RUNNING"]
    second.pid()
    for url in node.url, bob.environment["GRIDCONTAINER_URL"]:
        assert "CN=alice" in alice.cli("--url", url, "q", expect=1).stderr

    # Killed, the scheduler comes back, and finds its job still running.
    os.kill(pid, signal.SIGKILL)
    pid = first.pid(other_than=pid)
    assert (queue.job(first.job_id)["NumSystemHolds"], slurm.jobs("%T")) == (1, ["RUNNING"])

    # A DAG's scripts run in the scheduler. Bob's takes his VO past its share, and the other VO goes on.
    node.write(bob.folder / "hog.sh", HOG, executable=True)
    node.write(bob.folder / "hog.dag", "JOB only job.sub\nSCRIPT PRE only hog.sh")
    bob.cli("submit", "hog.dag")
    second.service.until("Suspended")
    queue.let_go()
    alice.cli("wait", "1.0")
    alice.cli("run", "job.sub")
    assert (alice.folder / "job.out").read_text().split()[-1].isdigit()
    assert (len(queue.starts()), len(queue.history(constraint="JobUniverse == 9"))) == (1, 2)
    assert "Suspended" not in queue.types(first.job_id)
    assert queue.types(second.job_id)[-2:] == ["PolicyViolation", "Suspended"]

    # Its administrator ends the one, and the other has no restarts left.
    other = second.pid()
    second.administrator.cli("call", second.service.handle, "cancelManagedJob")
    os.kill(pid, signal.SIGKILL)
    assert "used its restarts" in first.service.failed()
    assert queue.job(first.job_id)["NumSystemHolds"] == 2
    eventually(lambda: not is_alive(other))
    for one in first, second:
        log = one.service.read().chunk.data
        assert (b"Up at" in log, b"Traceback" in log) == (True, False), log
