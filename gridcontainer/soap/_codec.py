"""The one codec between XML and typed messages, for servers and proxies alike.

A message is a frozen dataclass whose fields follow its schema type in order:

    hold_reason: str                   <holdReason>
    limit: int | None                  an optional element
    job_ids: tuple[str, ...]           <jobId>, repeated
    after: Attribute[Instant | None]   an attribute, qualified as OGSI has them; a tuple is a list
    locator: Nillable[Locator | None]  None is xsi:nil
    value: AnyElement                  a wildcard
    text: Text[str]                    the element's own text, beside its attributes
    scope: Scope                       the prefixes that such text may use
    now: Annotated[Instant, RL["Now"]] a name that the rules do not give

Writing joins escaped strings, which is ten times faster than building a tree.
"""

import copy
import dataclasses
import re
from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Generic,
    TypeAlias,
    TypeVar,
    Union,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from lxml import etree

from gridcontainer.limits import MESSAGE_TOKENS
from gridcontainer.soap._faults import InvalidRequest, LimitExceeded
from gridcontainer.soap._names import XSI, Namespace, Prefixes, QName
from gridcontainer.soap._scalars import BUILT_IN, Scalar
from gridcontainer.soap._xml import Element, declarations, escape, name_of, parse_xml, qname_in, quote
from gridinput.limits import budget

T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True)


class _Mark(Enum):
    ATTRIBUTE = 1
    NILLABLE = 2
    TEXT = 3
    SCOPE = 4


Attribute: TypeAlias = Annotated[T, _Mark.ATTRIBUTE]
Nillable: TypeAlias = Annotated[T, _Mark.NILLABLE]
Text: TypeAlias = Annotated[T, _Mark.TEXT]
Scope: TypeAlias = Annotated[
    tuple[tuple[str, str], ...], _Mark.SCOPE
]  # The default namespace's prefix is "".

_NIL = XSI["nil"]
_ELEMENT_NAMES: dict[type, QName] = {}
_XSI_TYPES: dict[type, QName] = {}


class Request(Generic[R_co]):
    """The input of an operation whose output is an `R_co`. A one-way operation's is None."""

    __slots__ = ()


def _compared(value: Any) -> tuple[Any, ...]:
    return tuple(getattr(value, field.name) for field in dataclasses.fields(value) if field.compare)


def _equals(value: object, other: object) -> bool:
    return type(value) is type(other) and _compared(value) == _compared(other)


def _hash(value: object) -> int:
    return hash(_compared(value))


def _repr(value: Any) -> str:
    shown = (
        f"{field.name}={getattr(value, field.name)!r}" for field in dataclasses.fields(value) if field.repr
    )
    return f"{type(value).__name__}({', '.join(shown)})"


def _refuse_change(value: object, name: str, *_: object) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change {name} in a {type(value).__name__}")


def _reduce(value: Any) -> tuple[type, tuple[Any, ...]]:
    return type(value), tuple(getattr(value, field.name) for field in dataclasses.fields(value))


def _initialiser(cls: Any) -> Callable[..., None]:
    """That of a frozen dataclass with the same fields, which goes round `__setattr__`."""
    fields = [(one.name, one.type, copy.copy(one)) for one in dataclasses.fields(cls)]
    kept = {name: member for name, member in vars(cls).items() if name in ("__doc__", "__post_init__")}
    twin: Any = dataclasses.make_dataclass(
        cls.__name__, fields, namespace=kept, frozen=True, eq=False, repr=False
    )
    return cast(Callable[..., None], twin.__init__)


