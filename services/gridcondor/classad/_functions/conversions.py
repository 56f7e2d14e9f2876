"""Testing a value's type, and converting it to another."""

import math
import re

from .._ad import unparse
from .._literals import quote, spell, spell_real
from .._scope import Operand, Scope
from .._times import AbsTime, RelTime
from .._values import ERROR, NUMBER_TYPES, UNDEFINED, Special, fold_case, truncate
from .registry import check_length, function

_TYPE_TESTS = {
    "isString": str,
    "isInteger": int,
    "isReal": float,
    "isBoolean": bool,
    "isList": tuple,
    "isClassAd": Scope,
    "isAbsTime": AbsTime,
    "isRelTime": RelTime,
}

# What C's strtod() reads from the start of a string.
_LEADING_NUMBER = re.compile(
    r"\s*+(?:(?P<hex>[-+]?0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d+)?)"
    r"|[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))",
    re.ASCII | re.IGNORECASE,
)


def _register_type_test(name: str, kind: type) -> None:
    function(name)(lambda value: type(value) is kind)


for _name, _kind in _TYPE_TESTS.items():
    _register_type_test(_name, _kind)
function("isUndefined")(lambda value: value is UNDEFINED)
function("isError")(lambda value: value is ERROR)
function("debug")(lambda value: value)


@function("real")
def to_real(value: Operand) -> float | Special:
    if type(value) in NUMBER_TYPES:
        return float(value)
    if type(value) in (AbsTime, RelTime):
        return float(int(value.seconds))
    if type(value) is str and (found := _LEADING_NUMBER.match(value)):
        try:
            return float.fromhex(found["hex"]) if found["hex"] else float(found[0])
        except OverflowError:
            return -math.inf if found["hex"][0] == "-" else math.inf
    return UNDEFINED if value is UNDEFINED else ERROR


@function("int")
def to_integer(value: Operand) -> int | Special:
    if type(value) is int:
        return value
    if type(value) is str and re.fullmatch(r"[-+]?[0-9]{1,19}", value):
        return truncate(int(value))
    real = to_real(value)
    return real if isinstance(real, Special) else truncate(real)


@function("bool")
def _to_boolean(value: Operand) -> bool | Special:
    if type(value) in NUMBER_TYPES:
        return bool(value)
    if type(value) is str:
        return {"true": True, "false": False}.get(fold_case(value), UNDEFINED)
    if type(value) is RelTime:
        return int(value.seconds) != 0
    return UNDEFINED if value is UNDEFINED else ERROR


@function("string")
def to_string(scope: Scope, value: Operand) -> str | Special:
    if isinstance(value, (str, Special)):
        return value
    if type(value) is RelTime:
        return str(RelTime(int(value.seconds)))
    return str(value) if type(value) is AbsTime else _text(scope, value)


def _text(scope: Scope, value: Operand) -> str:
    if type(value) is tuple:
        text = f"{{ {','.join([_text(scope, item) for item in value])} }}"
    elif type(value) is Scope:
        text = unparse(value.ad)
    elif type(value) is str:
        text = quote(value)
    else:
        text = spell_real(value, exact=False) if type(value) is float else spell(value)
    check_length(len(text))
    scope.run.spend(len(text))
    return text
