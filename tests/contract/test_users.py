"""Two users who do not trust each other. tests/security has the rules that need no engine."""

import textwrap

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import AdAttribute, FileInfo, InvalidJob, job_id_of
from gridcondor.messages.execution import GetStatus, Tail, Vacate
from gridcontainer.soap import NotAuthorized
from tests.htcondor.site import ALICE, BOB, DOMAIN
from tests.services.support import GATED

HELD = 'executable = /bin/true\nenvironment = "KEY=private"\nhold = true\n'


def test_a_job_belongs_to_whoever_sent_it_whatever_its_ad_says(alice):
    claims = {"Owner": BOB, "User": f"{BOB}@{DOMAIN}", "OsUser": BOB}
    ad = messages.Ad((AdAttribute("Cmd", "/bin/true"), *map(AdAttribute, claims, claims.values())))
    (job_id,) = alice.call(messages.Submit(jobs=(ad,), hold=True)).job_ids
    for name in "Owner", "User":
        with pytest.raises(InvalidJob, match=name):
            alice.call(messages.EditJobs((job_id,), attributes=(AdAttribute(name, claims[name]),)))
    assert (alice.job(job_id)["Owner"], alice.job(job_id)["User"]) == (ALICE, f"{ALICE}@{DOMAIN}")
    assert {event.owner for event in alice.events(job_id)} == {ALICE}


def test_another_user_can_neither_name_a_job_nor_reach_it_by_a_constraint(condor, alice, bob):
    hers, his = alice.submit(HELD), bob.submit(HELD)
    edit = {"attributes": (AdAttribute("Touched", "yes"),)}
    for request in (
        *(act((his, hers)) for act in (messages.HoldJobs, messages.ReleaseJobs, messages.RemoveJobs)),
        messages.VacateJobs((hers.partition(".")[0],)),
        messages.EditJobs((hers,), **edit),
        messages.ListJobFiles(hers),
        messages.ReadJobFile(hers, "out"),
        messages.GetEvents(job_ids=(hers,)),
    ):
        with pytest.raises(NotAuthorized, match="does not belong"):
            bob.call(request)
    assert list(map(job_id_of, bob.queue(own=True))) == [his]
    assert bob.call(messages.EditJobs(constraint="true", **edit)).job_ids == (his,)
    assert bob.call(messages.RemoveJobs(constraint="false || true")).job_ids == (his,)
    assert (alice.job(hers)["JobStatus"], "Touched" in alice.job(hers)) == (5, False)
    assert {event.owner for event in bob.events()} == {BOB}
    assert condor.call(messages.RemoveJobs((hers,))).job_ids == (hers,)


def test_an_environment_is_hidden_from_other_users_and_their_constraints(alice, bob):
    ended, queued = alice.submit_all(HELD + "queue 2")
    alice.call(messages.RemoveJobs((ended,)))
    alice.until_gone(ended)
    asking = 'regexp("private", Environment)', 'regexp("private", eval(strcat("Environ", "ment")))'
    for job_id, query in (queued, "queue"), (ended, "history"):
        for user, sees in (alice, True), (bob, False):
            ask = getattr(user, query)
            assert ("private" in str(ask(job_id))) is sees
            assert ("private" in str(ask(job_id, projections=("Environment",)))) is sees
            assert [bool(ask(job_id, constraint=text)) for text in asking] == [sees, sees]


def test_a_submission_id_is_each_users_own(alice, bob):
    hers, his = (user.submit(HELD, submission_id=alice.folder.name) for user in (alice, bob))
    assert [alice.job(job_id)["Owner"] for job_id in (hers, his)] == [ALICE, BOB]
    assert alice.submit(HELD, submission_id=alice.folder.name) == hers


def test_only_its_owner_reaches_a_running_jobs_shadow_or_a_finished_ones_files(alice, bob):
    files = (FileInfo("gated.sh", data=textwrap.dedent(GATED).lstrip().encode()),)
    text = f"executable = gated.sh\narguments = {alice.folder}/gate\noutput = out\nqueue"
    (job_id,) = alice.call(messages.Submit(text, files=files)).job_ids
    alice.until_started(job_id)
    shadow = alice.job(job_id)["ShadowHandle"]
    for request in GetStatus(), Tail(), Vacate():
        with pytest.raises(NotAuthorized):
            bob.call(request, shadow)
    alice.let_go()
    alice.finish(job_id)
    assert alice.call(messages.ReadJobFile(job_id, "out")).data == b"waiting\n"
    with pytest.raises(NotAuthorized):
        list(bob.client.download("Scheduler", f"{job_id}/out"))
