"""Plain values as XML: the reverse of `_reading`. Values are left for the service to validate."""

import base64
import datetime
import decimal
import uuid
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from lxml import etree
from zeep import xsd
from zeep.xsd.types.collection import ListType

from gridcontainer.api._reading import TEXT
from gridcontainer.api._schema import Layout, Member, Schema
from gridcontainer.soap import AnyElement, Element, QName, escape, is_xml_text, quote

_NIL = QName("http://www.w3.org/2001/XMLSchema-instance", "nil")


def write(schema: Schema, member: Member, value: object) -> AnyElement:
    return _Writer(schema).document(member, value)


def bind(
    schema: Schema, name: str, member: Member, positional: Sequence[object], named: Mapping[str, object]
) -> object:
    """The value of `member` that a call's arguments stand for."""
    members = schema.layout(member.type).elements
    names = list(members) or [TEXT]
    if len(positional) == 1 and not named and etree.iselement(lone := positional[0]):
        first = members.get(names[0])
        if lone.tag == member.name.tag or not (first and _is_content(schema, first, lone)):
            return lone
    if len(positional) > len(names):
        raise TypeError(f"{signature(schema, name, member)} was given {len(positional)} arguments")
    if twice := named.keys() & names[: len(positional)]:
        raise TypeError(f"{name} was given {', '.join(twice)} twice")
    return {**dict(zip(names, positional, strict=False)), **named}


def _is_content(schema: Schema, member: Member, element: Element) -> bool:
    """Whether it goes inside a member that holds any XML, and not in its place."""
    layout = schema.layout(member.type)
    return element.tag != member.name.tag and layout.wildcard is not None and not layout.elements


def signature(schema: Schema, name: str, member: Member) -> str:
    layout = schema.layout(member.type)
    words = [f"{local}{'*' if item.repeated else ''}" for local, item in layout.elements.items()]
    words += [*layout.attributes, *([TEXT] if layout.text else []), *(["..."] if layout.wildcard else [])]
    return f"{name}({', '.join(words)})"


class _Writer:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # All are declared, since a topic or an XPath in a string may use any.
        self._prefixes = {uri: prefix for prefix, uri in schema.prefixes.items()}

    def document(self, member: Member, value: object) -> AnyElement:
        if isinstance(value, Element):
            return AnyElement.from_element(value)
        tag, xml = self._spell(member.name), self._element(member, value, member.name.local)
        scope = "".join(f" xmlns:{prefix}={quote(uri)}" for uri, prefix in self._prefixes.items())
        return AnyElement(member.name, f"<{tag}{scope}{xml[len(tag) + 1 :]}")

    def _spell(self, name: QName) -> str:
        etree.QName(name.tag)  # Refuses what is not a name.
        if not name.namespace:
            return name.local
        return f"{self._prefixes.setdefault(name.namespace, f'ns{len(self._prefixes)}')}:{name.local}"

    def _element(self, member: Member, value: object, place: str) -> str:
        if isinstance(value, Element) and not _is_content(self._schema, member, value):
            return AnyElement.from_element(value).xml
        tag, layout = self._spell(member.name), self._schema.layout(member.type)
        if value is None:
            return f'<{tag} {self._spell(_NIL)}="true"/>' if member.nillable else ""
        if not isinstance(value, Mapping):
            value = {layout.only.name.local if layout.only else TEXT: value}
        attributes, text, children = "", "", []
        for key, item in value.items():
            if key == TEXT and not layout.elements:
                if isinstance(item, Element):
                    children.append((0, AnyElement.from_element(item).xml))
                else:
                    text = escape(self._text(layout.text, item, place))
            elif attribute := layout.attributes.get(key):
                if item is not None:
                    spelt = quote(self._text(attribute.type, item, f"{place}/{key}"))
                    attributes += f" {self._spell(attribute.name)}={spelt}"
            else:
                slot, child = self._find(member, layout, key, place)
                items = as_list(item) if slot.repeated else [item]
                children += [(slot.position, self._element(child, one, f"{place}/{key}")) for one in items]
        children.sort(key=lambda child: child[0])
        return f"<{tag}{attributes}>{text}{''.join(xml for _, xml in children)}</{tag}>"

    def _find(self, parent: Member, layout: Layout, key: str, place: str) -> tuple[Member, Member]:
        """Where in its parent a key belongs, and the element that it stands for."""
        if member := layout.elements.get(key):
            return member, member
        takes = signature(self._schema, place, parent)
        if key == TEXT:
            raise TypeError(f"{takes} must be given as a dict")
        if not layout.wildcard:
            raise TypeError(f"{takes} has no {key!r}")
        try:
            return layout.wildcard, self._schema.element(self._schema.qname(key))
        except ValueError as error:
            raise TypeError(f"{takes}: {error}") from None

    def _text(self, kind: Any, value: object, place: str) -> str:
        if isinstance(kind, ListType):
            return " ".join(self._text(kind.item_type, item, place) for item in as_list(value))
        match value:
            case str() if not is_xml_text(value):
                raise ValueError(f"{place} has a character that XML cannot hold")
            case str():
                return self._spell(self._schema.qname(value)) if isinstance(kind, xsd.QName) else value
            case bool():
                return "true" if value else "false"
            case int():
                return str(int(value))
            case float() if isinstance(kind, xsd.Integer) and value.is_integer():
                return str(int(value))
            case float() if isinstance(kind, xsd.Decimal):  # It may have no exponent.
                return f"{decimal.Decimal(repr(value)):f}"
            case float():
                return repr(float(value)).replace("inf", "INF").replace("nan", "NaN")
            case decimal.Decimal():
                return f"{value:f}"
            case bytes() | bytearray() if isinstance(kind, xsd.HexBinary):
                return value.hex()
            case bytes() | bytearray() if isinstance(kind, xsd.Base64Binary):
                return base64.b64encode(value).decode()
            case datetime.datetime():
                return value.astimezone(datetime.UTC).isoformat()
            case datetime.date() | datetime.time():
                return value.isoformat()
            case datetime.timedelta():
                return f"{'-' if value.days < 0 else ''}PT{abs(value.total_seconds()):f}S"
            case PurePath() | uuid.UUID():
                return self._text(kind, str(value), place)
        raise TypeError(f"{place} cannot be a {type(value).__name__}")


def as_list(value: object) -> list[object]:
    """A lone value stands for a list of one."""
    if isinstance(value, Collection) and not isinstance(value, str | bytes | bytearray | Mapping | Element):
        return list(value)
    return [] if value is None else [value]
