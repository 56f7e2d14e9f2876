"""Hold, release, remove, vacate and edit."""

import contextlib

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import AdAttribute, AttributeType, InvalidJob, NotSupported, UnknownJob
from tests.pool import eventually, is_alive

HELD = "executable = /bin/true\nhold = true\n+Odd = $(Process) % 2 == 1\n"


def test_hold_stops_a_running_job_and_release_runs_it_again(condor):
    job = condor.gated()
    assert condor.call(messages.HoldJobs((job,), reason="not now")).job_ids == (job,)
    # HTCondor adds who asked.
    assert (condor.wait(job).reason.startswith("not now"), condor.job(job)["HoldReasonCode"]) == (True, 1)
    eventually(lambda: not is_alive(condor.starts()[0]))
    condor.call(messages.ReleaseJobs(constraint=f"ClusterId == {job.partition('.')[0]}"))
    condor.until_started(job, times=2)
    ad = condor.job(job)
    assert (ad["JobStatus"], ad["LastHoldReason"][:7], "HoldReason" in ad) == (2, "not now", False)
    assert condor.types(job) == ["Submit", "Execute", "Evicted", "Held", "Released", "Execute"]


def test_a_vacated_job_runs_again(condor):
    job = condor.gated()
    assert condor.call(messages.VacateJobs((job,))).job_ids == (job,)
    condor.until_started(job, times=2)
    assert not is_alive(condor.starts()[0])
    condor.let_go()
    assert condor.finish(job)["NumJobStarts"] == 2
    assert condor.types(job) == ["Submit", "Execute", "Evicted", "Execute", "Terminated"]


def test_ids_and_a_constraint_select_what_meets_both(condor):
    jobs, other = condor.submit_all(HELD + "queue 4"), condor.submit_all(HELD + "queue 2")
    assert condor.call(messages.RemoveJobs(jobs[:3], "Odd")).job_ids == (jobs[1],)
    note = (AdAttribute("Note", "seen"),)
    assert condor.call(messages.EditJobs(constraint="!Odd", attributes=note)).job_ids == (
        *jobs[::2],
        other[0],
    )
    condor.until_gone(jobs[1])
    assert [job.get("Note") for job in condor.queue()] == ["seen", "seen", None, "seen", None]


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
    assert (state.state.value, state.reason[:6], state.exit_code) == ("Removed", "enough", None)
    assert not any(is_alive(int(pid)) for pid in pids)
    assert condor.read("signals") == "signalled\n"
    assert condor.types(job) == ["Submit", "Execute", "Evicted", "Aborted"]


def test_each_id_that_reaches_no_job_is_told(condor):
    held, gone = condor.submit_all(HELD + "queue 2")
    condor.call(messages.RemoveJobs((gone,)))
    condor.until_gone(gone)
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
    assert condor.finish(job)["RequestMemory"] == 9
    assert condor.types(job) == ["Submit", "Edited", "Execute", "Terminated"]
    assert condor.job(other)["JobStatus"] == 1


@pytest.mark.parametrize(
    "bad", [AdAttribute("owner", "x"), AdAttribute("JobStatus", "1"), AdAttribute("Iwd", "x")]
)
def test_a_bad_edit_changes_nothing(condor, bad):
    job = condor.submit(HELD)
    names = ("Fine", "Owner", "JobStatus", "Iwd")
    before = condor.queue(job, projections=names)
    with pytest.raises(InvalidJob, match=bad.name):
        condor.call(messages.EditJobs((job,), attributes=(AdAttribute("Fine", "x"), bad)))
    assert condor.queue(job, projections=names) == before


def test_what_only_the_embedded_engine_can_promise_is_refused_on_htcondor(condor, engine):
    with pytest.raises(NotSupported) if engine == "htcondor" else contextlib.nullcontext():
        condor.submit("executable = /bin/true\nat_most_once = true\nhold = true")
    with pytest.raises(NotSupported) if engine == "htcondor" else contextlib.nullcontext():
        condor.call(messages.ListClaims())
    assert ("listClaims" in condor.data("Scheduler", "unsupported", str)) == (engine == "htcondor")
