"""Jobs on a real Slurm, through a container that was started with `--engine slurm`."""

import json
import shutil
import sys

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad
from gridcondor.messages.execution import Ending, FollowJob, GetStatus, Phase, Tail, Vacate
from tests.outside import need_program
from tests.pool import Pool, eventually, is_alive
from tests.services.support import EXIT, Condor

pytestmark = pytest.mark.slow

SLURM = "universe = grid\ngrid_resource = batch slurm\n"
# The real commands, which count their calls and, while there is a file of that name, misbehave.
SBATCH = """
    #!/bin/sh
    echo >> {0}/sbatch.calls
    while [ -e {0}/slow ]; do sleep 0.02; done
    {1} "$@" > {0}/answer.$$ || exit
    if [ -e {0}/deaf ]; then echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1; fi
    cat {0}/answer.$$
"""
SQUEUE = """
    #!/bin/sh
    echo >> {0}/squeue.calls
    if [ -e {0}/down ]; then echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1; fi
    if [ -e {0}/stalled ] && [ -s {0}/sbatch.calls ]; then exec rm {0}/stalled; fi
    if [ -e {0}/forgetful ]; then exec {1} "$@" --states=PD,R,CG; fi
    exec {1} "$@"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, slurm):
    pool = Pool(tmp_path_factory.mktemp("slurm 100%"))
    pool.switches = tmp_path_factory.mktemp("commands")
    for name, text in (("sbatch", SBATCH), ("squeue", SQUEUE)):
        pool.write(pool.switches / name, text.format(pool.switches, shutil.which(name)), executable=True)
    pool.environment |= {**slurm.environment, "PATH": f"{pool.switches}:{pool.environment['PATH']}"}
    python = f'[startd.universes]\npython.command = ["{sys.executable}", "-S"]'
    pool.configure(f"[grid]\npoll_interval = 0.3\n{python}")
    yield pool.up("--engine", "slurm")
    pool.close()


@pytest.fixture
def condor(site, slurm, tmp_path):
    (site.switches / "sbatch.calls").write_text("")
    yield (condor := Condor(site, tmp_path))
    for name in ("slow", "deaf", "down", "stalled", "forgetful", "scancel"):
        (site.switches / name).unlink(missing_ok=True)
    condor.clear()
    eventually(lambda: not list(site.home.path.glob("grid-*/*/")) and not slurm.jobs())


def calls(condor, command):
    return len((condor.pool.switches / f"{command}.calls").read_text())


def slurm_id(condor, job_id):
    return eventually(lambda: condor.job(job_id).get("GridJobId")).split()[-1]


def test_run_sends_ordinary_jobs_there_and_their_text_stays_text(condor):
    hostile = "$(DOLLAR)(touch no) `touch no` ; %j \\"
    program = """
        import json, os, sys
        print(json.dumps([sys.argv[1:], os.environ["TEXT"], os.environ["SLURM_CPUS_PER_TASK"], input()]))
        open("made", "w").write(os.environ["SLURM_JOB_NAME"])
    """
    condor.write("a $(x) '.py", program)
    condor.write("in", "given\n")
    text = f"""
        universe = python
        executable = a $(DOLLAR)(x) '.py
        arguments = "'{hostile}' '""'''"
        environment = "TEXT='{hostile}' SLURM_CPUS_PER_TASK=stale"
        batch_name = {hostile}x
        batch_queue = main
        rank = Mips
        input = in
        output = out %j
        should_transfer_files = yes
        request_cpus = 3
        queue
    """
    said = condor.pool.cli("run", condor.write("job.sub", text), cwd=condor.folder).stderr
    assert said == "warning: rank has no effect on a job that goes to slurm\n"
    plain = hostile.replace("$(DOLLAR)", "$")
    assert json.loads(condor.read("out %j")) == [[plain, "\"'"], plain, "3", "given"]
    assert condor.read("made") == f"{plain}x"


@pytest.mark.parametrize("native", [False, True])
def test_a_new_line_makes_no_directive_command_or_row(condor, native):
    text = "\n#SBATCH --partition=closed\ntouch no\n1|CANCELLED|||\n"
    condor.write(f"job{text}", '#!/bin/sh\nprintf %s "$1" "$TEXT"', executable=True)
    (ad,) = condor.ads_of(f"{SLURM}executable = job\noutput = out\nnative_script = {native}")
    ad.update(Cmd=f"{condor.folder}/job{text}", Arguments=f"'{text}'", Environment=f"'TEXT={text}'")
    ad.update(JobBatchName=text, BatchProject=text)
    condor.finish(*condor.call(messages.Submit(jobs=(Ad.typed(ad),))).job_ids)
    assert condor.read("out") == 2 * text


def test_many_jobs_are_polled_and_cancelled_together(condor):
    waiting = condor.submit_all(f"{EXIT}batch_queue = closed\nqueue 20")
    eventually(lambda: all(job.get("GridJobStatus") == "PENDING" for job in condor.queue()))
    before = calls(condor, "squeue")
    condor.call(messages.RemoveJobs(waiting))
    condor.until_gone(*waiting)
    assert calls(condor, "squeue") - before < len(waiting) / 2


def test_a_cancellation_is_not_given_up_when_its_command_cannot_run(condor, slurm):
    slurm_id(condor, job_id := condor.submit(f"{EXIT}batch_queue = closed"))
    broken = condor.pool.write(condor.pool.switches / "scancel", "#!/absent/sh\n", executable=True)
    condor.call(messages.HoldJobs((job_id,)))
    eventually(lambda: "cannot run scancel" in condor.job(job_id).get_str("GridJobReason"))
    broken.unlink()
    eventually(lambda: not slurm.jobs())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("executable = /bin/true\nbatch_queue = nowhere", "Invalid partition name"),
        ('executable = /bin/true\nbatch_runtime = "1h"', 'must be a number of seconds, not "1h"'),
        ("executable = absent", "absent: No such file or directory"),
    ],
)
def test_what_slurm_or_the_node_refuses_holds_the_job(condor, text, words):
    assert words in condor.held(condor.submit(SLURM + text))["HoldReason"]


def test_after_a_kill_in_sbatch_that_job_goes_once_and_those_slurm_forgot_get_their_true_ends(condor, slurm):
    wait = f"touch $0.began; until [ -e {condor.folder}/go ]; do sleep 0.02; done"
    jobs = [
        condor.submit(f"executable = {condor.write(name, f'#!/bin/sh{chr(10)}{wait}; {end}', True)}")
        for name, end in (("exits", "exit 137"), ("dies", "kill -9 $$"), ("cancelled", "sleep 60"))
    ]
    cancelled = [slurm_id(condor, job_id) for job_id in jobs][-1]
    eventually(lambda: len(list(condor.folder.glob("*.began"))) == 3)
    (slow := condor.pool.switches / "slow").touch()
    caught = condor.gated(running=False)
    eventually(lambda: calls(condor, "sbatch") == 4)
    condor.pool.kill()
    (condor.folder / "go").touch()
    slurm.run("scancel", cancelled)
    eventually(lambda: not slurm.jobs())
    (condor.pool.switches / "forgetful").touch()
    condor.pool.up("--engine", "slurm")
    slow.unlink()
    condor.let_go()
    exited, died = map(condor.wait, jobs[:2])
    assert (exited.exit_code, died.exit_signal) == (137, 9)
    assert "was cancelled, or reached a limit" in condor.held(jobs[2])["HoldReason"]
    condor.finish(caught)
    assert (calls(condor, "sbatch"), len(condor.starts())) == (4, 1)


def test_a_job_is_submitted_once_though_the_answer_is_lost_and_it_comes_and_goes_unseen(condor, slurm):
    for name in ("deaf", "down", "forgetful"):
        (condor.pool.switches / name).touch()
    condor.let_go()
    job_id = condor.gated(running=False)
    eventually(lambda: condor.starts() and not slurm.jobs())
    assert "cannot be used just now: sbatch: error: Socket" in condor.pool.cli("why", job_id).stdout
    (condor.pool.switches / "down").unlink()
    condor.finish(job_id)
    assert (calls(condor, "sbatch"), len(condor.starts())) == (1, 1)
    assert condor.types(job_id).count("GridResourceDown") == condor.types(job_id).count("GridResourceUp") == 1


def test_a_job_is_submitted_once_though_a_stalled_slurm_first_lists_it_late(condor):
    for name in ("deaf", "stalled"):
        (condor.pool.switches / name).touch()
    slurm_id(condor, condor.submit(f"{EXIT}batch_queue = closed"))
    assert calls(condor, "sbatch") == 1


def test_a_native_script_keeps_its_directives_and_an_array_ends_with_its_worst_task(condor):
    script = """
        #!/bin/bash -e
        #SBATCH --array=1-2 --job-name=mine
        #SBATCH --output=task.%a
        echo "$SLURM_JOB_NAME $1 $-"
        exit $((SLURM_ARRAY_TASK_ID % 2 * 5))
    """
    condor.write("native.sh", script)
    job_id = condor.submit(f"{SLURM}native_script = true\nexecutable = native.sh\narguments = word")
    assert condor.wait(job_id).exit_code == 5
    assert condor.read("task.1") == condor.read("task.2") == "mine word ehB\n"


def test_mpi_ranks_are_slurms_tasks(condor):
    need_program("mpirun")
    text = f"{SLURM}grid_job_type = mpi\nmachine_count = 1\nrequest_cpus = 2"
    condor.finish(condor.script("echo $OMPI_COMM_WORLD_RANK of $SLURM_NTASKS, $OMP_NUM_THREADS", text))
    assert sorted(condor.read("out").splitlines()) == ["0 of 2, 1", "1 of 2, 1"]


def test_wait_says_why_one_job_waits_while_another_runs_under_the_grid_shell(condor, slurm):
    """Together, since `wait` is silent for its first seconds."""
    job_id = condor.submit(f"{EXIT}batch_queue = closed")
    with condor.pool.popen("wait", job_id) as waiter:
        try:
            check_the_grid_shells_starter(condor, slurm)
            said = waiter.stderr.readline()
        finally:
            waiter.terminate()
    assert said == f"Job {job_id} is at batch slurm, where the state is PENDING (PartitionDown).\n"


def check_the_grid_shells_starter(condor, slurm):
    job_id = condor.gated("gate", f"{SLURM}grid_shell = true\noutput = out\nshould_transfer_files = yes")
    starter = condor.job(job_id)["StarterHandle"]
    assert condor.call(Tail(wait=10), starter).data == b"waiting\n"
    assert condor.pool.cli("tail", job_id).stdout == "waiting\n"
    usage = eventually(lambda: condor.call(FollowJob(Phase.RUNNING, 10), starter).usage)
    assert usage["NumPids"] >= 1 <= usage["ResidentSetSize"]
    condor.call(Vacate("asked"), starter)
    outcome = eventually(lambda: condor.call(GetStatus(Phase.RUNNING, 10), starter).outcome)
    assert (outcome.ending, outcome.reason, is_alive(condor.starts()[0])) == (Ending.EVICTED, "asked", False)
    condor.until_started(job_id, times=2)
    slurm.run("scancel", slurm_id(condor, job_id))
    assert condor.held(job_id)["HoldReason"].startswith(
        f"slurm job {slurm_id(condor, job_id)} ended as CANCELLED"
    )
