"""Splits text into literal pieces and macro references, once, so that each job only joins them."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from gridcondor.limits import MACRO_DEPTH

FUNCTION_NAMES = "ENV RANDOM_CHOICE RANDOM_INTEGER CHOICE SUBSTR INT REAL STRING EVAL BASENAME DIRNAME"

# `$$` is matched so that it is stepped over: `$$(Memory)` belongs to matchmaking.
_OPENING = re.compile(rf"\$\$|\$({FUNCTION_NAMES.replace(' ', '|')}|F(?i:[pnxdqabfwu]*)|)\(")
_NAME_AND_COLON = re.compile(r"([\w./]+)(:|\Z)", re.ASCII)
_COMPUTED_NAME = re.compile(r"[\w./]*\$", re.ASCII)


class MacroError(Exception):
    """A failure that the table turns into an InputError at the line being expanded."""


@dataclass(frozen=True, slots=True)
class Reference:
    """`$(name)` or `$(name:default)`."""

    key: str
    default: "Template | None"


@dataclass(frozen=True, slots=True)
class Call:
    """`$FUNCTION(body)`; with no function, a reference whose name is itself made of macros."""

    function: str
    body: "Template"


Template: TypeAlias = tuple[str | Reference | Call, ...]


def parse_template(text: str) -> Template:
    if "$" not in text:
        return (text,)
    return _parse(text, 0, len(text), closing_parentheses(text), 0)


def closing_parentheses(text: str) -> dict[int, int]:
    """Map the position of each ( to that of its )."""
    closing, still_open = {}, []
    for found in re.finditer(r"[()]", text):
        if found[0] == "(":
            still_open.append(found.start())
        elif still_open:
            closing[still_open.pop()] = found.start()
    return closing


def _parse(text: str, start: int, end: int, closing: dict[int, int], depth: int) -> Template:
    if depth > MACRO_DEPTH.allowed:
        raise MacroError(f"macros nest deeper than {MACRO_DEPTH}")
    parts: list[str | Reference | Call] = []
    position = start
    while found := _OPENING.search(text, position, end):
        position = found.end()
        close = closing.get(position - 1)
        if close is None:
            continue
        part: Reference | Call
        if not found[1] and (name := _NAME_AND_COLON.match(text, position, close)):
            default = _parse(text, name.end(), close, closing, depth + 1) if name[2] else None
            part = Reference(name[1].lower(), default)
        elif found[1] or _COMPUTED_NAME.match(text, position, close):
            part = Call(found[1], _parse(text, position, close, closing, depth + 1))
        else:
            continue  # Shell syntax such as $(date +%s) is left as it is.
        parts += (text[start : found.start()], part)
        start = position = close + 1
    parts.append(text[start:end])
    return tuple(part for part in parts if part != "")
