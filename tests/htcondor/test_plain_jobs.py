"""Jobs and changes that come by HTCondor's own commands."""

import pytest

from gridcondor.messages import scheduler as messages
from gridcontainer.soap import NotAuthorized
from tests.contract.support import User
from tests.htcondor.site import ALICE, BOB
from tests.htcondor.support import HELD
from tests.pool import eventually


def test_a_plain_job_has_events_a_history_and_an_owner(shared):
    site = shared.pool.site
    (job,) = site.submit("shell = echo said; exit 3\noutput = out\nqueue", ALICE, shared.folder)
    with User(shared.pool, ALICE) as alice, User(shared.pool, BOB) as bob:
        assert alice.wait(job).exit_code == 3
        assert [(event.type, event.owner, event.exit_code) for event in alice.events(job)] == [
            ("Submit", ALICE, None),
            ("Execute", ALICE, None),
            ("Terminated", ALICE, 3),
        ]
        assert [ad["Owner"] for ad in bob.history(job)] == [ALICE]
        assert shared.read("out") == "said\n"
        with pytest.raises(NotAuthorized):
            bob.call(messages.ReadJobFile(job, "out"))
        assert job not in {event.job_id for event in bob.events()}


def test_either_side_steers_the_others_jobs(shared):
    site = shared.pool.site
    (plain,) = site.submit("executable = /bin/true\nrequirements = false\nqueue", ALICE)
    with User(shared.pool, ALICE) as alice:
        assert alice.call(messages.HoldJobs((plain,))).job_ids == (plain,)
        ours = alice.submit(HELD + "requirements = false")
        assert len(site.queue("JobStatus == 5")) == 2
        site.run("condor_release", plain, ours, user=ALICE)
        site.run("condor_rm", "-reason", "by hand", plain, ours, user=ALICE)
        for job in plain, ours:
            eventually(lambda job=job: "Aborted" in alice.types(job))
            assert alice.types(job) == ["Submit", "Held", "Released", "Aborted"]
            assert alice.wait(job).reason.startswith("by hand")


def test_spooled_jobs_with_no_inputs_are_queued_with_no_transfer_and_no_trace_of_a_hold(shared):
    text = "shell = echo $(Process) > made\nhold = $(held)\nqueue held in true false"
    held, free = shared.call(messages.Submit(text)).job_ids
    assert (shared.held(held)["HoldReasonCode"], shared.finish(free).get_int("NumHolds")) == (15, 0)
    shared.call(messages.ReleaseJobs((held,)))
    shared.finish(held)
    assert [shared.call(messages.ReadJobFile(job, "made")).data for job in (held, free)] == [b"0\n", b"1\n"]
    assert shared.types(free) == ["Submit", "Execute", "Terminated"]
    assert shared.job(free)["ReleaseReason"].startswith("its transaction was committed")


def test_the_command_does_not_speak_of_the_embedded_pools_limits(shared):
    shared.write("job.sub", "executable = /bin/true\nperiodic_remove = NumHolds > 3\ncron_minute = 0\nqueue")
    said = shared.cli("submit", "job.sub", "--dry-run", "--fit").stderr
    assert said == "--fit: nothing needs to change\n"
