"""OGSI's NotificationSource, NotificationSink and NotificationSubscription."""

from itertools import pairwise

import pytest

from gridcontainer.messages import ogsi, wsn
from gridcontainer.soap import OGSI, WSNT, AnyElement, QName
from tests.container.sample.messages import SAMPLE, Increment, News
from tests.container.wire import from_now, path_of
from tests.pool import eventually


def change(wire, counter, *values):
    changes = "".join(f"<wsrf-rp:{verb}>{value}</wsrf-rp:{verb}>" for verb, value in values)
    request = f"<wsrf-rp:SetResourceProperties>{changes}</wsrf-rp:SetResourceProperties>"
    assert wire.send(request, counter).status == 200


def test_each_message_has_all_the_names_as_they_were_then(subscriber, consumer, counter):
    sink = (
        '<ogsi:reference xsi:type="ogsi:WSDLReferenceType"><definitions xmlns="http://schemas.xmlsoap.org/wsdl/">'
        f'<service><port><address xmlns="http://schemas.xmlsoap.org/wsdl/soap/" location="{consumer.url}"/>'
        "</port></service></definitions></ogsi:reference>"
    )
    consumer.answer = lambda: 500
    subscription = subscriber.subscribe_ogsi(counter, sink, "s:value", "s:label")
    subscriber.wire.call(counter, Increment(1))
    change(subscriber.wire, counter, ("Insert", "<s:note>not subscribed</s:note>"))
    labels = "<s:label>a</s:label><s:label>b</s:label>"
    change(subscriber.wire, counter, ("Update", "<s:value>7</s:value>"), ("Insert", labels))
    subscriber.wire.call(counter, Increment(1))
    consumer.answer = lambda: 200
    notes = consumer.wait(3)
    assert [[value.text for value in note.payload] for note in notes] == [
        ["1"],
        ["7", "a", "b"],
        ["8", "a", "b"],
    ]
    assert all(first.sequence < second.sequence for first, second in pairwise(notes))
    assert consumer.requests[0][0]["SOAPAction"] == f'"{OGSI.uri}#deliverNotification"'
    (locator,) = subscriber.wire.data(subscription, OGSI["sinkLocator"], ogsi.Locator)
    assert locator.references[0].address == consumer.url
    (given,) = subscriber.wire.data(subscription, OGSI["subscriptionExpression"], ogsi.Extensibility)
    assert given.value.decode(ogsi.SubscribeByServiceDataNames).names == (SAMPLE["value"], SAMPLE["label"])
    assert subscriber.tell(subscription, "Unsubscribe").status == 200


def test_min_interval_keeps_messages_apart_and_the_last_value_arrives(subscriber, consumer, counter):
    subscriber.subscribe_ogsi(counter, consumer.url, "s:value", intervals='minInterval="PT0.2S"')
    for _ in range(3):
        count = len(consumer.notes)
        for _ in range(5):
            subscriber.wire.call(counter, Increment(1))
        consumer.wait(count + 1)
    eventually(lambda: consumer.notes[-1].text("value") == "15")
    assert all(second.time - first.time >= 0.2 for first, second in pairwise(consumer.notes))


def test_changes_within_one_interval_become_one_message(subscriber, consumer, counter):
    subscription = subscriber.subscribe_ogsi(
        counter, consumer.url, "s:value", intervals='ogsi:minInterval="PT0.01S"'
    )
    subscriber.tell(subscription, "PauseSubscription")
    for _ in range(40):
        subscriber.wire.call(counter, Increment(1))
    subscriber.tell(subscription, "ResumeSubscription")
    assert consumer.wait(1)[0].text("value") == "40"


def test_max_interval_sends_the_values_again_under_new_numbers(subscriber, consumer, counter):
    subscriber.subscribe_ogsi(
        counter, consumer.url, "s:value", "ogsi:terminationTime", intervals='maxInterval="PT0.1S"'
    )
    notes = consumer.wait(3)
    assert {(note.text("value"), len(note.texts("terminationTime"))) for note in notes} == {("0", 1)}
    assert all(first.sequence < second.sequence for first, second in pairwise(notes))


