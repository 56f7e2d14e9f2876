"""Users who do not trust each other, on one Scheduler."""

import hashlib

import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import AdAttribute, FileInfo, InvalidJob, UnknownTransaction
from gridcondor.messages.execution import GetStatus, StartJob
from gridcontainer.messages import ogsi, wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import NotAuthorized
from tests.container.notification.support import expression
from tests.container.wire import extension
from tests.pool import eventually

SECRET = "hunter2"
HELD = (
    f'executable = /bin/true\ntransfer_executable = false\nenvironment = "KEY={SECRET}"\nhold = true\nqueue'
)


@pytest.fixture
def alice(site):
    yield site.user("alice")
    site.home.condor.clear()


@pytest.fixture
def bob(site):
    yield (bob := site.user("bob"))
    bob.subscriber.close()


def submit(user, text=HELD, **options):
    text = text if user.name.startswith("alice") else text.replace(SECRET, "other")
    return user.call(messages.Submit(text, **options)).job_ids[0]


def test_the_owner_comes_from_the_credential_and_cannot_be_edited(alice):
    job_id = submit(alice, f'+Owner = "bob"\n+User = "bob@example.org"\n{HELD}')
    job = alice.condor.job(job_id)
    assert (job["Owner"], job["User"]) == ("alice", "alice@example.org")
    for name in "Owner", "user":
        with pytest.raises(InvalidJob, match="cannot be edited"):
            alice.call(messages.EditJobs((job_id,), attributes=(AdAttribute(name, "bob"),)))


def test_only_the_owner_or_an_administrator_steers_a_job_or_reads_its_files(site, alice, bob):
    hers, his = submit(alice), submit(bob)
    edit = {"attributes": (AdAttribute("Cmd", "/bin/false"),)}
    for request in (
        *(action((his, hers)) for action in (messages.ReleaseJobs, messages.RemoveJobs, messages.VacateJobs)),
        messages.HoldJobs((hers.partition(".")[0],)),
        messages.EditJobs((hers,), **edit),
        messages.ListJobFiles(hers),
        messages.ReadJobFile(hers, "out"),
        messages.GetEvents(job_ids=(hers,)),
    ):
        with pytest.raises(NotAuthorized, match=f"job {hers} does not belong to bob@example.org"):
            bob.call(request)
    with pytest.raises(NotAuthorized):
        list(bob.client.download("Scheduler", f"{hers}/out"))
    assert bob.call(messages.RemoveJobs(constraint="true")).job_ids == (his,)
    assert site.user("admin", "administrator").call(messages.RemoveJobs((hers,))).job_ids == (hers,)


def test_a_jobs_environment_shows_to_nobody_else_in_any_way(alice, bob, consumers):
    pushed, sink = consumers(), consumers()
    bob.subscriber.subscribe(
        pushed.url, expression("condor://*"), "<gc:projection>Environment</gc:projection>", to="Scheduler"
    )
    bob.subscriber.subscribe_ogsi("Scheduler", sink.url, "condor:job", "condor:JobEvent")
    ended, queued = submit(alice), submit(alice)
    alice.call(messages.RemoveJobs((ended,)))
    assert SECRET in alice.condor.job(queued)["Environment"]
    assert [job["Owner"] for job in (bob.condor.job(queued), bob.condor.job(ended))] == ["alice"] * 2
    asking = f'regexp("{SECRET}", Environment)'
    assert (len(alice.condor.queue(constraint=asking)), bob.condor.queue(constraint=asking)) == (1, [])
    query = (
        '<wsrf-rp:QueryResourceProperties><wsrf-rp:QueryExpression Dialect="{}">{}</wsrf-rp:QueryExpression>'
    )
    query += "</wsrf-rp:QueryResourceProperties>"
    condor = 'xmlns="urn:gridcontainer:condor:1"'
    for body in (
        f"<queryJobs {condor}/>",
        f"<queryHistory {condor}/>",
        f"<GetEvents {condor}><projection>Environment</projection></GetEvents>",
        "<wsrf-rp:GetResourcePropertyDocument/>",
        query.format("urn:gridcontainer:condor:1:classad", "JobStatus == 5"),
        query.format("http://www.w3.org/TR/1999/REC-xpath-19991116", "//*"),
    ):
        assert [SECRET.encode() in one.wire.send(body, "Scheduler").body for one in (alice, bob)] == [
            True,
            False,
        ], body
    current = expression("condor:Job", "Simple", "Topic")
    assert (
        bob.subscriber.tell("Scheduler", "GetCurrentMessage", current).fault == "NoCurrentMessageOnTopicFault"
    )
    marker = submit(bob)
    for consumer in pushed, sink:
        eventually(
            lambda one=consumer: [
                note
                for note in one.notes
                if marker in note.texts("jobId") or marker == note.payload.findtext("{*}jobId")
            ]
        )
        assert {job_id for note in consumer.notes for job_id in note.texts("jobId")} == {marker}
        assert not any(SECRET in text for note in consumer.notes for text in note.payload.itertext())


