"""Strings that hold lists, such as "a, b, c"."""

import operator
from collections.abc import Callable
from functools import reduce

from .._scope import Operand, Scope
from .._values import ERROR, UNDEFINED, WHITESPACE, Special, fold_case, truncate
from .conversions import to_real
from .pcre import compile_pattern
from .registry import all_strings, first_special, function

_DELIMITERS = ", "
_MEMBER_DELIMITERS = ", \t\r\n"


def _cut(scope: Scope, text: str, delimiters: str) -> list[str]:
    """The pieces between single delimiters, the empty ones too."""
    if not delimiters:
        return [text]
    scope.run.spend(len(delimiters) + len(text) // 8)
    unified = text.translate(dict.fromkeys(map(ord, delimiters), delimiters[0]))
    scope.run.spend(2 * unified.count(delimiters[0]))
    return unified.split(delimiters[0])


def _items(scope: Scope, text: str, delimiters: str) -> list[str]:
    return [item for piece in _cut(scope, text, delimiters) if (item := piece.strip(WHITESPACE))]


@function("stringListSize")
def _size(scope: Scope, text: Operand, delimiters: Operand = _DELIMITERS) -> Operand:
    return len(_items(scope, text, delimiters)) if all_strings(text, delimiters) else ERROR


def _register_summary(name: str, summarize: Callable[[list[float]], float], if_empty: Operand) -> None:
    def summary(scope: Scope, text: Operand, delimiters: Operand = _DELIMITERS) -> Operand:
        if not all_strings(text, delimiters):
            return ERROR
        items = _items(scope, text, delimiters)
        scope.run.spend(4 * len(items))
        numbers = [number for number in map(to_real, items) if not isinstance(number, Special)]
        if len(numbers) < len(items):
            return ERROR
        if not numbers:
            return if_empty
        all_integers = not "".join(items).strip("+-0123456789")
        return truncate(summarize(numbers)) if all_integers else summarize(numbers)

    function(name)(summary)


def _total(numbers: list[float]) -> float:
    # sum() rounds differently from one Python to the next.
    return reduce(operator.add, numbers, 0.0)


_register_summary("stringListSum", _total, 0.0)
_register_summary("stringListAvg", lambda numbers: _total(numbers) / len(numbers), 0.0)
_register_summary("stringListMin", min, UNDEFINED)
_register_summary("stringListMax", max, UNDEFINED)


def _register_containment(name: str, *, ignore_case: bool, subset: bool) -> None:
    def contains(scope: Scope, wanted: Operand, text: Operand, delimiters: Operand = UNDEFINED) -> Operand:
        if not all(type(value) is str or value is UNDEFINED for value in (wanted, text, delimiters)):
            return ERROR
        if wanted is UNDEFINED and text is UNDEFINED:
            return UNDEFINED
        wanted, text = ("" if value is UNDEFINED else value for value in (wanted, text))
        if delimiters is UNDEFINED:
            delimiters = _MEMBER_DELIMITERS
        if subset and not wanted:
            return True
        needed = _items(scope, wanted, delimiters) if subset else [wanted]
        present = _items(scope, text, delimiters)
        if ignore_case:
            needed, present = list(map(fold_case, needed)), list(map(fold_case, present))
        return bool(needed) and set(present).issuperset(needed)

    function(name)(contains)


_register_containment("stringListMember", ignore_case=False, subset=False)
_register_containment("stringListIMember", ignore_case=True, subset=False)
_register_containment("stringListSubsetMatch", ignore_case=False, subset=True)
_register_containment("stringListISubsetMatch", ignore_case=True, subset=True)


@function("stringListsIntersect")
def _intersect(scope: Scope, left: Operand, right: Operand, delimiters: Operand = "") -> Operand:
    if not all_strings(left, right, delimiters):
        return first_special(left, right, delimiters) or ERROR
    ours, theirs = (set(_cut(scope, text, delimiters or _DELIMITERS)) for text in (left, right))
    return any(ours & theirs)


@function("stringList_regexpMember")
def _matches_member(
    scope: Scope, pattern: Operand, text: Operand, delimiters: Operand = _DELIMITERS, options: Operand = ""
) -> Operand:
    if not all_strings(pattern, text, delimiters, options):
        return ERROR
    compiled = compile_pattern(pattern, options.lower(), scope.run)
    if compiled is None:
        return ERROR
    items = _items(scope, text, delimiters)
    return any(map(compiled.is_in, items)) if items else UNDEFINED


@function("split")
def _split(scope: Scope, text: Operand, delimiters: Operand = ", \t") -> Operand:
    """A run of delimiters counts as one, but repeating one that is not a space yields an empty item."""
    if not all_strings(text, delimiters):
        return ERROR
    *pieces, last = _cut(scope, text, delimiters)
    items = []
    position = 0
    previous = None
    for piece in pieces:
        position += len(piece) + 1
        delimiter = text[position - 1]
        if piece or delimiter == previous:
            items.append(piece)
        if delimiter not in WHITESPACE:
            previous = delimiter
    return (*items, last) if last else tuple(items)


@function("splitUserName")
def _split_user_name(name: Operand) -> Operand:
    return name.partition("@")[::2] if type(name) is str else ERROR


@function("splitSlotName")
def _split_slot_name(name: Operand) -> Operand:
    return ("", name) if type(name) is str and "@" not in name else _split_user_name(name)
