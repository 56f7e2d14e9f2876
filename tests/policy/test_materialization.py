import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import job_id_of
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.messages.wsn import Subscribe
from tests.policy.support import NOWHERE, edit, shell, story
from tests.pool import eventually


def queued(condor, **options):
    return [job["ProcId"] for job in condor.queue(**options)]


def cluster_of(job_ids):
    return job_ids[0].partition(".")[0]


def test_no_more_than_max_materialize_are_in_the_queue_and_a_subscriber_hears_of_all(condor, consumer):
    subscription = Subscribe(EndpointReference(consumer.url))
    ids = condor.submit_all(shell("true", "max_materialize = 2", "queue 7"), subscription=subscription)
    eventually(lambda: len(consumer.notes) == 3 * 7)
    assert len(ids) == 7
    for job_id in ids:
        condor.finish(job_id)
    sizes = [0]
    for event in condor.events(cluster_of(ids)):
        sizes.append(sizes[-1] + {"Submit": 1, "Terminated": -1}.get(event.type, 0))
    assert (max(sizes), sizes[-1]) == (2, 0)


def test_max_idle_counts_the_jobs_that_do_not_run(condor):
    condor.gated(text="request_cpus = 6")
    condor.submit_all("executable = gated.sh\narguments = many\nmax_idle = 3\nqueue 9")
    eventually(lambda: len(condor.starts("many")) == 2)
    assert [job["JobStatus"] for job in condor.queue()[1:]] == [2, 2, 1, 1, 1]


def test_latent_jobs_are_seen_on_request_and_can_be_steered(condor):
    ids = condor.submit_all(NOWHERE + "max_materialize = 2\nqueue 6")
    assert (queued(condor), condor.data("Scheduler", "totalIdleJobs", int)) == ([0, 1], [2])
    assert queued(condor, constraint="Materialized == false") == [2, 3, 4, 5]
    assert (condor.job(ids[4])["Materialized"], story(condor, ids[4])) == (False, "")

    condor.call(messages.HoldJobs((ids[2],), reason="later"))
    condor.call(messages.RemoveJobs((ids[3],)))
    assert (queued(condor), story(condor, ids[2]), story(condor, ids[3])) == ([0, 1], "", "Submit Aborted")
    edit(condor, cluster_of(ids), JobMaterializeLimit=4)
    assert (queued(condor), story(condor, ids[2])) == ([0, 1, 2, 4], "Submit Held")

    assert condor.call(messages.RemoveJobs((cluster_of(ids),))).job_ids == (*ids[:3], *ids[4:])
    assert sorted(map(job_id_of, condor.history(cluster_of(ids)))) == list(ids)


@pytest.mark.slow
def test_latent_jobs_and_timers_outlast_a_kill(fresh):
    fresh.pool.up("--slots", 2)
    fresh.gated(text="request_cpus = 2")
    ids = fresh.submit_all(shell("echo $(Process) >> ran", "max_materialize = 1", "queue 4"))
    timed = fresh.submit(NOWHERE + "periodic_remove = time() - QDate > 2")
    fresh.pool.kill()
    fresh.pool.up("--slots", 2)
    assert len(fresh.queue(cluster_of(ids))) == 1
    fresh.let_go()
    fresh.pool.cli("wait", cluster_of(ids))
    assert fresh.read("ran").split() == ["0", "1", "2", "3"]
    assert fresh.wait(timed).state.value == "Removed"
