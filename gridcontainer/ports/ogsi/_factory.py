"""Factory (§12)."""

from gridcontainer.hosting import Adapter, Factory, operation, service_data
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._common import apply_window, check_window, current_termination, open_extension
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, InvalidRequest, element_name


class FactoryPort(Adapter[Factory]):
    interfaces = (OGSI["Factory"],)

    @operation(Level.WRITE)
    async def create_service(self, request: ogsi.CreateService, caller: Caller) -> ogsi.Created:
        factory = self.service
        parameters: object = None
        if request.creation_parameters:
            parameters = open_extension(factory, request.creation_parameters, factory.creation_parameters)
        check_window(request.termination_time, factory.creates.longest_lease, InvalidRequest)
        instance = await factory.create(parameters, caller)
        apply_window(instance, request.termination_time)
        output = factory.creation_output(instance, caller)
        return ogsi.Created(
            factory.container.locator(instance, caller),
            current_termination(instance),
            ogsi.Extensibility(output) if output else None,
        )

    @service_data
    def create_service_extensibility(self, caller: Caller) -> tuple[ogsi.CreateServiceExtensibility, ...]:
        interfaces = self.service.container.type_of(self.service.creates).interfaces
        inputs = (None, *map(element_name, self.service.creation_parameters))
        return tuple(ogsi.CreateServiceExtensibility(interfaces, name) for name in inputs)
