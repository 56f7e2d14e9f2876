import pytest

from gridcontainer import ServiceFault
from gridcontainer.messages import ogsi
from gridcontainer.soap import CORE
from tests.consumer import notes_in
from tests.container.notification.support import texts
from tests.container.sample.messages import Increment
from tests.container.wire import path_of
from tests.pool import eventually


def take(subscriber, point, most=None):
    body = "" if most is None else f"<wsnt:MaximumNumber>{most}</wsnt:MaximumNumber>"
    return notes_in(subscriber.tell(point, "GetMessages", body).payload)


def count(subscriber, point):
    return subscriber.wire.data(point, CORE["messageCount"], int)[0]


def notify(subscriber, point, *texts):
    message = "<wsnt:Message><s:news><s:text>{}</s:text></s:news></wsnt:Message>"
    holder = f"<wsnt:NotificationMessage>{message}</wsnt:NotificationMessage>"
    return subscriber.tell(point, "Notify", "".join(map(holder.format, texts)))


def test_a_pull_point_keeps_a_subscriptions_messages_until_they_are_taken(subscriber):
    point = subscriber.pull_point()
    subscription = subscriber.subscribe(subscriber.url(point))
    subscriber.announce("a", "b", "c")
    eventually(lambda: count(subscriber, point) == 3)
    assert [texts(take(subscriber, point, most)) for most in (0, 2, None, None)] == [
        [],
        ["a", "b"],
        ["c"],
        [],
    ]
    refusal = subscriber.tell(point, "GetMessages", "<wsnt:MaximumNumber>-1</wsnt:MaximumNumber>")
    assert refusal.fault == "UnableToGetMessagesFault"
    assert subscriber.tell(point, "DestroyPullPoint").status == 200
    for operation in "GetMessages", "DestroyPullPoint":
        assert subscriber.tell(point, operation).fault == "ResourceUnknownFault"
    subscriber.announce("to nobody")
    eventually(lambda: not subscriber.wire.exists(subscription))


def test_it_takes_notify_and_deliver_notification_from_anyone(subscriber):
    point = subscriber.pull_point()
    message = "<ogsi:message><s:news><s:text>b</s:text></s:news></ogsi:message>"
    replies = (
        notify(subscriber, point, "a"),
        subscriber.wire.send(f"<ogsi:deliverNotification>{message}</ogsi:deliverNotification>", point),
    )
    assert [(reply.status, reply.body) for reply in replies] == [(202, b"")] * 2
    assert texts(take(subscriber, point)) == ["a", "b"]


def test_an_ogsi_client_makes_one_and_names_it_as_a_sink_by_handle(subscriber, counter):
    locator = subscriber.wire.call("PullPointFactory", ogsi.CreateService()).locator
    subscriber.made.append(point := path_of(locator))
    subscriber.subscribe_ogsi(counter, locator.handles[0], "s:value")
    subscriber.wire.call(counter, Increment(4))
    (note,) = eventually(lambda: take(subscriber, point))
    assert (note.name, note.text("value"), note.sequence > 0) == ("serviceDataValues", "4", True)


def test_a_full_pull_point_holds_the_producer_back_and_drops_nothing(subscriber):
    point = subscriber.pull_point()
    assert notify(subscriber, point, *range(9999)).status == 202
    assert notify(subscriber, point, "x", "y").fault == "ResourceUnavailableFault"
    subscription = subscriber.subscribe(subscriber.url(point))
    subscriber.announce("a", "b", "c")
    assert "is full" in eventually(lambda: subscriber.error(subscription))
    assert len(take(subscriber, point, 9999)) == 9999
    eventually(lambda: count(subscriber, point) == 3)
    assert texts(take(subscriber, point)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("path", "policies", "words"),
    [
        ("PullPoint/none", "", "cannot be reached"),
        ("Master", "", "no operation"),
        (None, "<wsnt:UseRaw/>", "no raw"),
    ],
)
def test_a_consumer_in_this_container_is_checked_at_once(subscriber, path, policies, words):
    reply = subscriber.request(subscriber.url(path or subscriber.pull_point()), policies=policies)
    assert reply.fault == "SubscribeCreationFailedFault"
    assert words in reply.reason


def test_pull_points_have_a_limit(gridcontainer_sandbox, monkeypatch):
    monkeypatch.setattr("gridcontainer.core._pull_points.MAX_PULL_POINTS", 1)
    factory = gridcontainer_sandbox.connect("PullPointFactory")
    factory.CreatePullPoint()
    with pytest.raises(ServiceFault, match="limit of 1 pull points") as caught:
        factory.CreatePullPoint()
    assert caught.value.name == "UnableToCreatePullPoint"


def test_a_pull_point_cannot_follow_itself(subscriber):
    point = subscriber.pull_point()
    assert "its own consumer" in subscriber.request(subscriber.url(point), to=point).reason
