"""Job and slot events, pushed and pulled."""

import re
import signal

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad
from gridcontainer.soap import InvalidRequest, LimitExceeded
from tests.container.notification.support import ANONYMOUS, Subscriber, expression, subscription_terms
from tests.container.wire import Wire
from tests.pool import eventually

EXIT = "executable = /bin/sh\ntransfer_executable = false\narguments = \"-c 'exit $(Process)'\"\n"


@pytest.fixture
def subscriber(condor):
    subscriber = Subscriber(Wire(condor.pool))
    yield subscriber
    subscriber.close()


def attributes(note):
    return dict(zip(note.texts("attribute/name"), note.texts("attribute/value"), strict=True))


def story(notes):
    return [(note.text("jobId"), note.payload.findtext("{*}type")) for note in notes]


def submit_subscribed(subscriber, text, more="", **terms):
    subscribe = f"<wsnt:Subscribe>{subscription_terms(**terms)}</wsnt:Subscribe>"
    return subscriber.wire.send(
        f'<submit xmlns="urn:gridcontainer:condor:1"><submitText>{text}</submitText>'
        f"{more}{subscribe}</submit>",
        "Scheduler",
    )


def test_a_submit_subscribes_its_caller_to_its_own_jobs_from_the_first_event(condor, subscriber, consumer):
    scheduler = subscriber.wire.zeep("Scheduler")
    other = condor.submit(EXIT, hold=True)
    request = {"submitText": EXIT + "queue 2", "submissionId": "subscribed"}
    reply = scheduler.service.submit(**request, Subscribe={"ConsumerReference": {"Address": consumer.url}})
    condor.call(messages.ReleaseJobs((other,)))
    path = reply.subscription.Address.partition("/services/")[2]
    eventually(lambda: not subscriber.wire.exists(path))
    # A stub needs only the payload to know the job and the event.
    events = [scheduler.wsdl.types.deserialize(note.payload) for note in consumer.notes]
    assert len(events) == 6
    for code, job_id in enumerate(reply.jobId):
        submit, execute, end = (event for event in events if event.jobId == job_id)
        assert [submit.type, execute.type, end.type] == ["Submit", "Execute", "Terminated"]
        assert re.fullmatch(r"gsh://\w+/Shadow/[\w.-]+", execute.shadow)
        assert (end.exitCode, end.owner) == (code, condor.job(job_id)["Owner"])
    assert [event.sequence for event in events] == [note.sequence for note in consumer.notes]
    again = scheduler.service.submit(**request, Subscribe={"ConsumerReference": {"Address": consumer.url}})
    assert (again.repeated, again.subscription.Address) == (True, reply.subscription.Address)
    assert not subscriber.wire.exists(path)


def test_the_shadow_in_an_event_answers_and_tells_of_its_own_end(condor, subscriber):
    subscription = subscriber.subscribe(filters=expression("condor:Job/Execute"), to="Scheduler")
    job_id = condor.gated()
    (note,) = subscriber.pull(subscription, wait=10)
    shadow = subscriber.wire.resolve(note.text("shadow")).references[0].address.partition("/services/")[2]
    phases = subscriber.subscribe(filters=expression("condor:phase|wsrf-rl:ResourceTermination"), to=shadow)
    condor.let_go()
    condor.finish(job_id)
    eventually(lambda: not subscriber.wire.exists(shadow))
    *changes, end = subscriber.pull(phases)
    assert (changes[-1].text("NewValues/phase").lower(), end.name) == ("ended", "TerminationNotification")


def test_a_commit_subscribes_too(condor, subscriber):
    transaction = condor.call(messages.BeginTransaction()).transaction_id
    for _ in range(2):
        cluster = condor.call(messages.NewCluster(transaction)).cluster_id
        condor.call(
            messages.AddJobs(transaction, cluster, common=Ad(text=condor.ads_of(EXIT)[0]), jobs=(Ad(),))
        )
    terms = subscription_terms(ANONYMOUS, expression("condor:Job/Terminated"))
    reply = subscriber.wire.send(
        f'<commitTransaction xmlns="urn:gridcontainer:condor:1"><transactionId>{transaction}</transactionId>'
        f"<wsnt:Subscribe>{terms}</wsnt:Subscribe></commitTransaction>",
        "Scheduler",
    )
    subscription, job_ids = subscriber.keep(reply), reply.texts("jobId")
    for job_id in job_ids:
        condor.finish(job_id)
    notes = subscriber.pull(subscription)
    assert sorted(story(notes)) == [(job_id, "Terminated") for job_id in sorted(job_ids)]
    assert (
        subscriber.pull_reply(subscription, notes[-1].sequence).fault == "fault/ServiceHasTerminatedFaultType"
    )


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"filters": expression("condor:Jobs")}, "Subscribe: Scheduler has no topic condor:Jobs"),
        ({"filters": expression("condor:totalIdleJobs")}, "only topics under condor:Job"),
        ({"policies": "<gc:startAfter>0</gc:startAfter>"}, "no startAfter"),
        ({"address": "ftp://localhost/"}, "not an http"),
    ],
)
def test_a_bad_subscription_queues_nothing(condor, subscriber, terms, words):
    reply = submit_subscribed(subscriber, EXIT + "queue", "<hold>true</hold>", **terms)
    assert (reply.fault, words in reply.reason) == ("invalidRequestFault", True)
    assert condor.queue() == []


