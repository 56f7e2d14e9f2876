"""WS-BaseNotification's producer and subscription manager."""

import time

import pytest
import zeep
from lxml import etree

from gridcontainer.soap import CORE, WSNT
from tests.container.notification.support import ANONYMOUS, DIALECTS, expression, texts
from tests.container.sample.messages import Increment
from tests.container.wire import SOAP_12, date_time, envelope, from_now, path_of, seconds
from tests.pool import eventually

TOPICS = ["News", "News/Weather", "News/Weather/Storm", "News/Sport", "Gossip"]


def ending(text, element="InitialTerminationTime"):
    return f"<wsnt:{element}>{text}</wsnt:{element}>" if text else f'<wsnt:{element} xsi:nil="true"/>'


def test_notify_has_the_topic_the_references_and_the_consumers_parameters(subscriber, consumer):
    address = consumer.url.replace("//", "//me:secret@")
    subscription = subscriber.subscribe(
        address, expression("s:News/Sport"), parameters="<s:unit>mine</s:unit>"
    )
    subscriber.announce("<won> & lost", on="News/Sport")
    (note,) = consumer.wait(1)
    ((headers, root),) = consumer.requests
    prefix, _, path = note.topic.partition(":")
    topic = root.find(".//{*}Topic")
    assert (topic.nsmap[prefix], path, topic.get("Dialect")) == (
        "urn:example:sample",
        "News/Sport",
        DIALECTS["Concrete"],
    )
    assert note.text("text") == "<won> & lost"
    assert [one.text for one in root.iter("{*}Address")] == [
        subscriber.url(subscription),
        subscriber.url("CounterFactory"),
    ]
    action = "http://docs.oasis-open.org/wsn/bw-2/NotificationConsumer/Notify"
    assert (headers["SOAPAction"], root.findtext("{*}Header/{*}Action")) == (f'"{action}"', action)
    assert root.findtext("{*}Header/{*}To") == consumer.url
    assert list(root.find("{*}Header/{*}unit").attrib.values()) == ["true"]
    assert headers["Authorization"] == "Basic bWU6c2VjcmV0"
    document = subscriber.wire.send("<wsrf-rp:GetResourcePropertyDocument/>", subscription)
    assert document.texts("TopicExpression")[0] == "s:News/Sport"
    assert consumer.url in document.texts("Address")
    assert b"secret" not in document.body


def test_raw_delivery_in_the_subscribers_soap_version(subscriber, consumer):
    subscriber.subscribe(consumer.url, policies="<wsnt:UseRaw/>", version=SOAP_12)
    subscriber.announce("a", "b")
    first, second = consumer.wait(2)
    assert (texts([first, second]), first.sequence + 1) == (["a", "b"], second.sequence)
    for headers, root in consumer.requests:
        assert (headers.get_content_type(), etree.QName(root).namespace) == ("application/soap+xml", SOAP_12)
        assert root.find("{*}Body")[0].tag == "{urn:example:sample}news"


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("Simple", "s:News", TOPICS[:4]),
        ("Simple", "\n  Gossip ", ["Gossip"]),
        ("Concrete", "s:News/Weather", TOPICS[1:3]),
        ("Concrete", "s:News/s:Weather/Storm", TOPICS[2:3]),
        ("Full", "s:News/*", TOPICS[1:4]),
        ("Full", "s:*/Sport | s:Gossip", TOPICS[3:]),
        ("Full", "s://Storm", TOPICS[2:3]),
        ("Full", "s:News//.", TOPICS[:4]),
        ("Full", "s:News/*/*", TOPICS[2:3]),
        ("Full", "//*", TOPICS),
    ],
)
def test_each_dialect_selects_its_topics(subscriber, dialect, text, expected):
    subscription = subscriber.subscribe(filters=expression(text, dialect))
    for topic in TOPICS:
        subscriber.announce(topic, on=topic)
    assert texts(subscriber.pull(subscription)) == expected


