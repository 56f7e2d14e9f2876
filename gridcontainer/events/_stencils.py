"""Notification messages for the wire. Those of one topic differ only in their number and their payload."""

import functools
from collections.abc import Callable, Sequence

from gridcontainer.events._reader import Message
from gridcontainer.hosting import Topic
from gridcontainer.messages import wsn
from gridcontainer.soap import WSNT, AnyElement, element_name, message

_MESSAGE = element_name(wsn.NotificationMessage)
_NUMBER = -(2**62)
_PAYLOAD = AnyElement(_MESSAGE, "<payload/>")  # Any < in an address is escaped, so these occur once.


@message(WSNT, "Notify")
class _WrittenNotify:
    messages: tuple[AnyElement, ...]


def notify_of(messages: Sequence[Message], wrap: Callable[[Message], wsn.NotificationMessage]) -> AnyElement:
    @functools.cache
    def stencil(topic: Topic | None) -> tuple[str, str, str]:
        start, _, rest = AnyElement.of(wrap(Message(_NUMBER, topic, _PAYLOAD))).xml.partition(f">{_NUMBER}<")
        middle, _, end = rest.partition(_PAYLOAD.xml)
        return start, middle, end

    def written(one: Message) -> AnyElement:
        start, middle, end = stencil(one.topic)
        return AnyElement(_MESSAGE, f"{start}>{one.sequence}<{middle}{one.payload.xml}{end}")

    return AnyElement.of(_WrittenNotify(tuple(map(written, messages))))
