"""Text to tokens."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TypeAlias

from gridinput.patterns import runs_of
from gridinput.text import with_lookalike

from ._errors import ClassAdSyntaxError, excerpt
from ._literals import unescape
from ._values import ERROR, MIN_INT, UNDEFINED, Scalar

Token: TypeAlias = tuple[str, Scalar, int]
"""Kind, value and offset. The kind of punctuation is its own text."""

NAME = "a name"
NUMBER = "a number"
STRING = "a string"
KEYWORD = "a constant"
END = "the end"

_KEYWORDS: dict[str, tuple[str, Scalar]] = {
    "true": (KEYWORD, True),
    "false": (KEYWORD, False),
    "undefined": (KEYWORD, UNDEFINED),
    "error": (KEYWORD, ERROR),
    "is": ("=?=", "is"),
    "isnt": ("=!=", "isnt"),
}

_NEW_STRING = '"{}"'.format(runs_of(r'[^"\\]++|\\.'))
# A backslash escapes only a quote, and not the last one of the line: "C:\" is a whole string.
_OLD_STRING = '"{}"'.format(runs_of(r'[^"]++|(?<=\\)"(?![ \t\r]*+(?:\n|\Z))'))


@cache
def _token_pattern(old_syntax: bool) -> re.Pattern[str]:
    alternatives = {
        "word": r"[A-Za-z_]\w*",
        "number": r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?[\w.]*",
        "string": _OLD_STRING if old_syntax else _NEW_STRING,
        "comment": r"//[^\n]*|/\*.*?\*/",
        "elvis": r"\?\s*:",
        "mark": r"=[?!]=|>>>|[=!<>]=|&&|\|\||<<|>>|/(?!\*)|[-+*%<>=!~&|^?:;,.(){}\[\]]",
        "quoted": _NEW_STRING.replace('"', "'"),
        "end": r"\Z",
        "stray": r".",
    }
    choice = "|".join(f"(?P<{name}>{pattern})" for name, pattern in alternatives.items())
    return re.compile(rf"\s*(?:{choice})", re.ASCII | re.DOTALL)


def tokenize(text: str, old_syntax: bool) -> Iterator[Token]:
    for found in _token_pattern(old_syntax).finditer(text):
        group = found.lastgroup or ""
        piece, offset = found[group], found.start(group)
        try:
            if group == "mark":
                yield piece, piece, offset
            elif group == "word":
                yield *_KEYWORDS.get(piece.lower(), (NAME, piece)), offset
            elif group == "number":
                yield NUMBER, _number(piece), offset
            elif group == "string":
                yield STRING, piece[1:-1].replace('\\"', '"') if old_syntax else unescape(piece[1:-1]), offset
            elif group == "quoted":
                yield NAME, unescape(piece[1:-1]), offset
            elif group == "elvis":
                yield "?:", "?:", offset
            elif group == "end":
                yield END, "", offset
            elif group == "stray":
                raise ValueError(_explain_stray(piece))
        except ValueError as problem:
            raise ClassAdSyntaxError.at(text, offset, str(problem)) from None


def _number(text: str) -> int | float:
    if text.isdigit():
        if text[0] == "0" and len(text) > 1:
            raise ValueError(f"the integer {excerpt(text)} starts with 0; drop the zero or quote it")
        # The sign comes later, so the parser has the last word on 2**63.
        if len(text) > 19 or int(text) > -MIN_INT:
            raise ValueError(f"the integer {excerpt(text)} does not fit in 64 bits")
        return int(text)
    if re.fullmatch(r"\d+\.(?:[eE].*)?", text):
        raise ValueError(f"the number {excerpt(text)} needs a digit after the point")
    if not re.fullmatch(r"(?:\d+|\d*\.\d+)(?:[eE][-+]?\d+)?", text):
        raise ValueError(f"{excerpt(text)} is not a number; numbers are decimal and take no unit")
    if float(text) == float("inf"):
        raise ValueError(f'{excerpt(text)} is too large for a real; infinity is real("INF")')
    return float(text)


def _explain_stray(character: str) -> str:
    if character in "\"'":
        return f"the quote {character} is never closed"
    if character == "/":
        return "the comment /* is never closed"
    if character in "\u201c\u201d\u2018\u2019":
        return f'the curly quote {character} cannot start a string; use "'
    return with_lookalike(f"unexpected character {character!r}", character)
