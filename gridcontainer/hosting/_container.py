"""The container: it hosts instances, finds them by path or handle, and carries calls between them."""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import CoroutineType
from typing import Any, TypeVar

from gridcontainer.home import Home
from gridcontainer.hosting._clock import Calendar
from gridcontainer.hosting._deployment import WAKEABLE, Deployment, let_calls_finish
from gridcontainer.hosting._deployments import Deployments
from gridcontainer.hosting._disk import Disk
from gridcontainer.hosting._guard import Guard
from gridcontainer.hosting._handles import make_handle, split_handle
from gridcontainer.hosting._lifetimes import Lifetime, Lifetimes
from gridcontainer.hosting._members import Adapter, Operation, ServiceType
from gridcontainer.hosting._metrics import Calls
from gridcontainer.hosting._observer import Observer, Observers
from gridcontainer.hosting._owners import Owner, current_owner
from gridcontainer.hosting._ownership import Ownership
from gridcontainer.hosting._peers import Peers
from gridcontainer.hosting._ports import DirectPort, Port, Process
from gridcontainer.hosting._restores import Restores
from gridcontainer.hosting._service import Service
from gridcontainer.hosting._store import Store
from gridcontainer.hosting._turns import Turns, TurnsByUser, current_turns
from gridcontainer.hosting._waiting import Deadlines
from gridcontainer.messages.core import State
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
from gridcontainer.security import EVERY_LEVEL, Caller, Level, account_name
from gridcontainer.settings import Settings
from gridcontainer.soap import OGSI, AnyElement, Fault, InvalidRequest, QName, Unavailable
from gridcontainer.soap.contracts import ContractError, Contracts
from gridcontainer.soap.wsdl import endpoint_definitions

T = TypeVar("T")

REFERENCE_SECONDS = 600
_REMEMBERED_ENDINGS = 20_000  # Each instance ends with its entry in the Registry.
_SCHEMA = [
    "CREATE TABLE container (id TEXT NOT NULL)",
    "ALTER TABLE container ADD COLUMN predates_retention INTEGER NOT NULL DEFAULT 1",
]

log = logging.getLogger(__name__)