@pytest.mark.parametrize(
    ("intervals", "expected"), [("", [["a"], ["b"]]), ('minInterval="PT0.01S"', [["a", "b"]])]
)
def test_what_a_service_publishes_is_service_data_and_none_is_left_out(
    subscriber, consumer, intervals, expected
):
    wire = subscriber.wire
    for listing in "notifiableServiceDataName", "serviceDataName":
        assert SAMPLE["news"] in wire.data("CounterFactory", OGSI[listing], QName)
    subscriber.subscribe_ogsi("CounterFactory", consumer.url, "s:news", intervals=intervals)
    subscriber.announce("a", "b", on="News/Sport")
    assert [note.texts("text") for note in consumer.wait(len(expected))] == expected
    assert News("b") in wire.data("CounterFactory", SAMPLE["news"], News)


def test_a_groups_entries_are_sent_when_they_change(subscriber, consumer):
    subscriber.subscribe_ogsi("Club", consumer.url, "ogsi:entry")
    member = "<ogsi:handle>urn:example:joiner</ogsi:handle><ogsi:interface>s:Counter</ogsi:interface>"
    added = subscriber.wire.send(
        f"<ogsi:add><ogsi:serviceLocator>{member}</ogsi:serviceLocator>"
        "<ogsi:content><s:badge><s:rank>1</s:rank></s:badge></ogsi:content></ogsi:add>",
        "Club",
    )
    entry = subscriber.keep(added)
    assert "urn:example:joiner" in consumer.wait(1)[0].texts("handle")
    subscriber.wire.send("<ogsi:destroy/>", entry)
    eventually(lambda: "urn:example:joiner" not in consumer.notes[-1].texts("handle"))


def test_the_subscription_has_the_lifetime_asked_for_and_both_dialects(subscriber, consumer, counter):
    expression = ogsi.Extensibility(AnyElement.of(ogsi.SubscribeByServiceDataNames((SAMPLE["value"],))))
    reply = subscriber.wire.call(
        counter, ogsi.Subscribe(expression, ogsi.Locator((consumer.url,)), end := from_now(90))
    )
    subscriber.made.append(path := path_of(reply.subscription_instance_locator))
    assert (reply.current_termination_time.after, reply.current_termination_time.before) == (end, end)
    assert OGSI["NotificationSubscription"] in reply.subscription_instance_locator.interfaces
    assert (
        subscriber.wire.data(path, WSNT["ConsumerReference"], wsn.EndpointReference)[0].address
        == consumer.url
    )
    (from_wsn,) = subscriber.wire.data(subscriber.subscribe(consumer.url), OGSI["sinkLocator"], ogsi.Locator)
    assert from_wsn.references[0].address == consumer.url


@pytest.mark.parametrize(
    ("names", "terms", "fault", "words"),
    [
        (["s:colour"], {}, "targetInvalidFault", "cannot notify of s:colour; it can of s:value"),
        (["s:unit"], {}, "targetInvalidFault", "cannot notify of s:unit"),
        ([], {}, "targetInvalidFault", "cannot notify of nothing"),
        (["s:value"], {"intervals": 'minInterval="soon"'}, "extensibilityTypeFault", "minInterval"),
        (["s:value"], {"intervals": 'minInterval="-PT1S"'}, "extensibilityTypeFault", "negative"),
        (
            ["s:value"],
            {"intervals": 'minInterval="PT2S" maxInterval="PT1S"'},
            "extensibilityTypeFault",
            "at least",
        ),
        (["s:value"], {"intervals": 'maxInterval="PT0S"'}, "extensibilityTypeFault", "0.1 seconds"),
        (["s:value"], {"end": "2001-01-01T00:00:00Z"}, "fault/InvalidRequestFaultType", "in the past"),
    ],
)
def test_a_bad_subscription_is_refused(subscriber, consumer, counter, names, terms, fault, words):
    reply = subscriber.request_ogsi(counter, consumer.url, *names, **terms)
    assert reply.fault == fault
    assert words in reply.reason


def test_another_expression_or_no_sink_is_refused(subscriber, counter):
    assert "neither a handle nor" in subscriber.request_ogsi(counter, "", "s:value").reason
    other = "<ogsi:subscriptionExpression><s:motto/></ogsi:subscriptionExpression><ogsi:sink/>"
    request = f"<ogsi:subscribe>{other}<ogsi:expirationTime>infinity</ogsi:expirationTime></ogsi:subscribe>"
    assert subscriber.wire.send(request, counter).fault == "extensibilityNotSupportedFault"
