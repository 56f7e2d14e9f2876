"""Job events, pushed and pulled."""

import re

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad
from gridcontainer.security import account_name
from gridcontainer.soap import InvalidRequest, LimitExceeded
from tests.container.notification.support import ANONYMOUS, expression, subscription_terms
from tests.pool import eventually
from tests.services.support import EXIT, attributes
from tests.watching.support import scrape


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
        assert (end.exitCode, end.owner) == (code, account_name())
    assert [event.sequence for event in events] == [note.sequence for note in consumer.notes]
    again = scheduler.service.submit(**request, Subscribe={"ConsumerReference": {"Address": consumer.url}})
    assert (again.repeated, again.subscription.Address) == (True, reply.subscription.Address)
    assert not subscriber.wire.exists(path)


def test_other_jobs_events_are_no_lag_for_a_submitters_subscription(condor, subscriber, consumer):
    subscribe = {"ConsumerReference": {"Address": consumer.url}}
    subscriber.wire.zeep("Scheduler").service.submit(
        submitText=EXIT + "hold = true\nqueue", Subscribe=subscribe
    )
    consumer.wait(1)
    condor.submit(EXIT, hold=True)
    eventually(lambda: scrape(condor.pool.client)("delivery_lag_seconds", mode="push") == 0, 5)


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
    # HTCondor's Submit and Held may be read one at a time.
    held = eventually(lambda: [note for note in counts.notes if note.text("totalHeldJobs") == "1"])
    assert len(held[0].texts("job")) == 1
    condor.call(messages.RemoveJobs((job_id,)))
    assert [note.text("JobEvent/type") for note in jobs.wait(3)] == ["Submit", "Held", "Aborted"]
    eventually(lambda: counts.notes[-1].text("totalHeldJobs") == "0")


def test_events_are_in_order_and_can_be_followed(condor):
    start = condor.data("Scheduler", "lastEventSequence", int)[0]
    condor.submit_all(EXIT + "queue 30", hold=True)
    job = condor.script("kill -9 $$")
    after, seen = start, []
    while not seen or seen[-1].type != "Terminated":
        page = condor.call(messages.GetEvents(after, 30, (job,), limit=7))
        after, seen = page.sequence, [*seen, *page.events]
    assert [event.type for event in seen] == ["Submit", "Execute", "Terminated"]
    assert start + 60 < seen[0].sequence < seen[1].sequence < seen[2].sequence
    assert (seen[2].exit_code, seen[2].exit_signal) == (None, 9) == (None, condor.wait(job).exit_signal)
    assert Ad(seen[1].attributes).parsed()["ShadowHandle"] == seen[1].shadow
    assert condor.call(messages.GetEvents(after, 0.05)).events == ()
