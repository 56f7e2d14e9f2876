"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from dataclasses import dataclass

from .._errors import Place, excerpt
from .._text import BLANKS, with_lookalike
from .._values import as_boolean
from ._table import Macros

LANGUAGE_VERSION = (25, 14, 1)
"""The HTCondor release that `if version` compares with."""

_KEYWORD = re.compile(r"(if|elif|else|endif)(?:\s+(?![\s=])(.*))?", re.ASCII | re.IGNORECASE)
_VERSION = re.compile(r"version\s*([<>=!]=|[<>=])\s*v?(\d{1,9}(?:\.\d{1,9}){1,2})", re.ASCII | re.IGNORECASE)
_DEFINED = re.compile(r"defined(?:\s+(.*))?", re.ASCII | re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_WORD_OR_NUMBER = re.compile(r"-?[\w.]+", re.ASCII)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass
class _Block:
    place: Place
    active: bool
    settled: bool
    """No later branch can be taken."""
    seen_else: bool = False


class Conditions:
    """The open `if` blocks of one file."""

    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self._blocks: list[_Block] = []

    @property
    def active(self) -> bool:
        return not self._blocks or self._blocks[-1].active

    def take(self, line: str, place: Place) -> bool:
        """Act on the line and return True, if it is one of the four keywords."""
        found = _KEYWORD.fullmatch(line)
        if not found:
            return False
        keyword, rest = found[1].lower(), found[2] or ""
        if keyword in ("else", "endif") and rest and not rest.startswith("#"):
            raise place.error(f"nothing may follow `{keyword}` on its line; a further test is `elif`")
        if keyword == "if":
            self._blocks.append(_Block(place, active=False, settled=not self.active))
        elif not self._blocks:
            raise place.error(f"`{keyword}` has no `if` before it")
        block = self._blocks[-1]
        if keyword == "endif":
            self._blocks.pop()
            return True
        if block.seen_else:
            raise place.error(f"`{keyword}` cannot follow `else`")
        block.seen_else = keyword == "else"
        block.active = not block.settled and (block.seen_else or self._holds(rest, place))
        block.settled |= block.active
        return True

    def finish(self) -> None:
        if self._blocks:
            raise self._blocks[-1].place.error("this `if` has no `endif`")

    def _holds(self, written: str, place: Place) -> bool:
        if not written:
            raise place.error("the condition is missing")
        text = self._macros.expand(written, place).strip(BLANKS)
        truth = self._test(text.removeprefix("!").lstrip(BLANKS))
        if truth is None:
            cause = (
                f"'{excerpt(text)}' is not a condition: use true, false, a number, `defined NAME`, "
                "`version >= X.Y`, or $EVAL(expression)"
            )
            raise place.error(with_lookalike(cause, text))
        return truth != text.startswith("!")

    def _test(self, text: str) -> bool | None:
        if not text:
            return False
        if found := _DEFINED.fullmatch(text):
            name = found[1] or ""
            if not _NAME.fullmatch(name) or as_boolean(name) is not None:
                return bool(name)
            self._macros.used.add(name.lower())
            return name.lower() in self._macros.pinned or bool(self._macros.unexpanded(name))
        if found := _VERSION.fullmatch(text):
            wanted = tuple(int(number) for number in found[2].split("."))
            return bool(_COMPARISONS[found[1]](LANGUAGE_VERSION[: len(wanted)], wanted))
        return as_boolean(text) if _WORD_OR_NUMBER.fullmatch(text) else None
