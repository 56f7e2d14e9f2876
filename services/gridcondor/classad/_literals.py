"""How scalars and names are spelled, in the new syntax and in the old."""

import math
import re

from gridinput.patterns import runs_of

from ._times import AbsTime, RelTime, parse_abs_time, parse_rel_time
from ._values import Scalar, Special, from_bytes, to_bytes

KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})

_ESCAPED = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_BYTE_ESCAPES = (
    {byte: chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in range(256)}
    | {ord(character): "\\" + letter for letter, character in _ESCAPED.items()}
    | {ord("\\"): "\\\\"}
)
_ESCAPE_SEQUENCE = r"(?s)({})|\\(.)".format(runs_of(r"\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?)", at_least_one=True))
_CONTROL = r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]"


def is_attribute_name(name: str) -> bool:
    """Whether `name` can be written in an expression without quotes."""
    return name.isascii() and name.isidentifier() and name.lower() not in KEYWORDS


def spell_name(name: str) -> str:
    return name if is_attribute_name(name) else quote(name, "'")


def quote(text: str, mark: str = '"') -> str:
    return mark + escape(text).replace(mark, "\\" + mark) + mark


def escape(text: str) -> str:
    """Reduce text to printable ASCII."""
    if text.isascii() and text.isprintable() and "\\" not in text:
        return text
    return to_bytes(text).decode("latin-1").translate(_BYTE_ESCAPES)


def unescape(body: str) -> str:
    """Undo `escape`. Raises ValueError."""
    return re.sub(_ESCAPE_SEQUENCE, _unescape, body) if "\\" in body else body


def _unescape(found: re.Match[str]) -> str:
    if found[1] is None:
        return _ESCAPED.get(found[2], found[2])
    if re.search(r"\\00?(?![0-7])", found[1]):
        raise ValueError(r"\0 is not allowed in a string; write \\0 for a backslash and a zero")
    return from_bytes(found[1].encode().decode("unicode_escape").encode("latin-1"))


def quote_old(text: str, *, ends_line: bool) -> str:
    """The old syntax escapes nothing but the quote, so what it cannot spell goes through eval()."""
    if needs_escapes(text) and not (ends_line and re.search(_CONTROL, text) is None):
        return f"eval({quote_old(quote(text), ends_line=False)})"
    return '"' + text.replace('"', '\\"') + '"'


def needs_escapes(text: str) -> bool:
    return text.endswith("\\") or (not text.isprintable() and re.search(_CONTROL, text) is not None)


def spell_real(number: float, *, old_syntax: bool = False, exact: bool = True) -> str:
    """HTCondor writes 16 digits. `exact` adds the 17th where the value would change without it."""
    if math.isnan(number):
        return 'real("NaN")'
    if math.isinf(number):
        return 'real("INF")' if number > 0 else 'real("-INF")'
    if number == 0:
        return f"{number:.1f}"
    text = f"{number:.16G}" if old_syntax else f"{number:.15E}"
    if exact and float(text) != number:
        text = f"{number:.17G}" if old_syntax else f"{number:.16E}"
    return text if "." in text or "E" in text else text + ".0"


def spell(value: Scalar, *, old_syntax: bool = False) -> str:
    """Text that reads back as exactly this value."""
    if isinstance(value, str):
        return quote_old(value, ends_line=False) if old_syntax else quote(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return spell_real(value, old_syntax=old_syntax)
    if isinstance(value, Special):
        return value.value
    if isinstance(value, AbsTime):
        if parse_abs_time(str(value)) == value:
            return f'absTime("{value}")'
        return f"absTime({value.seconds},{value.offset})"
    if parse_rel_time(str(value)) == value:
        return f'relTime("{value}")'
    return f"relTime({spell_real(value.seconds, old_syntax=old_syntax)})"


def literal_from_call(name: str, arguments: list[Scalar]) -> Scalar | None:
    """The value that a call spells, for the values that `spell` writes as calls."""
    value: AbsTime | RelTime
    match name.lower(), arguments:
        case "real", [str(text)] if name == "real" and text in ("INF", "-INF", "NaN"):
            return float(text)
        case "abstime", [str(text)]:
            return parse_abs_time(text)
        case "reltime", [str(text)]:
            return parse_rel_time(text)
        case "abstime", [int(seconds), int(offset)] if type(seconds) is type(offset) is int:
            value = AbsTime(seconds, offset)
        case "reltime", [float(length)] if math.isfinite(length):
            value = RelTime(length)
        case _:
            return None
    return None if '"' in spell(value) else value


def string_from_eval(argument: str) -> str | None:
    """The string for which `quote_old` wrote `eval(argument)`, if there is one."""
    try:
        text = unescape(argument[1:-1])
    except ValueError:
        return None
    return text if needs_escapes(text) and quote(text) == argument else None
