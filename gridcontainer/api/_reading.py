"""XML as plain values, shaped by its schema. `docs/python.md` has the rules.

zeep's own reader would drop the text of mixed content, and let a wildcard swallow the elements after it.
"""

import datetime
import decimal
from typing import Any

from zeep import xsd
from zeep.xsd.types.collection import ListType, UnionType

from gridcontainer.api._errors import ServiceFault, fault_name
from gridcontainer.api._schema import Layout, Schema
from gridcontainer.soap import WSDL, WSDL_SOAP_11, Element, QName

TEXT = "_text"

_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_PLAIN = (str, bytes, int, float, decimal.Decimal, datetime.date, datetime.timedelta)


def read(schema: Schema, element: Element, kind: Any = None) -> Any:
    """`kind` is the element's type, if it is not a global one."""
    if element.get(f"{_XSI}nil") in ("true", "1"):
        return None
    if element.tag == WSDL["definitions"].tag:  # A reference, which says only where the service is.
        return next((address.get("location") for address in element.iter(WSDL_SOAP_11["address"].tag)), None)
    layout = _layout_of(schema, element, kind)
    fields = _fields(schema, element, layout)
    if layout.only and layout.only.repeated:
        return fields[layout.only.name.local]
    text = element.text or ""
    if layout.text is None and not text.strip():
        return fields
    value = _scalar(schema, element, layout.text, text)
    return {**fields, TEXT: value} if any(field not in (None, []) for field in fields.values()) else value


def read_result(schema: Schema, reply: Element) -> Any:
    """An operation that returns one thing returns it bare, and one that returns nothing, None."""
    layout = _layout_of(schema, reply)
    if layout.only:
        return _fields(schema, reply, layout)[layout.only.name.local]
    value = read(schema, reply)
    return None if value == {} and not layout.wildcard else value


def read_fault(schema: Schema, fault: Element) -> ServiceFault:
    description, detail = fault.findtext("faultstring") or "", fault.find("detail/*")
    if detail is None:
        return ServiceFault("Fault", description)
    name = detail.get(f"{_XSI}type", "").rpartition(":")[2] or QName.from_tag(detail.tag).local
    if name == "BaseFault":  # WSRF has no name for it, so the container's own is its code.
        name = QName.from_tag(detail.findtext("{*}ErrorCode") or name).local
    return ServiceFault(fault_name(name), description, _fields(schema, detail, _layout_of(schema, detail)))


def _layout_of(schema: Schema, element: Element, kind: Any = None) -> Layout:
    if subtype := element.get(f"{_XSI}type"):
        kind = schema.type(QName.from_text(subtype, element.nsmap)) or kind
    return schema.layout(kind or schema.element(QName.from_tag(element.tag)).type)


def _fields(schema: Schema, element: Element, layout: Layout) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(layout.attributes)
    fields |= {name: [] if member.repeated else None for name, member in layout.elements.items()}
    for tag, text in element.items():
        if not str(tag).startswith(_XSI):
            attribute = layout.attributes.get(name := QName.from_tag(str(tag)).local)
            fields[name] = _scalar(schema, element, attribute and attribute.type, str(text))
    others: dict[str, list[Any]] = {}
    for child in element:
        name = QName.from_tag(child.tag).local
        member = layout.elements.get(name)
        if member is None or member.name.tag != child.tag:
            others.setdefault(child.tag if name in fields else name, []).append(read(schema, child))
        elif member.repeated:
            fields[name].append(read(schema, child, member.type))
        else:
            fields[name] = read(schema, child, member.type)
    repeated = layout.wildcard and layout.wildcard.repeated
    return fields | {name: values if repeated or values[1:] else values[0] for name, values in others.items()}


def _scalar(schema: Schema, element: Element, kind: Any, text: str) -> Any:
    """What Python has no type for stays text, such as a duration in months or the time `infinity`."""
    if isinstance(kind, ListType):
        return [_scalar(schema, element, kind.item_type, word) for word in text.split()]
    if isinstance(kind, UnionType):
        values = (_scalar(schema, element, member, text) for member in kind.item_types)
        return next((value for value in values if value != text), text)
    try:
        if isinstance(kind, xsd.QName):
            return schema.spell(QName.from_text(text, element.nsmap))
        if isinstance(kind, xsd.DateTime):
            return datetime.datetime.fromisoformat(text.strip())
        if isinstance(kind, xsd.Time):
            return datetime.time.fromisoformat(text.strip())
        if isinstance(kind, xsd.HexBinary):
            return bytes.fromhex(text)
        value = kind.pythonvalue(text) if kind else text
    except (ValueError, ArithmeticError, NotImplementedError):
        return text
    return value if isinstance(value, _PLAIN) else text
