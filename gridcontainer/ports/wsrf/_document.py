"""An instance's service data as one resource properties document."""

from gridcontainer.hosting import Service, sliced
from gridcontainer.queries import Outline, OutlinedDocument, Query, QueryFailed
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement, LimitExceeded, QName, quote, wsdl

MAX_DOCUMENT_CHARACTERS = 32 * 2**20


def outline_of(service: Service) -> Outline:
    elements = service.container.type_of(type(service)).service_data
    return {name: element.contract.max_occurs > 1 for name, element in elements.items()}


async def properties_document(service: Service, caller: Caller, query: Query | None = None) -> AnyElement:
    """For a query, it has only the properties that the query mentions.

    A property too large to list is left out, and named in the root's `omitted`. If the query needs it,
    QueryFailed is raised instead, since its result would be wrong.
    """
    elements = service.container.type_of(type(service)).service_data
    outline = outline_of(service)
    omitted: list[QName] = []

    def omit(name: QName, refusal: LimitExceeded) -> None:
        if query and query.needs(name, outline):
            raise QueryFailed(f"the query needs {name}, but {refusal}")
        omitted.append(name)

    # All are read in one step, so that they agree with each other. Writing them is the slow part.
    properties: dict[QName, list[AnyElement]] = {}
    for name, element in elements.items():
        if query is None or query.mentions(name, outline):
            try:
                properties[name] = element.elements(service, caller)
            except LimitExceeded as refusal:
                omit(name, refusal)
    parts: list[str] = []
    room = MAX_DOCUMENT_CHARACTERS
    for name, values in properties.items():
        try:
            parts.append(
                await _written(values, room) if outline[name] else "".join(one.xml for one in values)
            )
            room = max(room - len(parts[-1]), 2**16)  # The small properties still fit after a large one.
        except LimitExceeded as refusal:
            omit(name, refusal)
    root = wsdl.properties_document(service.interface)
    opening = f"<gcp:{root.local} xmlns:gcp={quote(root.namespace)}{_naming(omitted)}>"
    return OutlinedDocument(root, "".join((opening, *parts, f"</gcp:{root.local}>")), outline)


async def _written(values: list[AnyElement], room: int) -> str:
    async for value in sliced(values):
        if (room := room - len(value.xml)) < 0:
            raise LimitExceeded(
                f"the document would pass the limit of {MAX_DOCUMENT_CHARACTERS:,} characters"
            )
    return "".join(value.xml for value in values)


def _naming(omitted: list[QName]) -> str:
    scope = "".join(f" xmlns:o{number}={quote(name.namespace)}" for number, name in enumerate(omitted))
    names = " ".join(f"o{number}:{name.local}" for number, name in enumerate(omitted))
    return f"{scope} omitted={quote(names)}" if omitted else ""
