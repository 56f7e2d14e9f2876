"""`run` and `wait`, on jobs whose policy has more to say."""

import pytest

from gridcondor import PoolClient
from tests.cli.support import Case, cluster_in

pytestmark = pytest.mark.slow


@pytest.fixture
def case(condor):
    return Case(condor.pool)


def test_run_waits_for_a_release_that_will_come_and_no_other(case):
    release = "periodic_release = NumHolds < 2 && time() - EnteredCurrentStatus > 1"
    case.job("[ -e tried ] || { touch tried; exit 3; }", "on_exit_hold = ExitCode != 0", release)
    done = case.cli("run", "job.sub")
    assert "is held for now" in done.stderr
    assert "1 job: 1 succeeded" in done.stdout
    case.job("exit 3", "on_exit_hold = ExitCode != 0", release)
    done = case.cli("run", "job.sub", expect=1)
    (job,) = case.queued(cluster_in(done.stdout))
    assert (job["JobStatus"], job["NumHolds"]) == (5, 2)


def test_wait_begins_on_a_held_job_and_ends_when_its_release_is_called_off(case):
    case.job("true", "hold = true", "periodic_release = time() - EnteredCurrentStatus > 3600")
    cluster = case.submit()
    with case.popen("wait", cluster) as waiter:
        assert "is held for now" in waiter.stderr.readline()
        case.cli("edit", cluster, "PeriodicRelease", "false")
        assert waiter.wait(30) == 1


def test_run_waits_for_the_sites_release_too(case):
    case.job("true", "hold = true", "+Pardoned = true")
    assert "is held for now" in case.cli("run", "job.sub").stderr


def test_run_follows_latent_jobs(case):
    case.job("exit $1", "arguments = $(code)", "max_materialize = 1", queue="queue code in 0, 0, 3, 0")
    assert "4 jobs: 3 succeeded, 1 failed" in case.cli("run", "job.sub", "--spool", expect=1).stdout


def test_run_removes_latent_jobs_that_can_never_match(case):
    case.job("true", "requirements = false", "max_idle = 1", queue="queue 3")
    assert "3 jobs: 3 removed" in case.cli("run", "job.sub", expect=1).stdout


def test_nobody_waits_for_jobs_that_are_kept_out_by_held_ones(case):
    case.job(
        "exit $1",
        "arguments = $(Process)",
        "max_materialize = 1",
        "on_exit_hold = ExitCode != 0",
        queue="queue 4",
    )
    done = case.cli("run", "job.sub", expect=1)
    assert "4 jobs: 1 succeeded, 1 held, 2 not yet queued" in done.stdout
    cluster = cluster_in(done.stdout)
    case.cli("wait", f"{cluster}.3", expect=1)
    assert "kept out of the queue" in case.cli("why", f"{cluster}.3").stdout
    with PoolClient(home=case.pool.home.path) as pool:
        assert len(pool.wait(cluster, timeout=30)) == 4


def test_a_submissions_events_last_until_its_last_latent_job(condor):
    with PoolClient(home=condor.pool.home.path) as pool:
        submission = pool.submit("shell = true\nmax_materialize = 1\nqueue 3", folder=condor.folder)
        assert [event.type for event in pool.events(submission, timeout=30)] == [
            "Submit",
            "Execute",
            "Terminated",
        ] * 3
