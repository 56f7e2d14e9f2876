"""Checkpoints in one container."""

import os
import shutil
import tarfile

import pytest

from gridcondor.messages import scheduler
from gridcondor.messages.common import FileInfo
from tests.checkpoints.support import ON_EXIT, ON_SIGNAL, STEPPER, Stepper, kept, tear
from tests.outside import need_module
from tests.pool import ROOT, eventually

VACATED = "when_to_transfer_output = ON_EXIT_OR_EVICT\n"


def test_the_example(condor):
    shutil.copytree(
        ROOT / "examples/checkpoint",
        condor.folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("*.log"),
    )
    condor.pool.cli("run", "collatz.sub", cwd=condor.folder)
    assert condor.read("collatz.out").splitlines() == [
        *(f"going on from {first}" for first in (1, 10_001, 20_001)),
        "26623 takes 307 steps",
    ]
    log = need_module("htcondor2").JobEventLog(str(condor.folder / "collatz.log"))
    assert [int(event.type) for event in log.events(0)] == [0, 1, 3, 3, 5]


def test_a_job_restarts_in_place_and_after_a_vacate_goes_on_from_its_last_checkpoint(condor):
    job = Stepper(condor, ON_EXIT)
    assert [job.checkpoint(), job.checkpoint(), job.checkpoint()] == [1, 2, 3]
    assert len(kept(condor.pool)) == 2
    assert job.vacate() == 3
    folders = [folder for _, folder in job.starts()]
    assert len(set(folders[:4])) == 1 != len(set(folders))
    ad = job.finish()
    assert [ad[name] for name in ("NumCkpts", "CheckpointNumber", "NumJobStarts")] == [3, 2, 2]
    assert condor.read("out") == "step 0\nstep 1\nstep 2\nstep 3\n"
    assert condor.types(job.id) == [
        "Submit",
        "Execute",
        *["Checkpointed"] * 3,
        "Evicted",
        "Execute",
        "Terminated",
    ]
    eventually(lambda: not kept(condor.pool))


def test_a_torn_checkpoint_gives_way_to_the_one_before(condor):
    job = Stepper(condor, ON_EXIT)
    job.checkpoint(), job.checkpoint()
    tear(kept(condor.pool)[-1])
    assert job.vacate() == 1
    (last,) = kept(condor.pool)
    last.write_bytes(last.read_bytes()[:100])
    assert job.vacate() == 0
    assert [remark.rpartition(" from ")[2] for remark in job.remarks()] == [
        "the one before it",
        "its beginning",
    ]
    job.checkpoint()
    condor.call(scheduler.RemoveJobs((job.id,)))
    eventually(lambda: not kept(condor.pool))


def test_the_checkpoint_signal_comes_before_a_vacate_or_a_hold_even_of_a_spooled_job(condor):
    job = Stepper(
        condor,
        f"{ON_SIGNAL}transfer_input_files = stepper.sh",
        files=(FileInfo("stepper.sh", data=STEPPER.encode()),),
    )
    assert job.vacate() == 1
    condor.call(scheduler.HoldJobs((job.id,)))
    assert job.after(lambda: condor.call(scheduler.ReleaseJobs((job.id,)))) == 2
    assert job.finish()["NumCkpts"] == 2


def test_on_exit_or_evict_keeps_what_a_vacated_job_leaves(condor):
    script = """
        [ -e tree ] && { cat tree/link same; stat -c '%a %Y %h' tree/file; ls tree; exit; }
        mkdir -p tree/empty; ln -s file tree/link; mkfifo tree/pipe
        trap 'echo kept > tree/file; chmod 750 tree/file; touch -d @5 tree/file; ln tree/file same; exit' TERM
        echo first; touch "$1/ready"
        while :; do sleep 0.02; done
    """
    job_id = condor.script(script, f"{VACATED}arguments = {condor.folder}")
    eventually((condor.folder / "ready").exists)
    condor.call(scheduler.VacateJobs((job_id,)))
    condor.finish(job_id)
    assert condor.read("out").split() == ["first", "kept", "kept", "750", "5", "2", "empty", "file", "link"]
    assert condor.read("same") == "kept\n"


@pytest.mark.parametrize("listed", ["latest", "."])
def test_a_listed_link_brings_what_it_leads_to_and_the_pools_own_files_stay_behind(condor, listed):
    script = """
        [ -L latest ] && { cat latest/model; stat -c %a run/5 run/5/model; exec condor_chirp ulog again; }
        mkdir -p run/5; echo kept > run/5/model; chmod 666 run/5/model; chmod 575 run/5
        ln -s 5 run/last; ln -s "$PWD/run/last" latest
        trap exit TERM; touch "$1/ready"
        while :; do sleep 0.02; done
    """
    text = f"{VACATED}arguments = {condor.folder}\ntransfer_checkpoint_files = {listed}\nwant_io_proxy = true"
    job_id = condor.script(script, f'{text}\ntransfer_output_files = ""')
    eventually((condor.folder / "ready").exists)
    eventually(lambda: "Execute" in condor.types(job_id))
    condor.call(scheduler.HoldJobs((job_id,)))
    (archive,) = eventually(lambda: "NumCkpts" in condor.job(job_id) and kept(condor.pool))
    with tarfile.open(archive) as saved:
        assert [name for name in saved.getnames() if os.path.basename(name).startswith(".")] == []
    condor.call(scheduler.ReleaseJobs((job_id,)))
    condor.finish(job_id)
    assert condor.read("out").split() == ["kept", "575", "666"]


def test_what_a_killed_job_leaves_is_not_a_checkpoint(condor):
    script = """
        [ -e "$1/ready" ] && exec test ! -e half
        trap '' TERM; touch half "$1/ready"; sleep 600
    """
    job_id = condor.script(script, f"{VACATED}arguments = {condor.folder}\njob_max_vacate_time = 0")
    eventually((condor.folder / "ready").exists)
    condor.call(scheduler.VacateJobs((job_id,)))
    assert "NumCkpts" not in condor.finish(job_id)


def test_a_job_without_transfer_keeps_its_checkpoint_where_it_is(condor):
    job = Stepper(condor, "checkpoint_exit_code = 85\nshould_transfer_files = no")
    assert [job.checkpoint(), job.vacate(), kept(condor.pool)] == [1, 1, []]
    assert job.finish()["NumCkpts"] == 1
    assert condor.read("out") == "step 0\nstep 1\nstep 1\n"


def test_dying_of_an_agreed_signal_is_a_checkpoint_too(condor):
    text = (
        "+WantFTOnCheckpoint = true\n+SuccessCheckpointExitBySignal = true\n+SuccessCheckpointExitSignal = 1"
    )
    assert (
        condor.finish(condor.script("[ -e state ] || { touch state; kill -HUP $$; }", text))["NumCkpts"] == 1
    )


def test_the_python_universe_restarts_its_interpreter(condor):
    condor.write(
        "job.py",
        "import os\nprint(count := len(os.listdir('s')) if os.path.exists('s') else 0)\n"
        "os.makedirs(f's/{count}')\nraise SystemExit(85 if count < 2 else 0)",
    )
    job_id = condor.submit("universe = python\nexecutable = job.py\noutput = out\ncheckpoint_exit_code = 85")
    assert (condor.finish(job_id)["NumCkpts"], condor.read("out")) == (2, "0\n1\n2\n")


def test_a_missing_checkpoint_file_holds_the_job(condor):
    held = condor.held(condor.script("exit 85", ON_EXIT))
    assert (held["HoldReasonCode"], held["HoldReasonSubCode"]) == (36, 2)
    assert "the checkpoint file state: No such file" in held["HoldReason"]
