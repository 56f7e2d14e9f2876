"""Jobs on a worker that goes out of reach. A frozen container is as silent as one behind a partition."""

import contextlib
import os
import signal
import time

import psutil
import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages.execution import AssignJob, Ending, Outcome, ReportAttempt
from gridcondor.messages.scheduler import HoldJobs, ListClaims, RemoveJobs
from gridcontainer.client.joining import head_of
from gridcontainer.messages.core import ListMembers
from gridcontainer.soap import NotAuthorized
from tests.cli.support import Case, read_until
from tests.network.support import Cluster
from tests.policy.support import logged, shell, story, until_story
from tests.pool import eventually, is_alive
from tests.services.support import Condor, creation

pytestmark = pytest.mark.slow

QUICK = "[network]\nsilence = 2"
SHORT = "+JobLeaseDuration = 6\n"
BACK = "Submit Execute Disconnected Reconnected"
LOST = "Submit Execute Disconnected ReconnectFailed Evicted"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("leases"))) as cluster:
        cluster.manager("submit", config=QUICK)
        cluster.worker = cluster.member(slots=4, config=QUICK)
        yield cluster


@pytest.fixture
def condor(site, tmp_path):
    eventually(lambda: site.worker.name in site.machines())
    condor = Condor(site.head, tmp_path)
    yield condor
    condor.clear()


@contextlib.contextmanager
def frozen(pool):
    pid = pool.home.address().pid
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_short_outage_is_ridden_out(site, condor):
    running, ending = condor.gated("running", "log = log"), condor.gated("ending")
    with frozen(site.worker):
        until_story(condor, running, "Submit Execute Disconnected")
        assert "JobDisconnectedDate" in until_story(condor, ending, "Submit Execute Disconnected")
        condor.let_go("ending")
    until_story(condor, ending, f"{BACK} Terminated")
    until_story(condor, running, BACK)
    condor.let_go("running")
    job = condor.finish(running)
    assert (job["NumJobStarts"], job["NumJobReconnects"], logged(condor)) == (1, 1, [0, 1, 22, 23, 5])
    assert condor.read("running.result") == condor.read("ending.result") == "done\n"


def test_a_job_that_never_reached_a_silent_worker_goes_back_at_once(site, condor):
    start = int(time.time()) + 3
    job_id = condor.submit(
        shell("true", f"deferral_time = {start}", "deferral_window = 600", "at_most_once = true")
    )
    eventually(lambda: condor.call(ListClaims()).claims)
    with frozen(site.worker):
        eventually(lambda: (job := condor.job(job_id)).get_int("NumShadowStarts") and job["JobStatus"] == 1)
        eventually(lambda: site.worker.name not in site.linked())
    until_story(condor, job_id, "Submit Execute Terminated")


def test_a_job_is_not_given_up_while_a_worker_that_may_suit_it_is_away(site, condor):
    other = site.member(slots=1, config=QUICK)
    condor.write("job.sub", f'shell = true\nrequirements = Machine == "{other.name}"\nqueue')
    other.kill()
    eventually(lambda: other.name not in site.machines())
    with site.head.popen("run", "job.sub", cwd=condor.folder) as run:
        read_until(run.stderr, "out of touch")
        other.up()
        assert run.wait(30) == 0
    other.cli("down")


def test_a_long_outage_kills_the_job_before_it_runs_again_and_a_late_result_is_refused(site, condor):
    again, once = (
        condor.gated("again", SHORT + "log = log"),
        condor.gated("once", SHORT + "at_most_once = true"),
    )
    late = condor.gated("late", SHORT + "at_most_once = true")
    attempt = condor.job(late)["ShadowHandle"].rpartition("/")[2]
    with frozen(site.worker):
        condor.let_go("late")
        until_story(condor, again, LOST)
        assert not is_alive(condor.starts("again")[0])
        assert (
            "JobLeaseDuration (6 seconds) expired" in until_story(condor, once, f"{LOST} Held")["HoldReason"]
        )
        until_story(condor, late, f"{LOST} Held")
    condor.until_started(again, "again", times=2)
    condor.let_go("again")
    condor.finish(again)
    assert logged(condor) == [0, 1, 22, 24, 4, 1, 5]
    condor.call(ReportAttempt(late, attempt, outcome=Outcome(Ending.EXITED)))
    assert (story(condor, late), (condor.folder / "late.result").exists()) == (f"{LOST} Held", False)
    assert len(condor.starts("once")) == 1


def test_a_scheduler_that_restarts_reconnects_or_finds_the_lease_over(site, condor):
    patient, hasty = condor.gated("patient"), condor.gated("hasty", SHORT)
    site.head.kill()
    eventually(lambda: not is_alive(condor.starts("hasty")[0]))
    site.head.up()
    until_story(condor, patient, BACK)
    until_story(condor, hasty, f"{LOST} Execute")
    condor.let_go("patient")
    assert condor.finish(patient)["NumJobStarts"] == 1


