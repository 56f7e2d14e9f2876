"""Reading service data by name, whichever dialect asks."""

from collections.abc import Iterable, Sequence

from gridcontainer.hosting import DataElement, Service, sliced
from gridcontainer.messages import ogsi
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
    elements = [data_element(service, name) for name in dict.fromkeys(names)]
    return await written([value for element in elements for value in element.elements(service, caller)])


async def written(values: Sequence[AnyElement]) -> tuple[AnyElement, ...]:
    """Thousands of ads take a second to become XML, so other requests are let in between them."""
    return tuple([value async for value in sliced(values) if value.xml])
