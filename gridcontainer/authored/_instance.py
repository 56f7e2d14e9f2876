"""An instance of an authored service. It is at one of three depths:

stored     a row, an id and a lifetime. An object made to read its service data is dropped at once.
in memory  this object, kept by its factory, since it was called or changed a short while ago
active     also the author's object, after `on_activate`
"""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, ClassVar

from gridcontainer.authored._blueprint import Field, Method
from gridcontainer.authored._call import Call, Effects, row_of
from gridcontainer.authored._model import Misfit, Model, Stored
from gridcontainer.authoring import GridService
from gridcontainer.hosting import Members, Operation, Service, service_data
from gridcontainer.messages.ogsi import ServiceHasTerminated, ServiceNotDestroyed
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, WSRF_RP, AnyElement, Fault, InvalidRequest, LimitExceeded, Unavailable

if TYPE_CHECKING:
    from gridcontainer.authored._factory import AuthoredFactory

MAX_WAITING_CALLS = 1000

_EDITS = {
    OGSI["setServiceData"],
    WSRF_RP["PutResourcePropertyDocument"],
    *(WSRF_RP[f"{verb}ResourceProperties"] for verb in ("Set", "Insert", "Update", "Delete")),
}


class Instance(Service):
    model: ClassVar[Model]

    def __init__(self, factory: "AuthoredFactory", instance_id: str) -> None:
        super().__init__(factory.container, f"{self.model.name}/{instance_id}", factory)
        self.id, self._factory = instance_id, factory
        self._state: Stored | None = None
        self._active: GridService | None = None
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._on_thread: asyncio.Future[Effects] | None = None
        self._ended = False

    @classmethod
    def members(cls) -> Members:
        def operation(method: Method) -> Callable[..., Any]:
            return lambda instance, request, caller: instance._call(method, request, caller)

        def element(field: Field) -> service_data:
            member = service_data(lambda instance, caller: instance._values(field))
            member.setter(lambda instance, values: instance._set(field, values))
            return member

        model = cls.model
        return Members(
            {
                model.namespace[one.request.name]: (AnyElement, one.level, operation(one))
                for one in model.methods
            },
            {name.lower(): (AnyElement, element(one)) for name, one in model.fields.items() if one.public},
        )

    @property
    def state(self) -> Stored:
        if self._state is None:
            if (row := self._factory.table.row(self.id)) is None:
                raise ServiceHasTerminated(f"{self.path} has ended")
            self._state = json.loads(row)
        return self._state

    @property
    def busy(self) -> bool:
        return self._lock.locked() or self._stuck

    @property
    def _stuck(self) -> bool:
        """Asked by the holder of the turn: a call that was given up on is still running."""
        return self._on_thread is not None and not self._on_thread.done()

    # Service data

    def _values(self, field: Field) -> Any:
        values = [AnyElement(self.model.namespace[field.name], xml) for xml in self.state[field.name]]
        return values if field.repeated else next(iter(values), None)

    def _set(self, field: Field, given: list[AnyElement]) -> None:
        try:
            values = [self.model.read(field.model, element.xml) for element in given]
            state = {**self.state, field.name: [self.model.write(field, value) for value in values]}
            self.commit(Effects(state, row_of(state, self._factory.limits.max_state_bytes), (), None))
        except (InvalidRequest, LimitExceeded, Misfit) as error:
            raise ValueError(str(error)) from None

    async def perform(self, operation: Operation, request: object, caller: Caller) -> Any:
        if operation.contract.input not in _EDITS:
            return await super().perform(operation, request, caller)
        async with self._turn():  # Or a call that has read the old value would write over the new one.
            return await super().perform(operation, request, caller)

    # Calls

    @contextlib.asynccontextmanager
    async def _turn(self, *, stay: bool = True, ending: bool = False) -> AsyncIterator[None]:
        if self._waiting >= MAX_WAITING_CALLS and not ending:
            raise Unavailable(f"{self.path} is at its limit of {MAX_WAITING_CALLS:,} waiting calls")
        self._waiting += 1
        try:
            async with self._lock:
                if self._ended:
                    raise ServiceHasTerminated(f"{self.path} has ended")
                try:
                    with self._factory.counting_call():
                        yield
                finally:
                    if not self._ended and (stay or self._stuck):
                        self._factory.keep(self)
        finally:
            self._waiting -= 1

    async def _run(self, name: str, work: Callable[[Call], Effects], caller: Caller | None = None) -> Effects:
        if self._stuck:
            raise Unavailable(f"{self.path} is still running a call that took too long")
        factory = self._factory
        call = Call(
            self.model,
            self.state,
            self.handle,
            caller.name if caller else None,
            factory.limits.max_state_bytes,
            factory.folder / self.id,
        )
        self._on_thread = await factory.workers.start(lambda: work(call))
        effects = await factory.workers.finish(self._on_thread, f"{self.model.name}.{name}")
        self._on_thread = None
        return effects

    def commit(self, effects: Effects) -> None:
        """One step, so one transaction."""
        if effects.row is not None:
            self._factory.table.save(self.id, effects.row)
            self._state = effects.state
        for payload in effects.publications:
            self.publish((payload.name,), payload)

    async def _hook(self, service: GridService, name: str) -> None:
        if self.model.has_hook(name):
            self.commit(await self._run(name, lambda call: call.hook(service, name)))
            self.changed()

    async def _activated(self) -> GridService:
        if self._active is None:
            service = self.model.cls()
            await self._hook(service, "on_activate")
            self._active = service
        return self._active

    async def _call(self, method: Method, request: AnyElement, caller: Caller) -> AnyElement | None:
        async with self._turn():
            service = await self._activated()
            effects = await self._run(
                method.name, lambda call: call.operation(service, method, request.xml), caller
            )
            if method.level is Level.READ and (effects.row is not None or effects.publications):
                raise Fault(
                    f"{method.name} requires only the read level, so it may not change or publish anything"
                )
            self.commit(effects)
            return effects.reply

    # Life cycle

    async def create(self, request: str, caller: Caller) -> Effects:
        """Run the hooks. Nothing exists until the factory has had the effects committed."""
        self._state = {name: default or [] for name, default in self.model.defaults.items()}
        self._active = service = self.model.cls()
        effects = await self._run("on_create", lambda call: call.creation(service, request), caller)
        return effects._replace(
            row=effects.row or row_of(effects.state, self._factory.limits.max_state_bytes)
        )

    async def activate(self) -> None:
        async with self._turn():
            await self._activated()

    async def deactivate(self) -> None:
        async with self._turn(stay=False):
            if self._stuck:
                raise Unavailable(f"{self.path} is still running a call that took too long")
            await self._put_away()
            await self.container.store.committed()  # The next object reads the row.
            self._factory.let_go(self)

    async def _put_away(self) -> None:
        service, self._active = self._active, None
        if service is not None:
            with contextlib.suppress(Fault):  # It has been logged, and there is nobody else to tell.
                await self._hook(service, "on_deactivate")

    async def destroy(self) -> None:
        async with self._turn(ending=True):
            try:
                if self.model.has_hook("on_destroy") and not self._stuck:
                    await self._hook(await self._activated(), "on_destroy")
            except Fault as refusal:
                if self.lifetime.before > time.time():
                    raise ServiceNotDestroyed(refusal.description) from None
            self._ended = True
            self._factory.forget(self)
            service, self._active = self._active, None
            if service is not None and self.model.has_hook("on_deactivate"):
                with contextlib.suppress(Fault):  # Nothing is left for its effects to change.
                    await self._run("on_deactivate", lambda call: call.hook(service, "on_deactivate"))
            await self._factory.clear_folders([self.id])
