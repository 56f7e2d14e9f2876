"""Endpoint references as locators, and back.

A group keeps its members as locators. The reference in a locator is a WSDL port, and WS-Addressing lets a
port hold an endpoint reference: that is where one is kept whole.
"""

from contextlib import suppress
from functools import lru_cache

from gridcontainer.hosting import Container, Service, split_handle
from gridcontainer.messages import ogsi
from gridcontainer.messages.wsa import Elements, EndpointReference
from gridcontainer.security import Caller
from gridcontainer.soap import (
    OGSI,
    WSDL,
    WSDL_SOAP_11,
    AnyElement,
    Fault,
    QName,
    decode,
    element_name,
    encode,
    quote,
)

_INTERFACE_NAMES = (
    OGSI["interface"],
    QName("http://www.w3.org/2007/05/addressing/metadata", "InterfaceName"),
    QName("http://www.w3.org/2006/05/addressing/wsdl", "InterfaceName"),
)


def locator_of(endpoint: EndpointReference, container: Container, caller: Caller) -> ogsi.Locator:
    """Handles and interfaces are those in its metadata, and what the container knows of its own services."""
    metadata = endpoint.metadata.values if endpoint.metadata else ()
    address, handles = endpoint.address.strip(), endpoint.handles
    interfaces = tuple(item.decode(QName) for item in metadata if item.name in _INTERFACE_NAMES)
    base = f"{caller.base_url}/services/"
    for name in (
        *handles,
        container.handle(address.removeprefix(base)) if address.startswith(base) else address,
    ):
        if service := _hosted(container, name):
            handles += (service.handle,)
            interfaces = container.type_of(type(service)).interfaces + interfaces
            break
    definitions = AnyElement(
        WSDL["definitions"],
        f'<wsdl:definitions xmlns:wsdl="{WSDL.uri}" xmlns:soap="{WSDL_SOAP_11.uri}"'
        ' xmlns:tns="urn:gridcontainer:reference:1" targetNamespace="urn:gridcontainer:reference:1">'
        '<wsdl:service name="Member"><wsdl:port name="Member" binding="tns:Unknown">'
        f"<soap:address location={quote(address)}/>{encode(endpoint)}"
        "</wsdl:port></wsdl:service></wsdl:definitions>",
    )
    return ogsi.Locator(
        tuple(dict.fromkeys(handles)), (ogsi.Reference(definitions),), tuple(dict.fromkeys(interfaces))
    )


def endpoint_of(locator: ogsi.Locator, container: Container, caller: Caller) -> EndpointReference | None:
    """Another container's handle, with no reference beside it, has to stand for the address."""
    address = None
    for reference in locator.references:
        kept = reference.definitions.element().find(f".//{element_name(EndpointReference).tag}")
        with suppress(Fault):
            if kept is not None:
                return decode(kept, EndpointReference)
        address = address or reference.address
    if not address and locator.handles:
        service = next(filter(None, (_hosted(container, handle) for handle in locator.handles)), None)
        address = container.address(service, caller) if service else locator.handles[0]
    if not address:
        return None
    handles = (AnyElement.of(handle, OGSI["handle"]) for handle in locator.handles)
    metadata = (*handles, *map(_interface, locator.interfaces))
    return EndpointReference(address, metadata=Elements(metadata) if metadata else None)


@lru_cache(maxsize=256)  # Members share their interfaces, which are then written once.
def _interface(name: QName) -> AnyElement:
    return AnyElement.of(name, OGSI["interface"])


def _hosted(container: Container, handle: str) -> Service | None:
    with suppress(Fault):
        container_id, path = split_handle(handle)
        if container_id == container.id:
            return container.find(path, resting_too=True)
    return None
