"""The guarantee: every matching event, in order, at least once, or else a gap."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcontainer.events._settings import NotificationSettings
from gridcontainer.soap import CORE
from tests.container.notification.support import Subscriber, expression, texts
from tests.container.notification.test_pull_points import count, take
from tests.container.sample.messages import Increment
from tests.container.wire import SERVICES, path_of
from tests.pool import eventually


def numbers(first, last):
    return list(map(str, range(first, last)))


def test_a_failing_consumer_is_tried_again_and_then_gets_all_in_batches(subscriber, consumer):
    consumer.answer = lambda: 500
    subscription = subscriber.subscribe(consumer.url)
    subscriber.announce(*range(2000))
    eventually(lambda: len(consumer.requests) >= 3)
    assert subscriber.error(subscription) == "the consumer answered 500"
    assert len(consumer.requests[2][1].findall(".//{*}NotificationMessage")) == 1
    consumer.answer = lambda: 200
    notes = consumer.wait(2000)
    assert texts(notes) == numbers(0, 2000)
    assert [note.sequence for note in notes] == sorted({note.sequence for note in notes})
    assert max(len(root.findall(".//{*}NotificationMessage")) for _, root in consumer.requests) == 500
    eventually(
        lambda: subscriber.wire.data(subscription, CORE["acknowledgedSequence"], int)[0] >= notes[-1].sequence
    )
    assert subscriber.error(subscription) == ""


def test_a_consumer_that_hangs_delays_nobody_else(subscriber, consumers):
    hung, quick, released = consumers(), consumers(), threading.Event()
    hung.answer = lambda: released.wait() and 202
    for _ in range(3):
        subscriber.subscribe(hung.url)
    subscriber.subscribe(quick.url)
    for number in range(5):
        subscriber.announce(number)
        quick.wait(number + 1)
    eventually(lambda: len(hung.requests) == 3)
    released.set()
    assert sorted(texts(hung.wait(15))) == sorted(numbers(0, 5) * 3)


def test_a_redirect_is_not_followed(subscriber, consumers):
    moved, target = consumers(), consumers()
    moved.answer, moved.location = lambda: 307, target.url
    subscription = subscriber.subscribe(moved.url)
    subscriber.announce("a")
    assert "redirects are not followed" in eventually(lambda: subscriber.error(subscription))
    assert target.requests == []


def test_a_subscription_starts_from_a_past_sequence_number(subscriber, consumer):
    first = subscriber.subscribe()
    subscriber.announce("a", "b", "c")
    start = subscriber.pull(first)[0].sequence
    subscriber.subscribe(consumer.url, policies=f"<gc:startAfter>{start}</gc:startAfter>")
    subscriber.announce("d")
    assert texts(consumer.wait(3)) == ["b", "c", "d"]


def test_a_past_that_was_not_recorded_is_a_gap(subscriber, counter):
    subscriber.announce("so that there is a past")
    subscriber.wire.call(counter, Increment(1))
    subscription = subscriber.subscribe(to=counter, policies="<gc:startAfter>0</gc:startAfter>")
    subscriber.wire.call(counter, Increment(1))
    (gap,) = subscriber.pull(subscription)
    assert (gap.name, gap.text("after"), int(gap.text("sequence"))) == ("Gap", "0", gap.sequence)
    assert [note.text("NewValues/value") for note in subscriber.pull(subscription, gap.sequence)] == ["2"]


def test_pulling_waits_pages_and_can_be_repeated(subscriber):
    subscription = subscriber.subscribe(filters=expression("s:News"))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(subscriber.pull, subscription, wait=10, limit=2)
        subscriber.announce("not this", on="Gossip")
        subscriber.announce("a", "b", "c")
        notes = waiting.result()
    assert texts(notes) in (["a"], ["a", "b"])
    for _ in range(2):
        assert texts(subscriber.pull(subscription, notes[0].sequence)) == ["b", "c"]
    assert "limit" in subscriber.pull_reply(subscription, limit=0).reason
    assert "the last event is" in subscriber.pull_reply(subscription, 10**15).reason


def test_subscriptions_cursors_and_pull_points_survive_a_kill(own, consumers):
    subscriber, (failing, done, paused, sink) = Subscriber(own.up()), (consumers() for _ in range(4))
    counter, point = path_of(own.counter()), subscriber.pull_point()
    failing.answer = lambda: 503
    subscriber.subscribe(failing.url, expression("s:text != 1", "XPath", "MessageContent"))
    finished = subscriber.subscribe(done.url, policies="<wsnt:UseRaw/>")
    subscriber.tell(resting := subscriber.subscribe(paused.url), "PauseSubscription")
    filling = subscriber.subscribe(subscriber.url(point))
    subscriber.subscribe_ogsi(counter, sink.url, "s:value")
    processes = subscriber.subscribe(filters=expression("gc:processId"), to="Master")
    subscriber.announce(0, 1, 2)
    for subscription in finished, filling:
        eventually(
            lambda one=subscription: (
                own.data(one, CORE["acknowledgedSequence"], int)[0] >= done.wait(3)[2].sequence
            )
        )
    old_process = own.pool.home.address().pid
    own.pool.kill()
    failing.answer = lambda: 202
    own.up()
    subscriber.announce(3)
    own.call(counter, Increment(5))
    assert (texts(failing.wait(3)), texts(done.wait(4))) == (["0", "2", "3"], numbers(0, 4))
    assert sink.wait(1)[0].text("value") == "5"
    eventually(lambda: count(subscriber, point) == 4)
    assert texts(take(subscriber, point)) == numbers(0, 4)
    assert subscriber.pull(processes)[0].text("OldValues/processId") == str(old_process)
    assert paused.requests == []
    subscriber.tell(resting, "ResumeSubscription")
    assert texts(paused.wait(4)) == numbers(0, 4)


def test_those_who_fall_behind_retention_are_told_of_the_gap(own, consumers):
    own.pool.configure(f"{SERVICES}\n[notification]\nkeep_events = 100")
    subscriber, late, sink = Subscriber(own.up()), consumers(), consumers()
    counter, quiet = path_of(own.counter()), path_of(own.counter())
    behind = [subscriber.subscribe(late.url), subscriber.subscribe_ogsi(counter, sink.url, "s:value")]
    unaffected, pulled = subscriber.subscribe(to=quiet), subscriber.subscribe()
    for subscription in behind:
        subscriber.tell(subscription, "PauseSubscription")
    own.call(counter, Increment(7))
    subscriber.announce(*range(300))
    eventually(lambda: subscriber.pull(pulled)[0].name == "Gap")
    own.call(quiet, Increment(1))
    for subscription in behind:
        subscriber.tell(subscription, "ResumeSubscription")
    gap, *rest = late.wait(101)
    assert (gap.name, texts(rest), gap.sequence + 1) == ("Gap", numbers(200, 300), rest[0].sequence)
    gap, values = sink.wait(2)
    assert (gap.name, values.text("value")) == ("Gap", "7")
    assert [note.text("NewValues/value") for note in subscriber.pull(unaffected)] == ["1"]


def test_the_policy_applies_to_the_address_dialled_and_follows_a_reload(own, consumer):
    def configure(policy):
        own.pool.configure(f"{SERVICES}\n[notification]\n{policy}")

    configure('deny = ["127.0.0.0/8", "::1"]')
    subscriber = Subscriber(own.up())
    assert "do not permit 127.0.0.1" in subscriber.request(consumer.url).reason
    subscription = subscriber.subscribe(f"http://localhost:{consumer.port}/")
    subscriber.announce("a")
    assert "do not permit" in eventually(lambda: subscriber.error(subscription))
    assert consumer.requests == []
    configure('allow = ["127.0.0.1"]')
    own.pool.cli("master", "reload")
    subscriber.tell(subscription, "ResumeSubscription")
    assert texts(consumer.wait(1)) == ["a"]
    configure('allow = ["soon"]')
    assert (
        "config.toml:7: notification.allow: 'soon' is not an address"
        in own.pool.cli("master", "reload", expect=2).stderr
    )
    configure("allow = []")
    own.pool.cli("master", "reload")
    subscriber.announce("not even on the open connection")
    assert "do not permit" in eventually(lambda: subscriber.error(subscription))
    assert len(consumer.requests) == 1


@pytest.mark.parametrize(
    ("settings", "permitted", "refused"),
    [
        (
            {},
            ["127.0.0.1", "::1", "10.1.2.3", "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"],
            [
                *(
                    "169.254.169.254",
                    "::ffff:169.254.169.254",
                    "64:ff9b::a9fe:a9fe",
                    "2002:a9fe:a9fe::",
                    "fe80::1%eth0",
                ),
                *(
                    "fd00:ec2::254",
                    "100.100.100.200",
                    "0.0.0.0",
                    "::",
                    "224.0.0.1",
                    "255.255.255.255",
                    "2852039166",
                ),
            ],
        ),
        (
            {"allow": ["10.0.0.0/8", "10.1.2.3"], "deny": ["10.1.0.0/16"]},
            ["10.2.0.1", "10.1.2.3"],
            ["10.1.0.1", "::1"],
        ),
        ({"allow": ["169.254.0.0/16", "::1"], "deny": ["::1"]}, ["169.254.1.1"], ["::1"]),
    ],
)
def test_the_narrowest_rule_decides(settings, permitted, refused):
    policy = NotificationSettings(**settings)
    assert list(filter(policy.permits, permitted + refused)) == permitted
