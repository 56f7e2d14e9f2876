from collections.abc import Collection
from typing import TYPE_CHECKING, TypeAlias

from gridcontainer.soap import AnyElement, QName

if TYPE_CHECKING:
    from gridcontainer.hosting._service import Service

Topic: TypeAlias = tuple[QName, ...]  # A root topic, then the path of a child. Children have no namespace.


def topic_of(root: QName, *children: str) -> Topic:
    return (root, *(QName("", child) for child in children))


class Observer:
    """Hears of each change in the step that makes it, so that what it writes commits with the change."""

    def started(self) -> None:
        """Every service has loaded its state."""

    def began(self, service: "Service") -> None:
        """A transient instance was made."""

    def changed(self, service: "Service", names: Collection[QName]) -> None: ...

    def published(self, service: "Service", topic: Topic, payload: AnyElement) -> None: ...

    def ended(self, service: "Service") -> None:
        """A transient instance has ended. It still has the lifetime that it ended with."""
