"""A container's persistent services, and which of them an administrator has stopped."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gridcontainer.home import HomeError
from gridcontainer.hosting._deployment import Deployment
from gridcontainer.hosting._service import Service
from gridcontainer.hosting._store import StoreFailed
from gridcontainer.messages.core import State
from gridcontainer.settings import SettingsError
from gridcontainer.soap import Unavailable
from gridcontainer.soap.contracts import ContractError

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

_SCHEMA = ["CREATE TABLE stopped_services (name TEXT PRIMARY KEY) WITHOUT ROWID"]

log = logging.getLogger(__name__)


class Deployments(Mapping[str, Deployment]):
    def __init__(self, container: "Container") -> None:
        container.store.migrate("deployments", _SCHEMA)
        self._container = container
        self._by_name: dict[str, Deployment] = {}
        self._stopped = {name for (name,) in container.store.read("SELECT name FROM stopped_services")}

    def __getitem__(self, name: str) -> Deployment:
        return self._by_name[name]

    def get(self, name: str, default: Any = None) -> Deployment | None:  # type: ignore[override]
        return self._by_name.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def add(self, name: str, cls: type[Service]) -> None:
        """Deploy a service, which rests until it is started."""
        if name in self._container.transient:
            raise ContractError(f"{name} cannot be deployed: another service has that name")
        if taken := next(filter(self.with_alias, cls.aliases), None):
            raise ContractError(f"{name} cannot be deployed: another service answers at {taken}")
        deployment = self._by_name[name] = Deployment(self._container, name, cls)
        try:
            deployment.build()
        except BaseException:
            self.discard(name)
            raise

    def discard(self, name: str) -> None:
        """Undeploy a service that is not running. What it has stored stays."""
        container = self._container
        self._by_name.pop(name).let_go()
        container.persistent.pop(name, None)
        for type_name in container.hosted_by(name):
            container.unhost(type_name)

    def with_alias(self, url_path: str) -> Deployment | None:
        return next((one for one in self._by_name.values() if url_path in one.cls.aliases), None)

    def is_stopped(self, name: str) -> bool:
        return name in self._stopped

    async def stop(self, name: str) -> None:
        self._container.store.write("INSERT OR IGNORE INTO stopped_services VALUES (?)", (name,))
        self._stopped.add(name)
        await self[name].stop()

    async def start(self, name: str) -> None:
        self._container.store.write("DELETE FROM stopped_services WHERE name = ?", (name,))
        self._stopped.discard(name)
        await self[name].start()

    # With the container

    async def load_all(self) -> None:
        for name, deployment in self._by_name.items():
            if name in self._stopped:
                log.warning("%s", deployment.absence())
                continue
            try:
                await deployment.load()
            except (HomeError, SettingsError, ContractError, StoreFailed) as error:
                store = self._container.store
                if store.failure or not store.read_only:
                    raise  # No pause would cure it, and whoever starts the container should hear of it.
                log.info("%s cannot start without writing: %s", name, error)
                await deployment.stop()
            except Exception as error:
                await deployment.fail(error)

    def run_all(self) -> None:
        for deployment in self._by_name.values():
            if deployment.state is State.RUNNING:
                deployment.run()

    async def drain_all(self) -> None:
        """They hand work back to each other, so those that are resting must take part."""
        container = self._container

        async def drain(service: Service) -> None:
            with contextlib.suppress(Unavailable):
                await container.answer(service.drain, service)

        names = [name for name, deployment in self.items() if deployment.cls.drain is not Service.drain]
        try:
            for name in names:
                await container.answer(self[name].start)
        except Unavailable as error:
            log.warning("work in progress is left as it is: %s", error)
        else:
            await asyncio.gather(*(drain(container.persistent[name]) for name in names))

    def cancel_all(self) -> None:
        for deployment in self._by_name.values():
            deployment.owner.cancel()

    async def close_all(self) -> None:
        await asyncio.gather(*(deployment.close() for deployment in self._by_name.values()))
