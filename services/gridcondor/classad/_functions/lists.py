"""Functions of lists."""

from collections.abc import Callable
from functools import reduce

from .._operators import BINARY, PLAIN_COMPARISONS, Binary, identical
from .._scope import Operand, Scope
from .._values import ERROR, NUMBER_TYPES, UNDEFINED, to_bytes
from .registry import function

_COMPARISONS = {symbol: BINARY[symbol] for symbol in PLAIN_COMPARISONS} | {
    "is": BINARY["=?="],
    "isnt": BINARY["=!="],
}


@function("size")
def _size(scope: Scope, value: Operand) -> Operand:
    if type(value) is str:
        return len(to_bytes(value))
    if type(value) is tuple:
        return len(value)
    if type(value) is Scope:
        size = len(value.ad)
        scope.run.spend(size)
        return size
    return UNDEFINED if value is UNDEFINED else ERROR


@function("member")
def _member(wanted: Operand, items: Operand) -> Operand:
    if wanted is UNDEFINED or items is UNDEFINED:
        return UNDEFINED
    if type(items) is not tuple or type(wanted) in (tuple, Scope) or wanted is ERROR:
        return ERROR
    equal = BINARY["=="]
    return any(equal(item, wanted) is True for item in items)


@function("identicalMember")
def _identical_member(wanted: Operand, items: Operand) -> Operand:
    if items is UNDEFINED:
        return UNDEFINED
    if type(items) is not tuple or type(wanted) in (tuple, Scope):
        return ERROR
    return any(identical(item, wanted) is True for item in items)


def _summary(summarize: Callable[[list[Operand]], Operand]) -> Callable[[Operand], Operand]:
    """A function of a list of numbers, in which undefined items are skipped."""

    def summary(items: Operand) -> Operand:
        if type(items) is not tuple:
            return UNDEFINED if items is UNDEFINED else ERROR
        numbers = [item for item in items if item is not UNDEFINED]
        return summarize(numbers) if NUMBER_TYPES.issuperset(map(type, numbers)) else ERROR

    return summary


def _total(numbers: list[Operand]) -> Operand:
    return reduce(BINARY["+"], numbers) if numbers else 0


def _mean(numbers: list[Operand]) -> Operand:
    return BINARY["/"](_total(numbers), float(len(numbers))) if numbers else 0


def _extreme(beats: Binary) -> Callable[[list[Operand]], Operand]:
    def better(best: Operand, number: Operand) -> Operand:
        kind = float if float in (type(best), type(number)) else int
        return kind(number if beats(number, best) else best)

    return lambda numbers: reduce(better, numbers) if numbers else UNDEFINED


function("sum")(_summary(_total))
function("avg")(_summary(_mean))
function("min")(_summary(_extreme(BINARY["<"])))
function("max")(_summary(_extreme(BINARY[">"])))


def _compare_each(decisive: bool) -> Callable[[Operand, Operand, Operand], Operand]:
    def compare_each(symbol: Operand, items: Operand, value: Operand) -> Operand:
        if type(symbol) is not str or symbol not in _COMPARISONS:
            return UNDEFINED if symbol is UNDEFINED else ERROR
        if type(items) is not tuple:
            return UNDEFINED if items is UNDEFINED else ERROR
        for item in items:
            verdict = _COMPARISONS[symbol](item, value)
            if verdict is UNDEFINED:
                return False
            if verdict is decisive or verdict is ERROR:
                return verdict
        return not decisive

    return compare_each


function("anyCompare")(_compare_each(decisive=True))
function("allCompare")(_compare_each(decisive=False))
