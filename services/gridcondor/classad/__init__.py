"""The ClassAd language: text in, values out. See docs/classads.md."""

from ._ad import ClassAd, Value, parse_value, symmetric_match, unparse
from ._errors import ClassAdSyntaxError, LimitExceeded
from ._expr import Expr, parse_again, parse_expr
from ._forms import format_ads, parse_ads
from ._json_object import from_json_object, to_json_object
from ._literals import is_attribute_name
from ._packed import PackedAd
from ._times import AbsTime, RelTime
from ._values import ERROR, UNDEFINED, Special

__all__ = [
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "ClassAd",
    "ClassAdSyntaxError",
    "Expr",
    "LimitExceeded",
    "PackedAd",
    "RelTime",
    "Special",
    "Value",
    "format_ads",
    "from_json_object",
    "is_attribute_name",
    "parse_ads",
    "parse_again",
    "parse_expr",
    "parse_value",
    "symmetric_match",
    "to_json_object",
    "unparse",
]
