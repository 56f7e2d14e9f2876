import asyncio
import contextlib
import queue
import threading
import urllib.error
import urllib.request
from datetime import timedelta

import pytest

from gridcontainer import Consumer, ServiceFault, connect, connect_async
from tests.container.wire import envelope
from tests.pool import eventually
from tests.relay import Relay


def value_in(notification):
    return notification.value["NewValues"]["value"][0]


def subscriptions_to(wire, service):
    listed = connect("Registry", home=wire.pool.home.path).listServices(interface="gc:Subscription")[
        "service"
    ]
    found = []
    for entry in listed:
        with contextlib.suppress(ServiceFault):  # Another test's may have just ended.
            subscription = connect(entry["handle"], home=wire.pool.home.path)
            found += [subscription] if subscription.service_data("producer") == service.handle else []
    return found


def test_a_subscription_yields_each_change_and_ends_with_its_service(factory):
    counter = factory.create()
    with counter.subscribe("value", "ResourceTermination") as changes:
        assert changes.pull() == []
        for _ in range(3):
            counter.increment(2)
        counter.destroy()
        *values, last = changes
    assert [(one.topic, value_in(one)) for one in values] == [("s:value", 2), ("s:value", 4), ("s:value", 6)]
    assert (last.topic, last.name) == ("wsrf-rl:ResourceTermination", "TerminationNotification")
    assert sorted({one.sequence for one in (*values, last)}) == [one.sequence for one in (*values, last)]


def test_a_subscription_filters_and_starts_after_a_sequence_number(factory):
    counter = factory.create()
    with counter.subscribe("value") as all_changes:
        for _ in range(4):
            counter.increment(1)
        first = next(all_changes)
        with counter.subscribe(
            "value", after=first.sequence, where="//wsrf-rp:NewValues/s:value != 3"
        ) as some:
            assert list(map(value_in, some.pull(wait=10))) == [2, 4]
    with pytest.raises(ServiceFault, match="TopicNotSupported"):
        counter.subscribe("weather")


def test_a_lost_reply_or_a_lapsed_lease_loses_nothing_and_closing_leaves_nothing(wire):
    with Relay(wire.pool.url) as relay:
        counter = connect("CounterFactory", url=relay.url, token=wire.pool.token).create()
        with counter.subscribe("value") as changes:
            counter.increment(1)
            relay.lose_reply_to = b"pullEvents"
            assert (value_in(next(changes)), relay.replies_lost) == (1, 1)
            counter.increment(1)
            (subscription,) = subscriptions_to(wire, counter)
            subscription.requestTerminationBefore(timedelta(0))
            eventually(lambda: not subscriptions_to(wire, counter))
            counter.increment(1)  # With no subscriber, this is not recorded.
            assert "Gap" in [one.name for one in changes.pull(wait=10)]
        assert subscriptions_to(wire, counter) == []


def test_reading_a_subscription_renews_it(wire, factory):
    counter = factory.create()
    with counter.subscribe("value", lease=3) as changes:
        (subscription,) = subscriptions_to(wire, counter)
        first = subscription.service_data("TerminationTime")
        assert (
            eventually(lambda: changes.pull(0.1) or subscription.service_data("TerminationTime") > first)
            is True
        )


def test_an_async_subscription_survives_a_cancelled_wait(wire):
    async def main():
        counter = await (await connect_async("CounterFactory", home=wire.pool.home.path)).create()
        async with await counter.subscribe("value") as changes:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(changes), 0.1)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(changes.pull(30), 0.1)
            await counter.increment(3)
            assert list(map(value_in, await changes.pull(30))) == [3]
            await counter.increment(4)
            await counter.destroy()
            assert [value_in(one) async for one in changes] == [7]

    asyncio.run(main())


