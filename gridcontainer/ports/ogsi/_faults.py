import time
from collections.abc import Collection

from gridcontainer.messages.ogsi import FaultDetail, Locator
from gridcontainer.soap import Fault, QName, encode


def fault_detail(fault: Fault, originator: Locator, declared: Collection[QName]) -> str:
    """A fault that its operation does not declare goes as the nearest that it does, with xsi:type (§7.7)."""
    ancestors = (cls.element for cls in type(fault).__mro__ if issubclass(cls, Fault))
    element = next(name for name in ancestors if name in declared)
    return encode(
        FaultDetail((fault.description,), originator, time.time()),
        element,
        xsi_type=None if element == fault.element else fault.schema_type,
        extension=fault.extension,
    )
