"""The scalar values, and the ways in which C treats them and Python does not."""

import re
from enum import Enum
from typing import Final, TypeAlias

from ._times import AbsTime, RelTime


class Special(Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR

Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime

MIN_INT: Final = -(2**63)
MAX_INT: Final = 2**63 - 1

NUMBER_TYPES: Final = frozenset({bool, int, float})
WHITESPACE: Final = " \t\n\r\v\f"


def wrap(number: int) -> int:
    """Overflow as a signed 64-bit integer does."""
    return number if MIN_INT <= number <= MAX_INT else (number - MIN_INT) % 2**64 + MIN_INT


def truncate(number: float) -> int | Special:
    return int(number) if MIN_INT <= number <= MAX_INT else ERROR


def to_bytes(text: str) -> bytes:
    """HTCondor's strings are bytes, which shows in lengths, offsets and patterns."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return b"".join(map(to_bytes, text)) if text[1:] else text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def rejoined(text: str) -> str:
    """Bytes that came apart, and together make a character, become that character."""
    if text.isascii():
        return text
    return re.sub("[\udc80-\udcff]{2,}", lambda run: from_bytes(to_bytes(run[0])), text)


def fold_case(text: str) -> str:
    """Lower the ASCII letters only."""
    return text.lower() if text.isascii() else from_bytes(to_bytes(text).lower())
