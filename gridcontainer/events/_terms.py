"""What a subscriber asked for, in neither dialect. The field names are a stored format."""

import dataclasses
import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from gridcontainer.events._topics import Pattern
from gridcontainer.hosting import Access, Topic
from gridcontainer.security import HOME
from gridcontainer.soap import AnyElement, QName, parse_xml


class Form(StrEnum):
    NOTIFY = "notify"
    RAW = "raw"
    OGSI = "ogsi"
    PULL = "pull"


class QuerySource(NamedTuple):
    dialect: str
    text: str
    scope: dict[str, str]


@dataclass(frozen=True, slots=True)
class Terms:
    form: Form
    consumer: str  # An endpoint reference, as XML.
    topics: tuple[tuple[Pattern, ...], ...]  # A topic must match one pattern of each group.
    content: tuple[QuerySource, ...] = ()
    properties: tuple[QuerySource, ...] = ()
    projection: tuple[str, ...] = ()
    families: tuple[str, ...] = ()  # Of subjects. With none, every subject.
    start_after: int | None = None
    names: tuple[QName, ...] = ()  # OGSI: the service data in every message.
    min_interval: float = 0.0
    max_interval: float | None = None
    as_given: tuple[str, ...] = ()  # The request's own XML, which the subscription's service data shows.
    signed: bool = False

    # Set when the subscription is made.
    source: str = ""
    source_access: Access | None = None  # If the source is for its owner only.
    owner: str = ""
    portal: str | None = None
    identity: tuple[Any, ...] = HOME.record()
    base_url: str = ""
    soap_12: bool = False
    created: float = 0.0
    began: int = 0  # The last event before it was made.
    unrecorded: int = 0  # Up to here, some of its topics had no subscriber, and so have no events.
    watches: tuple[QName, ...] = ()  # The topics that are recorded only for subscribers.
    local_consumer: str | None = None  # The path of a consumer in this container.

    @property
    def start(self) -> int:
        return self.began if self.start_after is None else self.start_after

    def selected(self, *topics: Topic) -> Topic | None:
        """The topic to tell of an event that is on these. One on a child is on its ancestors too."""
        found = []
        for patterns in self.topics:
            for topic in topics:
                if depth := max(pattern.depth(topic) for pattern in patterns):
                    found.append(topic[:depth])
                    break
            else:
                return None
        return max(found, key=len)

    def given(self, name: QName) -> AnyElement | None:
        elements = (AnyElement.from_element(parse_xml(text.encode())) for text in self.as_given)
        return next((element for element in elements if element.name == name), None)

    def text(self) -> str:
        return json.dumps({field.name: getattr(self, field.name) for field in dataclasses.fields(self)})

    @staticmethod
    def read(text: str) -> "Terms":
        fields: dict[str, Any] = {name: _frozen(value) for name, value in json.loads(text).items()}
        fields["form"] = Form(fields["form"])
        if access := fields.get("source_access"):
            fields["source_access"] = Access(*access)
        fields["topics"] = tuple(tuple(map(Pattern._make, patterns)) for patterns in fields["topics"])
        for name, cls in (
            ("content", QuerySource),
            ("properties", QuerySource),
            ("names", QName),
            ("watches", QName),
        ):
            fields[name] = tuple(map(cls._make, fields[name]))
        return Terms(**fields)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
