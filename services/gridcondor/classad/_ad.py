"""The ClassAd, and the one form in which it holds each value."""

from __future__ import annotations

import math
from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeAlias, TypeVar, overload

from ._expr import Expr, parse_expr
from ._literals import quote_old
from ._times import AbsTime, RelTime
from ._tree import Constant, ListOf, Node, Record
from ._unparser import render
from ._values import MAX_INT, MIN_INT, NUMBER_TYPES, UNDEFINED, Scalar, Special

_T = TypeVar("_T")
_HELD_AS_GIVEN = frozenset({str, bool, float, Special, AbsTime, RelTime})
_SPELLS_A_VALUE = frozenset({Constant, ListOf, Record})


class ClassAd(MutableMapping[str, "Value | Expr"]):
    """Attributes by case-insensitive name, in order and as first spelled.

    Literals, lists of literals and nested ads are held as Python values, and all else as `Expr`.
    Reads fall through to `parent`; writes do not.
    """

    __slots__ = ("_names", "_values", "parent")

    def __init__(
        self, attributes: Mapping[str, Value | Expr] | None = None, *, parent: ClassAd | None = None
    ) -> None:
        self.parent = parent
        # Both are keyed by the lower-cased name, in the same order.
        self._values: dict[str, Value | Expr] = {}
        self._names: dict[str, str] = {}
        if attributes is not None:
            self.update(attributes)

    def __getitem__(self, name: str) -> Value | Expr:
        value = self._find(name.lower())
        if value is None:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Value | Expr) -> None:
        key = name.lower()
        if not key:
            raise ValueError("an attribute's name cannot be empty")
        if not (type(value) in _HELD_AS_GIVEN or (type(value) is int and MIN_INT <= value <= MAX_INT)):
            value = held_form(value)
        self._values[key] = value
        self._names.setdefault(key, name)

    def __delitem__(self, name: str) -> None:
        """As in HTCondor, an attribute that the parent has is masked with `undefined`."""
        if self.parent is not None and name in self.parent:
            self[name] = UNDEFINED
        elif name in self:
            del self._values[name.lower()], self._names[name.lower()]
        else:
            raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._find(name.lower()) is not None

    def has_any(self, keys: frozenset[str]) -> bool:
        """Of these lower-cased names. It costs less than asking for one of them."""
        return not self._values.keys().isdisjoint(keys) or (
            self.parent is not None and self.parent.has_any(keys)
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._flat()._names.values())

    def __len__(self) -> int:
        return len(self._flat()._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        try:
            theirs = other if isinstance(other, ClassAd) else ClassAd(other)
        except (AttributeError, TypeError, ValueError):
            return False
        return len(self) == len(theirs) and not self.difference(theirs)

    def __repr__(self) -> str:
        return unparse(self)

    @overload
    def get(self, name: str, /) -> Value | Expr | None: ...
    @overload
    def get(self, name: str, /, default: Value | Expr | _T) -> Value | Expr | _T: ...
    def get(self, name: str, /, default: object = None) -> object:
        value = self._find(name.lower())
        return default if value is None else value

    def items(self) -> ItemsView[str, Value | Expr]:
        return _Items(self)

    def update(self, other: Any = (), /, **more: Value | Expr) -> None:
        if type(other) is ClassAd:
            other = other._flat()
            self._values.update(other._values)
            self._names = {**self._names, **other._names, **self._names}
        else:
            self._set_all(other.items() if type(other) is dict or hasattr(other, "items") else other)
        if more:
            self._set_all(more.items())

    def _set_all(self, pairs: Iterable[tuple[str, Value | Expr]]) -> None:
        values, names = self._values, self._names
        for name, value in pairs:
            kind = type(value)
            if name and (kind in _HELD_AS_GIVEN or (kind is int and MIN_INT <= value <= MAX_INT)):  # type: ignore[operator]
                values[key := name.lower()] = value
                if key not in names:
                    names[key] = name
            else:
                self[name] = value

    def clear(self) -> None:
        self.parent = None
        self._values.clear()
        self._names.clear()

    def own(self) -> ClassAd:
        """A copy without the parent's attributes."""
        ad = self.copy()
        ad.parent = None
        return ad

    def copy(self) -> ClassAd:
        """A shallow copy with the same parent."""
        ad = ClassAd.__new__(ClassAd)
        ad._values, ad._names, ad.parent = self._values.copy(), self._names.copy(), self.parent
        return ad

    __copy__ = copy

    def difference(self, base: ClassAd) -> ClassAd:
        """The attributes that `base` lacks or has otherwise. 1, 1.0 and true all differ."""
        mine, theirs = self._flat(), base._flat()._values
        ad = ClassAd()
        ad._values = {
            key: value
            for key, value in mine._values.items()
            if value is not (other := theirs.get(key)) and not _same(value, other)
        }
        ad._names = {key: mine._names[key] for key in ad._values}
        return ad

    def evaluate(self, name: str, target: ClassAd | None = None) -> Value:
        value = self._find(name.lower())
        if type(value) is Expr:
            return value.evaluate(self, target)
        return UNDEFINED if value is None else value  # type: ignore[return-value]

    def get_str(self, name: str, default: str = "", target: ClassAd | None = None) -> str:
        if type(value := self._find(name.lower())) is Expr:  # `evaluate`, spelt out to save a call.
            value = value.evaluate(self, target)
        return value if type(value) is str else default

    def get_int(self, name: str, default: int = 0, target: ClassAd | None = None) -> int:
        """Reals are truncated, and booleans count as 0 and 1."""
        if type(value := self._find(name.lower())) is Expr:
            value = value.evaluate(self, target)
        return int(value) if isinstance(value, (int, float)) and MIN_INT <= value <= MAX_INT else default

    def get_float(self, name: str, default: float = 0.0, target: ClassAd | None = None) -> float:
        if type(value := self._find(name.lower())) is Expr:
            value = value.evaluate(self, target)
        return float(value) if isinstance(value, (int, float)) else default

    def get_bool(self, name: str, default: bool = False, target: ClassAd | None = None) -> bool:
        """A number counts as true unless it is zero."""
        if type(value := self._find(name.lower())) is Expr:
            value = value.evaluate(self, target)
        return value != 0 if type(value) in NUMBER_TYPES else default

    def _find(self, key: str) -> Value | Expr | None:
        while (value := self._values.get(key)) is None and self.parent is not None:
            self = self.parent
        return value

    def _flat(self) -> ClassAd:
        """All the attributes in an ad without a parent, which may be this one."""
        if self.parent is None:
            return self
        inherited = self.parent._flat()
        ad = ClassAd()
        ad._values = inherited._values | self._values
        ad._names = inherited._names | self._names
        return ad


class _Items(ItemsView[str, "Value | Expr"]):
    """Iterates without looking each name up again."""

    _mapping: ClassAd

    def __iter__(self) -> Iterator[tuple[str, Value | Expr]]:
        flat = self._mapping._flat()
        return zip(flat._names.values(), flat._values.values(), strict=True)


Value: TypeAlias = Scalar | tuple["Value", ...] | ClassAd


def symmetric_match(a: ClassAd, b: ClassAd) -> bool:
    """Whether each ad's Requirements hold with the other as the target."""
    return a.get_bool("Requirements", False, b) and b.get_bool("Requirements", False, a)


def parse_value(text: str, *, old_syntax: bool = False) -> Value | Expr:
    """Like `parse_expr`, but a scalar literal comes back as its plain value."""
    # Most values are plain strings and integers, which would only crowd the cache of expressions.
    if text.count('"') == 2 and text[0] == text[-1] == '"' and "\\" not in text:
        return text[1:-1]
    if len(text) < 19 and text.isascii() and text.isdigit() and text[0] != "0":
        return int(text)
    expr = parse_expr(text, old_syntax=old_syntax)
    return expr._tree.value if isinstance(expr._tree, Constant) else expr


def unparse(value: Value | Expr, *, old_syntax: bool = False) -> str:
    """ClassAd text for a value. `old_syntax` spells it as the long form does, which reads more easily."""
    if type(value) is Expr:
        return value._old_text if old_syntax else str(value)
    if type(value) is int and 0 <= value <= MAX_INT:
        return str(value)
    if old_syntax and type(value) is str:
        return quote_old(value, ends_line=True)
    return render(to_tree(held_form(value)), old_syntax)


def held_form(value: object) -> Value | Expr:
    """The form in which an ad holds a value. Having only one makes serialising exact."""
    if type(value) is Expr:
        return from_tree(value._tree) if type(value._tree) in _SPELLS_A_VALUE else value
    if isinstance(value, int) and type(value) is not bool:
        if not MIN_INT <= value <= MAX_INT:
            raise ValueError("a ClassAd integer must fit in 64 bits")
        return int(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, (bool, Special, AbsTime, RelTime, ClassAd)):
        return value
    if isinstance(value, (tuple, list)):
        return list_of([held_form(item) for item in value])
    if isinstance(value, Mapping):
        return ClassAd(value)
    raise TypeError(f"a ClassAd cannot hold a value of type {type(value).__name__}")


def list_of(items: list[Value | Expr]) -> Value | Expr:
    values = tuple([item for item in items if not isinstance(item, Expr)])
    return values if len(values) == len(items) else Expr(ListOf(tuple([to_tree(item) for item in items])))


def from_tree(node: Node) -> Value | Expr:
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, Record):
        return from_record(node)
    if isinstance(node, ListOf) and _is_literal(node):
        return list_of([from_tree(item) for item in node.items])
    return Expr(node)


def from_record(record: Record) -> ClassAd:
    ad = ClassAd()
    for name, node in record.attributes:
        ad._values[name.lower()] = from_tree(node)
        ad._names[name.lower()] = name
    return ad


def to_tree(value: Value | Expr) -> Node:
    if isinstance(value, Expr):
        return value._tree
    if isinstance(value, tuple):
        return ListOf(tuple([to_tree(item) for item in value]))
    if type(value) is ClassAd:
        return Record(tuple([(name, to_tree(item)) for name, item in value.items()]))
    return Constant(value)  # type: ignore[arg-type]


def _is_literal(node: Node) -> bool:
    return all(map(_is_literal, node.items)) if isinstance(node, ListOf) else type(node) in _SPELLS_A_VALUE


def _same(left: Any, right: Any) -> bool:
    if type(left) is not type(right):
        return False
    if type(left) is tuple:
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right) or (type(left) is float and math.isnan(left) and math.isnan(right))