def test_events_carry_the_chosen_attributes_as_they_were_then(condor, subscriber):
    projection = "<gc:projection>jobstatus, Twice</gc:projection><gc:projection>Absent Wish</gc:projection>"
    subscription = subscriber.subscribe(policies=projection, to="Scheduler")
    job_id = condor.submit(EXIT + "+Once = 4\n+Twice = Once * 2\n+Wish = TARGET.Luck", hold=True)
    condor.call(messages.EditJobs((job_id,), attributes=(messages.AdAttribute.of("Once", 5),)))
    condor.call(messages.ReleaseJobs((job_id,)))
    condor.finish(job_id)
    notes = subscriber.pull(subscription)
    seen = [
        (kind, *map(attributes(note).get, ("JobStatus", "Twice")))
        for (_, kind), note in zip(story(notes), notes, strict=True)
    ]
    assert seen == [
        ("Submit", "5", "8"),
        ("Held", "5", "8"),
        ("Edited", "5", "10"),
        ("Released", "1", "10"),
        ("Execute", "2", "10"),
        ("Terminated", "4", "10"),
    ]
    assert (attributes(notes[0])["Wish"], "Absent" in attributes(notes[0])) == ("TARGET.Luck", False)
    assert "hold" in notes[1].text("reason")
    pulled = condor.call(messages.GetEvents(job_ids=(job_id,), brief=True, projections=("Twice",))).events
    assert [[one.value for one in event.attributes] for event in pulled] == [[twice] for *_, twice in seen]
    with pytest.raises(LimitExceeded, match="200 names"):
        condor.call(messages.GetEvents(projections=("A",) * 201))
    with pytest.raises(InvalidRequest, match="the last event is"):
        condor.call(messages.GetEvents(10**12))


def test_a_constraint_sees_the_event_and_the_whole_ad(condor, subscriber, consumer):
    constraint = 'type == "Terminated" && exitCode != 0 && Project == "moon"'
    subscriber.subscribe(consumer.url, expression(constraint, "ClassAd", "MessageContent"), to="Scheduler")
    for job_id in condor.submit_all(EXIT + '+Project = "sun"\nqueue 2'):
        condor.wait(job_id)
    _, failing = condor.submit_all(EXIT + '+Project = "moon"\nqueue 2')
    (note,) = consumer.wait(1)
    assert (story([note]), "Project" in attributes(note)) == ([(failing, "Terminated")], False)


def test_an_ogsi_sink_follows_jobs_and_counts(condor, subscriber, consumers):
    jobs, counts = consumers(), consumers()
    subscriber.subscribe_ogsi("Scheduler", jobs.url, "condor:JobEvent")
    subscriber.subscribe_ogsi("Scheduler", counts.url, "condor:totalHeldJobs", "condor:job")
    job_id = condor.submit(EXIT, hold=True)
    (first,) = counts.wait(1)
    assert (first.text("totalHeldJobs"), len(first.texts("job"))) == ("1", 1)
    condor.call(messages.RemoveJobs((job_id,)))
    assert [note.text("JobEvent/type") for note in jobs.wait(3)] == ["Submit", "Held", "Aborted"]
    assert counts.wait(2)[1].text("totalHeldJobs") == "0"


def test_slots_tell_of_coming_changing_and_going(condor, subscriber, consumer):
    subscriber.subscribe(consumer.url, policies="<gc:projection>JobId Cpus</gc:projection>", to="Collector")
    job_id = condor.gated()
    busy = eventually(lambda: [note for note in consumer.notes if attributes(note).get("JobId") == job_id])[0]
    name = busy.payload.findtext("{*}name")
    assert (busy.text("state"), busy.text("activity"), attributes(busy)["Cpus"]) == ("Claimed", "Busy", "1")
    condor.let_go()

    def kinds():
        return [
            note.payload.findtext("{*}type")
            for note in consumer.notes
            if note.payload.findtext("{*}name") == name
        ]

    eventually(lambda: "Removed" in kinds())
    assert (kinds()[0], set(kinds()[1:-1]) <= {"Changed"}) == ("Added", True)


def test_past_retention_a_puller_gets_a_gap_and_a_waiter_still_ends(fresh):
    fresh.pool.configure("[notification]\nkeep_events = 100")
    fresh.pool.up("--slots", 1)
    job_id = fresh.gated(text="log = gate.log")
    with fresh.pool.popen("wait", job_id) as waiter:
        assert "running" in waiter.stdout.readline()
        waiter.send_signal(signal.SIGSTOP)
        try:
            fresh.call(
                messages.EditJobs((job_id,), attributes=(messages.AdAttribute.of("Answers", "its poll"),))
            )
            fresh.let_go()
            fresh.finish(job_id)
            fresh.submit_all(EXIT + "log = many.log\nqueue 1500", hold=True)
            eventually(lambda: fresh.types(job_id) == ["Gap"])
        finally:
            waiter.send_signal(signal.SIGCONT)
        assert waiter.wait(30) == 0
    (gap,) = fresh.events()
    assert (gap.type, gap.job_id, "retention" in gap.reason) == ("Gap", "0", True)
    assert eventually(lambda: fresh.read("many.log").count("\n...\n") == 3000)