def test_nothing_waits_for_a_silent_worker(site, condor):
    removed, held, vacated = (condor.gated(name) for name in ("removed", "held", "vacated"))
    private = site.head.cli("private", "scheduler").stdout.strip()
    condor.write("own.sub", f"executable = gated.sh\narguments = {condor.folder}/own\nqueue")
    site.head.cli("submit", "own.sub", "--scheduler", private, cwd=condor.folder)
    eventually(lambda: condor.starts("own"))
    with frozen(site.worker):
        condor.call(RemoveJobs((removed,)))
        condor.call(HoldJobs((held,)))
        assert condor.job(held)["JobStatus"] == 5
        condor.until_gone(removed)
        site.head.cli("call", private, "destroy")
        site.head.cli("down")
    site.head.up()
    eventually(lambda: not any(is_alive(condor.starts(name)[0]) for name in ("held", "vacated")))
    condor.until_started(vacated, "vacated", times=2)
    for name in ("removed", "own"):  # Their leases would end them.
        condor.let_go(name)
    site.worker.kill()  # And their claims would lapse.
    site.worker.up()


@pytest.mark.parametrize("options", [(), ("--spool",)])
def test_large_files_cross_to_a_worker_and_back(site, condor, options):
    case, data = Case(site.head), os.urandom(5 * 2**20)
    (case.folder / "in").write_bytes(data)
    case.job("cat in in > twice; pwd", "transfer_input_files = in", "output = out")
    case.cli("run", "job.sub", *options)
    assert (case.folder / "twice").read_bytes() == data * 2
    assert case.read("out").startswith(str(site.worker.scratch))


def test_another_hosts_shadows_take_a_share_and_their_loss_costs_no_job(site, condor):
    helper = site.member("submit", config=QUICK)
    (factory,) = (ad["MyAddress"] for ad in eventually(lambda: site.ads("ShadowFactory")))
    theirs, case = factory.removesuffix("Factory"), Case(site.head)

    def shadows():
        jobs = case.queued(cluster)
        started = all(job.get_int("NumJobStarts") for job in jobs)
        return started and [job["ShadowHandle"].startswith(theirs) for job in jobs]

    for verb in ("stop", "start"):  # Or it might be ten seconds before it looks for others.
        site.head.cli("master", verb, "Scheduler")
    condor.finish(condor.submit(shell("true")))
    (case.folder / "in").write_bytes(data := os.urandom(2**20))
    case.job(
        f"echo here; {case.pause}; cp in out$1",
        "arguments = $(Process)",
        "transfer_input_files = in",
        "output = said",
        queue="queue 4",
    )
    cluster = case.submit("--spool")
    on_disk = AssignJob(
        "a",
        ClassAd({"ClusterId": 1, "ProcId": 0}),
        factory.replace("ShadowFactory", "Scheduler"),
        factory,
        "c",
    )
    with as_member(helper) as client, pytest.raises(NotAuthorized, match="files on this machine"):
        client.call("ShadowFactory", creation(on_disk))
    placed = eventually(shadows)
    assert sum(placed) == 2
    assert eventually(lambda: case.cli("tail", f"{cluster}.{placed.index(True)}").stdout) == "here\n"
    helper.kill()
    eventually(lambda: not any(shadows()))
    case.go()
    case.cli("wait", cluster)
    assert [job["NumJobStarts"] for job in case.finished(cluster)] == [1] * 4
    case.cli("fetch", cluster)
    assert all((case.folder / f"out{proc}").read_bytes() == data for proc in range(4))


def as_member(pool):
    return contextlib.closing(head_of(pool.home, pool.home.membership()))


def test_a_job_that_is_to_run_at_most_once_is_held_when_the_runner_dies(fresh):
    fresh.pool.up("--slots", 1)
    job_id = fresh.gated(text="at_most_once = true")
    psutil.Process(fresh.starts()[0]).parent().kill()
    assert "lost with the process" in until_story(fresh, job_id, "Submit Execute Evicted Held")["HoldReason"]


def test_a_submit_member_keeps_its_jobs_at_home_or_with_a_lent_shadow_and_outlasts_the_manager(site, condor):
    own, helper = (site.member("submit", config=QUICK) for _ in range(2))
    case, mine = Case(own), Condor(own)
    local = mine.submit(shell("true", "universe = local"))
    eventually(lambda: len(site.ads("ShadowFactory")) == 2)
    for verb in ("stop", "start"):
        own.cli("master", verb, "Scheduler")
    mine.finish(mine.submit(shell("true")))
    case.job(f"echo here; {case.pause}", "output = said", queue="queue 2")
    cluster = case.submit("--spool")
    case.wait_until_started(cluster)
    assert len({job["ShadowHandle"].split("/")[2] for job in case.queued(cluster)}) == 2
    for proc in range(2):
        assert eventually(lambda proc=proc: case.cli("tail", f"{cluster}.{proc}").stdout) == "here\n"
    helper.cli("down")
    site.head.kill()
    try:
        idle = mine.submit(shell("true", "requirements = false"))
        with case.popen("wait", cluster, idle) as waiter:
            case.go()
            assert "exited with code 0" in read_until(waiter.stdout, "exited")
            mine.call(RemoveJobs((idle,)))
            assert "The container is unavailable" not in waiter.communicate(timeout=30)[1]
    finally:
        site.head.up()
    assert [job["NumJobStarts"] for job in case.finished(cluster)] == [1, 1]
    assert story(mine, local) == "Submit"
    eventually(lambda: all(one.linked for one in own.client.call("Master", ListMembers()).members))
    eventually(lambda: "MyAddress" in own.cli("why", local).stdout)
