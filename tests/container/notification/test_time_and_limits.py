"""What takes days or thousands, in a container whose clock and limits the test can move."""

import pytest

from gridcontainer.core import _pull_points
from gridcontainer.events import Subscriptions, _subscriptions
from tests.container.notification.support import Subscriber, expression, texts
from tests.container.sample.club import Club
from tests.container.sample.counters import CounterFactory
from tests.container.wire import Wire, path_of
from tests.pool import eventually

DAY = 86_400


@pytest.fixture
def sandbox(gridcontainer_sandbox):
    gridcontainer_sandbox.deploy(CounterFactory)
    return gridcontainer_sandbox


@pytest.fixture
def subscriber(sandbox):
    return Subscriber(Wire(sandbox))


def test_old_events_are_dropped_and_an_unrenewed_subscription_ends(sandbox, subscriber):
    sandbox.configure("[notification]\nkeep_days = 2")
    subscription = subscriber.subscribe()
    subscriber.announce("old")
    sandbox.advance(1.5 * DAY)
    subscriber.announce("new")
    assert texts(subscriber.pull(subscription)) == ["old", "new"]
    sandbox.advance(DAY)
    (gap,) = eventually(lambda: [note for note in subscriber.pull(subscription) if note.name == "Gap"])
    assert texts(subscriber.pull(subscription, gap.sequence)) == ["new"]
    sandbox.advance(5 * DAY)
    assert not subscriber.wire.exists(subscription)


def test_an_instance_that_a_restart_loses_is_announced_as_ended(sandbox, subscriber):
    sandbox.deploy(Club)
    member = "<ogsi:handle>urn:example:joiner</ogsi:handle><ogsi:interface>s:Counter</ogsi:interface>"
    content = "<ogsi:content><s:badge><s:rank>1</s:rank></s:badge></ogsi:content>"
    added = subscriber.wire.send(
        f"<ogsi:add><ogsi:serviceLocator>{member}</ogsi:serviceLocator>{content}</ogsi:add>", "Club"
    )
    subscription = subscriber.subscribe(to=subscriber.keep(added))
    sandbox.restart()
    assert subscriber.pull(subscription) == []
    sandbox.advance(31)
    assert [note.text("TerminationReason") for note in subscriber.pull(subscription)] == ["lost in a restart"]


def test_subscriptions_and_pull_points_are_refused_past_their_limits(subscriber, monkeypatch):
    monkeypatch.setattr(_subscriptions, "MAX_SUBSCRIPTIONS", 1)
    monkeypatch.setattr(_pull_points, "MAX_PULL_POINTS", 1)
    subscription, point = subscriber.subscribe(), subscriber.pull_point()
    refusals = subscriber.request(), subscriber.tell("PullPointFactory", "CreatePullPoint")
    assert [reply.fault for reply in refusals] == [
        "SubscribeCreationFailedFault",
        "UnableToCreatePullPointFault",
    ]
    assert all("limit of 1 " in reply.reason for reply in refusals)
    subscriber.close()
    assert {subscriber.subscribe(), subscriber.pull_point()}.isdisjoint({subscription, point})


def test_a_change_in_the_same_commit_as_a_subscription_is_not_merged_into_an_earlier_one(sandbox, subscriber):
    counter = path_of(subscriber.wire.counter())
    first = subscriber.subscribe(filters=expression("ogsi:terminationTime"), to=counter)

    async def in_one_step(server):
        container = server.current()
        service = container.find(counter)
        container.grant(service, service.lifetime)
        second = container.shared(Subscriptions).add(service, container.find(first).terms, None)
        container.grant(service, service.lifetime.not_after(service.lifetime.before - 1))
        return second.path

    assert len(subscriber.pull(sandbox._up().call(in_one_step))) == 1


def test_a_gathered_message_is_repeated_as_it_was_even_after_a_restart(sandbox, subscriber, consumer):
    consumer.answer = lambda: 500
    subscriber.subscribe_ogsi("CounterFactory", consumer.url, "s:news", intervals='minInterval="PT0.01S"')
    subscriber.announce("a", "b")
    eventually(lambda: consumer.requests)
    subscriber.announce("c")
    sandbox.restart()
    consumer.answer = lambda: 202
    assert consumer.wait(1)[0].texts("text") == ["a", "b"]
    assert consumer.wait(2)[1].texts("text") == ["c"]
