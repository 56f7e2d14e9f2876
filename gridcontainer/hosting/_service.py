"""What every hosted instance has: one identity, one lifetime and a life cycle."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from gridcontainer.hosting._lifetimes import FOREVER, Lifetime
from gridcontainer.hosting._observer import Topic
from gridcontainer.messages.ogsi import ServiceNotDestroyed
from gridcontainer.soap import AnyElement, QName

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container


class Service:
    """A persistent service has the path `Name`; a transient one has `Type/id`."""

    interface: ClassVar[QName]
    contracts: ClassVar[Path | None] = None  # A folder of contracts beside the built-in ones.
    longest_lease: ClassVar[float] = math.inf  # Seconds that one request can add to its life.
    survives_restart: ClassVar[bool] = True
    topics: ClassVar[Mapping[Topic, QName]] = {}  # What it publishes on, with each payload's element.

    def __init__(self, container: "Container", path: str, factory: "Service | None" = None) -> None:
        self.container = container
        self.path = path
        self.factory = factory

    @property
    def handle(self) -> str:
        return self.container.handle(self.path)

    @property
    def persistent(self) -> bool:
        return "/" not in self.path

    @property
    def fixed_lifetime(self) -> bool:
        return self.persistent

    @property
    def lifetime(self) -> Lifetime:
        return FOREVER if self.persistent else self.container.lifetimes.get(self.path)

    def changed(self, *names: QName) -> None:
        """Service data may have changed. Name only those declared `gc:notify="latest"`: the rest is compared.

        The container calls this after each operation that may write, and when a lifetime changes.
        """
        for observer in self.container.observers:
            observer.changed(self, names)

    def publish(self, topic: Topic, payload: AnyElement) -> None:
        """Call in the same step as the change, with no `await` between, so that both commit or neither."""
        for observer in self.container.observers:
            observer.published(self, topic, payload)

    async def start(self) -> None:
        """Load stored state. No service answers yet."""

    async def run(self) -> None:
        """Background work, begun once every service answers and cancelled when the container stops."""

    async def drain(self) -> None:
        """Hand back work in progress before a shutdown. Every service still answers."""

    async def stop(self) -> None:
        """Let go of outside resources. The store may have failed."""

    async def destroy(self) -> None:
        """End a transient instance. Its owner stops listing it and calls `container.ended`."""
        raise ServiceNotDestroyed(f"{self.path} lasts as long as its container")
