"""The Master's moves on the Condor services, with jobs in them."""

import pytest

from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.messages import core
from gridcontainer.soap import Unavailable
from tests.pool import eventually, is_alive

TRANSFER = "should_transfer_files = YES\noutput = out\nlog = job.log"


def master(condor, request):
    return condor.call(request, "Master")


def test_jobs_stay_idle_while_the_negotiator_is_stopped(condor):
    master(condor, core.StopService("Negotiator"))
    job = condor.gated(running=False)
    condor.let_go()
    # The ad that would have woken it has arrived.
    eventually(lambda: condor.call(QueryAds("Scheduler", "TotalIdleJobs > 0"), "Collector").parsed())
    assert condor.types(job) == ["Submit"]
    master(condor, core.StartService("Negotiator"))
    condor.finish(job)


@pytest.mark.parametrize("service", ["Scheduler", "Startd", "ShadowFactory", "Collector"])
def test_a_service_stops_and_starts_under_running_jobs_and_nothing_is_lost(condor, service):
    running, ending = condor.gated("running", TRANSFER), condor.gated("ending", "should_transfer_files = YES")
    assert master(condor, core.StopService(service)).state is core.State.STOPPED
    with pytest.raises(Unavailable, match=f"{service} is stopped"):
        condor.data(service, "anything", str)
    condor.let_go("ending")
    eventually(lambda: not is_alive(condor.starts("ending")[0]))

    assert master(condor, core.StartService(service)).state is core.State.RUNNING
    condor.finish(ending)
    assert condor.read("ending.result") == "done\n"
    later = condor.gated("later")
    condor.let_go("running")
    condor.let_go("later")
    for job in running, ending, later:
        condor.finish(job)
        assert condor.types(job) == ["Submit", "Execute", "Terminated"]
    assert [len(condor.starts(name)) for name in ("running", "ending", "later")] == [1, 1, 1]
    assert [line[:3] for line in condor.read("job.log").splitlines() if line[:3].isdigit()] == [
        "000",
        "001",
        "005",
    ]
    eventually(lambda: list(condor.slots()) == ["slot1"])


def test_a_deactivated_scheduler_returns_for_the_next_call(condor):
    job = condor.gated()
    assert master(condor, core.DeactivateService("Scheduler")).state is core.State.DEACTIVATED
    assert len(condor.call(QueryJobs()).parsed()) == 1
    condor.let_go()
    assert condor.finish(job)["NumJobStarts"] == 1


def test_a_deactivated_pool_returns_for_a_job(condor):
    for service in "Negotiator", "Startd", "ShadowFactory", "Scheduler", "Collector", "Negotiator":
        master(condor, core.DeactivateService(service))
    job = condor.gated()
    condor.let_go()
    condor.finish(job)


def test_a_deactivated_service_returns_before_its_ads_expire(gridcontainer_sandbox):
    sandbox = gridcontainer_sandbox
    sandbox.configure('[container]\nservices = ["Collector", "Scheduler"]')
    collector, its_master = sandbox.connect("Collector"), sandbox.connect("Master")
    eventually(lambda: collector.service_data("ad"))
    its_master.deactivateService("Scheduler")
    sandbox.advance(601)
    assert {one["name"]: one["state"] for one in its_master.listDeployments()}["Scheduler"] == "running"


def test_a_reload_restarts_the_startd_under_its_job_and_down_vacates_for_a_stopped_one(fresh):
    pool = fresh.pool
    pool.configure("[startd]\ncpus = 1")
    pool.up()
    first, second = fresh.gated("first"), fresh.gated("second", running=False)
    pool.configure("[startd]\ncpus = 2")
    assert master(fresh, core.ReloadConfiguration()) == core.Reloaded(
        changed_settings=("startd.cpus",), restarted_services=("Startd",)
    )
    fresh.until_started(second, "second")
    assert fresh.types(first) == ["Submit", "Execute"]

    master(fresh, core.StopService("Startd"))
    pool.cli("down")
    assert not any(is_alive(fresh.starts(name)[0]) for name in ("first", "second"))
    assert "Startd is still stopped" in pool.cli("up", "--detach").stderr
    states = {status.name: status.state for status in master(fresh, core.ListDeployments()).services}
    assert states["Startd"] is core.State.STOPPED
    assert fresh.types(first) == ["Submit", "Execute", "Evicted"]
