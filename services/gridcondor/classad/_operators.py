"""What each strict operator makes of its operands. The lazy ones are in the compiler."""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

from ._scope import Operand, Scope
from ._times import AbsTime, RelTime
from ._values import ERROR, MAX_INT, MIN_INT, NUMBER_TYPES, UNDEFINED, Special, to_bytes, wrap

Binary: TypeAlias = Callable[[Operand, Operand], Operand]

PLAIN_COMPARISONS: dict[str, Binary] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def truth(value: object) -> bool | Special:
    if type(value) in NUMBER_TYPES:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def _mismatch(left: object, right: object) -> Special:
    """The result for operands that an operator cannot take."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _duration_and_number(left: Operand, right: Operand) -> tuple[float, float] | None:
    """Both in seconds. HTCondor 25 evaluates relTime("1:30") to a real, so expressions mix the two."""
    if type(left) is RelTime and type(right) in NUMBER_TYPES:
        return left.seconds, float(right)
    if type(right) is RelTime and type(left) in NUMBER_TYPES:
        return float(left), right.seconds
    return None


def _comparison(test: Binary) -> Binary:
    def compare(left: Operand, right: Operand) -> Operand:
        kind = type(left)
        if kind is type(right):
            if kind in NUMBER_TYPES:
                return test(left, right)
            if kind is str:
                # The rest of the right string cannot matter, and only the left one was paid for.
                return test(to_bytes(left).lower(), to_bytes(right[: len(left) + 1]).lower())
            if kind is AbsTime or kind is RelTime:
                return test(left.seconds, right.seconds)
        elif kind in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            if kind is float or type(right) is float:
                return test(float(left), float(right))
            return test(left, right)
        elif seconds := _duration_and_number(left, right):
            return test(*seconds)
        return _mismatch(left, right)

    return compare


def identical(left: Operand, right: Operand) -> Operand:
    if type(left) is not type(right):
        return False
    return ERROR if type(left) in (tuple, Scope) else left == right


def _not_identical(left: Operand, right: Operand) -> Operand:
    same = identical(left, right)
    return ERROR if same is ERROR else not same


def _arithmetic(on_integers: Binary, on_reals: Binary, on_times: Binary) -> Binary:
    def calculate(left: Operand, right: Operand) -> Operand:
        if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            if type(left) is float or type(right) is float:
                real = on_reals(float(left), float(right))
                # HTCondor lets minus infinity through, but not plus infinity.
                return ERROR if real == math.inf else real
            integer = on_integers(left, right)
            return integer if integer is ERROR or MIN_INT <= integer <= MAX_INT else wrap(integer)
        return on_times(left, right)

    return calculate


def divide_integers(left: int, right: int) -> int | Special:
    if right == 0:
        return ERROR
    quotient = abs(left) // abs(right)
    return min(quotient, MAX_INT) if (left < 0) == (right < 0) and quotient else -quotient


def _remainder(left: int, right: int) -> int | Special:
    if right == 0:
        return ERROR
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


def _divide_reals(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def rel_time(seconds: float) -> RelTime | Special:
    return RelTime(seconds) if MIN_INT <= seconds <= MAX_INT else ERROR


def _add_times(left: Operand, right: Operand) -> Operand:
    match left, right:
        case (AbsTime() as moment, RelTime() as length) | (RelTime() as length, AbsTime() as moment):
            return AbsTime(wrap(moment.seconds + int(length.seconds)), moment.offset)
        case RelTime(), RelTime():
            return rel_time(left.seconds + right.seconds)
    seconds = _duration_and_number(left, right)
    return seconds[0] + seconds[1] if seconds else _mismatch(left, right)


def _subtract_times(left: Operand, right: Operand) -> Operand:
    if type(left) is type(right) is AbsTime:
        return rel_time(left.seconds - right.seconds)
    if type(right) is RelTime:
        return _add_times(left, RelTime(-right.seconds))
    seconds = _duration_and_number(left, right)
    return seconds[0] - seconds[1] if seconds else _mismatch(left, right)


def _multiply_times(left: Operand, right: Operand) -> Operand:
    length, factor = (left, right) if type(left) is RelTime else (right, left)
    if type(length) is RelTime and type(factor) in (int, float):
        return rel_time(length.seconds * factor)
    return _mismatch(left, right)


def _divide_times(left: Operand, right: Operand) -> Operand:
    if type(left) is RelTime and type(right) in (int, float) and right:
        return rel_time(left.seconds / right)
    return _mismatch(left, right)


def _bitwise(on_integers: Callable[[int, int], int]) -> Binary:
    def calculate(left: Operand, right: Operand) -> Operand:
        if type(left) is type(right) is int:
            return wrap(on_integers(left, right))
        return _mismatch(left, right)

    return calculate


def _shift_right(number: int, places: int) -> int:
    return number >> (places % 64 if number >= 0 else min(max(places, 0), 64))


def _negate(value: Operand) -> Operand:
    if type(value) is int:
        return wrap(-value)
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if type(value) is RelTime else _mismatch(value, 0)


def _not(value: Operand) -> Operand:
    return not value if type(value) in NUMBER_TYPES else _mismatch(value, 0)


BINARY: dict[str, Binary] = {
    **{symbol: _comparison(test) for symbol, test in PLAIN_COMPARISONS.items()},
    "=?=": identical,
    "=!=": _not_identical,
    "+": _arithmetic(operator.add, operator.add, _add_times),
    "-": _arithmetic(operator.sub, operator.sub, _subtract_times),
    "*": _arithmetic(operator.mul, operator.mul, _multiply_times),
    "/": _arithmetic(divide_integers, _divide_reals, _divide_times),
    "%": _arithmetic(_remainder, _mismatch, _mismatch),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda number, places: number << places % 64),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(lambda number, places: number % 2**64 >> places % 64),
}

UNARY: dict[str, Callable[[Operand], Operand]] = {
    "-": _negate,
    "+": lambda value: value if type(value) in (int, float, RelTime, Special) else ERROR,
    "!": _not,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, 0),
}
