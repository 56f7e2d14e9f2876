"""Grid jobs, and parts of requests, that go to another container's factory."""

import os

import pytest

from gridcondor.classad import ClassAd, parse_ads
from gridcondor.gram._rsl_writing import rsl_for
from gridcondor.languages.gram import Site, read_request
from gridcondor.messages import gram
from gridcondor.messages.common import CONDOR, FileInfo
from gridcondor.messages.scheduler import WaitForJob
from tests.gram.support import Desk
from tests.pool import Pool, eventually, is_alive

slow = pytest.mark.slow


def read_back(attributes, *inputs):
    text = rsl_for(ClassAd(parse_ads(attributes)[0]), [FileInfo(name) for name in inputs], "fork")
    (job,) = read_request(text, source="RSL", site=Site("/s", "/h", "")).jobs
    return job


def test_an_ad_is_written_as_rsl_that_says_the_same():
    job = read_back(
        r"""[Cmd = "/x/a b"; Iwd = "/x"; Arguments = "'$(HOME) \")(' '' #"; Environment = "A=(*"; Out = "o";
        Err = "/x/o"; RequestMemory = 5; BatchRuntime = 61; TransferOutput = "d/e"; Remote_Tag = "$(x)";
        GridAttributes = [colour = "red"]]""",
        "a b",
        "client:odd/inner",
    )
    assert (job.executable, job.arguments) == ("/s/work/a b", ('$(HOME) ")(', "", "#"))
    assert (job.environment, job.others, job.stderr) == ({"A": "(*"}, {"colour": "red"}, job.stdout)
    assert (job.needs.memory_mib, job.needs.wall_seconds, job.manager) == (5, 61, "fork")
    assert [one.source for one in job.stage_in] == ["client:a b", "client:client:odd"]
    assert job.stage_out[0][:2] == ("/s/work/d/e", "client:e")
    assert job.condor_submit == {"+Tag": '"$(DOLLAR)(x)"', "+SubmitterHops": "1"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A container, and another for which it has a credential."""
    near, far = (Pool(tmp_path_factory.mktemp(name)) for name in ("near", "far"))
    try:
        token = near.write("token", far.up("--slots", 2).token)
        near.configure(
            f'[grid]\npoll_interval = 0.5\n[grid.managers.gt4.credentials]\n"{far.url}" = "{token}"'
        )
        yield near.up("--slots", 1), far
    finally:
        near.close()
        far.close()


def managed_jobs(pool):
    return pool.client.service_data(gram.FACTORY, CONDOR["instanceCount"])[0].decode(int)


def submit(desk, far, commands, *options):
    text = f"universe = grid\ngrid_resource = gt4 {far.url}/services/ManagedJobFactory\n{commands}\nqueue"
    desk.pool.cli("submit", desk.write("job.sub", text), *options, cwd=desk.path)
    return max(
        (f"{job['ClusterId']}.0" for job in desk.pool.json("q") + desk.pool.json("history")), key=float
    )


def outcome(pool, job_id):
    return pool.client.call("Scheduler", WaitForJob(job_id, 50))


@slow
def test_files_go_both_ways_and_the_true_ending_comes_back(pair):
    near, far = pair
    desk = Desk(near)
    (desk.path / "big").write_bytes(big := os.urandom(300_000))
    before = (desk.path / "big").stat().st_ino
    desk.write("job.sh", '#!/bin/sh\ncp big copy; echo "$1" >&2; cat; kill -USR1 $$\n', executable=True)
    desk.write("in", "typed\n")
    commands = "executable = job.sh\narguments = \"'a  b'\"\ntransfer_input_files = big\ninput = in"
    assert outcome(near, submit(desk, far, f"{commands}\noutput = out\nerror = err")).exit_signal == 10
    assert (desk.read("out"), desk.read("err"), (desk.path / "copy").read_bytes()) == (
        "typed\n",
        "a  b\n",
        big,
    )
    assert (desk.path / "big").stat().st_ino == before
    eventually(lambda: not managed_jobs(far))


@slow
def test_a_part_with_a_contact_runs_there_once_though_both_sides_are_killed(pair):
    near, far = pair
    desk = Desk(near)
    contact = f"(resource_manager_contact={far.url}/services/ManagedJobFactory)(jobmanager=fork)"
    job = desk.create(f"+(&{desk.gated()}{contact}(stdout=out))(&{desk.gated('doomed')}{contact})")
    (doomed,) = desk.starts(name="doomed")
    job.until("Active")
    assert near.cli("tail", job.created.job_ids[0]).stdout == "started\n"
    port = far.url.rpartition(":")[2]
    near.kill(), far.kill()
    near.up("--slots", 1).cli("rm", job.created.job_ids[1])
    far.up("--slots", 2, "--port", port)
    desk.let_go()
    assert "part 1: job" in job.failed()
    assert (job.parts[0].state, desk.read("out")) == (gram.GramState.DONE, "started\nfinished\n")
    eventually(lambda: not is_alive(doomed) and not managed_jobs(far))
    assert (
        len(desk.starts()) == [one.get("GridResource") for one in far.json("history")].count("fork") - 1 == 1
    )


@slow
def test_a_refusal_there_holds_the_job_with_its_reason(pair):
    near, far = pair
    job_id = submit(desk := Desk(near), far, f"executable = /bin/true\ngrid_resource = gt4 {far.url} sge")
    assert "there is no job manager sge here" in eventually(
        lambda: near.json("q", job_id)[0].get("HoldReason")
    )
    desk.pool.cli("rm", job_id)
