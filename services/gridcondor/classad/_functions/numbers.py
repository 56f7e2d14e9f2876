"""Rounding, powers and random numbers."""

import math
from collections.abc import Callable

from .._operators import divide_integers
from .._scope import Operand
from .._values import ERROR, Special, truncate, wrap
from .conversions import to_real
from .registry import function

_NEGLIGIBLE_STEP = 1e-8


def _rounding(to_whole: Callable[[float], int]) -> Callable[[Operand], int | Special]:
    def rounded(value: Operand) -> int | Special:
        if type(value) is int:
            return value
        real = to_real(value)
        return truncate(to_whole(real)) if isinstance(real, float) and math.isfinite(real) else ERROR

    return rounded


function("floor")(_rounding(math.floor))
function("ceil", "ceiling")(_rounding(math.ceil))
function("round")(_rounding(round))


@function("pow")
def _power(base: Operand, exponent: Operand) -> Operand:
    if type(base) is type(exponent) is int and exponent >= 0:
        return truncate(base**exponent) if abs(base) < 2 or exponent < 64 else ERROR
    x, y = to_real(base), to_real(exponent)
    if isinstance(x, Special) or isinstance(y, Special):
        return ERROR
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


@function("quantize")
def _quantize(value: Operand, step: Operand) -> Operand:
    """Round up to a multiple of `step`. From a list take the first that is enough, else use its last."""
    real = to_real(value)
    if isinstance(real, Special):
        return ERROR
    if type(step) is tuple:
        for item in step:
            level = to_real(item)
            if isinstance(level, Special):
                return ERROR
            if level >= real:
                return item
        step = step[-1] if step else 0
    size = to_real(step)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= _NEGLIGIBLE_STEP:
        return value
    if type(value) is type(step) is int:
        multiples = divide_integers(wrap(value + step - 1), step)
        return multiples if isinstance(multiples, Special) else wrap(multiples * step)
    ratio = real / size
    return (math.copysign(math.ceil(ratio), ratio) if math.isfinite(ratio) else ratio) * size


@function("random")
def _random(limit: Operand = 1.0) -> Operand:
    import random

    if type(limit) not in (int, float) or limit <= 0:
        return ERROR
    return random.randrange(limit) if type(limit) is int else random.random() * limit
