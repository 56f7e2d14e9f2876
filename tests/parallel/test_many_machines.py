"""Gangs and workers on joined machines that have no shared disk and cannot be dialled."""

import contextlib
import os
import shutil
import time

import pytest

from gridcondor import PoolExecutor
from tests.network.support import Cluster, until
from tests.outside import need_program
from tests.parallel.support import Gang, parallel
from tests.pool import ROOT
from tests.services.support import Condor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("gangs"))) as cluster:
        cluster.manager("submit")
        cluster.workers = [cluster.member(slots=3, nat=True) for _ in range(2)]
        until(lambda: len(cluster.machines()) == 2)
        yield cluster


@pytest.fixture
def condor(cluster, tmp_path):
    condor = Condor(cluster.head, tmp_path)
    yield condor
    condor.clear()


def test_open_mpi_runs_across_two_workers(condor):
    need_program("mpicc")
    shutil.copytree(ROOT / "examples/mpi", condor.folder, dirs_exist_ok=True)
    condor.pool.cli("run", "ring.sub", "--set", "request_cpus=2", cwd=condor.folder)
    lines = sorted(condor.read("ring.0.out").splitlines())
    assert lines[:4] == [f"rank {rank} of 4 is on node {rank // 2}" for rank in range(4)]
    assert condor.read("ring.0.err") == ""  # The two are one host to Open MPI, and must not share its memory.
    hosts = condor.history(limit=1)[0]["LastRemoteHosts"].split(",")
    assert len({host.partition("@")[2] for host in hosts}) == 2


def test_each_rank_has_its_nodes_folder_and_mpirun_gives_the_exit_code(condor):
    need_program("mpirun")
    condor.write("rank.sh", "#!/bin/sh\n[ . -ef $_CONDOR_SCRATCH_DIR ] && exit $((_CONDOR_PROCNO * 7))", True)
    job_id = condor.submit(
        parallel(2, "shell = condor_mpirun ./rank.sh", "transfer_input_files = rank.sh", "error = err")
    )
    assert condor.wait(job_id).exit_code == 7
    assert "non-zero" in condor.read("err")


def test_the_example_runs_on_one_machine(embedded_pool, tmp_path):
    need_program("mpicc")
    shutil.copytree(ROOT / "examples/mpi", tmp_path, dirs_exist_ok=True)
    embedded_pool.cli("run", "ring.sub", cwd=tmp_path)
    assert sorted((tmp_path / "ring.0.out").read_text().splitlines()) == [
        "rank 0 of 2 is on node 0",
        "rank 1 of 2 is on node 1",
        "the token made 2 hops, and pi is 3.141593",
    ]


def test_a_gang_rides_out_a_restart_of_its_manager(cluster, condor):
    gang = Gang(condor, 2, "request_cpus = 2", "job_lease_duration = 600").until_started()
    cluster.head.kill()
    cluster.head.up()
    until(lambda: "Reconnected" in condor.types(gang.id))
    gang.exit(0)
    assert condor.finish(gang.id)["NumJobStarts"] == 1


def test_a_gang_is_disconnected_until_its_last_node_is_given_up(cluster, condor):
    gang = Gang(condor, 2, "request_cpus = 2", "+JobLeaseDuration = 3").until_started()
    cluster.head.kill()
    until(lambda: not gang.alive())
    cluster.head.up()
    until(lambda: "Evicted" in condor.types(gang.id))
    told = [kind for kind in condor.types(gang.id) if "connect" in kind]
    assert told == ["Disconnected", "ReconnectFailed"] * 2


def test_a_gang_and_an_executor_lose_a_machine(cluster, condor, monkeypatch):
    """Each machine has one node, and room for one worker."""

    def slowly(number):
        time.sleep(0.1)
        return number, os.environ["_CONDOR_SCRATCH_DIR"]

    monkeypatch.chdir(condor.folder)
    lease = "+JobLeaseDuration = 3"
    gang = Gang(condor, 2, "request_cpus = 2", lease).until_started()
    with PoolExecutor(2, min_workers=2, home=cluster.head.home.path, submit=lease) as pool:
        until(lambda: len(pool.workers) == 2)
        results = pool.map(slowly, range(30))
        first = [next(results) for _ in range(10)]
        cluster.workers[0].kill()
        assert [number for number, _ in (*first, *results)] == list(range(30))
    assert len({folder for _, folder in first}) == 2
    until(lambda: "Evicted" in condor.types(gang.id))
    assert not gang.alive()
    assert "ReconnectFailed" in condor.types(gang.id)
    cluster.workers[0].up()
    gang.until_started(2).exit(0)
    condor.finish(gang.id)