def test_a_message_names_the_topic_that_was_asked_for(subscriber):
    subscriptions = [subscriber.subscribe(filters=expression(text)) for text in ("s:News", "s:News//*")]
    subscriber.announce("wind", on="News/Weather/Storm")
    paths = [subscriber.pull(one)[0].topic.partition(":")[2] for one in subscriptions]
    assert paths == ["News", "News/Weather/Storm"]


def test_a_prefix_may_be_any_or_the_usual_one_undeclared(subscriber):
    taken = (
        f'<TopicExpression xmlns="{WSNT.uri}" xmlns:wsnt="urn:example:sample" Dialect="{DIALECTS["Simple"]}">'
    )
    first = subscriber.subscribe(filters=f"{taken}wsnt:Gossip</TopicExpression>")
    subscriber.announce("psst", on="Gossip")
    assert texts(subscriber.pull(first)) == ["psst"]
    assert subscriber.request(filters=expression("wsrf-r:x")).fault == "TopicNotSupportedFault"


@pytest.mark.parametrize(
    ("dialect", "query"), [("XPath", "s:text > 2 and s:text != 4"), ("ClassAd", "text > 2 && text != 4")]
)
def test_content_filters_and_topics_all_apply(subscriber, consumer, dialect, query):
    filters = expression("s:News") + expression("s://Sport") + expression(query, dialect, "MessageContent")
    subscriber.subscribe(consumer.url, filters)
    subscriber.announce(9)
    subscriber.announce(1, 2, 3, 4, 5, on="News/Sport")
    assert texts(consumer.wait(2)) == ["3", "5"]


def test_a_filter_on_the_producers_properties(subscriber, counter):
    filters = expression("s:value") + expression("s:value > 5", "XPath", "ProducerProperties")
    subscription = subscriber.subscribe(filters=filters, to=counter)
    subscriber.wire.call(counter, Increment(1))
    reply = subscriber.pull_reply(subscription)
    assert reply.texts("value") == []
    subscriber.wire.call(counter, Increment(9))
    (note,) = subscriber.pull(subscription, reply.texts("sequence")[-1])
    assert note.text("NewValues/value") == "10"


@pytest.mark.parametrize(
    ("terms", "fault", "words"),
    [
        (
            {"filters": expression("s:News", "urn:other")},
            "TopicExpressionDialectUnknown",
            "urn:other is not one of",
        ),
        ({"filters": expression("s:News/Sport", "Simple")}, "InvalidTopicExpression", "not a Simple"),
        ({"filters": expression("s:News/*", "Concrete")}, "InvalidTopicExpression", "not a Concrete"),
        ({"filters": expression("s:News///x")}, "InvalidTopicExpression", "not a Full"),
        ({"filters": expression("nope:News")}, "InvalidTopicExpression", "prefix nope"),
        ({"filters": expression("s:News|" * 600 + "s:News")}, "InvalidTopicExpression", "4,096"),
        (
            {"filters": "<wsnt:TopicExpression>s:News</wsnt:TopicExpression>"},
            "InvalidTopicExpression",
            "ialect",
        ),
        ({"filters": expression("s:News|s:Olds")}, "TopicNotSupported", "no topic s:Olds; it has s:News,"),
        ({"filters": expression("s:News/gc:Sport")}, "TopicNotSupported", "no topic s:News/gc:Sport"),
        ({"filters": expression("s:News") + expression("s:Gossip")}, "TopicNotSupported", "with |"),
        ({"filters": "<s:motto/>"}, "InvalidFilter", "s:motto is not one of"),
        ({"filters": expression("((", "XPath", "MessageContent")}, "InvalidMessageContentExpression", ""),
        (
            {"filters": expression("1", "urn:other", "MessageContent")},
            "InvalidMessageContentExpression",
            "urn:other",
        ),
        (
            {"filters": expression("a ==", "ClassAd", "ProducerProperties")},
            "InvalidProducerPropertiesExpression",
            "",
        ),
        ({"filters": expression("s:News") * 17}, "SubscribeCreationFailed", "16 expressions"),
        ({"policies": "<s:motto/>"}, "UnrecognizedPolicyRequest", "s:motto is not one of"),
        ({"policies": "<wsnt:UseRaw/>"}, "UnsupportedPolicyRequest", "cannot be raw"),
        ({"policies": "<gc:projection>Cmd</gc:projection>"}, "UnsupportedPolicyRequest", "no ad"),
        (
            {"policies": "<gc:startAfter>99999999</gc:startAfter>"},
            "SubscribeCreationFailed",
            "the last event",
        ),
        (
            {"policies": "<gc:startAfter>soon</gc:startAfter>"},
            "SubscribeCreationFailed",
            "gc:startAfter at line",
        ),
        ({"end": ending("2001-01-01T00:00:00Z")}, "UnacceptableInitialTerminationTime", "not in the future"),
        ({"end": ending("-PT1S")}, "UnacceptableInitialTerminationTime", "not in the future"),
        ({"address": "mailto:me@example.org"}, "SubscribeCreationFailed", "not an http or https URL"),
        ({"parameters": f"<s:unit>{'x' * 70_000}</s:unit>"}, "SubscribeCreationFailed", "65,536"),
    ],
)
def test_a_bad_request_gets_the_standards_fault_and_makes_nothing(subscriber, terms, fault, words):
    def count():
        return len(subscriber.wire.send("<gc:listServices/>", "Registry").texts("name"))

    before, reply = count(), subscriber.request(**terms)
    assert (reply.fault, reply.code) == (f"{fault}Fault", "Client")
    assert words in reply.reason
    assert count() <= before


