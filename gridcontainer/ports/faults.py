"""A fault's detail, in the dialect of the request that caused it."""

import time
from collections.abc import Collection

from gridcontainer.messages.base_faults import BaseFault, ErrorCode, ResourceUnavailable, ResourceUnknown
from gridcontainer.messages.ogsi import FaultDetail, Locator, NoReferencesAvailable, TemporarilyUnavailable
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import CORE, Fault, QName, Unavailable, encode


def ogsi_detail(fault: Fault, originator: Locator, declared: Collection[QName]) -> str:
    """A fault that its operation does not declare goes as the nearest that it does, with xsi:type (§7.7)."""
    ancestors = [cls for cls in type(fault).__mro__ if issubclass(cls, Fault) and not cls.element.oasis_style]
    element, own = next(cls.element for cls in ancestors if cls.element in declared), ancestors[0]
    return encode(
        FaultDetail((fault.description,), originator, time.time()),
        element,
        xsi_type=None if element == own.element else own.schema_type,
        extension=fault.extension if own.extension_type else None,
    )


def oasis_detail(fault: Fault, originator: EndpointReference | None) -> str:
    """A fault that OASIS has no name for goes as a BaseFault, with its own name as the error code."""
    if fault.element.oasis_style:
        detail = BaseFault(time.time(), originator, descriptions=(fault.description,))
        return encode(detail, fault.element, extension=fault.extension)
    element = None
    if isinstance(fault, Unavailable | TemporarilyUnavailable):
        element = ResourceUnavailable.element
    elif isinstance(fault, NoReferencesAvailable):
        element = ResourceUnknown.element
    code = ErrorCode(fault.element.tag, CORE.uri)
    return encode(BaseFault(time.time(), originator, code, (fault.description,)), element)
