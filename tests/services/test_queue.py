from dataclasses import replace

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdAttribute, AttributeType, InvalidJob, UnknownJob, job_id_of
from gridcondor.messages.execution import Ending, Outcome, ReportAttempt
from gridcontainer.messages import ogsi
from gridcontainer.soap import InvalidRequest, LimitExceeded
from tests.pool import eventually, is_alive

HELD = "executable = /bin/true\nhold = true\n+Odd = $(Process) % 2 == 1\n"


def pages(condor, query):
    found = [condor.call(query)]
    while found[-1].next:
        found.append(condor.call(replace(query, cursor=found[-1].next)))
    return [[job_id_of(job) for job in page.parsed()] for page in found]


def test_queries_filter_project_and_page(condor):
    one, other = condor.submit_all(HELD + "queue 450"), condor.submit_all(HELD + "queue 3")
    query = messages.QueryJobs(constraint="Odd", projections=("clusterid", "ProcId", "Absent"), limit=100)
    odd = [*one[1::2], other[1]]
    assert pages(condor, query) == [odd[:100], odd[100:200], odd[200:]]
    assert list(condor.call(query).parsed()[0]) == ["ClusterId", "ProcId"]
    selection = (other[0].partition(".")[0], one[300], one[7], other[1])
    assert pages(condor, messages.QueryJobs(selection, limit=3)) == [
        [one[7], one[300], other[0]],
        [*other[1:]],
    ]

    condor.call(messages.RemoveJobs(other[:2]))
    condor.call(messages.RemoveJobs(one[:250]))
    condor.call(messages.RemoveJobs(other[2:]))
    newest_first = [other[2], one[7], other[1], other[0]]
    assert pages(condor, messages.QueryHistory(selection, limit=2)) == [newest_first[:2], newest_first[2:]]
    assert pages(condor, messages.QueryHistory((one[0].partition(".")[0],))) == [list(one[249::-1])]
    assert condor.data("Scheduler", "totalHeldJobs", int) == [200]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (messages.QueryJobs(constraint="1 +"), "constraint: .*column"),
        (messages.QueryJobs(cursor="x"), "cursor"),
        (messages.QueryHistory(cursor="1.2"), "cursor"),
        (messages.QueryJobs(limit=0), "limit"),
        (messages.RemoveJobs(), "job id or a constraint"),
        (messages.HoldJobs(constraint=" "), "job id or a constraint"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(condor, request_, cause):
    with pytest.raises(InvalidRequest, match=cause):
        condor.call(request_)


def test_job_ads_are_service_data_up_to_a_limit(condor):
    job = condor.submit(HELD)
    assert [job_id_of(ad.parsed()) for ad in condor.data("Scheduler", "job", Ad)] == [job]
    condor.call(messages.Submit(HELD + "queue 2000"))
    with pytest.raises(LimitExceeded, match="queryJobs"):
        condor.data("Scheduler", "job", Ad)


def test_hold_stops_a_running_job_and_release_runs_it_again(condor):
    job = condor.gated()
    assert condor.call(messages.HoldJobs((job,), reason="not now")).job_ids == (job,)
    assert (condor.wait(job).reason, condor.job(job)["HoldReasonCode"]) == ("not now", 1)
    assert not is_alive(condor.starts()[0])
    condor.call(messages.ReleaseJobs(constraint=f"ClusterId == {job.partition('.')[0]}"))
    condor.until_started(job, times=2)
    ad = condor.job(job)
    assert (ad["JobStatus"], ad["LastHoldReason"], "HoldReason" in ad) == (2, "not now", False)


def test_a_job_that_ignores_its_signal_is_removed_once_it_is_killed(condor):
    body = """
        trap 'echo signalled >> signals' INT
        sleep 600 & echo $$ $! > pids
        while :; do sleep 0.02; done
    """
    job = condor.script(body, "kill_sig = SIGINT\njob_max_vacate_time = 1")
    pids = eventually(lambda: (condor.folder / "pids").exists() and condor.read("pids").split())
    eventually(lambda: "Execute" in condor.types(job))
    condor.call(messages.RemoveJobs((job,), reason="enough"))
    state = condor.wait(job)
    assert (state.state.value, state.reason, state.exit_code) == ("Removed", "enough", None)
    assert not any(is_alive(int(pid)) for pid in pids)
    assert condor.read("signals") == "signalled\n"
    assert condor.types(job) == ["Submit", "Execute", "Evicted", "Aborted"]


def test_destroying_a_shadow_evicts_its_job(condor):
    job = condor.gated()
    condor.call(ogsi.Destroy(), condor.job(job)["ShadowHandle"])
    assert not is_alive(condor.starts()[0])
    condor.until_started(job, times=2)


def test_a_report_from_another_attempt_is_ignored(condor):
    job = condor.gated()
    condor.call(ReportAttempt(job, "stale", outcome=Outcome(Ending.EXITED)))
    assert condor.job(job)["JobStatus"] == 2


def test_each_id_that_reaches_no_job_is_told(condor):
    held, gone = condor.submit_all(HELD + "queue 2")
    condor.call(messages.RemoveJobs((gone,)))
    acted = condor.call(messages.HoldJobs((held, gone, "999999")))
    assert acted.job_ids == ()
    assert {refusal.job_id: refusal.reason for refusal in acted.refusals} == {
        held: "the job is held",
        gone: "the job has left the queue",
        "999999": "there is no such job",
    }
    assert condor.call(messages.VacateJobs(constraint="true")) == messages.Acted((), ())
    with pytest.raises(UnknownJob):
        condor.wait("999999.0")


def test_an_edit_lets_a_job_match(condor):
    job, other = condor.submit_all("executable = /bin/true\nrequest_memory = 900000GB\nqueue 2")
    assert condor.call(messages.WaitForJob(job, 0)).state.value == "Idle"
    condor.call(
        messages.EditJobs((job,), attributes=(AdAttribute("RequestMemory", "9", AttributeType.INTEGER),))
    )
    assert condor.finish(job)["MemoryProvisioned"] == 9
    assert condor.types(job) == ["Submit", "Edited", "Execute", "Terminated"]
    assert condor.job(other)["JobStatus"] == 1


@pytest.mark.parametrize(
    "bad", [AdAttribute("owner", "x"), AdAttribute("JobStatus", "1"), AdAttribute("Iwd", "x")]
)
def test_a_bad_edit_changes_nothing(condor, bad):
    job = condor.submit(HELD)
    before = condor.job(job)
    with pytest.raises(InvalidJob, match=bad.name):
        condor.call(messages.EditJobs((job,), attributes=(AdAttribute("Fine", "x"), bad)))
    assert condor.job(job) == before


def test_events_are_in_order_and_can_be_followed(condor):
    start = condor.data("Scheduler", "lastEventSequence", int)[0]
    condor.submit_all(HELD + "queue 30")
    job = condor.script("kill -9 $$")
    after, seen = start, []
    while not seen or seen[-1].type != "Terminated":
        page = condor.call(messages.GetEvents(after, 30, (job,), limit=7))
        after, seen = page.sequence, [*seen, *page.events]
    assert [event.type for event in seen] == ["Submit", "Execute", "Terminated"]
    assert start + 60 < seen[0].sequence < seen[1].sequence < seen[2].sequence
    assert (seen[2].exit_code, seen[2].exit_signal) == (None, 9) == (None, condor.wait(job).exit_signal)
    assert Ad(seen[1].attributes).parsed()["ShadowHandle"].startswith("gsh://")
    assert condor.call(messages.GetEvents(after, 0.05)).events == ()
