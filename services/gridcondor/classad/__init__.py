"""The ClassAd language: text in, values out. See docs/classads.md."""

from ._ad import ClassAd, Value, parse_value, symmetric_match, unparse
from ._errors import ClassAdSyntaxError
from ._errors import LimitExceeded as LimitExceeded
from ._expr import Expr, parse_expr
from ._expr import evaluate_strictly as evaluate_strictly
from ._expr import parse_again as parse_again
from ._forms import format_ads, parse_ads
from ._json_object import from_json_object, to_json_object
from ._literals import is_attribute_name
from ._packed import PackedAd
from ._times import AbsTime, RelTime
from ._values import ERROR, UNDEFINED, Special

# The names that are imported above and missing here are private to gridcondor.
__all__ = [
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "ClassAd",
    "ClassAdSyntaxError",
    "Expr",
    "PackedAd",
    "RelTime",
    "Special",
    "Value",
    "format_ads",
    "from_json_object",
    "is_attribute_name",
    "parse_ads",
    "parse_expr",
    "parse_value",
    "symmetric_match",
    "to_json_object",
    "unparse",
]
