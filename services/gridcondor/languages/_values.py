"""Numbers, truth values and expressions as HTCondor's files spell them."""

import math
import re

from gridcondor.classad import ClassAdSyntaxError, Value, parse_expr

from ._text import BLANKS

_PLAIN_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_TRUTH_WORDS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


def evaluate_text(text: str) -> Value | None:
    """Evaluate an expression outside any ad; None if the text is not an expression."""
    try:
        return parse_expr(text, old_syntax=True).evaluate()
    except ClassAdSyntaxError:
        return None


def as_number(text: str) -> int | float | None:
    if _PLAIN_INTEGER.fullmatch(text.strip(BLANKS)):
        return int(text)
    value = evaluate_text(text)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def as_integer(text: str) -> int | None:
    number = as_number(text)
    return int(number) if number is not None and abs(number) < 2**63 else None


def as_boolean(text: str) -> bool | None:
    word = _TRUTH_WORDS.get(text.lower())
    if word is not None:
        return word
    number = as_number(text)
    return None if number is None else bool(number)


def unquote(text: str, quotes: str = "\"'") -> str:
    """Remove one pair of quotes from around the whole text."""
    return text[1:-1] if len(text) > 1 and text[0] in quotes and text[-1] == text[0] else text