def test_a_fault_names_what_was_not_understood(subscriber):
    assert subscriber.request(filters="<s:motto/>").texts("UnknownFilter")[0].endswith(":motto")
    assert subscriber.request(policies="<s:motto/>").texts("UnrecognizedPolicy")[0].endswith(":motto")
    assert seconds(subscriber.request(end=ending("PT0S")).texts("MinimumTime")[0]) > time.time() - 60


@pytest.mark.parametrize("operation", ["Subscribe", "Renew"])
def test_the_reply_has_the_time_granted_for_every_spelling(subscriber, operation):
    moment = from_now(600)
    text = date_time(moment)
    spellings = {f"{text}Z": 0, f"{text}+00:00": 0, f"{text}.25Z": 0.25, text: 0, f"{text}-01:00": 3600}

    def granted(text):
        if operation == "Renew":
            reply = subscriber.tell(subscriber.subscribe(), "Renew", ending(text, "TerminationTime"))
        else:
            subscriber.keep(reply := subscriber.request(end=ending(text)))
        (end,), (now,) = reply.texts("TerminationTime"), reply.texts("CurrentTime")
        return end and seconds(end), seconds(now)

    assert {text: granted(text)[0] - moment for text in spellings} == spellings
    for text, length in ("PT60S", 60), ("P1D", 86_400):
        end, now = granted(text)
        assert end - now == pytest.approx(length, abs=5)
    assert granted(None)[0] == ""


def test_no_time_is_a_week_at_first_and_no_end_in_a_renewal(subscriber):
    subscription = subscriber.keep(reply := subscriber.request())
    assert seconds(reply.texts("TerminationTime")[0]) == pytest.approx(from_now(7 * 86_400), abs=60)
    assert subscriber.tell(subscription, "Renew").texts("TerminationTime") == [""]
    refusal = subscriber.tell(subscription, "Renew", ending("2001-01-01T00:00:00Z", "TerminationTime"))
    assert refusal.fault == "UnacceptableTerminationTimeFault"
    assert subscriber.wire.exists(subscription)


