"""Factories of services that one user has to themselves."""

import time
import uuid
from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

from gridcondor.common.unsupported import EngineService
from gridcontainer.hosting import FOREVER, Container, Factory, Operation, Service, service_data
from gridcontainer.security import Caller, Level
from gridcontainer.settings import BUILT_IN_ENGINE
from gridcontainer.soap import LimitExceeded, NotAuthorized

S = TypeVar("S", bound=Service)

MAX_INSTANCES = 1000
MAX_PER_USER = 20

_SCHEMA = [
    """
    CREATE TABLE private_services (
        path TEXT PRIMARY KEY, creator TEXT NOT NULL, doomed INTEGER NOT NULL DEFAULT 0, ended REAL
    ) WITHOUT ROWID
    """
]
_REMEMBERED_SECONDS = 30 * 86_400  # For subscribers who have yet to hear the last of an instance.


class PrivateFactory(Factory, EngineService, Generic[S]):
    on_any_engine: ClassVar[bool] = True

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self.instances: dict[str, S] = {}
        self._creators: dict[str, str] = {}  # By path.
        self._store = container.store
        self._store.migrate("private services", _SCHEMA)
        if not self.on_any_engine and container.engine != BUILT_IN_ENGINE:
            self.left_out = ("createService",)
        container.host(self.creates, self.instances)

    @abstractmethod
    async def _bring_up(self, instance_id: str) -> S:
        """A new instance, or one that was stored."""

    def _recall(self, path: str) -> None:
        """An instance that ended lately."""

    async def start(self) -> None:
        self._doomed: list[S] = []
        rows = self._store.read(
            "SELECT * FROM private_services WHERE path GLOB ?", (f"{self.creates.__name__}/*",)
        )
        for path, creator, doomed, ended in () if self.left_out else rows:
            if ended is None:
                instance_id, self._creators[path] = path.partition("/")[2], creator
                instance = self.instances[instance_id] = await self._bring_up(instance_id)
                self._doomed += [instance] if doomed else []
            elif ended < time.time() - _REMEMBERED_SECONDS:
                self._store.write("DELETE FROM private_services WHERE path = ?", (path,))
            else:
                self._recall(path)

    async def run(self) -> None:
        while self._doomed:
            self.container.spawn(self._doomed.pop().destroy())

    async def create(self, parameters: object, caller: Caller) -> S:
        if self.left_out:
            raise self.not_supported("createService", "the site's own queue is the only one")
        kind = self.creates.__name__
        if len(self.instances) >= MAX_INSTANCES:
            raise LimitExceeded(f"this factory is at its limit of {MAX_INSTANCES:,} instances")
        if (
            Level.ADMINISTRATOR not in caller.levels
            and [*self._creators.values()].count(caller.name) >= MAX_PER_USER
        ):
            raise LimitExceeded(
                f"{caller.name} is at the limit of {MAX_PER_USER} instances of {kind} for one user"
            )
        instance_id = uuid.uuid4().hex
        with self.container.ownership.place_for(caller, f"{kind}/{instance_id}"):
            instance = await self._bring_up(instance_id)
        self.instances[instance_id], self._creators[instance.path] = instance, caller.name
        self._store.write(
            "INSERT INTO private_services (path, creator) VALUES (?, ?)", (instance.path, caller.name)
        )
        self.container.grant(instance, FOREVER)
        self.container.began(instance, caller)
        return instance

    def require_creator(self, instance: Service, operation: Operation, caller: Caller) -> None:
        """An administrator keeps the standard ports, to see what an instance is and to end it."""
        if operation.contract.interface == instance.interface and caller.name != self._creators.get(
            instance.path
        ):
            raise NotAuthorized(f"{instance.path} answers only its creator")

    def doom(self, instance: S) -> None:
        """If its clean-up is cut short, it goes on at the next start."""
        self._store.write("UPDATE private_services SET doomed = 1 WHERE path = ?", (instance.path,))

    def unlist(self, instance: S) -> None:
        if self.instances.pop(instance.path.partition("/")[2], None):
            del self._creators[instance.path]
            self._store.write(
                "UPDATE private_services SET ended = ? WHERE path = ?", (time.time(), instance.path)
            )
            self.container.ended(instance)

    @service_data
    def instance_count(self, caller: Caller) -> int:
        return len(self.instances)
