"""The XML form. Entities are never declared or fetched."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.parsers import expat

from ._ad import ClassAd, Value, from_tree, held_form, list_of, unparse
from ._errors import TOO_MANY_CONTAINERS, ClassAdSyntaxError, excerpt
from ._expr import Expr
from ._json_object import parse_inside
from ._limits import MAX_CONTAINERS
from ._literals import escape, spell_real, unescape
from ._times import AbsTime, RelTime, parse_abs_time, parse_rel_time
from ._tree import ListOf
from ._values import ERROR, UNDEFINED

_HEADER = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_ATTRIBUTE_ESCAPES = _ESCAPES | str.maketrans({'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"})
_MOST_ELEMENTS = 2 * MAX_CONTAINERS + 8  # Inside one another: an ad takes two.
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


class _Element(NamedTuple):
    tag: str
    attributes: dict[str, str]
    text: list[str]
    children: list["_Element"]
    line: int
    column: int


def parse_xml(text: str, first_line: int) -> list[ClassAd]:
    root = _read_elements(text, first_line)
    return [_ad(element, 0) for element in (root.children if root.tag == "classads" else [root])]


def format_xml(ads: Iterable[ClassAd]) -> str:
    lines = [_HEADER]
    for ad in ads:
        lines += ["<c>\n", *(f"    {_attribute(name, value)}\n" for name, value in ad.items()), "</c>\n"]
    return "".join([*lines, "</classads>\n"])


def _read_elements(text: str, first_line: int) -> _Element:
    parser = expat.ParserCreate("utf-8")
    open_elements = [_Element("", {}, [], [], 1, 1)]

    def position() -> tuple[int, int]:
        return parser.CurrentLineNumber + first_line - 1, parser.CurrentColumnNumber + 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > _MOST_ELEMENTS:
            raise ClassAdSyntaxError(TOO_MANY_CONTAINERS, *position())
        element = _Element(tag, attributes, [], [], *position())
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def doctype(name: str, system_id: str | None, public_id: str | None, has_subset: int) -> None:
        # HTCondor's own output names a DTD, so the bare declaration has to pass.
        if has_subset:
            raise ClassAdSyntaxError("a DTD with declarations is not allowed", *position())

    def unknown_entity(name: str, is_parameter: int) -> None:
        raise ClassAdSyntaxError(f"the entity {excerpt(name)} is not allowed", *position())

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.CharacterDataHandler = lambda data: open_elements[-1].text.append(data)
    parser.StartDoctypeDeclHandler = doctype
    parser.SkippedEntityHandler = unknown_entity
    try:
        parser.Parse(text.encode("utf-8", "surrogatepass"), True)
    except expat.ExpatError as error:
        cause = f"bad XML: {expat.ErrorString(error.code)}"
        raise ClassAdSyntaxError(cause, error.lineno + first_line - 1, error.offset + 1) from None
    return open_elements[0].children[0]


def _error(element: _Element, cause: str) -> ClassAdSyntaxError:
    return ClassAdSyntaxError(cause, element.line, element.column)


def _ad(element: _Element, depth: int) -> ClassAd:
    if element.tag != "c":
        raise _error(element, f"expected an ad, <c>, but found {excerpt(element.tag)}")
    ad = ClassAd()
    for child in element.children:
        if child.tag != "a" or not child.attributes.get("n") or len(child.children) != 1:
            raise _error(child, 'expected <a n="Name"> around one value')
        ad[child.attributes["n"]] = _value(child.children[0], depth)
    return ad


def _value(element: _Element, depth: int) -> Value | Expr:
    if element.tag in ("c", "l") and depth == MAX_CONTAINERS:
        raise _error(element, TOO_MANY_CONTAINERS)
    if element.tag == "c":
        return _ad(element, depth + 1)
    if element.tag == "l":
        return list_of([_value(child, depth + 1) for child in element.children])
    if element.children:
        raise _error(element, f"the element {excerpt(element.tag)} cannot hold others")
    text = element.attributes.get("v", "") if element.tag == "b" else "".join(element.text)
    try:
        value = _leaf(element.tag, text, depth)
    except ClassAdSyntaxError as error:
        raise _error(element, error.cause) from None
    except ValueError:
        value = None
    if value is None:
        raise _error(element, f"{excerpt(text)} in the element {excerpt(element.tag)} is not a value")
    return value


def _leaf(tag: str, text: str, depth: int) -> Value | Expr | None:
    match tag:
        case "s":
            return unescape(text)
        case "i":
            return held_form(int(text))
        case "r":
            return float(text)
        case "b":
            return _BOOLEANS.get(text.lower())
        case "e":
            return parse_inside(text, depth)
        case "at":
            return parse_abs_time(text.strip())
        case "rt":
            return parse_rel_time(text)
    return {"un": UNDEFINED, "er": ERROR}.get(tag)


def _attribute(name: str, value: Value | Expr) -> str:
    carried = _NOT_IN_XML.sub("\ufffd", name)
    return f'<a n="{carried.translate(_ATTRIBUTE_ESCAPES)}">{_element(value)}</a>'


def _element(value: Value | Expr) -> str:
    match value:
        case bool():
            return '<b v="t"/>' if value else '<b v="f"/>'
        case int():
            return f"<i>{value}</i>"
        case float() if math.isfinite(value):
            return f"<r>{spell_real(value)}</r>"
        case float():
            return f"<r>{'NaN' if math.isnan(value) else str(value).upper()}</r>"
        case str():
            return f"<s>{escape(value).translate(_ESCAPES)}</s>"
        case AbsTime() if parse_abs_time(str(value)) == value:
            return f"<at>{value}</at>"
        case RelTime() if parse_rel_time(str(value)) == value:
            return f"<rt>{value}</rt>"
        case tuple():
            return f"<l>{''.join([_element(item) for item in value])}</l>"
        case Expr(_tree=ListOf(items)):
            return f"<l>{''.join([_element(from_tree(item)) for item in items])}</l>"
        case ClassAd():
            return f"<c>{''.join([_attribute(name, item) for name, item in value.items()])}</c>"
    if value is UNDEFINED or value is ERROR:
        return "<un/>" if value is UNDEFINED else "<er/>"
    return f"<e>{unparse(value).translate(_ESCAPES)}</e>"