@dataclass_transform(frozen_default=True)
def message(
    namespace: Namespace, element: str | None = None, *, xsi_type: str | None = None
) -> Callable[[type[T]], type[T]]:
    """Make a class a message. Standing alone, `HoldJobs` is the element `holdJobs`."""

    def declare(cls: type[T]) -> type[T]:
        def first_init(self: object, /, *values: Any, **named: Any) -> None:
            setattr(cls, "__init__", init := _initialiser(cls))  # noqa: B010
            init(self, *values, **named)

        # Generating these for each of some hundreds of classes would be felt at every start.
        shared = {
            "__doc__": cls.__doc__ or cls.__name__,
            "__eq__": _equals,
            "__hash__": _hash,
            "__repr__": _repr,
            "__setattr__": _refuse_change,
            "__delattr__": _refuse_change,
            "__reduce__": _reduce,
            "__init__": first_init,
        }
        for name, member in shared.items():
            setattr(cls, name, member)
        cls = dataclasses.dataclass(slots=True, init=False, eq=False, repr=False)(cls)
        _ELEMENT_NAMES[cls] = namespace[element] if element else namespace.named(cls.__name__)
        if xsi_type:
            _XSI_TYPES[cls] = namespace[xsi_type]
        return cls

    return declare


def element_name(cls: type) -> QName:
    return _ELEMENT_NAMES[cls]


def response_name(request: type) -> QName:
    namespace, local = element_name(request)
    return QName(namespace, f"{local}Response")


def response_type(request: type[Request[T]]) -> type[T]:
    found: type[T] = request.__orig_bases__[0].__args__[0]  # type: ignore[attr-defined]
    return found


def is_one_way(request: type[Request[Any]]) -> bool:
    return response_type(request) is NoneType


class AnyElement:
    """The content of a wildcard. One made from a value becomes XML only if it has to travel."""

    __slots__ = ("_hint", "_value", "_xml", "name")

    def __init__(self, name: QName, xml: str = "") -> None:
        self.name = name
        self._xml = xml
        self._value: object = None
        self._hint: Any = None

    @classmethod
    def of(cls, value: object, name: QName | None = None, hint: Any = None) -> "AnyElement":
        wrapped = cls(name or element_name(type(value)))
        wrapped._value, wrapped._hint = value, hint or type(value)
        return wrapped

    @classmethod
    def from_element(cls, element: Element) -> "AnyElement":
        return cls(name_of(element), etree.tostring(element, encoding="unicode", with_tail=False))

    @property
    def is_typed(self) -> bool:
        return self._hint is not None

    @property
    def xml(self) -> str:
        self._xml = self._xml or encode(self._value, self.name, self._hint)
        return self._xml

    def element(self) -> Element:
        return parse_xml(self.xml.encode())

    def decode(self, cls: type[T]) -> T:
        return cast(T, self._value) if self._hint is cls else decode(self.element(), cls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyElement) and self.xml == other.xml

    def __hash__(self) -> int:
        return hash(self.xml)

    def __repr__(self) -> str:
        return f"AnyElement({self.xml!r})"


@dataclasses.dataclass(frozen=True, slots=True)
class _Shape:
    """What a type hint means in XML."""

    kind: Any
    scalar: Scalar | None
    repeated: bool
    nillable: bool
    place: _Mark | None  # Where it goes, if it is not a child element.
    name: QName | None
    is_string: bool = False  # One that is never nil, and so is just its element's text.


@cache
def _shape(hint: Any) -> _Shape:
    if hint == Scope:
        return _Shape(tuple, None, False, False, _Mark.SCOPE, None)
    marks: list[object] = []
    repeated = False
    while origin := get_origin(hint):
        arguments = get_args(hint)
        if origin is Annotated:
            marks += arguments[1:]
        elif origin in (Union, UnionType):
            arguments = tuple(argument for argument in arguments if argument is not NoneType)
        elif any(isinstance(mark, Scalar) for mark in marks):
            break
        else:
            repeated = True
        hint = arguments[0]
    scalar = next((mark for mark in marks if isinstance(mark, Scalar)), BUILT_IN.get(hint))
    if scalar is None and issubclass(hint, Enum):
        scalar = Scalar(hint, lambda member: str(member.value))
    place = next((mark for mark in (_Mark.ATTRIBUTE, _Mark.TEXT) if mark in marks), None)
    name = next((mark for mark in marks if isinstance(mark, QName)), None)
    nillable = _Mark.NILLABLE in marks
    return _Shape(hint, scalar, repeated, nillable, place, name, scalar is BUILT_IN[str] and not nillable)


