"""The factory that an authored class is deployed as."""

import asyncio
import contextlib
import os
import shutil
import time
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from gridcontainer.authored._instance import Instance
from gridcontainer.authored._migration import migrate
from gridcontainer.authored._model import Model
from gridcontainer.authored._table import Table
from gridcontainer.authored._workers import Workers
from gridcontainer.authoring import GridService
from gridcontainer.hosting import (
    Container,
    Factory,
    InstanceSettings,
    LazyInstances,
    Lifetime,
    Members,
    Pulse,
    Service,
    sliced,
)
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.security import Caller
from gridcontainer.soap import CORE, AnyElement, Fault, LimitExceeded, message, parse_xml

FAREWELL_SECONDS = 5  # For all `on_deactivate` hooks together, when the service stops.


@message(CORE)
class NewInstance:
    handle: str
    url: str
    endpoint: EndpointReference
    audited = ("handle",)


class AuthoredFactory(Factory):
    model: ClassVar[Model]
    creates: ClassVar[type[Instance]]

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self.limits = container.settings.table("instances", InstanceSettings)
        self.table = Table(container.store, self.model.name)
        self.workers = Workers(self.model.name, container.deadlines, self.limits)
        self.folder = container.home.path / "instances" / self.model.name
        self._ids: set[str] = set()
        self._being_made = self._calls = 0
        self._call_ended = Pulse()
        self._migrated: list[str] = []
        # An instance has one object for as long as anything holds it, and `_kept` holds the recently used.
        self._objects: weakref.WeakValueDictionary[str, Instance] = weakref.WeakValueDictionary()
        self._kept: OrderedDict[str, Instance] = OrderedDict()
        container.host(self.creates, LazyInstances(self._ids, self._instance))

    @classmethod
    def members(cls) -> Members:
        (parameters,), method = cls.creation_parameters, cls.model.creation
        return Members(
            {cls.model.namespace[method.request.name]: (parameters, method.level, cls._create)}, {}
        )

    async def start(self) -> None:
        self._migrated = await migrate(self)
        self._ids.update(self.table.ids())
        await self.clear_folders(set(os.listdir(self.folder)) - self._ids if self.folder.exists() else ())

    async def clear_folders(self, ended: Iterable[str]) -> None:
        for folder in filter(os.path.exists, [self.folder / one for one in ended]):
            await self.container.store.committed()
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def run(self) -> None:
        migrated, self._migrated = self._migrated, []
        async for instance_id in sliced(migrated):
            if instance_id in self._ids:
                self._instance(instance_id).changed()

    @contextlib.contextmanager
    def counting_call(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._call_ended.fire()

    async def calls_finished(self) -> None:
        await self._call_ended.until(lambda: not self._calls)

    async def stop(self) -> None:
        try:
            if self.model.has_hook("on_deactivate"):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(FAREWELL_SECONDS):
                        await asyncio.gather(*map(self._deactivate, list(self._objects.values())))
        finally:
            self.workers.close()

    def _instance(self, instance_id: str) -> Instance:
        if (instance := self._objects.get(instance_id)) is None:
            instance = self._objects[instance_id] = self.creates(self, instance_id)
        return instance

    # Making and ending

    async def create(self, parameters: Any, caller: Caller) -> Service:
        if (free := self.limits.max_count - len(self._ids) - self._being_made) <= 0:
            raise LimitExceeded(
                f"{self.path} is at its limit of {self.limits.max_count:,} instances (instances.max_count)"
            )
        instance = self.creates(self, uuid.uuid4().hex)
        self._being_made += 1
        try:
            with self.container.ownership.place_for(caller, instance.path, free=free), self.counting_call():
                effects = await instance.create(self._request(parameters), caller)
        finally:
            self._being_made -= 1
        self._ids.add(instance.id)
        self._objects[instance.id] = instance
        instance.commit(effects)
        end = time.time() + self.model.options.lifetime
        self.container.grant(instance, Lifetime(end, end))
        self.container.began(instance, caller)
        self.keep(instance)
        return instance

    def _request(self, parameters: Any) -> str:
        name = self.model.namespace[self.model.creation.request.name]
        given = "".join(value.xml for value in parameters.values) if parameters else ""
        request = f'<own:{name.local} xmlns:own="{name.namespace}">{given}</own:{name.local}>'
        if parameters is None:  # The defaults will do only if every parameter has one.
            self.container.contracts.validate(parse_xml(request.encode()))
        return request

    async def _create(self, request: object, caller: Caller) -> NewInstance:
        instance, container = await self.create(request, caller), self.container
        return NewInstance(
            instance.handle, container.address(instance, caller), container.endpoint(instance, caller)
        )

    def forget(self, instance: Instance) -> None:
        self.table.delete(instance.id)
        self._ids.remove(instance.id)
        self.let_go(instance)
        self.container.ended(instance)

    # Memory

    def instances_in_memory(self) -> int:
        return len(self._kept)

    def keep(self, instance: Instance) -> None:
        self._kept[instance.id] = instance
        self._kept.move_to_end(instance.id)
        idle_at = time.time() + self.limits.idle_seconds
        self.container.deadlines.set(instance, idle_at, lambda: self._evict(instance))
        if len(self._kept) > self.limits.max_in_memory and (
            oldest := next((one for one in self._kept.values() if not one.busy), None)
        ):
            self._evict(oldest)

    def let_go(self, instance: Instance) -> None:
        self._kept.pop(instance.id, None)
        self.container.deadlines.clear(instance)

    def _evict(self, instance: Instance) -> None:
        if instance.busy:
            self.keep(instance)
        else:
            self.let_go(instance)
            self.container.spawn(self._deactivate(instance))

    async def _deactivate(self, instance: Instance) -> None:
        with contextlib.suppress(Fault):  # It has ended, or is stuck in a call.
            await instance.deactivate()


def factory_of(authored: object) -> type[Service]:
    """The service to deploy for an author's class. A mistake in that is a SettingsError, with FILE:LINE."""
    if not (isinstance(authored, type) and issubclass(authored, GridService)) or authored is GridService:
        raise TypeError(f"{authored!r} is not a subclass of gridcontainer.authoring.GridService")
    if "__factory__" not in vars(authored):
        authored.__factory__ = _make_factory(Model(authored))
    factory: type[Service] = authored.__factory__
    return factory


def _make_factory(model: Model) -> type[Service]:
    namespace, name = model.namespace, model.name

    @message(namespace, model.creation.request.name)
    class Parameters:
        values: tuple[AnyElement, ...]

    of_instances = {
        "model": model,
        "interface": namespace[name],
        "shared": model.options.shared,
        "longest_lease": model.options.longest_lease,
        "topics": {(namespace[topic],): namespace[topic] for topic in model.topics},
    }
    of_factory = {
        "model": model,
        "interface": namespace[f"{name}Factory"],
        "contracts": model.documents,
        "creates": type(name, (Instance,), of_instances),
        "creation_parameters": (Parameters,),
        "creation_level": model.creation.level,
    }
    return type(model.options.factory or f"{name}Factory", (AuthoredFactory,), of_factory)
