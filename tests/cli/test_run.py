import contextlib
import os
import pty
import signal

from tests.cli.support import COMPLETED, HELD, REMOVED, RUNNING, Case, cluster_in, read_until
from tests.pool import eventually, is_alive


def test_runs_share_a_container_that_stops_with_the_last(pool):
    slow, quick = Case(pool), Case(pool)
    pool.configure("[startd]\ncpus = 2")
    slow.job(f"{slow.pause}; echo slow", "output = out")
    quick.job(
        'echo "$1"', "arguments = $(word)-$(Cluster).$(Process)", "output = $(Process).out", queue="queue 2"
    )
    with slow.popen("run", "job.sub") as first:
        read_until(first.stdout, "Job 1.0 is running.")
        pid = pool.home.address().pid
        result = quick.cli("run", "job.sub", "word=hi")
        assert result.stdout.endswith("2 jobs: 2 succeeded\n")
        assert (quick.read("0.out"), quick.read("1.out")) == ("hi-2.0\n", "hi-2.1\n")
        assert pool.home.address().pid == pid
        slow.go()
        assert first.wait() == 0
    assert slow.read("out") == "slow\n"
    assert not is_alive(pid)


def test_a_run_outlives_its_container(pool):
    case = Case(pool)
    case.job(f"echo started >> {case.folder}/starts; {case.pause}; echo done", "output = out")
    with case.popen("run", "job.sub") as run:
        read_until(run.stdout, "is running")
        pool.kill()
        read_until(run.stderr, "The container is unavailable")
        case.go()
        assert run.wait() == 0
    assert (case.read("starts"), case.read("out")) == ("started\n", "done\n")
    assert pool.home.address() is None


def test_an_interrupt_removes_this_run_s_jobs_alone(case):
    bystander = Case(case.pool)
    bystander.job(bystander.pause)
    other = bystander.submit()
    bystander.wait_until_started(other)
    case.job(f"echo $$ > {case.folder}/pid; {case.pause}", "request_cpus = 3", queue="queue 2")
    with case.popen("run", "job.sub") as run:
        cluster = cluster_in(read_until(run.stdout, "is running"))
        pid = int(eventually(lambda: (case.folder / "pid").exists() and case.read("pid")))
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
        assert "removed 2 jobs" in run.stderr.read()
    assert not is_alive(pid)
    assert [job["JobStatus"] for job in case.finished(cluster)] == [REMOVED, REMOVED]
    assert case.statuses() == [RUNNING]


def test_a_failure_shows_its_code_and_stderr_as_plain_text(case):
    case.job(r"printf '\033[2J[red]disk full\n' >&2; exit 3", "error = err")
    result = case.cli("run", "job.sub", expect=1)
    assert "exited with code 3" in result.stderr
    assert r"\x1b[2J[red]disk full" in result.stderr
    assert result.stdout.endswith("1 job: 1 failed\n")


def test_a_held_job_is_explained_and_the_others_finish(case):
    case.job(
        f'if [ "$1" = 0 ]; then echo no luck >&2; exit 3; fi; {case.pause}; echo ok > result',
        "arguments = $(Process)",
        "error = $(Process).err",
        "transfer_output_files = result",
        queue="queue 2",
    )
    with case.popen("run", "job.sub") as run:
        told = read_until(run.stderr, "no luck")
        case.go()
        assert run.wait() == 1
        assert run.stdout.read().endswith("2 jobs: 1 succeeded, 1 held\n")
    assert "is held" in told
    assert "result" in told
    assert "exited with code 3" in told
    assert case.read("result") == "ok\n"
    assert case.statuses() == [HELD]


def test_jobs_that_can_never_match_are_removed_and_fit_mends_them(case):
    case.job("echo ran", "output = $(Process).out", "request_cpus = $(n)", queue="queue n in 1 64")
    result = case.cli("run", "job.sub", expect=1)
    cluster = cluster_in(result.stdout)
    assert f"Job {cluster}.1 can never match" in result.stderr
    assert "TARGET.Cpus >= RequestCpus rejects 1 of 1 slot" in result.stderr
    assert "--fit" in result.stderr
    assert {job["ProcId"]: job["JobStatus"] for job in case.finished(cluster)} == {0: COMPLETED, 1: REMOVED}

    site = ("output_destination=nowhere://bucket", "requirements=HasCVMFS", "request_memory=900TB")
    result = case.cli("run", "job.sub", "--fit", *site)
    for change in ("output_destination", "requirement HasCVMFS", "RequestCpus from 64 to 4", "from 900 TiB"):
        assert change in result.stderr
    assert case.read("1.out") == "ran\n"


def test_a_terminal_gets_a_bar_and_the_same_words(case):
    case.job("echo '[bold]:smile: oops' >&2; exit 1", "error = err")
    ours, theirs = pty.openpty()
    with case.popen("run", "job.sub", stdout=theirs, stderr=theirs, env={"TERM": "xterm"}) as run:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while block := terminal.read(4096):
                shown += block
    assert run.returncode == 1
    assert b"1/1" in shown
    assert b"\x1b[2KJob " in shown, "the bar must be wiped before a line is printed"
    assert b"[bold]:smile: oops" in shown
    assert b"1 job: 1 failed" in shown
