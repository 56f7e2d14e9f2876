"""Managed computations: the policy, and restarts."""

import os
import signal

import pytest

from gridcondor.gram._services import demands, judge
from gridcondor.gram._settings import GramSettings
from gridcondor.languages.gram import Site, job_ads, read_request
from gridcondor.messages import gram
from gridcondor.messages.scheduler import HoldJobs, ReleaseJobs
from gridcontainer.soap import NotAuthorized
from tests.gram.support import Desk
from tests.pool import ROOT, eventually, is_alive

ASKED = {"user": "vo@example.org", "manager": "pool", "service": True, "restarts": 3}
ASKED |= {"cpus": 2, "memory": None, "services": 5, "own_services": 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_restarts": 2}, "3 restarts are past"),
        ({"service_users": ["*@example.com"]}, "is not among"),
        ({"service_managers": ["fork"]}, "not on pool"),
        ({"max_service_cpus": 1}, "at most 1 CPUs"),
        ({"max_service_memory": 512}, "at most 512 MiB"),
        ({"max_services_per_user": 1}, "max_services_per_user"),
        ({"max_services": 5}, "this container is at"),
    ],
)
def test_the_built_in_policy_says_why(settings, cause):
    assert judge(ASKED, GramSettings()) is True
    assert cause in judge(ASKED, GramSettings(**settings))


def test_the_policy_is_told_what_would_be_queued():
    def asked(text):
        (job,) = read_request(f"&(executable=/a){text}", source="x", site=Site("/s", "/h", "me")).jobs
        return list(demands("pool", job_ads(job, grid_resource=None, owner="me")).values())

    assert asked("") == ["pool", 1, None]
    assert asked("(jobtype=mpi)(count=3)(memory=10)") == ["pool", 3, 30]
    assert asked("(count=2)(condor_submit=(request_cpus 8)(universe local))")[:2] == ["fork", 16]


@pytest.mark.slow
def test_a_service_is_restarted_up_to_its_limit(engine_pool):
    desk = Desk(engine_pool)
    job = desk.create(f"&{desk.gated()}(service=yes)(restarts=1)")
    desk.starts()
    for request in HoldJobs, ReleaseJobs:  # Which is no failure.
        assert desk.client.call("Scheduler", request(job.created.job_ids)).job_ids
    os.kill(desk.starts(2)[-1], signal.SIGKILL)
    pid = desk.starts(3)[-1]
    job.until("Active")
    assert job.parts[0].restarts == 1
    os.kill(pid, signal.SIGKILL)
    assert "was removed" in job.failed()
    assert len(desk.starts()) == 3


def one_each(question):
    return not question["own_services"] or f"{question['name']} would be a second"


@pytest.mark.slow
def test_a_sites_own_policy_decides_and_an_ended_service_frees_its_place(pool):
    pool.configure(f'[gram]\npolicy = "{__name__}:one_each"\n[startd]\ncpus = 1')
    pool.environment["PYTHONPATH"] = str(ROOT)
    desk = Desk(pool.up())
    first = desk.create(f"&{desk.gated()}(service=yes)(restarts=1000)")
    (pid,) = desk.starts()
    with pytest.raises(NotAuthorized, match=r"x\.rsl:1: the site's policy refuses it: b would be a second"):
        desk.create(second := "&(executable=/bin/true)(service=yes)(job_name=b)")
    first.call(gram.CancelManagedJob())
    first.failed()
    eventually(lambda: not is_alive(pid))
    assert desk.create(second).done().exit_code == 0