class Container:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        contracts: Contracts,
        adapters: Sequence[type[Adapter[Any]]],
        process: Process,
        disk: Disk | None = None,
        read_only: str | None = None,
    ) -> None:
        """One that is `read_only`, for that reason, answers questions from its store and does no work."""
        self.home, self.settings, self.contracts, self.process = home, settings, contracts, process
        self.owner = Owner("the container")
        self.disk = disk or Disk(home)
        self.store = Store(home.store, used=home.has_been_up, read_only=read_only)
        self.deadlines = Deadlines(self.owner)
        self.observers = Observers(self.owner)
        try:
            self.store.migrate("container", _SCHEMA)
            stored_id = self.store.value("SELECT id FROM container")
            # Such a home was promised that its records stay, so no default may drop them.
            self.predates_retention = bool(self.store.value("SELECT predates_retention FROM container"))
            self.restores, self.calendar = Restores(self.store), Calendar(self.store)
            self.lifetimes = Lifetimes(
                self.store, self.deadlines, lambda path: self.spawn(self._expire(path))
            )
            self.deployments, self.peers = Deployments(self), Peers(self)
            self.ownership, self.guard = Ownership(self), Guard(self)
        except BaseException:
            self.store.close_now()
            raise
        self.id: str = stored_id or uuid.uuid4().hex
        if not stored_id:
            self.store.write("INSERT INTO container VALUES (?, 0)", (self.id,))
        self.own_caller = Caller(account_name(), EVERY_LEVEL, process.url)
        self.persistent: dict[str, Service] = {}
        self.transient: dict[str, tuple[type[Service], Mapping[str, Service]]] = {}
        self._hosts: dict[str, Owner] = {}  # By transient type.
        self._adapters = adapters
        self._types: dict[type[Service], ServiceType] = {}
        self._shared: dict[object, Any] = {}
        self._endings: OrderedDict[str, None] = OrderedDict()
        self.draining = False
        self.calls = Calls()
        self._turns = TurnsByUser()

    @property
    def engine(self) -> str:
        return self.settings.engine

    # Deployment and life cycle

    def attach_adapters(self) -> None:
        for adapter in self._adapters:
            adapter.attach(self)

    def host(self, cls: type[Service], instances: Mapping[str, Service]) -> None:
        """Serve `instances`, which their owner keeps up to date, at `<class name>/<id>`."""
        self.type_of(cls)
        name, owner = cls.__name__, current_owner.get(self.owner)
        if name in self.deployments or self._hosts.get(name, owner).name != owner.name:
            raise ContractError(f"{owner.name} cannot host {name}: another service has that name")
        self.transient[name], self._hosts[name] = (cls, instances), owner

    def hosted_by(self, name: str) -> list[str]:
        return [type_name for type_name, owner in self._hosts.items() if owner.name == name]

    def unhost(self, type_name: str) -> None:
        del self.transient[type_name], self._hosts[type_name]

    def type_of(self, cls: type[Service]) -> ServiceType:
        if cls not in self._types:
            self._types[cls] = ServiceType(cls, self.contracts, self._adapters)
        return self._types[cls]

    def use_contracts(self, contracts: Contracts, classes: Iterable[type[Service]]) -> None:
        """Change to new contracts, provided that all these classes meet them."""
        self._types.update({cls: ServiceType(cls, contracts, self._adapters) for cls in classes})
        self.contracts = contracts

    def shared(self, make: Callable[["Container"], T]) -> T:
        """The container's one object of this kind, made on first use."""
        if make not in self._shared:
            # The tables that it reads are not those of the service that happens to ask first.
            with self.owner.acting(), self.settings.noting_tables():
                self._shared[make] = make(self)
        made: T = self._shared[make]
        return made

    async def start(self) -> None:
        await self.deployments.load_all()
        self.store.check_the_rest()
        if self.store.read_only:
            return
        self.calendar.save()
        self.store.touch()
        self.observers.tell(Observer.started)
        await self.store.committed()
        self.lifetimes.start()
        self.deployments.run_all()
        self.owner.spawn(self.disk.watch())
        self.owner.spawn(self.calendar.watch(self._follow_clock))

    def _follow_clock(self) -> None:
        self.lifetimes.save_moved()
        self.deadlines.ring()

    async def drain(self) -> None:
        self.draining = True
        if not self.store.read_only:
            await self.deployments.drain_all()

    async def stop(self) -> None:
        if not self.store.failure:
            await let_calls_finish(self.deployments.values())
        self.owner.cancel()
        self.deployments.cancel_all()
        await self.owner.close()
        await self.deployments.close_all()
        self.deadlines.clear_owned(self.owner)
        await self.store.close()
        self.guard.close()

    def spawn(
        self, work: Coroutine[Any, Any, T], *, awaited: bool = False, shared: bool = False
    ) -> asyncio.Task[T]:
        """Run work until the service that asks for it stops or, if it is `shared`, until the container does.

        Errors are logged, unless it is awaited.
        """
        return (self.owner if shared else current_owner.get(self.owner)).spawn(work, awaited=awaited)

    # Finding instances

    def handle(self, path: str) -> str:
        return make_handle(self.id, path)

    def deployment_of(self, path: str) -> Deployment | None:
        name, slash, _ = path.partition("/")
        return self.deployments.get(self._hosts[name].name if slash and name in self._hosts else name)

    async def deploy_for(self, path: str) -> None:
        """Loads the service that a path belongs to, if it has been waiting for its first use."""
        if name := self.process.waits_for_use(head := path.partition("/")[0]):
            host = self.deployment_of(f"{head}/")
            if host is None or host.name == name:  # Another's instances may have that name.
                await self.answer(lambda: self.process.deploy_waiting(name))

    async def reach(self, path: str) -> Service:
        """Find an instance in order to call it, which brings back a service that was deactivated."""
        if (deployment := self.deployments.get(path)) and deployment.state is State.RUNNING:
            return self.persistent[path]
        await self.deploy_for(path)
        if (deployment := self.deployment_of(path)) and deployment.state in WAKEABLE:
            await self.answer(deployment.wake)
        try:
            return self.find(path)
        except NoSuchService:
            host = self.persistent[deployment.name] if deployment else None
            if host is None or type(host).seek is Service.seek:
                raise
        await self.answer(lambda: host.seek(path), host)
        return self.find(path)

    def find(self, path: str, *, resting_too: bool = False) -> Service:
        """A service that is not running is Unavailable, or with `resting_too` has only its name and type."""
        name, slash, instance_id = path.partition("/")
        if name not in (self.transient if slash else self.persistent):
            raise NoSuchServiceStarted(f"this container has no service {path}")
        if (deployment := self.deployment_of(path)) and deployment.state is not State.RUNNING:
            if not resting_too:
                raise deployment.absence()
            if slash:
                return self.transient[name][0].stand_in(self, path)
        if not slash:
            return self.persistent[name]
        if (instance := self.transient[name][1].get(instance_id)) is not None:
            return instance
        if self.has_ended(path):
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
        return self.endpoint_at(service.path, caller)

    def endpoint_at(self, path: str, caller: Caller, *metadata: AnyElement) -> EndpointReference:
        return EndpointReference.of(f"{caller.base_url}/services/{path}", self.handle(path), *metadata)

    # Lifetimes

    def grant(self, service: Service, wanted: Lifetime, *, durable: bool = True) -> Lifetime:
        """Give an instance as much of the lifetime as its type allows."""
        granted = wanted.not_after(min(wanted.before, time.time() + service.longest_lease))
        self.lifetimes.set(service.path, granted, durable=durable and service.survives_restart)
        service.changed(OGSI["terminationTime"])
        return granted

    def began(self, service: Service, creator: Caller | None = None) -> None:
        """Whoever hosts a new transient instance calls this once it lists it. It belongs to its creator."""
        if creator and creator.name != self.own_caller.name:
            self.ownership.set(service.path, creator.name, durable=service.survives_restart)
        self.observers.tell(Observer.began, service)

    def ended(self, service: Service) -> None:
        self.observers.tell(Observer.ended, service)
        self.lifetimes.forget(service.path)
        self.ownership.forget(service.path)
        self._endings[service.path] = None
        if len(self._endings) > _REMEMBERED_ENDINGS:
            self._endings.popitem(last=False)

    def has_ended(self, path: str) -> bool:
        """Lately, and since the container started."""
        return path in self._endings

    async def _expire(self, path: str) -> None:
        if self.store.read_only:
            return
        try:
            service = await self.reach(path)
            await self.answer(service.destroy, service)
        except (NoSuchServiceStarted, Unavailable):
            pass  # Its type is not running today. The lifetime stays, to end it when the type is back.
        except NoReferencesAvailable:
            self.lifetimes.forget(path)
        except ServiceNotDestroyed as refusal:
            self.lifetimes.outlive(path)
            log.warning("%s outlives its termination time: %s", path, refusal)

    # Calls

    def port(self, handle: str) -> Port:
        container_id, path = split_handle(handle)
        if container_id != self.id:
            return self.peers.port(container_id, path)
        return self.process.soap_port(path) or DirectPort(self, path)

    def port_as(self, caller: Caller, path: str) -> Port:
        """To a service of this container, which authorises and records each call as the caller's own."""
        return DirectPort(self, path, caller)

    def operation(self, service: Service, request: QName) -> Operation:
        operations = self.type_of(type(service)).operations
        if (operation := operations.get(request)) is None:
            namesake = next(
                (name for name in operations if name.local.lower() == request.local.lower()), None
            )
            hint = f"; did you mean {namesake.tag}?" if namesake else ""
            raise InvalidRequest(f"{service.path} has no operation that takes {request.tag}{hint}")
        return operation

    def turns_of(self, caller: Caller) -> Turns | None:
        return None if caller.is_of_the_pool else self._turns[caller.name]

    async def serve(
        self,
        service: Service,
        operation: Operation,
        read: Callable[[], object],
        caller: Caller,
        *,
        has_own_task: bool = False,
    ) -> object:
        """A call from outside. Its request is read once the caller is allowed, perhaps by a coroutine.

        If it `has_own_task`, which nobody cancels unless it is a long poll, it needs no other.
        """
        name, reading = operation.contract.name, operation.level is Level.READ
        routine = reading or name in service.routine
        try:
            with (
                self.calls.timing(service.path, name, "outside"),
                self.guard.recording(caller, service.path, name, routine=routine) as record,
            ):
                service.screen(operation, caller)
                service.authorize(operation, caller)
                if self.guard.rules().callout:
                    await self.guard.consult(caller, service.path, service.owner, name)
                if service.takes_on_work(operation):
                    self.disk.require_room()
                if isinstance(request := read(), CoroutineType):
                    request = await request
                record.messages.append(request)
                work = partial(self._perform, service, operation, request, caller, self.turns_of(caller))
                if has_own_task:
                    result = await self._answer_in_place(work, service)
                else:
                    result = await self.answer(work, service, shielded=not operation.is_long_poll)
                if not reading:
                    record.messages.append(result)
                return result
        except Fault as fault:
            return service.reply_to_fault(operation, fault)

    async def call(self, service: Service, operation: Operation, request: object, caller: Caller) -> object:
        """With no check of the caller: for this container's services to call each other."""
        work = partial(self._perform, service, operation, request, caller, None)
        return await self.answer(work, service, shielded=not operation.is_long_poll)

    async def _perform(
        self, service: Service, operation: Operation, request: object, caller: Caller, turns: Turns | None
    ) -> object:
        current_turns.set(turns)
        if self.store.read_only and not service.only_reads(operation):
            raise Unavailable(self.store.read_only)
        if not service.persistent:
            self.find(service.path)  # It may have ended while this call waited to begin.
            if service.lifetime.before <= time.time() and not self.lifetimes.is_outlived(service.path):
                raise ServiceHasTerminated(f"{service.path} has reached its termination time")
        return await service.perform(operation, request, caller)

    async def durably(self, work: Awaitable[T]) -> T:
        """No answer leaves before the changes behind it are on disk. A fault is an answer too."""
        try:
            result = await work
        except Fault:
            await self.store.committed()
            raise
        await self.store.committed()
        return result

    async def answer(
        self, work: Callable[[], Awaitable[T]], service: Service | None = None, *, shielded: bool = True
    ) -> T:
        """Run a request as the work of the service that it is for, or else of the container.

        So none outlives the state that it began with, and no `shielded` one stops because its caller does.
        """
        owner = self._owner_of(service)

        async def cancellable() -> T:
            try:
                return await work()
            finally:  # Only the commit is left, which a stopping container finishes.
                owner.release(task)

        async def whole(answer: asyncio.Future[T]) -> None:
            try:
                result = await self.durably(cancellable())
            except Exception as error:
                if not answer.done():
                    answer.set_exception(error)
            else:
                if not answer.done():
                    answer.set_result(result)
            del answer

        # Not `asyncio.shield`, whose answer would come a round of the loop later.
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        task = owner.spawn(whole(answer), awaited=True)
        task.add_done_callback(answer.cancel)
        try:
            return await answer
        except asyncio.CancelledError:
            if (current := asyncio.current_task()) and current.cancelling():
                if not shielded:
                    task.cancel()
                raise
            raise self._cut_short(owner) from None
        finally:
            del answer  # A fault's traceback has both frames, and so would keep itself alive.

    async def _answer_in_place(self, work: Callable[[], Awaitable[T]], service: Service) -> T:
        owner = self._owner_of(service)
        try:
            return await self.durably(owner.borrow_task(work))
        except asyncio.CancelledError:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            raise self._cut_short(owner) from None

    def _owner_of(self, service: Service | None) -> Owner:
        deployment = self.deployment_of(service.path) if service else None
        return deployment.owner if deployment else self.owner

    def _cut_short(self, owner: Owner) -> Unavailable:
        stopping = "the container" if self.owner.closed else owner.name
        return Unavailable(self.store.failure or f"{stopping} is stopping")
