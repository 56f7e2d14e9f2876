"""An ad as plain data for `json`, by the conventions of `condor_q -json`. Every ad comes back exactly."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from gridinput.limits import already_accepted

from ._ad import ClassAd, Value, from_tree, held_form, list_of
from ._errors import TOO_MANY_CONTAINERS, ClassAdSyntaxError, excerpt
from ._expr import Expr, parse_expr
from ._limits import MAX_CONTAINERS
from ._literals import spell
from ._tree import ListOf, container_depth
from ._values import MAX_INT, MIN_INT, UNDEFINED

EXPR_START = "/Expr("
EXPR_END = ")/"


def to_json_object(ad: ClassAd, attributes: Iterable[str] | None = None) -> dict[str, Any]:
    """The ad with its parent's attributes, or those of `attributes` that it has."""
    flat = ad._flat()
    pairs: Iterable[tuple[str, Any]]
    if attributes is None:
        pairs = zip(flat._names.values(), flat._values.values(), strict=True)
    else:
        keys = map(str.lower, attributes)
        pairs = [(flat._names[key], flat._values[key]) for key in keys if key in flat._values]
    return {
        name: value
        if type(value) is int or type(value) is bool or (type(value) is str and EXPR_START not in value)
        else _encode(value)
        for name, value in pairs
    }


def from_json_object(data: Mapping[str, Any], *, parent: ClassAd | None = None) -> ClassAd:
    """Undo `to_json_object`, for a stored ad. Raises ClassAdSyntaxError for data that is not an ad."""
    with already_accepted():
        ad = read_json_object(data)
    ad.parent = parent
    return ad


def read_json_object(data: Mapping[str, Any]) -> ClassAd:
    if type(data) is not dict and not isinstance(data, Mapping):
        raise ClassAdSyntaxError("an ad in JSON must be an object")
    return _decode_ad(data, 0)


def is_marked_expr(text: str) -> bool:
    return text.startswith(EXPR_START) and text.endswith(EXPR_END)


def _encode(value: Any) -> Any:
    kind = type(value)
    if kind is Expr:
        if type(value._tree) is ListOf:
            return [_encode(from_tree(item)) for item in value._tree.items]
        return f"/Expr({value._text})/"
    if kind is int or kind is bool or (kind is float and math.isfinite(value)):
        return value
    if kind is str:
        if not is_marked_expr(value):
            return value
        # Such a string travels as the expression that is its literal.
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'/Expr("{escaped}")/'
    if kind is tuple:
        return [_encode(item) for item in value]
    if kind is ClassAd:
        return to_json_object(value)
    return None if value is UNDEFINED else f"/Expr({spell(value)})/"


def _decode_ad(data: Mapping[str, Any], depth: int) -> ClassAd:
    if "" in data:
        raise ClassAdSyntaxError("an attribute's name cannot be empty")
    ad = ClassAd()
    values, names = ad._values, ad._names
    for name, item in data.items():
        kind = type(item)
        if not (
            (kind is str and EXPR_START not in item)
            or (kind is int and MIN_INT <= item <= MAX_INT)
            or kind is bool
            or kind is float
        ):
            try:
                item = _decode(item, depth)
            except ClassAdSyntaxError as error:
                if depth:
                    raise
                raise ClassAdSyntaxError(f"in {excerpt(name)}: {error.cause}", 1, error.column) from None
        key = name.lower()
        values[key] = item
        names[key] = name
    return ad


def parse_inside(text: str, depth: int) -> Value | Expr:
    """Parse an expression that lies inside `depth` lists and ads."""
    expr = parse_expr(text)
    if depth and depth + container_depth(expr._tree) > MAX_CONTAINERS:
        raise ClassAdSyntaxError(TOO_MANY_CONTAINERS)
    return held_form(expr)


def _decode(item: object, depth: int) -> Value | Expr:
    if type(item) is str:
        return parse_inside(item[len(EXPR_START) : -len(EXPR_END)], depth) if is_marked_expr(item) else item
    if item is None:
        return UNDEFINED
    if isinstance(item, (list, tuple, Mapping)):
        if depth == MAX_CONTAINERS:
            raise ClassAdSyntaxError(TOO_MANY_CONTAINERS)
        if isinstance(item, Mapping):
            return _decode_ad(item, depth + 1)
        return list_of([_decode(member, depth + 1) for member in item])
    try:
        return held_form(item)
    except (TypeError, ValueError) as problem:
        raise ClassAdSyntaxError(str(problem)) from None
