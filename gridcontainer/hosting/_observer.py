from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeAlias

from gridcontainer.hosting._owners import Owner, current_owner
from gridcontainer.soap import AnyElement, QName

if TYPE_CHECKING:
    from gridcontainer.hosting._service import Service

P = ParamSpec("P")
Topic: TypeAlias = tuple[QName, ...]  # A root topic, then the path of a child. Children have no namespace.


def topic_of(root: QName, *children: str) -> Topic:
    return (root, *(QName("", child) for child in children))


class Observer:
    """Hears of each change in the step that makes it, so that what it writes commits with the change."""

    # The paths at which it hears also of a change that names nothing. A job makes dozens of those.
    watched: Collection[str] = ()

    def started(self) -> None:
        """Every service has loaded its state."""

    def resumed(self, service: "Service") -> None:
        """A persistent service runs again, as a new object, or for the first time since `started`."""

    def began(self, service: "Service") -> None:
        """A transient instance was made."""

    def changed(self, service: "Service", names: Collection[QName]) -> None: ...

    def published(self, service: "Service", topic: Topic, payload: AnyElement) -> None: ...

    def ended(self, service: "Service") -> None:
        """A transient instance has ended. It still has the lifetime that it ended with."""

    def linked(self, container_id: str) -> None:
        """A link has opened, with this container's head or with one of its members."""

    def unlinked(self, container_id: str) -> None:
        """That link has closed, or fallen silent."""


class Observers:
    """Each observer hears as its owner, and for as long as its owner lasts."""

    def __init__(self, container: Owner) -> None:
        self._container = container
        self._owned: list[tuple[Observer, Owner]] = []
        self._watched: list[Collection[str]] = []
        self._hearers: dict[object, list[tuple[Callable[..., None], Owner]]] = {}  # Of each kind of news.

    def append(self, observer: Observer) -> None:
        self._owned.append((observer, current_owner.get(self._container)))
        self._list_anew()

    def clear_owned(self, owner: Owner) -> None:
        self._owned = [pair for pair in self._owned if pair[1] is not owner]
        self._list_anew()

    def _list_anew(self) -> None:
        self._hearers.clear()
        self._watched = [one.watched for one, _ in self._owned if one.watched is not Observer.watched]

    def tell_change(self, service: "Service", names: Collection[QName]) -> None:
        if not names:
            for watched in self._watched:
                if service.path in watched:
                    break
            else:
                return
        self.tell(Observer.changed, service, names)

    def tell(self, news: Callable[Concatenate[Observer, P], None], *facts: P.args, **named: P.kwargs) -> None:
        """`news` is a method of Observer. It is told only to those who override it."""
        if news not in self._hearers:
            self._hearers[news] = [
                (getattr(observer, news.__name__), owner)
                for observer, owner in self._owned
                if getattr(type(observer), news.__name__) is not news
            ]
        for hear, owner in self._hearers[news]:
            token = current_owner.set(owner)  # `acting`, spelt out.
            try:
                hear(*facts, **named)
            finally:
                current_owner.reset(token)
