"""Checkpoints across machines, restarts and a CheckpointServer."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from gridcondor.messages import claims, scheduler
from gridcontainer.messages import core, ogsi
from tests.checkpoints.support import ON_EXIT, ON_SIGNAL, Stepper, kept, tear
from tests.network.support import Cluster, until
from tests.services.support import Condor

pytestmark = pytest.mark.slow

OWNER = """
    POLLING_INTERVAL = 0.1
    PERIODIC_CHECKPOINT = TARGET.Often =?= true && time() - LastPeriodicCheckpoint >= 1
"""
THE_MANAGERS = "USE_CKPT_SERVER = true"
A_SERVER = 'extra_services = ["gridcondor.checkpoint_server:Checkpoints"]'
AT_THE_SERVER = "instances"


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """A manager with the server, a member that submits, and two workers that cannot be dialled."""
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("migration"))) as cluster:
        head = cluster.manager()
        with ThreadPoolExecutor() as threads:
            submit = threads.submit(cluster.member, "submit", policy=THE_MANAGERS)
            workers = [
                threads.submit(cluster.member, slots=1, nat=True, policy=OWNER, config=one)
                for one in (A_SERVER, "")
            ]
        yield head, submit.result(), [one.result() for one in workers]


@pytest.fixture
def condor(machines, tmp_path):
    head, submit, _ = machines
    yield (condor := Condor(submit, tmp_path))
    condor.call(scheduler.RemoveJobs(constraint="true"))
    until(lambda: not (condor.queue() or kept(submit) or kept(head, AT_THE_SERVER)))


@contextlib.contextmanager
def policy_of(submit, policy):
    def use(text):
        submit.write("policy.conf", text)
        submit.client.call("Master", core.ReloadConfiguration())

    use(policy)
    try:
        yield
    finally:
        use(THE_MANAGERS)


def worker_of(job, workers):
    return next(one for one in workers if job.starts()[-1][1].startswith(str(one.scratch)))


def peak_mib(pool):
    status = Path(f"/proc/{pool.home.address().pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


def test_a_vacated_job_goes_on_from_where_it_was_on_another_worker(condor, machines):
    head, submit, workers = machines
    job = Stepper(condor, ON_SIGNAL)
    assert job.checkpoint() == 1
    first = worker_of(job, workers)
    assert job.after(lambda: first.client.call("Startd", claims.DrainJobs(claims.DrainSpeed.QUICK))) == 2
    first.client.call("Startd", claims.CancelDrain())
    assert worker_of(job, workers) is not first
    assert (len(kept(head, AT_THE_SERVER)), kept(submit), job.remarks()) == (2, [], [])
    ad = condor.job(job.id)
    assert str(2 * ad["CheckpointSize"]) in head.cli("inspect", ad["CheckpointHandle"]).stdout

    tear(kept(head, AT_THE_SERVER)[-1])
    assert job.after(lambda: worker_of(job, workers).cli("drain", "--fast", "--resume-on-completion")) == 1
    job.finish()
    assert condor.read("out") == "step 0\nstep 1\n"


def test_the_owners_policy_asks_for_checkpoints(condor):
    job = Stepper(condor, f"{ON_SIGNAL}+Often = true")
    deaf = condor.submit(f"executable = /bin/sleep\narguments = 600\n{ON_SIGNAL}+Often = true")
    assert job.until_start(3) >= 2
    assert condor.job(job.id)["NumJobStarts"] == 1
    held = condor.held(deaf)
    assert (held["HoldReasonCode"], "which it must catch" in held["HoldReason"]) == (36, True)


def test_a_checkpoint_taken_while_either_side_is_down_is_saved_when_it_returns(condor, machines):
    _, submit, workers = machines
    job = Stepper(condor, ON_EXIT)
    job.checkpoint()
    for step, pool in enumerate((worker_of(job, workers), submit), 2):
        pool.kill()
        (flag := condor.folder / "checkpoint").touch()
        until(lambda flag=flag: not flag.exists())
        assert job.after(pool.up) == step
    ad = job.finish()
    assert (ad["NumCkpts"], ad["NumJobStarts"]) == (3, 1)
    assert condor.read("out") == "step 0\nstep 1\nstep 2\nstep 3\n"


def test_the_shadow_keeps_what_the_server_cannot(condor, machines):
    head, submit, _ = machines
    with policy_of(submit, f"{THE_MANAGERS}\nCKPT_SERVER_CLIENT_TIMEOUT = 0.1"):
        job = Stepper(condor, ON_EXIT)
        job.checkpoint()
        head.client.call("Master", core.StopService("CheckpointServer"))
        try:
            assert job.checkpoint() == 2
        finally:
            head.client.call("Master", core.StartService("CheckpointServer"))
        assert "the checkpoint server failed" in job.remarks()[0]
        assert (len(kept(head, AT_THE_SERVER)), len(kept(submit)), job.vacate()) == (1, 1, 2)


def test_a_server_that_hangs_is_given_up_too(condor, machines):
    _, submit, (named, _) = machines
    server = psutil.Process(named.home.address().pid)
    with policy_of(submit, f"CKPT_SERVER_HOST = {named.name}\nCKPT_SERVER_CLIENT_TIMEOUT = 0.1"):
        job = Stepper(condor, f'{ON_EXIT}requirements = Machine != "{named.name}"')
        server.suspend()
        try:
            assert job.checkpoint() == 1
        finally:
            server.resume()
        assert "has not answered in 1 s" in job.remarks()[0]
        assert (len(kept(submit)), job.vacate()) == (1, 1)


def test_a_job_that_has_flocked_keeps_its_checkpoints_and_its_chirp(pool, machines):
    head = machines[0]
    policy = pool.write("policy", f"FLOCK_DELAY = 0.2\nFLOCK_TO = {head.name}\nSTART = false")
    pool.up("--slots", 1, "--policy", policy)
    pool.cli("join", head.cli("invite", "laptop.example", "--role", "flock", "--users", "*@*").stdout)
    job = Stepper(condor := Condor(pool), ON_SIGNAL)
    assert [job.checkpoint(), job.vacate()] == [1, 2]
    job.finish()
    condor.finish(condor.script("echo lent | condor_chirp put - there", "want_io_proxy = true"))
    assert condor.read("there") == "lent\n"


def test_a_checkpoint_of_many_pieces_comes_back_whole_from_the_server_on_a_named_host(condor, machines):
    _, submit, (named, _) = machines
    with policy_of(submit, f"CKPT_SERVER_HOST = {named.name}"):
        handle = move_bulk(condor, 3)["CheckpointHandle"]
    server = named.client.call("CheckpointServer", ogsi.CreateService()).locator.handles[0]
    assert handle.rpartition("/")[0] == server.rpartition("/")[0]


def test_a_large_checkpoint_moves_in_constant_memory(embedded_pool, tmp_path):
    Path(f"/proc/{embedded_pool.home.address().pid}/clear_refs").write_text("5")  # Forget the peak so far.
    before = peak_mib(embedded_pool)
    move_bulk(Condor(embedded_pool, tmp_path), 64)
    assert peak_mib(embedded_pool) - before < 40


def move_bulk(condor, mib):
    script = f"""
        [ -e state ] && {{ cksum state | cmp - sum; exit; }}
        head -c {mib}M /dev/urandom > state; cksum state > sum
        trap 'exit 0' TERM; touch "$1/ready"
        while :; do sleep 0.02; done
    """
    text = f"""
        arguments = {condor.folder}
        when_to_transfer_output = ON_EXIT_OR_EVICT
        transfer_checkpoint_files = state, sum
        transfer_output_files = sum
    """
    job_id = condor.script(script, text)
    until((condor.folder / "ready").exists)
    condor.call(scheduler.VacateJobs((job_id,)))
    job = condor.finish(job_id)
    assert job["CheckpointSize"] > mib * 2**20
    return job
