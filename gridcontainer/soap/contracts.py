"""The contracts in `wsdl/`: what each interface offers, and the schemas that requests must meet.

Interfaces are written in WSDL 2.0, which has the inheritance that OGSI needs, with `sd:serviceData`
declarations inside them. Clients are served WSDL 1.1, composed from them. Four attributes are our own:

    gc:accompanies, on an interface: it is part of every service that has the interface named
    gc:plain, on an interface: it was fixed elsewhere, and is served alone with no faults or actions added
    element, on service data: an element that a schema declares, in place of a name and a type
    gc:notify, on service data: see `Notify`
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path

from lxml import etree

from gridcontainer.soap._faults import Fault, InvalidRequest, LimitExceeded, NotAuthorized, Unavailable
from gridcontainer.soap._names import CORE, OGSI, SD, WSDL_2, WSRF_BF, WSRF_R, XSD, Prefixes, QName
from gridcontainer.soap._xml import Element, children, qname_in
from gridcontainer.soap.schemas import ContractError as ContractError
from gridcontainer.soap.schemas import Document, Schemas

# What any operation may raise. The standard's own operations declare only the last, and the others
# travel there as subtypes of it.
COMMON_FAULTS = tuple(
    fault.element for fault in (InvalidRequest, LimitExceeded, NotAuthorized, Unavailable, Fault)
)
OASIS_COMMON_FAULTS = (
    WSRF_R["ResourceUnknownFault"],
    WSRF_R["ResourceUnavailableFault"],
    WSRF_BF["BaseFault"],
)


@dataclass(frozen=True)
class OperationContract:
    name: str
    interface: QName
    input: QName
    output: QName | None  # None for a one-way operation.
    faults: tuple[QName, ...]
    documentation: str

    @property
    def action(self) -> str:
        return self._action("Request" if self.output and self.input.oasis_style else "")

    @cached_property
    def reply_action(self) -> str:
        return self._action("Response")

    def _action(self, suffix: str) -> str:
        # By the element, since an operation may be renamed to keep two dialects apart in one stub.
        namespace, port_type = self.interface
        joint = f"/{port_type}/" if self.input.oasis_style else "#"
        return f"{namespace}{joint}{self.input.local}{suffix}"


class Notify(Enum):
    """What subscribers hear of a service data element."""

    EACH = "each"  # Every new value, found by comparing. The default for one that can change.
    LATEST = (
        "latest"  # That it changed, with its values at delivery: it is large, or differs at every reading.
    )
    NEVER = "never"


@dataclass(frozen=True, slots=True)
class ServiceDataContract:
    name: QName
    type: QName | None  # None if a schema declares the element.
    min_occurs: int
    max_occurs: float
    mutability: str
    modifiable: bool
    nillable: bool
    notify: Notify
    documentation: str


@dataclass(frozen=True, slots=True)
class Interface:
    name: QName
    extends: tuple[QName, ...]
    operations: tuple[OperationContract, ...]
    service_data: tuple[ServiceDataContract, ...]
    documentation: str
    accompanies: QName | None = None
    plain: bool = False


def built_in_folder() -> Path:
    """In the package when installed from a wheel; an editable install reads the checkout."""
    package = Path(__file__).parent.parent
    return package / "wsdl" if (package / "wsdl").is_dir() else package.parent / "wsdl"


class Contracts(Schemas):
    def __init__(self, more: Iterable[Path | tuple[Document, ...]] = ()) -> None:
        """Each of `more` is a folder, or the documents that were generated for one service."""
        self.interfaces: dict[QName, Interface] = {}
        super().__init__(
            document
            for source in dict.fromkeys((built_in_folder(), *more))
            for document in _documents(source)
        )

    def _take(self, document: Document, root: Element) -> None:
        if document.name.endswith(".wsdl"):
            self._add_description(root)
        else:
            super()._take(document, root)

    def _add_description(self, description: Element) -> None:
        namespace = description.get("targetNamespace", "")
        # OASIS gives its port types namespaces of their own, which no schema shares.
        if namespace not in self.schema_files and not QName(namespace, "").oasis_style:
            raise ValueError(f"no schema has the namespace {namespace}")
        for element in children(description, WSDL_2["interface"]):
            self._add(_read_interface(element, namespace))

    def _add(self, interface: Interface) -> None:
        self.interfaces[interface.name] = interface
        # OGSI leaves service data without global elements, which validators and stubs need.
        for data in interface.service_data:
            schema = self._schemas.get(self.schema_files.get(data.name.namespace, ""))
            if schema is None or schema.find(f"{XSD['element'].tag}[@name='{data.name.local}']") is None:
                if schema is None or data.type is None:
                    raise ValueError(f"no schema declares the element {data.name}")
                prefixes = Prefixes()
                attributes = {"name": data.name.local, "type": prefixes.spell(data.type)}
                scope = {prefix: uri for uri, prefix in prefixes.by_uri.items()}
                element = etree.SubElement(schema, XSD["element"].tag, attributes, scope)
                if data.nillable:
                    element.set("nillable", "true")

    def lineage(self, name: QName) -> list[Interface]:
        """An interface, all that it extends and all that accompany those, itself first."""
        found = self._ancestry(name)
        while companions := [
            interface.name
            for interface in self.interfaces.values()
            if interface.accompanies in found and interface.name not in found
        ]:
            for companion in companions:
                found.update(self._ancestry(companion))
        return list(found.values())

    def _ancestry(self, name: QName) -> dict[QName, Interface]:
        if name not in self.interfaces:
            raise ContractError(f"no contract defines the interface {name}")
        found = {name: self.interfaces[name]}
        for parent in found[name].extends:
            found.update(self._ancestry(parent))
        return found


def _documents(source: Path | tuple[Document, ...]) -> Iterable[Document]:
    if not isinstance(source, Path):
        return source
    files = sorted((*source.glob("*.xsd"), *source.glob("*.wsdl")))
    return (Document(file.name, file.read_bytes(), file) for file in files)


def _documentation(element: Element) -> str:
    return " ".join((element.findtext(WSDL_2["documentation"].tag) or "").split())


def _read_interface(element: Element, namespace: str) -> Interface:
    name = QName(namespace, element.get("name", ""))

    def names(parent: Element, child: str, attribute: str) -> tuple[QName, ...]:
        return tuple(qname_in(item, item.get(attribute, "")) for item in children(parent, WSDL_2[child]))

    def read_operation(operation: Element) -> OperationContract:
        inputs, outputs = names(operation, "input", "element"), names(operation, "output", "element")
        one_way = operation.get("pattern") == f"{WSDL_2.uri}/in-only"
        if (len(inputs), len(outputs)) != (1, 0 if one_way else 1):
            raise ValueError(f"the operation {operation.get('name')} needs one input and one output")
        # By convention here, an outfault refers to its element.
        faults = () if one_way or plain else (*names(operation, "outfault", "ref"), *common_faults)
        output = None if one_way else outputs[0]
        return OperationContract(
            operation.get("name", ""), name, inputs[0], output, faults, _documentation(operation)
        )

    common_faults = (
        OASIS_COMMON_FAULTS
        if name.oasis_style
        else (Fault.element,)
        if namespace == OGSI.uri
        else COMMON_FAULTS
    )
    accompanied, plain = element.get(CORE["accompanies"].tag), element.get(CORE["plain"].tag) == "true"
    return Interface(
        name,
        tuple(qname_in(element, text) for text in element.get("extends", "").split()),
        tuple(map(read_operation, children(element, WSDL_2["operation"]))),
        tuple(_read_service_data(data, namespace) for data in children(element, SD["serviceData"])),
        _documentation(element),
        qname_in(element, accompanied) if accompanied else None,
        plain,
    )


def _read_service_data(data: Element, namespace: str) -> ServiceDataContract:
    element, mutability = data.get("element"), data.get("mutability", "extendable")
    usual = Notify.EACH if mutability in ("mutable", "extendable") else Notify.NEVER
    return ServiceDataContract(
        name=qname_in(data, element) if element else QName(namespace, data.get("name", "")),
        type=None if element else qname_in(data, data.get("type", "")),
        min_occurs=int(data.get("minOccurs", "1")),
        max_occurs=math.inf if (most := data.get("maxOccurs", "1")) == "unbounded" else int(most),
        mutability=mutability,
        modifiable=data.get("modifiable") == "true",
        nillable=data.get("nillable") == "true",
        notify=Notify(data.get(CORE["notify"].tag, usual.value)),
        documentation=_documentation(data),
    )
