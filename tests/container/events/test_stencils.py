from functools import partial

from lxml import etree

from gridcontainer.events import _stencils
from gridcontainer.events._reader import SEQUENCE, Message
from gridcontainer.events._topics import spell_topic
from gridcontainer.hosting import topic_of
from gridcontainer.messages import wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import CORE, AnyElement


def wrap(subscription, message):
    return wsn.NotificationMessage(
        EndpointReference.of(
            f"http://h/<{subscription}>", "gsh:h", AnyElement.of(message.sequence, SEQUENCE)
        ),
        spell_topic(message.topic) if message.topic else None,
        EndpointReference.of("http://h/producer", "gsh:p"),
        wsn.Payload(message.payload),
    )


def outline(element):
    return [(one.tag, one.text, dict(one.attrib)) for one in etree.fromstring(element.xml).iter()]


def test_a_kept_stencil_writes_what_the_codec_does_for_each_subscription_and_topic(monkeypatch):
    monkeypatch.setattr(_stencils, "_MOST_KEPT", 7)
    stencils, topics = _stencils.Stencils(), (None, topic_of(CORE["a"]), topic_of(CORE["a"], "b"))
    for first, subscription in enumerate("xyxyzwx"):
        messages = [
            Message(number, topic, AnyElement.of(f"<{number}>", CORE["text"]))
            for number, topic in enumerate(topics * 2, first)
        ]
        wrapped = partial(wrap, subscription)
        general = AnyElement.of(wsn.Notify(tuple(map(wrapped, messages))))
        assert outline(stencils.notify_of(subscription, messages, wrapped)) == outline(general)
        assert len(stencils._kept) <= 7 + len(topics)
