"""RSL, xRSL and GT4 job XML through the command, the Python client and a stub made from the WSDL."""

import json
import re
import shutil
import signal
import subprocess

import pytest
import requests
import zeep

from gridcondor import PoolClient
from gridcondor.messages import gram
from tests.gram.support import Desk
from tests.outside import need_program
from tests.pool import ROOT, eventually, is_alive

pytestmark = pytest.mark.slow

COPY = "&(executable=/bin/cp)(arguments=words.txt copy)(stagein=words.txt)"


@pytest.fixture
def desk(embedded_pool):
    desk = Desk(embedded_pool)
    shutil.copytree(ROOT / "examples/rsl", desk.path, dirs_exist_ok=True)
    return desk


@pytest.fixture(scope="module")
def remote(embedded_pool):
    """The environment of a user on another machine."""
    token = embedded_pool.user("carol@example.org")
    return {"GRIDCONTAINER_URL": embedded_pool.url, "GRIDCONTAINER_TOKEN": token}


def cli(desk, *arguments, **options):
    return desk.pool.cli(*arguments, cwd=desk.path, **options)


def clusters(result):
    return re.search(r"cluster (.*)\.", result.stdout)[1].split(", ")


def test_an_example_runs_with_no_container_up_and_leaves_nothing(pool):
    shutil.copytree(ROOT / "examples/rsl", pool.folder, dirs_exist_ok=True)
    dry = pool.cli(
        "submit", "--dry-run", "--json", "count.rsl", "--set", "stagein=gsiftp://example.invalid/a"
    )
    assert [ad["RequestMemory"] for ad in json.loads(dry.stdout)] == [200]
    assert "warning: stagein: nothing here can transfer gsiftp:" in dry.stderr
    said = pool.cli("run", "count.rsl").stdout
    assert re.search(r"Memory +200 MiB\n(.*\n)+Wrote count.txt", said)
    assert (pool.folder / "count.txt").read_text() == "11 words.txt\n"
    assert not list(pool.scratch.glob("gridcontainer-job-*"))


@pytest.mark.parametrize("example", ["count.xrsl", "count.xml"])
def test_the_other_examples_run_from_another_machine(desk, remote, example):
    assert "Wrote count.txt" in cli(desk, "run", example, env=remote).stdout
    assert desk.read("count.txt").split()[0] == "11"


def test_a_multi_request_runs_java_and_mpi_and_a_failure_is_told(desk):
    need_program("mpirun")
    desk.write("Hi.java", 'class Hi { public static void main(String[] a) { System.out.println("hi"); } }')
    javac = [need_program("javac"), "-J-XX:TieredStopAtLevel=1", "-d", "classes", "Hi.java"]
    subprocess.run(javac, cwd=desk.path, check=True)
    desk.write("stale", "")
    text = """+(&(executable=Hi)(codebases=classes)(stdout=java))
        (&(executable=/usr/bin/printenv)(arguments=OMPI_COMM_WORLD_RANK)(jobtype=mpi)(count=2)(stdout=mpi))
        (&(executable=/no/such/program)(stageout=stale))"""
    result = cli(desk, "run", "--spool", "-", input=text, expect=1)
    assert (desk.read("java"), sorted(desk.read("mpi").split())) == ("hi\n", ["0", "1"])
    assert result.stdout.endswith("4 jobs: 3 succeeded, 1 removed\nWrote java, mpi\n")
    assert re.search(r"1 of 3 parts failed; part 2: .*/no/such/program", result.stderr)


def test_each_part_is_released_or_removed_by_its_own_id_and_then_fetched(desk, remote):
    text = f"+({COPY}(stageout=copy)(hold_state=StageIn))({COPY}(hold_state=StageOut))"
    held = cli(desk, "run", "-", input=text, env=remote, expect=1)
    first, second = clusters(held)
    assert f"`gridcontainer release {first} {second}` lets it go on" in held.stderr
    assert "has not finished" in cli(desk, "fetch", second, env=remote, expect=1).stderr
    cli(desk, "rm", second, env=remote)
    cli(desk, "release", first, env=remote)
    assert "1 of 2 parts failed; part 1: cancelled" in cli(desk, "wait", first, env=remote, expect=1).stderr
    assert cli(desk, "fetch", first, second, env=remote).stdout.count("fetched 1 file") == 1
    assert desk.read("copy") == desk.read("words.txt")