@pytest.mark.parametrize(
    "end",
    [
        "<wsnt:Unsubscribe/>",
        "<ogsi:destroy/>",
        "<wsrf-rl:Destroy/>",
        f"<wsnt:Renew>{ending('PT0.05S', 'TerminationTime')}</wsnt:Renew>",
    ],
)
def test_a_subscription_ends_in_either_dialect(subscriber, consumers, end):
    gone, staying = consumers(), consumers()
    subscription = subscriber.subscribe(gone.url)
    subscriber.subscribe(staying.url)
    assert subscriber.wire.send(end, subscription).status == 200
    eventually(lambda: not subscriber.wire.exists(subscription))
    for count in 1, 2:
        subscriber.announce("late")
        staying.wait(count)
    assert gone.requests == []
    for operation in "Renew", "Unsubscribe", "PauseSubscription", "ResumeSubscription":
        assert subscriber.tell(subscription, operation).fault == "ResourceUnknownFault"
    assert subscriber.request(to=subscription).fault == "ResourceUnknownFault"


def test_what_happens_during_a_pause_comes_after_it(subscriber, consumers):
    paused, other = consumers(), consumers()
    pushed, pulled = subscriber.subscribe(paused.url), subscriber.subscribe()
    subscriber.subscribe(other.url)
    for subscription in pushed, pulled, pushed:
        assert subscriber.tell(subscription, "PauseSubscription").status == 200
    subscriber.announce("a", "b")
    other.wait(2)
    assert (paused.requests, subscriber.pull(pulled, wait=0.05)) == ([], [])
    assert subscriber.wire.data(pushed, CORE["paused"], bool) == [True]
    for subscription in pushed, pulled, pushed:
        assert subscriber.tell(subscription, "ResumeSubscription").status == 200
    subscriber.announce("c")
    assert texts(paused.wait(3)) == texts(subscriber.pull(pulled)) == ["a", "b", "c"]


def test_get_current_message(subscriber, counter):
    def current(text, dialect="Full", to="CounterFactory"):
        return subscriber.tell(to, "GetCurrentMessage", expression(text, dialect, "Topic"))

    subscriber.announce("rain", on="News/Weather")
    subscriber.announce("goal", on="News/Sport")
    subscriber.announce("psst", on="Gossip")
    assert [current(text).texts("text") for text in ("s:News", "s:News/Weather")] == [["goal"], ["rain"]]
    assert current("s:value", to=counter).texts("value") == ["0"]
    assert current("s:News/*").fault == "MultipleTopicsSpecifiedFault"
    assert current("wsrf-rl:ResourceTermination").fault == "NoCurrentMessageOnTopicFault"
    assert current("s:Olds").fault == "TopicNotSupportedFault"
    assert current("s:News/*", "Simple").fault == "InvalidTopicExpressionFault"
    assert current("s:News", "urn:other").fault == "TopicExpressionDialectUnknownFault"


def test_a_producer_describes_its_topics(wire):
    listed = wire.data("CounterFactory", WSNT["TopicExpression"], str)
    assert {f"s:{topic}" for topic in TOPICS} | {"wsrf-rl:ResourceTermination"} < set(listed)
    assert wire.data("Master", WSNT["FixedTopicSet"], bool) == [True]
    assert wire.data("Master", WSNT["TopicExpressionDialect"], str) == list(DIALECTS.values())[:3]


