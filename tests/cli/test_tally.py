from gridcondor.classad import ClassAd
from gridcondor.client.tally import Change, Standing, Tally
from gridcondor.messages.scheduler import JobEvent


def tally_of(*statuses, **attributes):
    tally = Tally()
    for proc_id, status in enumerate(statuses):
        tally.add(ClassAd({"ClusterId": 1, "ProcId": proc_id, "JobStatus": status, **attributes}))
    return tally


def event(job_id, kind, **details):
    return JobEvent(1, job_id, kind, 0.0, "ada", **details)


def test_events_move_jobs_on():
    tally = tally_of(1, 1, 2, 5)
    assert (str(tally), tally.active) == ("1 held, 1 running, 2 idle", 3)
    assert tally.apply(event("1.0", "Terminated", exit_code=0)).standing is Standing.SUCCEEDED
    assert tally.apply(event("1.2", "Terminated", exit_signal=9)) == Change(
        "1.2", Standing.FAILED, "was killed by signal 9 (SIGKILL)."
    )
    tally.apply(event("1.1", "Aborted"))
    tally.apply(event("1.3", "Released"))
    assert (str(tally), tally.active, tally.succeeded) == (
        "1 succeeded, 1 failed, 1 removed, 1 idle",
        1,
        False,
    )


def test_events_older_than_the_snapshot_do_not_revive_a_job():
    tally = tally_of(4, ExitCode=0)
    assert tally.apply(event("1.0", "Execute")) is None
    assert tally.apply(event("1.0", "Terminated", exit_code=0)) is None
    assert (str(tally), tally.succeeded) == ("1 succeeded", True)


def test_other_jobs_and_unknown_events_are_ignored():
    tally = tally_of(1)
    assert tally.apply(event("2.0", "Execute")) is None
    assert tally.apply(event("1.0", "Checkpointed")) is None
    assert str(tally) == "1 idle"