def test_transactions_submission_ids_and_uploads_are_each_users_own(alice, bob):
    transaction = alice.call(messages.BeginTransaction()).transaction_id
    for request in messages.NewCluster, messages.CommitTransaction, messages.AbortTransaction:
        with pytest.raises(UnknownTransaction):
            bob.call(request(transaction))
    assert submit(alice, submission_id="same") != submit(bob, submission_id="same")
    checksum = hashlib.sha256(data := b"her data").hexdigest()
    assert alice.call(messages.UploadChunk(checksum, len(data), 0, data)).complete
    assert not bob.call(messages.CheckUploads((checksum,))).uploads[0].complete
    with pytest.raises(InvalidJob, match="has not been uploaded"):
        submit(bob, files=(FileInfo("guess", sha256=checksum),))
    with pytest.raises(NotAuthorized, match="daemon"):
        bob.call(messages.CheckUploads((checksum,), "alice@example.org"))


def test_a_users_files_go_through_the_spool_and_wait_covers_only_their_jobs(site, alice, bob):
    submit(bob)
    site.pool.write(
        "big.sh", "#!/bin/sh\nhead -c 3000000 /dev/zero | cat - big.in > big.out\n", executable=True
    )
    site.pool.write("big.in", "x" * 2_000_000)
    site.pool.write("big.sub", "executable = big.sh\ntransfer_input_files = big.in\nqueue\n")
    alice.cli("run", "big.sub")
    assert (site.pool.folder / "big.out").stat().st_size == 5_000_000
    assert alice.cli("wait").stdout == "You have no jobs in the queue.\n"


def test_a_stranger_cannot_send_to_a_pull_point_or_remove_an_entry(alice, bob):
    point = alice.subscriber.pull_point()
    assert "does not belong to bob" in bob.subscriber.request(bob.subscriber.url(point), to="Master").reason
    member = ogsi.Locator(("urn:example:hers",))
    alice.call(ogsi.Add(member, extension(ogsi.QNames(()))), "Registry")
    removal = ogsi.Remove(extension(ogsi.MatchByLocatorEquivalence((member,))))
    with pytest.raises(NotAuthorized):
        bob.call(removal, "Registry")
    alice.call(removal, "Registry")
    alice.subscriber.close()


def test_a_portal_acts_for_its_users_alone_and_follows_all_their_jobs(site, alice, bob):
    portal, guest = site.user("portal"), "eve@guests.example.org"
    subscription = portal.subscriber.subscribe(filters=expression("condor:Job/Submit"), to="Scheduler")
    theirs = [submit(alice), submit(site.user("portal", on_behalf_of=guest))]
    his = submit(bob)
    notes = portal.subscriber.pull(subscription)
    assert [(note.text("jobId"), note.text("owner")) for note in notes] == list(
        zip(theirs, ["alice", "eve"], strict=True)
    )
    for stranger in (
        portal,
        site.user("portal", on_behalf_of="bob@example.org"),
        site.user("alice", on_behalf_of="bob@example.org"),
    ):
        with pytest.raises(NotAuthorized):
            stranger.call(messages.RemoveJobs((his,)))
    (record,) = (one for one in site.audit() if one.get("user") == guest)
    assert (record["portal"], record["operation"], record["job_ids"]) == (
        "portal@example.org",
        "submit",
        theirs[1:],
    )
    assert any(
        one.get("operation") == "pullEvents"
        for one in site.audit()
        if one.get("user") == "portal@example.org"
    )
    portal.subscriber.close()


