"""The errors that the public client raises: one of its own, and otherwise Python's."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from gridcontainer.client import BadFile, TimedOut, Unreachable
from gridcontainer.home import HomeError
from gridcontainer.soap import Fault


class ServiceFault(Exception):
    """A service answered with a SOAP fault.

    `name` says which, such as `InvalidRequest` or `ServiceHasTerminated`. `detail` has its fields.
    """

    __module__ = "gridcontainer"  # Tracebacks and pickles name it as users must.

    def __init__(self, name: str, description: str, detail: dict[str, Any] | None = None) -> None:
        super().__init__(name, description, detail)
        self.name = name
        self.description = description
        self.detail = detail or {}

    def __str__(self) -> str:
        return f"{self.name}: {self.description}"


def fault_name(local: str) -> str:
    """One name for the element `belowZeroFault` and the type `BelowZeroFaultType`."""
    stem = re.sub(r"[Ff]ault(Type)?$", "", local)
    return "Fault" if stem in ("", "Base") else stem[0].upper() + stem[1:]


@contextlib.contextmanager
def public_errors() -> Iterator[None]:
    try:
        yield
    except (Unreachable, HomeError) as error:
        raise ConnectionError(str(error)) from None
    except Fault as fault:
        unnamed = fault.element == Fault.element  # Such as a refusal in plain HTTP.
        name = type(fault).__name__ if unnamed else fault_name(fault.element.local)
        raise ServiceFault(name, fault.description) from None
    except BadFile as error:
        raise ValueError(str(error)) from None
    except TimedOut:
        raise TimeoutError("the time ran out") from None
