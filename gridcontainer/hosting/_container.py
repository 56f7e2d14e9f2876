"""The container: it hosts instances, finds them by path or handle, and carries calls between them."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar, cast

from gridcontainer.home import Home
from gridcontainer.hosting._handles import make_handle, split_handle
from gridcontainer.hosting._lifetimes import Lifetime, Lifetimes
from gridcontainer.hosting._members import Adapter, Operation, ServiceType
from gridcontainer.hosting._observer import Observer
from gridcontainer.hosting._service import Service
from gridcontainer.hosting._store import Store, StoreFailed
from gridcontainer.hosting._waiting import Deadlines
from gridcontainer.messages.ogsi import (
    Locator,
    NoReferencesAvailable,
    NoSuchService,
    NoSuchServiceStarted,
    Reference,
    ServiceHasTerminated,
    ServiceNotDestroyed,
)
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.security import Caller, Level, account_name
from gridcontainer.settings import Settings
from gridcontainer.soap import OGSI, Fault, InvalidRequest, QName, Request, Unavailable, element_name
from gridcontainer.soap.contracts import Contracts
from gridcontainer.soap.wsdl import endpoint_definitions

T = TypeVar("T")

REFERENCE_SECONDS = 600
_REMEMBERED_ENDINGS = 20_000  # Each instance ends with its entry in the Registry.
_SCHEMA = ["CREATE TABLE container (id TEXT NOT NULL)"]

log = logging.getLogger(__name__)


class Port(Protocol):
    """Another service, wherever it is."""

    async def call(self, request: Request[T]) -> T: ...


class Process(Protocol):
    """The process around a container."""

    url: str

    def shut_down(self, *, keep_work: bool) -> None: ...

    def stay_up(self) -> None: ...

    def soap_port(self, path: str) -> Port | None:
        """A port that goes out through the listener, when calls are not to be direct."""


class _DirectPort:
    def __init__(self, container: "Container", path: str) -> None:
        self._container, self._path = container, path

    async def call(self, request: Request[T]) -> T:
        container = self._container
        service = container.find(self._path)
        operation = container.operation(service, element_name(type(request)))
        return cast(T, await container.invoke(service, operation, request, container.own_caller))


class Container:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        contracts: Contracts,
        adapters: Sequence[type[Adapter[Any]]],
        process: Process,
    ) -> None:
        self.home, self.settings, self.contracts, self.process = home, settings, contracts, process
        self.store = Store(home.store)
        self.deadlines = Deadlines()
        try:
            self.store.migrate("container", _SCHEMA)
            stored_id = self.store.value("SELECT id FROM container")
            self.lifetimes = Lifetimes(
                self.store, self.deadlines, lambda path: self.spawn(self._expire(path))
            )
        except BaseException:
            self.store.close_now()
            raise
        self.id: str = stored_id or uuid.uuid4().hex
        if not stored_id:
            self.store.write("INSERT INTO container VALUES (?)", (self.id,))
        self.own_caller = Caller(account_name(), frozenset(Level), process.url)
        self.persistent: dict[str, Service] = {}
        self.transient: dict[str, tuple[type[Service], Mapping[str, Service]]] = {}
        self._adapters = adapters
        self._types: dict[type[Service], ServiceType] = {}
        self._shared: dict[object, object] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._endings: dict[str, None] = {}
        self.draining = False
        self._stopping = False
        self.observers: list[Observer] = []

    # Deployment and life cycle

    def attach_adapters(self) -> None:
        for adapter in self._adapters:
            adapter.attach(self)

    def deploy(self, name: str, cls: type[Service]) -> None:
        self.type_of(cls)
        self.persistent[name] = cls(self, name)

    def host(self, cls: type[Service], instances: Mapping[str, Service]) -> None:
        """Serve `instances`, which their owner keeps up to date, at `<class name>/<id>`."""
        self.type_of(cls)
        self.transient[cls.__name__] = (cls, instances)

    def type_of(self, cls: type[Service]) -> ServiceType:
        if cls not in self._types:
            self._types[cls] = ServiceType(cls, self.contracts, self._adapters)
        return self._types[cls]

    def shared(self, make: Callable[["Container"], T]) -> T:
        """The container's one object of this kind, made on first use."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(T, self._shared[make])

    async def start(self) -> None:
        for service in self.persistent.values():
            await service.start()
        for observer in self.observers:
            observer.started()
        await self.store.committed()
        self.lifetimes.start()
        for service in self.persistent.values():
            self.spawn(service.run())

    async def drain(self) -> None:
        self.draining = True
        await asyncio.gather(*(service.drain() for service in self.persistent.values()))

    async def stop(self) -> None:
        self._stopping = True
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=1)
        for service in self.persistent.values():
            try:
                await service.stop()
            except Exception:  # The others, and the store, must still stop.
                log.exception("%s failed to stop", service.path)
        self.deadlines.clear_all()
        await self.store.close()

    def spawn(self, work: Coroutine[Any, Any, T], *, awaited: bool = False) -> asyncio.Task[T]:
        """Run work that the container cancels when it stops. Errors are logged, unless it is awaited."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard if awaited else self._reap)
        if self._stopping:
            task.cancel()
        return task

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, StoreFailed):
            log.error("background work failed", exc_info=error)

    # Finding instances

    def handle(self, path: str) -> str:
        return make_handle(self.id, path)

    def find(self, path: str) -> Service:
        name, slash, instance_id = path.partition("/")
        if not slash and name in self.persistent:
            return self.persistent[name]
        if not slash or name not in self.transient:
            raise NoSuchServiceStarted(f"this container has no service {path}")
        if (instance := self.transient[name][1].get(instance_id)) is not None:
            return instance
        if path in self._endings:
            raise ServiceHasTerminated(f"{path} has ended")
        raise NoSuchService(f"{path} has ended, or never existed")

    def paths(self, *, except_kind: type[Service]) -> Iterator[str]:
        yield from self.persistent
        for name, (cls, instances) in self.transient.items():
            if not issubclass(cls, except_kind):
                yield from (f"{name}/{instance_id}" for instance_id in instances)

    def address(self, service: Service, caller: Caller) -> str:
        return f"{caller.base_url}/services/{service.path}"

    def reference(self, service: Service, caller: Caller) -> Reference:
        now = time.time()
        definitions = endpoint_definitions(service.interface, self.address(service, caller))
        return Reference(definitions, now, max(now, min(now + REFERENCE_SECONDS, service.lifetime.before)))

    def locator(self, service: Service, caller: Caller) -> Locator:
        interfaces = self.type_of(type(service)).interfaces
        return Locator((service.handle,), (self.reference(service, caller),), interfaces)

    def endpoint(self, service: Service, caller: Caller) -> EndpointReference:
        return EndpointReference.of(self.address(service, caller), service.handle)

    # Lifetimes

    def grant(self, service: Service, wanted: Lifetime, *, durable: bool = True) -> Lifetime:
        """Give an instance as much of the lifetime as its type allows."""
        granted = wanted.not_after(min(wanted.before, time.time() + service.longest_lease))
        self.lifetimes.set(service.path, granted, durable=durable and service.survives_restart)
        service.changed(OGSI["terminationTime"])
        return granted

    def began(self, service: Service) -> None:
        """The owner of a new transient instance calls this once it lists it."""
        for observer in self.observers:
            observer.began(service)

    def ended(self, service: Service) -> None:
        for observer in self.observers:
            observer.ended(service)
        self.lifetimes.forget(service.path)
        self._endings[service.path] = None
        if len(self._endings) > _REMEMBERED_ENDINGS:
            del self._endings[next(iter(self._endings))]

    async def _expire(self, path: str) -> None:
        try:
            await self.find(path).destroy()
        except NoSuchServiceStarted:
            pass  # Its type is not deployed today. The lifetime stays, to end it when the type is back.
        except NoReferencesAvailable:
            self.lifetimes.forget(path)
        except ServiceNotDestroyed as refusal:
            log.warning("%s outlives its termination time: %s", path, refusal)

    # Calls

    def port(self, handle: str) -> Port:
        container_id, path = split_handle(handle)
        if container_id != self.id:
            raise NoReferencesAvailable(f"{handle} is in another container, and this one has joined none")
        return self.process.soap_port(path) or _DirectPort(self, path)

    def operation(self, service: Service, request: QName) -> Operation:
        operations = self.type_of(type(service)).operations
        if request not in operations:
            namesake = next(
                (name for name in operations if name.local.lower() == request.local.lower()), None
            )
            hint = f"; did you mean {namesake.tag}?" if namesake else ""
            raise InvalidRequest(f"{service.path} has no operation that takes {request.tag}{hint}")
        return operations[request]

    async def invoke(self, service: Service, operation: Operation, request: object, caller: Caller) -> object:
        return await self.durably(operation.invoke(service, request, caller))

    async def durably(self, work: Awaitable[T]) -> T:
        """No answer leaves before the changes behind it are on disk. A fault is an answer too."""
        try:
            result = await work
        except Fault:
            await self.store.committed()
            raise
        await self.store.committed()
        return result

    async def answer(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run an outside request as our own work, so that none outlives the state it began with."""

        async def cancellable() -> T:
            try:
                return await work()
            finally:  # Only the commit is left, which a stopping container finishes.
                self._tasks.discard(task)

        async def whole() -> T:
            return await self.durably(cancellable())

        task: asyncio.Task[T] = self.spawn(whole(), awaited=True)
        try:
            return await task
        except asyncio.CancelledError:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            raise Unavailable(self.store.failure or "the container is stopping") from None
