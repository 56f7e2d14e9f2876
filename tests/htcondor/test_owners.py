"""One token serves every user, and each job runs under its owner's account."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcondor.classad import ClassAd
from gridcondor.common.ownership import USER
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, InvalidJob
from gridcontainer.messages.core import ReloadConfiguration
from gridcontainer.soap import Fault
from tests.birdbath.support import Schedd, ok, refused
from tests.contract.support import Submitter, User
from tests.htcondor.site import ALICE, BOB, DOMAIN, SERVICE
from tests.htcondor.support import HELD, workers
from tests.overload.support import granted_at_once
from tests.pool import eventually

WHO = "shell = id -un\noutput = out\n"


def test_jobs_run_as_their_owners_spooled_or_not(shared):
    with User(shared.pool, ALICE) as alice, User(shared.pool, BOB) as bob:
        started = [
            (user, name, user.submit(WHO), *user.call(messages.Submit(WHO + "queue")).job_ids)
            for user, name in ((alice, ALICE), (bob, BOB), (shared, SERVICE))
        ]
        for user, name, in_place, spooled in started:
            assert user.finish(in_place)["Owner"] == user.finish(spooled)["Owner"] == name
            assert (
                user.call(messages.ReadJobFile(spooled, "out")).data.decode()
                == user.read("out")
                == f"{name}\n"
            )
            assert (user.folder / "out").owner() == name


@pytest.mark.parametrize("spool", [False, True], ids=["in place", "spooled"])
def test_the_container_reads_for_a_user_only_what_their_account_could(shared, spool):
    for owner in "root", BOB, SERVICE:
        private = shared.write(owner, "not for alice")
        private.chmod(0o600)
        shutil.chown(private, owner)
    text = f"shell = ln -sf {shared.folder}/$(whose) $(whose).out\noutput = $(whose).out\n"
    text += f"queue whose in root {BOB} {SERVICE}"
    with User(shared.pool, ALICE) as alice:
        jobs = alice.call(messages.Submit(text)).job_ids if spool else alice.submit_all(text)
        for job_id, owner in zip(jobs, ("root", BOB, SERVICE), strict=True):
            assert alice.wait(job_id).state.value in ("Completed", "Held")
            seen = b""
            with contextlib.suppress(Fault):
                seen += alice.call(messages.ReadJobFile(job_id, f"{owner}.out")).data
            with contextlib.suppress(Fault):
                seen += b"".join(alice.client.download("Scheduler", f"{job_id}/{owner}.out"))
            assert b"not for alice" not in seen


def test_users_of_other_domains_need_a_mapping_and_stay_apart_on_one_account(alone):
    condor = alone(toml=f'[accounts.users]\n"ann@far.test" = "{BOB}"\n"cy@far.test" = "{BOB}"')
    pool = condor.pool.up()
    for name, domain in (ALICE, "far.test"), ("root", DOMAIN), ("daemon", DOMAIN):
        with User(pool, name, domain) as stranger, pytest.raises(Fault, match=name):
            stranger.submit(HELD)
    assert pool.site.queue() == []
    with User(pool, "ann", "far.test") as ann, User(pool, "cy", "far.test") as cy:
        hers = ann.submit(WHO, hold=True)
        assert cy.call(messages.RemoveJobs(constraint="true")).job_ids == ()
        ann.call(messages.ReleaseJobs((hers,)))
        ann.finish(hers)
        assert (ann.read("out"), cy.events()) == (f"{BOB}\n", ())
        assert [len(cy.history(constraint=f'{USER} == "{name}@far.test"')) for name in ("ann", "cy")] == [
            1,
            0,
        ]

    # BirdBath goes by the container's user too, and not by the account.
    ann, bob = (Schedd(pool.url, pool.user(name, "write")) for name in ("ann@far.test", f"{BOB}@{DOMAIN}"))
    job = ann.queue(JobStatus=("INTEGER-ATTR", "5"))
    ok(ann.release(job))
    ann.finish(job)
    assert "Permission denied" in refused(bob.closeSpool(None, *job))
    ok(ann.closeSpool(None, *job))


def test_a_job_cannot_pass_for_another_or_write_among_its_outputs(alone):
    pool = alone().pool.up()
    site, text = pool.site, "shell = echo made > made\nhold = true\nqueue"
    with User(pool, ALICE) as alice, User(pool, BOB) as bob:
        (hers,), (his,) = (user.call(messages.Submit(text)).job_ids for user in (alice, bob))
        site.run("condor_qedit", hers, "SUBMIT_TransferOutputRemaps", f'"made=../{his}/planted"', user=ALICE)
        site.run("condor_qedit", hers, "GridContainer_Owner", f'"{BOB}"', user=ALICE)
        assert bob.job(hers)["Owner"] == ALICE
        pool.kill()  # So that both are ready to be fetched at once.
        site.run("condor_release", hers, his)
        eventually(lambda: len(site.queue("JobStatus == 4")) == 2)
        pool.up()
    with User(pool, BOB) as bob:
        bob.finish(his)
        assert [file.name for file in bob.call(messages.ListJobFiles(his)).files] == ["made"]


def test_a_remap_to_a_url_cannot_become_two(shared):
    ad = ClassAd(
        {"Cmd": "/bin/true", "JobStatus": 5, "TransferOutputRemaps": r"a\=../b\;c=https://127.0.0.1/"}
    )
    with pytest.raises(InvalidJob, match="this remap"):
        shared.call(messages.Submit(jobs=(Ad(text=ad),)))


def test_hundreds_of_users_share_a_few_workers(alone):
    condor = alone(personal=True, keys={"workers": 3})
    pool, seen = condor.pool.up(), set()
    users = {f"user{number}": User(pool, f"user{number}") for number in range(200)}

    def submit(user):
        job_id = user.submit(HELD)
        user.client.close()
        return job_id

    with ThreadPoolExecutor(8) as threads:
        jobs = {}
        for name, job_id in zip(users, threads.map(submit, users.values()), strict=True):
            jobs[name] = job_id
            if len(jobs) % 20 == 0:
                seen |= set(workers(pool))
    assert (
        1 <= len(seen) <= 2 * 3 + 2
    )  # For calls and for transfers, and one each for the log and the collector
    assert {ad["Owner"]: f"{ad['ClusterId']}.0" for ad in pool.site.queue()} == jobs
    for name in list(users)[::20]:
        with users[name] as user:
            assert user.call(messages.RemoveJobs(constraint="true")).job_ids == (jobs[name],)
            assert {event.job_id for event in user.events()} == {jobs[name]}
    assert len(pool.site.queue("JobStatus == 5")) == 190


def test_a_job_cannot_make_its_cluster_a_factory(shared):
    job = shared.submit(HELD + '+JobMaterializeDigestFile = "/etc/hostname"')
    assert "JobMaterializeDigestFile" not in shared.job(job)


def test_a_bad_token_is_not_made_up_for_with_the_pools_key(shared, fronts):
    condor = Submitter(fronts(shared.pool.site, token=str(shared.write("token", "no token"))).up())
    with pytest.raises(Fault, match="AUTHENTICATE"):
        condor.queue()


def test_submits_at_once_share_one_quota_while_the_schedd_takes_them(shared):
    def configure(toml):
        shared.pool.configure(toml)
        shared.pool.client.call("Master", ReloadConfiguration())

    configure("[quotas]\njobs = 4")
    try:
        with User(shared.pool, ALICE) as alice:
            request = messages.Submit(f"{WHO}queue 2", hold=True)
            assert granted_at_once(5, lambda _: alice.call(request), "jobs") == 2
    finally:
        configure("")
