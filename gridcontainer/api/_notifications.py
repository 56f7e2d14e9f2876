"""Subscribing, and reading what a subscription delivers, whether it is pulled or pushed."""

import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from gridcontainer.api._reading import TEXT, read
from gridcontainer.api._schema import Schema
from gridcontainer.api.remote import Remote
from gridcontainer.client import name_in
from gridcontainer.messages import notification, wsn
from gridcontainer.soap import QName

XPATH = "http://www.w3.org/TR/1999/REC-xpath-19991116"


@dataclass(frozen=True, slots=True, kw_only=True)
class Notification:
    """One event. The name `Gap` says that events were lost, and that the state must be read again."""

    sequence: int | None  # Rises within a subscription. None from a producer that does not number them.
    subscription: str | None  # Its handle.
    topic: str | None
    name: str  # Of the payload's element.
    value: Any
    xml: str = field(repr=False)


def notification_of(schema: Schema, message: wsn.NotificationMessage) -> Notification:
    reference, payload = message.subscription_reference, message.message.value
    metadata = reference.metadata.values if reference and reference.metadata else ()
    return Notification(
        sequence=next((item.decode(int) for item in metadata if item.name == notification.SEQUENCE), None),
        subscription=(*reference.handles, reference.address)[0] if reference else None,
        topic=_topic(schema, message.topic) if message.topic else None,
        name=payload.name.local,
        value=read(schema, payload.element()),
        xml=payload.xml,
    )


def _topic(schema: Schema, topic: wsn.Expression) -> str:
    """With the WSDL's prefix for its root; failing that, with none. Either can be subscribed to."""
    root, slash, rest = topic.text.strip().partition("/")
    with contextlib.suppress(ValueError):
        spelt = schema.spell(QName.from_text(root, dict(topic.scope)))
        root = re.sub(r"\{.*\}", "", spelt)
    return root + slash + rest


@dataclass(frozen=True, slots=True)
class Interest:
    """What to be told of."""

    topics: Sequence[str]
    where: str | None
    dialect: str
    attributes: Sequence[str]

    def subscribe(
        self, source: Remote, consumer: str, after: int | None, lease: float | None
    ) -> tuple[Remote, float]:
        """The subscription, and the time by its container's clock."""
        filters = {}
        if self.topics:
            filters["wsnt:TopicExpression"] = {"Dialect": wsn.FULL, TEXT: "|".join(self.topics)}
        if self.where is not None:
            filters["wsnt:MessageContent"] = {"Dialect": self.dialect, TEXT: self.where}
        request: dict[str, object] = {
            "ConsumerReference": {"Address": consumer},
            "Filter": filters,
            "SubscriptionPolicy": {"gc:startAfter": after, "gc:projection": self.attributes},
        }
        if lease is not None:  # A duration, since the two clocks may differ.
            request["InitialTerminationTime"] = None if lease == math.inf else timedelta(seconds=lease)
        reply = source.call("Subscribe", (), request)
        reference = reply["SubscriptionReference"]
        subscription = source.sibling(name_in(reference["Address"]), reference["Metadata"]["handle"][0])
        return subscription, reply["CurrentTime"].timestamp()
