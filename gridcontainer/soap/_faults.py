"""Faults: errors that cross a port and arrive as the same Python type."""

from typing import Any, ClassVar

from gridcontainer.soap._names import CORE, OGSI, Namespace, QName


class Fault(Exception):
    """The base fault, which every operation may raise.

    A subclass `NoSuchJob` is the element `noSuchJobFault` (in OASIS's style, `NoSuchJobFault`) of type
    `NoSuchJobFaultType`. One declared without a namespace travels as its parent.
    """

    element: ClassVar[QName] = OGSI["fault"]
    schema_type: ClassVar[QName] = OGSI["FaultType"]
    blames_sender: ClassVar[bool] = False
    extension_type: ClassVar[type | None] = None
    by_name: ClassVar[dict[QName, type["Fault"]]] = {}

    def __init__(self, description: str, extension: Any = None) -> None:
        super().__init__(description)
        self.description = description
        self.extension = extension  # An `extension_type` message: what the subtype adds to the base type.

    def __init_subclass__(cls, namespace: Namespace | None = None) -> None:
        if namespace:
            name = cls.__name__
            cls.element = namespace.named(f"{name}Fault")
            cls.schema_type = namespace[f"{name}FaultType"]
            Fault.by_name[cls.element] = Fault.by_name[cls.schema_type] = cls


class InvalidRequest(Fault, namespace=CORE):
    blames_sender = True


class LimitExceeded(Fault, namespace=CORE):
    blames_sender = True


class NotFound(Fault):
    """A base for the faults that plain HTTP reports as 404."""

    blames_sender = True


class NotAuthorized(Fault, namespace=CORE):
    blames_sender = True


class Unavailable(Fault, namespace=CORE):
    """The same request may succeed later."""


class Overloaded(Unavailable):
    """Nothing was done, so any request may be sent again. The header SAFE_TO_RETRY tells a client so."""


SAFE_TO_RETRY = "Safe-To-Retry"
