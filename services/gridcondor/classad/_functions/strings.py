"""Joining, cutting and ordering strings."""

import operator
import re
from collections.abc import Callable

from .._scope import Operand, Scope
from .._values import ERROR, UNDEFINED, Special, fold_case, from_bytes, to_bytes
from .conversions import to_string
from .registry import check_length, function

_DIGITS = b"0123456789"


@function("strcat")
def _concatenate(scope: Scope, *values: Operand) -> Operand:
    pieces = []
    for value in values:
        piece = to_string(scope, value)
        if isinstance(piece, Special):
            return piece
        pieces.append(piece)
    return _rejoined("".join(pieces))


@function("join")
def _join(scope: Scope, *values: Operand) -> Operand:
    """join(separator, a, b, ...), join(separator, list) or join(list). Undefined items are skipped."""
    if 1 <= len(values) <= 2 and type(values[-1]) is tuple:
        values = (values[0] if len(values) == 2 else "", *values[-1])
    texts = [to_string(scope, value) for value in values]
    if ERROR in texts:
        return ERROR
    pieces = [text for text in texts[1:] if isinstance(text, str)]
    if not pieces:
        return UNDEFINED if UNDEFINED in texts else ""
    separator = texts[0] if isinstance(texts[0], str) else ""
    # HTCondor puts no separator after leading empty items.
    first = next((index for index, piece in enumerate(pieces) if piece), len(pieces))
    check_length(len(separator) * (len(pieces) - first - 1))
    return _rejoined(separator.join(pieces[first:]))


def _rejoined(text: str) -> str:
    """Make whole again the characters that substr() cut between their bytes."""
    return text if text.isascii() else from_bytes(to_bytes(text))


@function("toLower")
def _lower(scope: Scope, value: Operand) -> Operand:
    text = to_string(scope, value)
    return text if isinstance(text, Special) else fold_case(text)


@function("toUpper")
def _upper(scope: Scope, value: Operand) -> Operand:
    text = to_string(scope, value)
    return text if isinstance(text, Special) else from_bytes(to_bytes(text).upper())


@function("substr")
def _substring(text: Operand, offset: Operand, length: Operand = 2**62) -> Operand:
    if UNDEFINED in (text, offset, length):
        return UNDEFINED
    if type(text) is not str or type(offset) is not int or type(length) is not int:
        return ERROR
    return from_bytes(to_bytes(text)[offset:][:length])


def _order(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def _version_order(left: bytes, right: bytes) -> int:
    """Order runs of digits by value, and those with leading zeros as fractions, like strverscmp()."""
    if left == right:
        return 0
    left, right = left + b"\0", right + b"\0"
    split = next((index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), None)
    if split is None:
        return _order(left, right)
    by_character = left[split] - right[split]
    start = len(left[:split].rstrip(_DIGITS))
    ours, theirs = _digits_at(left, start), _digits_at(right, start)
    if not ours or not theirs:
        return by_character
    our_zeros, their_zeros = _leading_zeros(ours), _leading_zeros(theirs)
    if our_zeros or their_zeros:
        return their_zeros - our_zeros or by_character
    return len(ours) - len(theirs) or by_character


def _digits_at(text: bytes, start: int) -> bytes:
    found = re.match(rb"\d+", text[start:])
    return found[0] if found else b""


def _leading_zeros(digits: bytes) -> int:
    return len(digits) - max(len(digits.lstrip(b"0")), 1)


def _ordering(compare: Callable[[bytes, bytes], Operand]) -> Callable[[Scope, Operand, Operand], Operand]:
    def ordering(scope: Scope, left: Operand, right: Operand) -> Operand:
        if left is UNDEFINED or right is UNDEFINED:
            return UNDEFINED
        ours, theirs = to_string(scope, left), to_string(scope, right)
        if isinstance(ours, Special) or isinstance(theirs, Special):
            return ERROR
        scope.run.spend(min(len(ours), len(theirs)) // 2)
        return compare(to_bytes(ours), to_bytes(theirs))

    return ordering


def _register_version_test(name: str, test: Callable[[int, int], bool]) -> None:
    function(name)(_ordering(lambda left, right: test(_version_order(left, right), 0)))


_compare_versions = function("versioncmp")(_ordering(_version_order))
function("strcmp")(_ordering(_order))
function("stricmp")(_ordering(lambda left, right: _order(left.lower(), right.lower())))
_register_version_test("versionLT", operator.lt)
_register_version_test("versionLE", operator.le)
_register_version_test("versionEQ", operator.eq)
_register_version_test("versionGE", operator.ge)
_register_version_test("versionGT", operator.gt)


@function("version_in_range")
def _version_in_range(scope: Scope, version: Operand, lowest: Operand, highest: Operand) -> Operand:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    orders = _compare_versions(scope, lowest, version), _compare_versions(scope, version, highest)
    return ERROR if Special in map(type, orders) else max(orders) <= 0
