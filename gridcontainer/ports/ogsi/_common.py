"""Extensibility elements and termination times, which several port types share."""

import time
from collections.abc import Iterable
from typing import TypeVar

from gridcontainer.hosting import Lifetime, Service
from gridcontainer.messages.ogsi import (
    Extensibility,
    ExtensibilityNotSupported,
    ExtensibilityType,
    OperationExtensibility,
    TerminationTime,
)
from gridcontainer.soap import Fault, InvalidRequest, decode, element_name

T = TypeVar("T")


def open_extension(service: Service, extension: Extensibility, supported: Iterable[type[T]]) -> T:
    content = extension.value
    by_name = {element_name(cls): cls for cls in supported}
    if content.name not in by_name:
        takes = " or ".join(map(str, by_name)) or "none"
        raise ExtensibilityNotSupported(f"{content.name} is not supported here; this takes {takes}")
    if content.is_typed:
        return content.decode(by_name[content.name])
    try:
        element = content.element()
        service.container.contracts.validate(element)
        return decode(element, by_name[content.name])
    except InvalidRequest as error:
        raise ExtensibilityType(error.description) from None


def input_elements(supported: Iterable[type]) -> tuple[OperationExtensibility, ...]:
    return tuple(OperationExtensibility(element_name(cls)) for cls in supported)


def current_termination(service: Service) -> TerminationTime:
    return TerminationTime(*service.lifetime, time.time())


def check_window(window: TerminationTime | None, longest_lease: float, refusal: type[Fault]) -> None:
    """Refuse, before anything is made, a window that no new instance could end within."""
    if window is None:
        return
    if window.before is not None and window.before <= time.time():
        raise refusal("the termination time is in the past")
    if window.after is not None and window.before is not None and window.after > window.before:
        raise refusal("the termination time's `after` is later than its `before`")
    if window.after is not None and window.after > time.time() + longest_lease:
        raise refusal(f"the longest lifetime granted at once is {longest_lease:,.0f} seconds")


def apply_window(service: Service, window: TerminationTime | None) -> None:
    if window is None or (window.after is None and window.before is None):
        return
    wanted: Lifetime = service.lifetime
    if window.after is not None:
        wanted = wanted.not_before(window.after)
    if window.before is not None:
        wanted = wanted.not_after(window.before)
    service.container.grant(service, wanted)
