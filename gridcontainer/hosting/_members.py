"""Binds a contract's operations and service data to the methods that implement them."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    TypeVar,
    cast,
    get_origin,
    get_type_hints,
)

from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, QName, camel_case, element_name
from gridcontainer.soap.contracts import ContractError, Contracts, OperationContract, ServiceDataContract

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container
    from gridcontainer.hosting._service import Service

S = TypeVar("S", bound="Service")
Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])


class Adapter(Generic[S]):
    """Gives every service that has one of these standard `interfaces` that interface's members."""

    interfaces: ClassVar[tuple[QName, ...]]

    def __init__(self, service: S) -> None:
        self.service = service

    @classmethod
    def attach(cls, container: "Container") -> None:
        """Set up what all instances share, before any service is deployed."""


def operation(level: Level, *, owned: bool = False) -> Callable[[Method], Method]:
    """Mark `async def name(self, request, caller)` as the operation that takes that type of request.

    An `owned` one is for the instance's owner alone, even where others may call the rest.
    """

    def mark(method: Method) -> Method:
        vars(method).update(required_level=level, owned=owned)
        return method

    return mark


class service_data:
    """Mark `def name(self, caller)` as a service data element; one with many values returns a tuple.

    A modifiable element also has a `setter`, which is given the list of all its new values.
    """

    def __init__(self, read: Callable[[Any, Caller], Any]) -> None:
        self.read = read
        self.write: Callable[[Any, list[Any]], None] | None = None

    def setter(self, write: Callable[[Any, list[Any]], None]) -> Callable[[Any, list[Any]], None]:
        self.write = write
        return write


class Members(NamedTuple):
    operations: dict[QName, tuple[type, Level, Callable[..., Any]]]  # By the request's element.
    service_data: dict[str, tuple[Any, service_data]]  # By local name in lower case, with each one's type.


def _implementer(adapter: type[Adapter[Any]] | None, service: "Service") -> object:
    return adapter(service) if adapter else service


@dataclass(frozen=True)
class Operation:
    contract: OperationContract
    request_type: type
    level: Level
    method: Callable[..., Awaitable[Any]]
    adapter: type[Adapter[Any]] | None

    @cached_property
    def owned(self) -> bool:
        return getattr(self.method, "owned", False)

    @cached_property
    def is_long_poll(self) -> bool:
        """It may wait for news, and has no purpose once its caller has gone."""
        return self.level is Level.READ and "wait" in getattr(self.request_type, "__dataclass_fields__", ())

    async def invoke(self, service: "Service", request: object, caller: Caller) -> Any:
        result = await self.method(_implementer(self.adapter, service), request, caller)
        if self.level is not Level.READ:
            service.changed()
        return result


@dataclass(frozen=True, slots=True)
class DataElement:
    contract: ServiceDataContract
    hint: Any
    member: service_data
    adapter: type[Adapter[Any]] | None

    def values(self, service: "Service", caller: Caller) -> list[Any]:
        value = self.member.read(_implementer(self.adapter, service), caller)
        if self.contract.max_occurs > 1:
            return list(value)
        return [value] if value is not None or self.contract.nillable else []

    def elements(self, service: "Service", caller: Caller) -> list[AnyElement]:
        return [AnyElement.of(value, self.contract.name, self.hint) for value in self.values(service, caller)]

    def replace(self, service: "Service", values: list[Any]) -> None:
        assert self.member.write, "checked when the type was deployed"
        self.member.write(_implementer(self.adapter, service), values)


class ServiceType:
    """All that instances of one class answer to. Making one checks the class against its contract."""

    def __init__(
        self, cls: type["Service"], contracts: Contracts, adapters: Iterable[type[Adapter[Any]]]
    ) -> None:
        lineage = contracts.lineage(cls.interface)
        self.interfaces = tuple(interface.name for interface in lineage)
        self.documentation = lineage[0].documentation
        self.operations: dict[QName, Operation] = {}
        self.service_data: dict[QName, DataElement] = {}
        by_interface = {name: adapter for adapter in adapters for name in adapter.interfaces}
        for interface in lineage:
            adapter = by_interface.get(interface.name)
            methods, data = members_of(cast(type, adapter)) if adapter else cls.members()
            for declared in interface.operations:
                if declared.input not in methods:
                    raise ContractError(f"{cls.__name__} does not implement the operation {declared.name}")
                self.operations[declared.input] = Operation(declared, *methods[declared.input], adapter)
            for element in interface.service_data:
                hint, member = data.get(element.name.local.lower(), (None, None))
                if member is None or (element.modifiable and member.write is None):
                    raise ContractError(f"{cls.__name__} does not implement the service data {element.name}")
                self.service_data[element.name] = DataElement(element, hint, member, adapter)


@cache
def members_of(cls: type) -> Members:
    methods, data = {}, {}
    for name, member in inspect.getmembers(cls):
        if isinstance(member, service_data):
            hint = get_type_hints(member.read, include_extras=True)["return"]
            singular = name.removesuffix("s") if get_origin(hint) is tuple else name
            data[camel_case(singular).lower()] = (hint, member)
        elif level := getattr(member, "required_level", None):
            request_type = get_type_hints(member)["request"]
            methods[element_name(request_type)] = (request_type, level, member)
    return Members(methods, data)