@dataclasses.dataclass(frozen=True, slots=True)
class _Layout:
    attributes: tuple[tuple[str, QName, _Shape], ...]
    elements: tuple[tuple[str, QName, _Shape], ...]
    by_tag: dict[str, tuple[str, _Shape]]
    wildcard: tuple[str, _Shape] | None
    text: tuple[str, _Shape] | None
    scope: str | None
    absent: dict[str, Any]  # Values for the fields that have no default of their own.


def camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


@cache
def _layout(cls: type) -> _Layout:
    own = element_name(cls)
    hints = get_type_hints(cls, include_extras=True)
    members, absent = [], dict[str, Any]()
    for field in dataclasses.fields(cls):
        shape = _shape(hints[field.name])
        local = camel_case(field.name.removesuffix("s") if shape.repeated and not shape.place else field.name)
        name = own.child(local)
        if own.oasis_style:
            name = QName("" if shape.place else own.namespace, local[0].upper() + local[1:])
        members.append((field.name, shape.name or name, shape))
        if field.default is dataclasses.MISSING and shape.repeated:
            absent[field.name] = ()
        elif field.default is dataclasses.MISSING and NoneType in get_args(hints[field.name]):
            absent[field.name] = None
    elements = tuple(member for member in members if not member[2].place)
    return _Layout(
        attributes=tuple(member for member in members if member[2].place is _Mark.ATTRIBUTE),
        elements=elements,
        by_tag={name.tag: (field, shape) for field, name, shape in elements if shape.kind is not AnyElement},
        wildcard=next(((field, shape) for field, _, shape in elements if shape.kind is AnyElement), None),
        text=next(((field, shape) for field, _, shape in members if shape.place is _Mark.TEXT), None),
        scope=next((field for field, _, shape in members if shape.place is _Mark.SCOPE), None),
        absent=absent,
    )


def encode(
    value: object,
    name: QName | None = None,
    hint: Any = None,
    *,
    xsi_type: QName | None = None,
    extension: object = None,
) -> str:
    """Write one self-contained element. `xsi_type` and `extension` make it a schema subtype."""
    out: list[str] = []
    prefixes = Prefixes()
    hint = hint or type(value)
    _write(out, prefixes, name or element_name(hint), value, _shape(hint))
    if extension is not None:
        closing = out.pop()
        _write_children(out, prefixes, extension)
        out.append(closing)
    if xsi_type:
        out[0] += _type_attribute(prefixes, xsi_type)
    out[0] += declarations(prefixes)
    return "".join(out)


def _type_attribute(prefixes: Prefixes, schema_type: QName) -> str:
    return f' {prefixes.spell(XSI["type"])}="{prefixes.spell(schema_type)}"'


def _text(prefixes: Prefixes, value: Any, shape: _Shape) -> str:
    return shape.scalar.format(value) if shape.scalar else prefixes.spell(value)


def _write(out: list[str], prefixes: Prefixes, name: QName, value: Any, shape: _Shape) -> None:
    if shape.kind is AnyElement:
        out.append(value.xml)
        return
    if value is None or (shape.scalar and value == shape.scalar.nil):
        tag = prefixes.spell(name)
        out += (f"<{tag}", f' {prefixes.spell(_NIL)}="true">', f"</{tag}>")
    elif shape.scalar or shape.kind is QName:
        tag, text = prefixes.spell(name), _text(prefixes, value, shape)
        out += (f"<{tag}", ">", text if shape.kind is bytes else escape(text), f"</{tag}>")
    elif scope_field := _layout(shape.kind).scope:
        # The scope may bind any prefix, so the element declares all of its own anew.
        scope, start = dict(getattr(value, scope_field)), len(out)
        _write_message(out, inner := Prefixes(taken=scope), name, value)
        out[start] += declarations(inner) + "".join(
            f" xmlns{':' if prefix else ''}{prefix}={quote(uri)}" for prefix, uri in scope.items()
        )
    else:
        _write_message(out, prefixes, name, value)


