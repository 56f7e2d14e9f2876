"""GridService (§9): service data and lifetime."""

import time

from gridcontainer.hosting import Adapter, Lifetime, Service, operation, service_data
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._common import current_termination, input_elements, open_extension
from gridcontainer.ports.ogsi._notification import published_data
from gridcontainer.ports.ogsi._reading import read_values
from gridcontainer.ports.ogsi._updates import UPDATES, update_service_data
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, AnyElement, QName


def _result(values: tuple[AnyElement, ...]) -> ogsi.Result:
    return ogsi.Result(ogsi.Extensibility(AnyElement.of(ogsi.ServiceDataValues(values))))


class GridServicePort(Adapter[Service]):
    interfaces = (OGSI["GridService"],)

    @operation(Level.READ)
    async def find_service_data(self, request: ogsi.FindServiceData, caller: Caller) -> ogsi.Result:
        query = open_extension(self.service, request.query_expression, [ogsi.QueryByServiceDataNames])
        return _result(await read_values(self.service, query.names, caller))

    @operation(Level.WRITE, owned=True)
    async def set_service_data(self, request: ogsi.SetServiceData, caller: Caller) -> ogsi.Result:
        update_service_data(
            self.service, open_extension(self.service, request.update_expression, UPDATES), caller
        )
        return _result(())

    @operation(Level.WRITE, owned=True)
    async def request_termination_after(
        self, request: ogsi.RequestTerminationAfter, caller: Caller
    ) -> ogsi.CurrentTermination:
        moment, lifetime = request.termination_time, self.service.lifetime
        if self.service.fixed_lifetime and moment <= lifetime.after:
            return ogsi.CurrentTermination(current_termination(self.service))
        return await self._change(lifetime.not_before(moment))

    @operation(Level.WRITE, owned=True)
    async def request_termination_before(
        self, request: ogsi.RequestTerminationBefore, caller: Caller
    ) -> ogsi.CurrentTermination:
        return await self._change(self.service.lifetime.not_after(request.termination_time))

    async def _change(self, wanted: Lifetime) -> ogsi.CurrentTermination:
        service, previous = self.service, self.service.lifetime
        if service.fixed_lifetime:
            if wanted != previous:
                raise ogsi.TerminationTimeUnchanged(f"the container decides when {service.path} ends")
            return ogsi.CurrentTermination(current_termination(service))
        service.container.grant(service, wanted)
        reply = ogsi.CurrentTermination(current_termination(service))
        if wanted.before <= time.time():
            try:
                await service.destroy()
            except ogsi.ServiceNotDestroyed as refusal:
                service.container.grant(service, previous)
                raise ogsi.TerminationTimeUnchanged(refusal.description) from None
        return reply

    @operation(Level.WRITE, owned=True)
    async def destroy(self, request: ogsi.Destroy, caller: Caller) -> ogsi.Done:
        await self.service.destroy()
        return ogsi.Done()

    @service_data
    def interface(self, caller: Caller) -> tuple[QName, ...]:
        return self.service.container.type_of(type(self.service)).interfaces

    @service_data
    def service_data_names(self, caller: Caller) -> tuple[QName, ...]:
        return (
            *self.service.container.type_of(type(self.service)).service_data,
            *published_data(self.service),
        )

    @service_data
    def factory_locator(self, caller: Caller) -> ogsi.Locator | None:
        factory = self.service.factory
        return factory.container.locator(factory, caller) if factory else None

    @service_data
    def grid_service_handles(self, caller: Caller) -> tuple[str, ...]:
        return (self.service.handle,)

    @service_data
    def grid_service_references(self, caller: Caller) -> tuple[ogsi.Reference, ...]:
        return (self.service.container.reference(self.service, caller),)

    @service_data
    def find_service_data_extensibility(self, caller: Caller) -> tuple[ogsi.OperationExtensibility, ...]:
        return input_elements([ogsi.QueryByServiceDataNames])

    @service_data
    def set_service_data_extensibility(self, caller: Caller) -> tuple[ogsi.OperationExtensibility, ...]:
        return input_elements(UPDATES)

    @service_data
    def termination_time(self, caller: Caller) -> ogsi.TerminationTime:
        return current_termination(self.service)
