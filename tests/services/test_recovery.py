import os
import signal

import psutil

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import FileInfo
from gridcondor.messages.execution import GetStatus, Phase
from tests.pool import eventually, is_alive

TRANSFER = "should_transfer_files = YES\noutput = out\nlog = job.log"


def logged(condor):
    return [line[:3] for line in condor.read("job.log").splitlines() if line[:3].isdigit()]


def test_jobs_outlive_a_killed_container_and_are_picked_up(fresh):
    fresh.pool.up("--slots", 2)
    running, ending = fresh.gated("running", TRANSFER), fresh.gated("ending", "should_transfer_files = YES")
    waiting = fresh.gated("waiting", "request_cpus = 2", running=False)
    shadow, old_url = fresh.job(running)["ShadowHandle"], fresh.pool.url
    fresh.pool.kill()
    fresh.let_go("ending")
    eventually(lambda: not is_alive(fresh.starts("ending")[0]))

    fresh.pool.up("--slots", 2, "--port", 0)
    assert fresh.pool.url != old_url
    fresh.finish(ending)
    assert fresh.read("ending.result") == "done\n"
    assert fresh.call(GetStatus(Phase.STAGING_IN, 30), shadow).phase is Phase.RUNNING
    eventually(lambda: fresh.slots()["slot1"]["Cpus"] == 1)
    assert fresh.starts("waiting") == []

    fresh.let_go("running")
    fresh.let_go("waiting")
    fresh.finish(running)
    fresh.finish(waiting)
    assert [len(fresh.starts(name)) for name in ("running", "ending", "waiting")] == [1, 1, 1]
    assert fresh.read("out") == "waiting\n"
    assert logged(fresh) == ["000", "001", "005"]


def test_down_vacates_unless_jobs_are_kept(fresh):
    fresh.pool.up("--slots", 1)
    job = fresh.gated(text=TRANSFER)
    fresh.pool.cli("down", "--keep-jobs")
    assert is_alive(fresh.starts()[0])

    fresh.pool.up("--slots", 1).cli("down")
    assert not is_alive(fresh.starts()[0])
    assert logged(fresh) == ["000", "001", "004"]
    assert not any(fresh.pool.scratch.iterdir())

    fresh.let_go()
    fresh.pool.up("--slots", 1)
    assert fresh.finish(job)["NumJobStarts"] == len(fresh.starts()) == 2


def test_a_job_whose_runner_dies_is_killed_and_run_again(fresh):
    fresh.pool.up("--slots", 1)
    job = fresh.gated()
    os.kill(psutil.Process(fresh.starts()[0]).ppid(), signal.SIGKILL)
    fresh.until_started(job, times=2)
    assert not is_alive(fresh.starts()[0])
    fresh.let_go()
    fresh.finish(job)
    assert fresh.types(job) == ["Submit", "Execute", "Evicted", "Execute", "Terminated"]


def test_kills_under_load_lose_nothing_and_repeat_nothing(fresh):
    fresh.pool.up("--slots", 4)
    text = f"shell = echo $(Process) >> {fresh.folder}/ran; echo > out.$(Process)\n{TRANSFER}\nqueue 120"
    jobs = fresh.submit_all(text.replace("output = out\n", ""))
    for finished in (10, 40, 70):
        eventually(lambda finished=finished: len(fresh.history(projections=("ProcId",))) >= finished)
        fresh.pool.kill()
        fresh.pool.up("--slots", 4)
    eventually(lambda: not fresh.queue(limit=1))
    assert sorted(map(int, fresh.read("ran").split())) == list(range(120))
    assert len(list(fresh.folder.glob("out.*"))) == 120
    assert sorted(logged(fresh)) == ["000"] * 120 + ["001"] * 120 + ["005"] * 120
    assert sorted(event.job_id for event in fresh.events() if event.type == "Terminated") == sorted(jobs)


def test_the_spool_drops_only_old_content_that_no_job_needs(fresh):
    fresh.pool.up()

    def submit(name, **options):
        text = "shell = rev in > out\ntransfer_input_files = in\nqueue"
        return fresh.call(messages.Submit(text, files=(FileInfo("in", data=name),), **options)).job_ids[0]

    fresh.finish(submit(b"finished\n"))
    submit(b"queued\n", hold=True)
    fresh.pool.cli("down")
    spool = fresh.pool.home.path / "spool"
    for path in spool.iterdir():
        os.utime(path, (0, 0))
    fresh.pool.up()
    eventually(lambda: len(os.listdir(spool)) == 2)
    assert {path.read_bytes() for path in spool.iterdir()} == {b"dehsinif\n", b"queued\n"}
