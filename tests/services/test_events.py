"""Events of the embedded pool's Shadows and slots, and retention. The rest is in tests/contract."""

import signal

from gridcondor.messages import scheduler as messages
from tests.container.notification.support import expression
from tests.pool import eventually
from tests.services.support import EXIT, attributes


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
    gap = fresh.events()[0]
    assert (gap.type, gap.job_id, "retention" in gap.reason) == ("Gap", "0", True)
    assert eventually(lambda: fresh.read("many.log").count("\n...\n") == 3000)