def test_a_wait_for_everything_covers_a_job_that_has_left_the_queue(desk, files):
    env = {"GRIDCONTAINER_URL": desk.pool.url, "GRIDCONTAINER_TOKEN": desk.pool.user("dave@example.org")}
    files.gate("/slow")
    cli(desk, "submit", "-", input=f"{COPY}(file_stage_out=(copy {files.url}/slow))", env=env)
    eventually(lambda: files.asked("/slow"))
    assert "timed out" in cli(desk, "wait", "--timeout", 0.5, env=env, expect=1).stderr


def test_ctrl_c_cancels_it_and_cleans_up(desk):
    desk.write("x.rsl", f"&{desk.gated()}(file_clean_up=words.txt)")
    with desk.pool.popen("run", "x.rsl", cwd=desk.path) as run:
        (pid,) = desk.starts()
        run.send_signal(signal.SIGINT)
        assert "cancelled the job" in run.communicate(timeout=30)[1]
    assert (run.returncode, (desk.path / "words.txt").exists()) == (130, False)
    eventually(lambda: not is_alive(pid))


def test_the_python_client_waits_for_staging(desk):
    with PoolClient(home=desk.pool.home.path) as pool:
        count = pool.submit(desk.path / "count.rsl", folder=desk.path, spool=True)
        ends = ("(stageout=absent)", "(hold_state=StageOut)", "(directory=/no/such)(stdin=/no/input)")
        others = [pool.submit(f"&(executable=/bin/true){end}", folder=desk.path) for end in ends]
        assert pool.wait(count)[0].succeeded
        assert pool.read(count.job_ids[0], "count.txt") == b"11 words.txt\n"
        assert pool.fetch(count, desk.path / "got") == [desk.path / "got/count.txt"]
        outcomes = pool.wait([one.job_ids[0] for one in others])
        assert [one.state for one in outcomes] == ["Removed", "Held", "Removed"]
        desk.client.call(others[1].managed_job, gram.ReleaseManagedJob())
        assert pool.wait(others[1])[0].succeeded


def test_zeep_drives_a_job_from_the_wsdl_alone(desk):
    session = requests.Session()
    session.auth, session.trust_env = ("", desk.pool.token), False

    def stub(path):
        return zeep.Client(f"{desk.pool.url}/services/{path}?wsdl", transport=zeep.Transport(session=session))

    created = stub(gram.FACTORY).service.createManagedJob(
        text="&(executable=/bin/cat)(stdin=in)(stdout=out)(hold_state=Pending)",
        file=[{"name": "in", "data": b"hello\n"}],
    )
    job = stub(created.handle.split("/", 3)[3]).service
    job.releaseManagedJob()
    (part,) = job.queryManagedJob().part
    assert stub(part.stdout.split("/", 3)[3]).service.readStream(offset=1, wait=30).chunk.data == b"ello\n"
    eventually(lambda: job.GetResourceProperty("condor:state") == ["Done"])
    assert job.readJobFile(jobId=created.jobId[0], name="out").data == b"hello\n"
    job.DestroyResource()
    with pytest.raises(zeep.exceptions.Fault):
        job.queryManagedJob()


def test_all_reaches_the_parts_that_the_queue_has_no_say_in(desk):
    env = {"GRIDCONTAINER_URL": desk.pool.url, "GRIDCONTAINER_TOKEN": desk.pool.user("erin@example.org")}
    others = desk.create("&(executable=/bin/true)(hold_state=StageOut)")
    others.until("StageOut", holding=True)
    text = "+" + "".join(f"({COPY}(hold_state={state}))" for state in ("StageIn", "StageOut", "CleanUp"))
    first = clusters(cli(desk, "run", "-", input=text, env=env, expect=1))[0]
    assert "was released" in cli(desk, "release", "--all", env=env).stdout
    cli(desk, "wait", first, env=env)
    (last,) = clusters(cli(desk, "run", "-", input=f"{COPY}(hold_state=StageOut)", env=env, expect=1))
    cli(desk, "rm", "--all", env=env)
    assert "failed: cancelled" in cli(desk, "wait", last, env=env, expect=1).stderr
    assert others.parts[0].holding
    others.destroy()