def _write_message(out: list[str], prefixes: Prefixes, name: QName, value: Any) -> None:
    tag, layout = prefixes.spell(name), _layout(value.__class__)
    out.append(f"<{tag}")
    if schema_type := _XSI_TYPES.get(value.__class__):
        out.append(_type_attribute(prefixes, schema_type))
    for field, attribute, shape in layout.attributes:
        if (member := getattr(value, field)) is not None:
            items = member if shape.repeated else (member,)
            text = " ".join(_text(prefixes, item, shape) for item in items)
            out.append(f" {prefixes.spell(attribute)}={quote(text)}")
    out.append(">")
    if layout.text:
        out.append(escape(_text(prefixes, getattr(value, layout.text[0]), layout.text[1])))
    _write_children(out, prefixes, value)
    out.append(f"</{tag}>")


def _write_children(out: list[str], prefixes: Prefixes, value: Any) -> None:
    for field, name, shape in _layout(value.__class__).elements:
        member = getattr(value, field)
        if shape.repeated and shape.is_string and member:
            tag = prefixes.spell(name)
            out += [f"<{tag}>{escape(str(item))}</{tag}>" for item in member]
        elif shape.repeated:
            for item in member:
                _write(out, prefixes, name, item, shape)
        elif member is not None or shape.nillable:
            _write(out, prefixes, name, member, shape)


def decode(element: Element, cls: type[T]) -> T:
    hint: Any = cls
    with budget(MESSAGE_TOKENS, _too_many_tokens):
        value: T = _read(element, _shape(hint))
    return value


def _too_many_tokens() -> LimitExceeded:
    return LimitExceeded(f"the message is past {MESSAGE_TOKENS}")


def decode_as(element: Element, hint: Any) -> Any:
    """Decode one value of a type that is known only at run time. Its schema says whether it may be nil."""
    shape = _shape(hint)
    return (shape.scalar and shape.scalar.nil) if _is_nil(element) else _read(element, shape)


def _is_nil(element: Element) -> bool:
    return element.get(_NIL.tag) in ("true", "1")


def _parse(element: Element, text: str, shape: _Shape) -> Any:
    try:
        return shape.scalar.parse(text) if shape.scalar else qname_in(element, text)
    except ValueError as error:
        raise InvalidRequest(f"{name_of(element)} at line {element.sourceline}: {error}") from None


def _read(element: Element, shape: _Shape) -> Any:
    if shape.kind is AnyElement:
        return AnyElement.from_element(element)
    if shape.nillable and _is_nil(element):
        return None
    if shape.scalar and shape.scalar.nil is not None and _is_nil(element):
        return shape.scalar.nil
    if shape.scalar or shape.kind is QName:
        return _parse(element, element.text or "", shape)
    layout = _layout(shape.kind)
    values = layout.absent.copy()
    for field, name, member_shape in layout.attributes:
        if (text := element.get(name.tag, element.get(name.local))) is None:
            continue
        if member_shape.repeated:
            values[field] = tuple(_parse(element, item, member_shape) for item in text.split())
        else:
            values[field] = _parse(element, text, member_shape)
    if layout.text:
        values[layout.text[0]] = _parse(element, element.text or "", layout.text[1])
    if layout.scope:
        values[layout.scope] = tuple((prefix or "", uri) for prefix, uri in element.nsmap.items())
    lists: dict[str, list[Any]] = {}
    for child in element:
        if found := layout.by_tag.get(child.tag, layout.wildcard):
            field, member_shape = found
            member = (child.text or "") if member_shape.is_string else _read(child, member_shape)
            if member_shape.repeated:
                lists.setdefault(field, []).append(member)
            else:
                values[field] = member
    for field, items in lists.items():
        values[field] = tuple(items)
    try:
        return shape.kind(**values)
    except TypeError as error:
        raise InvalidRequest(f"{name_of(element)} at line {element.sourceline}: {error}") from None