def test_a_consumer_gets_a_message_again_until_its_handler_returns(factory, caplog):
    counter, handled, failures = factory.create(), queue.Queue(), [2, 2]

    def handler(notification):
        if value_in(notification) in failures:
            raise OSError(f"no room for {failures.pop()}")
        handled.put(value_in(notification))

    with Consumer(handler, source=counter) as consumer:
        subscription = counter.push_to(consumer.url, "value")
        subscription.PauseSubscription()  # So that all three go in one batch, which fails in its middle.
        for _ in range(3):
            counter.increment(1)
        subscription.ResumeSubscription()
        assert [handled.get(timeout=30) for _ in range(3)] == [1, 2, 3]
        subscription.Unsubscribe()
    assert (failures, handled.empty()) == ([], True)
    assert "no room for 2" in caplog.text


def test_a_consumer_that_comes_back_at_its_address_gets_what_it_missed(factory):
    counter, handled = factory.create(), queue.Queue()
    with Consumer(handled.put, secret="a-secret-of-some-length") as consumer:
        subscription = counter.push_to(consumer.url, "value", lease=600)
    counter.increment(5)
    port = int(consumer.url.split(":")[2].partition("/")[0])
    with Consumer(handled.put, port=port, secret="a-secret-of-some-length"):
        notification = handled.get(timeout=30)
    subscription.Unsubscribe()
    assert (notification.subscription, notification.value["NewValues"]) == (
        subscription.handle,
        {"value": "5"},
    )


def test_an_async_consumer_takes_raw_and_ogsi_delivery(wire):
    async def main():
        counter = await (await connect_async("CounterFactory", home=wire.pool.home.path)).create()
        handled = asyncio.Queue()
        async with Consumer(handled.put, source=counter) as consumer:
            await counter.Subscribe({"Address": consumer.url}, SubscriptionPolicy={"UseRaw": {}})
            expression = {"subscribeByServiceDataNames": {"name": ["value"]}}
            await counter.subscribeToServiceData(expression, {"handle": [consumer.url]}, timedelta(minutes=5))
            await counter.increment(9)
            seen = {}
            while seen.get("serviceDataValues") != {"value": [9]} or len(seen) < 2:
                one = await asyncio.wait_for(handled.get(), 30)
                assert (one.sequence > 0, one.subscription[:4]) == (True, "gsh:")
                seen[one.name] = one.value
            assert seen["ResourcePropertyValueChangeNotification"]["NewValues"] == {"value": [9]}
            await counter.destroy()

    asyncio.run(main())


def post(url, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body.encode(), {"Content-Type": "text/xml"})) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        error.close()
        return error.code


def numbered(sequence, subscription="gsh://c/Subscription/1"):
    return envelope(
        "<s:tick/>",
        '<n:SubscriptionReference xmlns:n="http://docs.oasis-open.org/wsn/b-2"><wsa:Address>urn:x</wsa:Address>'
        f"<wsa:Metadata><ogsi:handle>{subscription}</ogsi:handle><gc:sequence>{sequence}</gc:sequence>"
        "</wsa:Metadata></n:SubscriptionReference>",
    )


def test_a_consumer_drops_repeats_and_refuses_what_is_not_for_it(monkeypatch):
    monkeypatch.setattr("gridcontainer.api._consumer.MAX_MESSAGE_BYTES", 5000)
    handled = []
    with Consumer(lambda one: handled.append(one.sequence)) as consumer:
        assert consumer.url.startswith("http://127.0.0.1:")
        accepted = [
            numbered(5),
            numbered(5),
            numbered(4),
            numbered(4, "gsh://c/other"),
            envelope(),
            envelope(),
        ]
        assert {post(consumer.url, body) for body in accepted} == {202}
        assert post(consumer.url[:-1], numbered(6)) == 404
        assert post(consumer.url, numbered(6) + " " * 5000) == 413
        for body in ("not XML", numbered("six"), f"<!DOCTYPE x>{numbered(6)}"):
            assert post(consumer.url, body) in (400, 500)
    assert handled == [5, 4, None, None]
    assert "gridcontainer-consumer" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(ValueError, match="at least 16"):
        Consumer(print, secret="short")