def test_service_data_changes_come_one_by_one_with_old_and_new_values(subscriber, counter):
    one, everything = (
        subscriber.subscribe(filters=expression("s:value"), to=counter),
        subscriber.subscribe(to=counter),
    )
    for amount in 2, 0, 3:
        subscriber.wire.call(counter, Increment(amount))
    labels = "<wsrf-rp:Insert><s:label>x</s:label></wsrf-rp:Insert>"
    subscriber.wire.send(f"<wsrf-rp:SetResourceProperties>{labels}</wsrf-rp:SetResourceProperties>", counter)
    changes = [
        (note.topic, note.text("OldValues/value"), note.text("NewValues/value"))
        for note in subscriber.pull(one)
    ]
    assert changes == [("s:value", "0", "2"), ("s:value", "2", "5")]
    notes = subscriber.pull(everything)
    assert {note.topic for note in notes} == {"wsrf-rp:AnyResourcePropertyValueChange"}
    assert (len(notes), notes[2].texts("OldValues"), notes[2].texts("NewValues/label")) == (3, [], ["x"])


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        ("<ogsi:destroy/>", "destroyed"),
        (
            "<ogsi:requestTerminationBefore><ogsi:terminationTime>PT0.05S</ogsi:terminationTime>"
            "</ogsi:requestTerminationBefore>",
            "expired",
        ),
    ],
)
def test_a_subscription_outlives_its_producer_until_all_is_delivered(
    subscriber, consumer, counter, end, reason
):
    filters = expression("s:value|wsrf-rl:ResourceTermination")
    pushed, pulled = (
        subscriber.subscribe(consumer.url, filters, to=counter),
        subscriber.subscribe(ANONYMOUS, filters, to=counter),
    )
    consumer.answer = lambda: 503
    subscriber.wire.call(counter, Increment(1))
    subscriber.wire.send(end, counter)
    eventually(lambda: not subscriber.wire.exists(counter))
    consumer.answer = lambda: 202
    for notes in consumer.wait(2), subscriber.pull(pulled):
        assert [note.name for note in notes] == [
            "ResourcePropertyValueChangeNotification",
            "TerminationNotification",
        ]
        assert notes[1].text("TerminationReason") == reason
    assert subscriber.pull_reply(pulled, notes[1].sequence).fault == "fault/ServiceHasTerminatedFaultType"
    eventually(lambda: not subscriber.wire.exists(pushed))


def test_nothing_follows_the_termination_message(subscriber, counter):
    subscription = subscriber.subscribe(to=counter)
    subscriber.wire.send("<wsrf-rl:Destroy/>", counter)
    assert [note.name for note in subscriber.pull(subscription)] == ["TerminationNotification"]


def test_the_registry_tells_of_entries_at_each_subscribers_own_address(subscriber):
    wire = subscriber.wire
    subscription = subscriber.subscribe(to="Registry")
    counter = path_of(wire.counter())
    wire.send("<ogsi:destroy/>", counter)
    ours = [note for note in subscriber.pull(subscription) if counter in note.texts("serviceSummary/name")]
    assert [note.name for note in ours] == ["EntryAdditionNotification", "EntryRemovalNotification"]
    assert {note.text("MemberServiceEPR/Address") for note in ours} == {subscriber.url(counter)}
    elsewhere = wire.post(envelope("<gc:pullEvents/>"), subscription, {"Host": "pool.example:99"})
    assert f"http://pool.example:99/services/{counter}" in elsewhere.texts("Address")


def test_stock_zeep_subscribes_and_manages_the_subscription(subscriber, consumer):
    factory = subscriber.wire.zeep("CounterFactory")
    topic = factory.get_element(WSNT["TopicExpression"].tag)
    wanted = zeep.xsd.AnyObject(topic, topic("Gossip", Dialect=DIALECTS["Simple"]))
    reply = factory.service.Subscribe({"Address": consumer.url}, {"_value_1": [wanted]}, "PT10M")
    assert (reply.TerminationTime - reply.CurrentTime).total_seconds() == pytest.approx(600, abs=5)
    manager = subscriber.wire.zeep(reply.SubscriptionReference.Address).service
    manager.PauseSubscription()
    subscriber.announce("psst", on="Gossip")
    manager.ResumeSubscription()
    assert texts(consumer.wait(1)) == ["psst"]
    (message,) = manager.pullEvents().NotificationMessage
    assert (message.Topic._value_1, message.Message._value_1[0].text) == ("s:Gossip", "psst")
    assert manager.Renew("P1D").TerminationTime > reply.TerminationTime
    manager.Unsubscribe()