def test_the_audit_has_changes_and_refusals_and_no_secret(site, alice):
    mallory = site.user("mallory")
    job_id = submit(alice)
    with pytest.raises(NotAuthorized):
        mallory.call(messages.RemoveJobs((job_id,)))
    mallory.condor.queue()
    with pytest.raises(InvalidJob):
        mallory.call(messages.Submit(f"environment = \"'{SECRET}\nqueue"))
    refused, failed = (one for one in site.audit() if one.get("user") == "mallory@example.org")
    assert (refused["outcome"], refused["operation"], refused["job_ids"]) == (
        "refused",
        "removeJobs",
        [job_id],
    )
    assert (refused["method"], refused["peer"], refused["service"]) == ("TOKEN", "127.0.0.1", "Scheduler")
    assert (failed["outcome"], failed["fault"]) == ("failed", "InvalidJob")
    home = site.pool.home.path
    assert (home / "audit.log").stat().st_mode & 0o777 == 0o600
    for name in "audit.log", "container.log":
        assert not any(
            secret in (home / name).read_text() for secret in (SECRET, alice.token, site.pool.token)
        )
    assert alice.token.encode() not in b"".join(path.read_bytes() for path in home.glob("store.sqlite*"))


@pytest.mark.parametrize("value", [f"a$$(b:{SECRET}", f"a$$({SECRET})", f"a $$(b:{SECRET})"])
def test_a_hold_reason_does_not_quote_the_environment(alice, bob, value):
    job_id = submit(alice)
    alice.call(messages.EditJobs((job_id,), attributes=(AdAttribute("Environment", f"KEY={value}"),)))
    alice.call(messages.ReleaseJobs((job_id,)))
    assert "Environment" in eventually(lambda: bob.condor.job(job_id).get("HoldReason"))
    assert SECRET not in str(bob.condor.job(job_id))


def test_a_machines_owner_does_not_get_a_jobs_output(site, alice):
    job = {"Cmd": "/bin/echo", "TransferExecutable": False, "Arguments": SECRET, "Out": "out"}
    order = extension(StartJob(ClassAd({**job, "User": alice.name})))
    created = site.home.call(ogsi.CreateService(creation_parameters=order), "Startd")
    starter = created.locator.handles[0].split("/", 3)[3]
    outcome = eventually(lambda: alice.call(GetStatus(), starter).outcome)
    assert [file.data for file in outcome.outputs] == [f"{SECRET}\n".encode()]
    seen = site.user("landlord", "owner").call(GetStatus(), starter).outcome
    site.home.call(ogsi.Destroy(), starter)
    assert (seen.ending, seen.outputs) == (outcome.ending, ())


def test_a_users_entry_neither_redirects_others_nor_keeps_them_from_removing_theirs(alice, bob):
    member = ogsi.Locator(("gsh://elsewhere/HandleResolver",))
    addition, search = (
        ogsi.Add(member, extension(ogsi.QNames(()))),
        ogsi.FindByHandle(ogsi.Locator(("gsh://elsewhere/Scheduler",))),
    )
    bob.call(addition, "Registry")
    with pytest.raises(ogsi.NoReferencesAvailable, match="not in the Registry"):
        alice.call(search, "HandleResolver")
    alice.call(addition, "Registry")
    for user in alice, bob:
        with pytest.raises(ogsi.Redirection):
            user.call(search, "HandleResolver")
        user.call(ogsi.Remove(extension(ogsi.MatchByLocatorEquivalence((member,)))), "Registry")


def test_the_audit_names_tokens_and_new_instances(site, bob):
    carol = site.user("carol.audited")  # Whose token no other test has issued.
    summaries = [one["summary"] for one in site.audit() if "summary" in one]
    assert (summaries[-1]["user"], summaries[-1]["levels"]) == (carol.name, ["write"])
    point = carol.subscriber.pull_point()
    paths = [point, carol.subscriber.subscribe(to="Master")]
    counter = carol.call(ogsi.CreateService(), "CounterFactory").locator.handles[0]
    handles = [one["handle"] for one in site.audit() if one.get("user") == carol.name]
    assert [handle.split("/", 3)[3] for handle in handles[:2]] + handles[2:] == [*paths, counter]
    to_hers = wsn.Subscribe(EndpointReference(carol.subscriber.url(point)))
    with pytest.raises(NotAuthorized, match="does not belong to bob"):
        submit(bob, subscription=to_hers)
    assert [one["outcome"] for one in site.audit() if one.get("user") == bob.name][-1] == "refused"
    carol.subscriber.close()
