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
