"""What a service's WSDL says, as zeep reads it, in the few terms that plain values need."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lxml import etree
from zeep import xsd
from zeep.wsdl import Document
from zeep.xsd.elements.indicators import Indicator

from gridcontainer.api.documents import fetch_wsdl
from gridcontainer.client import Client
from gridcontainer.soap import WSDL, Element, QName

_PROPERTIES = "{http://docs.oasis-open.org/wsrf/rp-2}ResourceProperties"
_BASE = "http://contracts.invalid/"  # Never dialled: zeep wants a URL to resolve imports against.


@dataclass(frozen=True, slots=True)
class Member:
    """An element or an attribute. Its `type` is zeep's, or None if no schema declares it."""

    name: QName
    type: Any = None
    repeated: bool = False
    nillable: bool = False
    position: int = 0  # Members of a repeated choice share one, since they may come in any order.


@dataclass(frozen=True, slots=True)
class Layout:
    """The content of a type."""

    elements: dict[str, Member]
    attributes: dict[str, Member]
    wildcard: Member | None
    text: Any  # The simple type of its text, if that is declared.

    @property
    def only(self) -> Member | None:
        """Its one member, if it can hold nothing else."""
        alone = len(self.elements) == 1 and not self.attributes and not self.wildcard
        return next(iter(self.elements.values())) if alone else None


@dataclass(frozen=True, slots=True)
class Operation:
    input: Member
    documentation: str


class _Fetched:
    """A zeep transport that has only what was fetched beforehand."""

    def __init__(self, schemas: dict[str, Element]) -> None:
        self._schemas = schemas

    def load(self, url: str) -> bytes:
        return etree.tostring(self._schemas[url.rpartition("/")[2]])


class Schema:
    """By itself it declares nothing, so that every value reads as text."""

    def __init__(self) -> None:
        self.prefixes: dict[str, str] = {}
        self._namespace = ""
        self._elements: dict[QName, Member] = {}
        self._types: dict[QName, Any] = {}
        self._layouts: dict[int, Layout] = {}

    def element(self, name: QName) -> Member:
        return self._elements.get(name) or Member(name)

    def type(self, name: QName) -> Any:
        return self._types.get(name)

    def layout(self, kind: Any) -> Layout:
        if id(kind) not in self._layouts:
            self._layouts[id(kind)] = _layout(kind)
        return self._layouts[id(kind)]

    def spell(self, name: QName) -> str:
        prefix = next((prefix for prefix, uri in self.prefixes.items() if uri == name.namespace), None)
        return f"{prefix}:{name.local}" if prefix else name.tag

    def qname(self, text: str) -> QName:
        """From `prefix:name`, `{namespace}name`, or the bare name of a declared element, our own first."""
        if text.startswith("{"):
            return QName.from_tag(text)
        if ":" in text:
            return QName.from_text(text, dict(self.prefixes.items()))
        if (own := QName(self._namespace, text)) in self._elements:
            return own
        found = [name for name in self._elements if name.local == text]
        if len(found) != 1:
            meant = " or ".join(map(self.spell, found)) or "prefix:name or {namespace}name"
            raise ValueError(f"{text!r} does not name one element; write {meant}")
        return found[0]


class Description(Schema):
    def __init__(self, client: Client, service: str) -> None:
        super().__init__()
        schemas: dict[str, Element] = {}
        wsdl = fetch_wsdl(client, service, schemas)
        self._namespace = wsdl.get("targetNamespace", "")
        read: Any = Document
        types = read(io.BytesIO(etree.tostring(wsdl)), _Fetched(schemas), base=f"{_BASE}service.wsdl").types
        self._elements = {
            _name(item): _member(item) for item in types.elements if isinstance(item, xsd.Element)
        }
        self._types = {_name(kind): kind for kind in types.types if kind.qname}
        # A numbered prefix may differ from one container to the next, so values are not spelt with it.
        self.prefixes = {
            prefix: uri for prefix, uri in wsdl.nsmap.items() if prefix and not re.fullmatch(r"ns\d+", prefix)
        }
        port_type = next(wsdl.iterchildren(WSDL["portType"].tag))
        self.operations = dict(self._operations(wsdl, port_type))
        document = self.element(QName.from_text(port_type.get(_PROPERTIES, ""), wsdl.nsmap))
        self.service_data = {member.name: member for member in _members(document.type)}

    def _operations(self, wsdl: Element, port_type: Element) -> Iterator[tuple[str, Operation]]:
        bodies = {message.get("name"): message[0] for message in wsdl.iterchildren(WSDL["message"].tag)}
        for operation in port_type.iterchildren(WSDL["operation"].tag):
            message = next(operation.iterchildren(WSDL["input"].tag)).get("message", "")
            body = QName.from_text(bodies[message.rpartition(":")[2]].get("element", ""), wsdl.nsmap)
            documentation = operation.findtext(WSDL["documentation"].tag) or ""
            yield operation.get("name", ""), Operation(self.element(body), documentation)


def _name(declaration: Any) -> QName:
    return QName.from_tag(declaration.qname.text)


def _member(declaration: Any, repeated: bool = False, position: int = 0) -> Member:
    if isinstance(declaration, xsd.Any):
        return Member(QName("", ""), None, repeated, position=position)
    return Member(_name(declaration), declaration.type, repeated, declaration.nillable, position)


def _members(kind: Any) -> list[Member]:
    found: list[Member] = []

    def walk(particle: Any, shared_position: int | None) -> None:
        position = len(found) if shared_position is None else shared_position
        if isinstance(particle, Indicator):
            for child in particle:  # type: ignore[attr-defined]
                walk(child, position if particle.accepts_multiple else shared_position)
        else:
            found.append(
                _member(particle, particle.accepts_multiple or shared_position is not None, position)
            )

    for _, particle in getattr(kind, "elements_nested", ()):
        walk(particle, None)
    return found


def _layout(kind: Any) -> Layout:
    if not isinstance(kind, xsd.ComplexType):
        simple = isinstance(kind, xsd.AnySimpleType)
        return Layout({}, {}, None if simple else Member(QName("", "")), kind if simple else None)
    elements = {member.name.local: member for member in _members(kind)}
    attributes = {item.name: _member(item) for _, item in kind.attributes if item.name}
    wildcard, text = elements.pop("", None), elements.pop("_value_1", None)  # zeep's name for simple content.
    if text and isinstance(text.type, xsd.ComplexType):  # It extends a type that has no elements.
        return Layout(elements, attributes, wildcard, _layout(text.type).text)
    return Layout(elements, attributes, wildcard, text.type if text else None)
