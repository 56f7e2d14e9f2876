"""What an event says, written for one subscriber."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from gridcontainer.events._log import GAP, Event
from gridcontainer.events._recorder import Recorder
from gridcontainer.events._topics import ANY_CHANGE, TERMINATION
from gridcontainer.hosting import Container, Topic, sliced, topic_of
from gridcontainer.messages.notification import Gap
from gridcontainer.messages.ogsi import NoReferencesAvailable, NoSuchServiceStarted
from gridcontainer.messages.wsrf_lifetime import TerminationNotification
from gridcontainer.messages.wsrf_properties import ResourcePropertyValueChangeNotification
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement, QName, Unavailable, quote

# For a service that appends events of its own form: the payload of one, with these ad attributes.
Writer: TypeAlias = Callable[[Event, Sequence[str]], AnyElement]

_MOST_REMEMBERED, _LARGEST_REMEMBERED = 2000, 4096  # Payloads, and one's characters with its key's.


def topics_of_event(event: Event) -> tuple[Topic, ...]:
    if event.topic == ANY_CHANGE.tag:
        return (QName.from_tag(event.subject),), (ANY_CHANGE,)
    return _topics(event.topic, event.type)


@lru_cache(maxsize=256)
def _topics(root: str, path: str) -> tuple[Topic, ...]:
    return (topic_of(QName.from_tag(root), *filter(None, path.split("/"))),)


async def written(values: Sequence[AnyElement]) -> tuple[AnyElement, ...]:
    """Thousands of ads take a second to become XML, so other requests are let in between them."""
    if len(values) == 1 and values[0].xml:
        return (values[0],)
    return tuple([value async for value in sliced(values) if value.xml])


class Payloads:
    """Get it with `container.shared(Payloads)`."""

    def __init__(self, container: Container) -> None:
        self._container, self._placeholder = container, container.shared(Recorder).anyone.base_url
        self.writers: dict[tuple[str, str], Writer] = {}  # By source and root topic.
        self._recent: OrderedDict[tuple[object, ...], AnyElement] = OrderedDict()
        # By source: waits until the events up to a sequence number may be told.
        self.barriers: dict[str, Callable[[int], Awaitable[object]]] = {}

    async def of(
        self, source: str, event: Event, projection: Sequence[str], caller: Caller
    ) -> AnyElement | None:
        """None if it was to be read from a service that has ended. LimitExceeded if it is too large."""
        details = event.details
        if event.topic == GAP:
            return AnyElement.of(Gap(event.sequence, details["after"], details["reason"]))
        if event.topic == TERMINATION.tag:
            return AnyElement.of(TerminationNotification(event.time, details["reason"]))
        if event.topic == ANY_CHANGE.tag:
            name = QName.from_tag(event.subject)
            new = (
                self.stored(name, details["new"], caller)
                if "new" in details
                else await self.current(source, name, caller)
            )
            old = self.stored(name, details.get("old", ()), caller)
            return (
                None if new is None else AnyElement.of(ResourcePropertyValueChangeNotification.of(new, old))
            )
        if writer := self.writers.get((source, event.topic)):
            return self._written(writer, event, projection)
        if "xml" not in details:
            raise Unavailable(f"{source} is not running")
        return self.stored(QName.from_tag(details["element"]), [details["xml"]], caller)[0]

    def _written(self, writer: Writer, event: Event, projection: Sequence[str]) -> AnyElement:
        """An event's subscribers mostly come to it at about the same time."""
        if (payload := self._recent.get(key := (event.sequence, *projection))) is None:
            payload = writer(event, projection)
            if len(payload.xml) + sum(map(len, projection)) <= _LARGEST_REMEMBERED:
                self._recent[key] = payload
                if len(self._recent) > _MOST_REMEMBERED:
                    self._recent.popitem(last=False)
        return payload

    def stored(self, name: QName, texts: Iterable[str], caller: Caller) -> tuple[AnyElement, ...]:
        base_url = quote(caller.base_url)[1:-1]
        return tuple(AnyElement(name, text.replace(self._placeholder, base_url)) for text in texts)

    async def current(self, source: str, name: QName, caller: Caller) -> tuple[AnyElement, ...] | None:
        try:
            service = self._container.find(source)
        except NoSuchServiceStarted as absence:
            raise Unavailable(absence.description) from None
        except NoReferencesAvailable:
            return None
        element = self._container.type_of(type(service)).service_data.get(name)
        return await written(element.elements(service, caller)) if element else None
