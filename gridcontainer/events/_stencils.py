"""Notification messages for the wire. Those of one topic differ only in their number and their payload."""

from collections.abc import Callable, Sequence

from gridcontainer.events._reader import Message
from gridcontainer.hosting import Topic
from gridcontainer.messages import wsn
from gridcontainer.soap import WSNT, AnyElement, element_name, message

_MESSAGE = element_name(wsn.NotificationMessage)
_MOST_KEPT = 1000
_NUMBER = -(2**62)
_PAYLOAD = AnyElement(_MESSAGE, "<payload/>")  # Any < in an address is escaped, so these occur once.


@message(WSNT, "Notify")
class _WrittenNotify:
    messages: tuple[AnyElement, ...]


class Stencils:
    def __init__(self) -> None:
        self._kept: dict[tuple[str, Topic | None], tuple[str, str, str]] = {}

    def notify_of(
        self,
        subscription_id: str,
        messages: Sequence[Message],
        wrap: Callable[[Message], wsn.NotificationMessage],
    ) -> AnyElement:
        def written(one: Message) -> AnyElement:
            key = subscription_id, one.topic
            start, middle, end = self._kept.get(key) or self._kept.setdefault(key, _stencil(one.topic, wrap))
            return AnyElement(_MESSAGE, f"{start}>{one.sequence}<{middle}{one.payload.xml}{end}")

        if len(self._kept) > _MOST_KEPT:
            self._kept.clear()
        return AnyElement.of(_WrittenNotify(tuple(map(written, messages))))


def _stencil(topic: Topic | None, wrap: Callable[[Message], wsn.NotificationMessage]) -> tuple[str, str, str]:
    start, _, rest = AnyElement.of(wrap(Message(_NUMBER, topic, _PAYLOAD))).xml.partition(f">{_NUMBER}<")
    middle, _, end = rest.partition(_PAYLOAD.xml)
    return start, middle, end
