"""Reading service data by name, whichever dialect asks."""

from collections.abc import Iterable, Sequence

from gridcontainer.events import written
from gridcontainer.hosting import DataElement, Service
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._notification import published_data, published_values
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement, QName


def data_element(service: Service, name: QName) -> DataElement:
    known = service.container.type_of(type(service)).service_data
    if name not in known:
        namesakes = [other.tag for other in known if other.local.lower() == name.local.lower()]
        hint = f"; did you mean {' or '.join(namesakes)}?" if namesakes else ""
        raise ogsi.TargetInvalid(f"{service.path} has no service data {name}{hint}")
    return known[name]


async def read_values(service: Service, names: Iterable[QName], caller: Caller) -> tuple[AnyElement, ...]:
    """A name that is given twice is read once."""
    values: dict[QName, Sequence[AnyElement]] = dict.fromkeys(names, ())
    declared = service.container.type_of(type(service)).service_data
    if values.keys() <= declared.keys():
        return await written([value for name in values for value in declared[name].elements(service, caller)])
    published = [name for name in published_data(service) if name in values]
    for element in [data_element(service, name) for name in values if name not in published]:
        values[element.contract.name] = element.elements(service, caller)
    for name in published:
        values[name] = await published_values(service, name, caller)
    return await written([value for some in values.values() for value in some])
