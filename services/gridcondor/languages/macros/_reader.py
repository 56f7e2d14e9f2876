"""Reads assignments, conditions and includes into a table, and hands every other line to the caller."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from gridcondor.limits import INCLUDE_DEPTH, INCLUDES

from .._errors import Place, Warnings, excerpt
from .._text import BLANKS, decode_text, name_lookalike, normalise_lines, with_lookalike
from ..host import HostError
from ._conditions import Conditions
from ._table import Definition, Macros

Lines: TypeAlias = Iterator[tuple[Place, str]]

_ASSIGNMENT = re.compile(r"([^\s=]+)(?:\s+(@|\+[,;|&*]{0,2})|\s*)=\s*(.*)", re.ASCII)
_DIRECTIVE = re.compile(r"@?(include|error|warning|use)(\s[^:=]*)?:\s*(.*)", re.ASCII | re.IGNORECASE)
_INCLUDE_OPTIONS = re.compile(r"(ifexists?\b\s*)?(command(?:\s+into\s+(.+))?)?", re.IGNORECASE)
_NAME = re.compile(r"\w[\w./]*", re.ASCII)


class Statement(NamedTuple):
    """A line that the macro language does not know, unexpanded."""

    text: str
    place: Place
    following: Lines
    """The rest of the same file, for a statement that takes several lines."""


def canonical_name(name: str, place: Place) -> str:
    """Check the name in an assignment, and spell `+Attr` as `MY.Attr`."""
    canonical = "MY." + name[1:] if name.startswith(("+", "-")) else name
    if not _NAME.fullmatch(canonical):
        cause = f"'{excerpt(name)}' is not a name: use letters, digits and underscores"
        if name.endswith("+"):
            cause += ", and put a space before +="
        raise place.error(with_lookalike(cause, name))
    return canonical


class MacroReader:
    def __init__(self, macros: Macros, warnings: Warnings) -> None:
        self._macros = macros
        self._warnings = warnings
        self._includes = 0
        self.last_definition: Definition | None = None

    def read(self, text: str, source: str, depth: int = 0) -> Iterator[Statement]:
        """Yield each statement with the table as it stands at that line."""
        lines = _logical_lines(text, source)
        conditions = Conditions(self._macros)
        for place, line in lines:
            if conditions.take(line, place):
                continue
            directive = _DIRECTIVE.fullmatch(line)
            assignment = None if directive else _ASSIGNMENT.fullmatch(line)
            if assignment:
                name, operator, value = assignment.groups("")
                if operator == "@":
                    value = _read_block(value, lines, place)
                if conditions.active:
                    self._assign(name, operator, value, place)
            elif not conditions.active:
                continue
            elif directive:
                yield from self._obey(*directive.groups(""), place=place, depth=depth)
            else:
                yield Statement(line, place, lines)
        conditions.finish()

    def _assign(self, name: str, operator: str, value: str, place: Place) -> None:
        if name.startswith("-"):
            if value:
                raise place.error(f"'{excerpt(name)}' is not a name; is a \\ missing on the line before?")
            value = "undefined"
        name = canonical_name(self._macros.expand(name, place), place)
        if lookalike := name_lookalike(value):
            # At either end it cannot be meant, and nobody would find it in a file name.
            if name_lookalike(value[0] + value[-1]) and value != value.strip():
                raise place.error(lookalike)
            self._warnings.add_lookalike(place, value)
        if operator.startswith("+") and (earlier := self._macros.unexpanded(name)):
            separator = operator[1:]
            value = earlier + (f" {separator} " if len(separator) == 2 else separator or " ") + value
        self._macros.define(name, value, place)
        self.last_definition = Definition(name, value, place)

    def _obey(
        self, keyword: str, options: str, rest: str, *, place: Place, depth: int
    ) -> Iterator[Statement]:
        keyword, rest = keyword.lower(), self._macros.expand(rest, place).strip(BLANKS)
        if keyword == "error":
            raise place.error(rest or "the file stops here with `error :`")
        if keyword == "use":
            raise place.error(
                f"`use{excerpt(options)}: {excerpt(rest)}` names a template that this pool lacks"
            )
        if keyword == "warning":
            self._warnings.add(place, "warning", rest)
            return
        self._includes += 1
        if depth >= INCLUDE_DEPTH.allowed:
            raise place.error(f"includes nest deeper than {INCLUDE_DEPTH}")
        if self._includes > INCLUDES.allowed:
            raise place.error(f"the file is past {INCLUDES}")
        try:
            data = self._fetch(options.strip(BLANKS), rest, place)
        except HostError as error:
            raise place.error(f"cannot include '{excerpt(rest)}': {error}") from None
        self._macros.spend(len(data), place)
        yield from self.read(decode_text(data, rest), rest, depth + 1)

    def _fetch(self, options: str, target: str, place: Place) -> bytes:
        host = self._macros.host
        found = _INCLUDE_OPTIONS.fullmatch(options)
        if not found:
            raise place.error("write `include [ifexist] : FILE` or `include command [into FILE] : COMMAND`")
        optional, is_command, cache = found.groups()
        if cache and host.inspect(cache := self._macros.expand(cache, place)):
            return host.read(cache)
        if is_command or target.endswith("|"):
            return host.run(target.removesuffix("|"))
        if optional and host.cwd and not host.inspect(target):
            return b""
        return host.read(target)


def _logical_lines(text: str, source: str) -> Lines:
    """Join continued lines, and drop comments and blank lines."""
    pieces: list[str] = []
    first = 0
    for number, line in enumerate([*normalise_lines(text).split("\n"), ""], 1):
        line = line.strip(BLANKS)
        if line.startswith("#"):
            continue
        if "\0" in line:
            raise Place(source, number).error("the line holds a NUL character")
        first = first if pieces else number
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            joined = "".join(pieces).strip(BLANKS)
            pieces.clear()
            if joined:
                yield Place(source, first), joined


def _read_block(tag: str, lines: Lines, place: Place) -> str:
    """Read the value of `name @=tag`, up to `@tag`."""
    block: list[str] = []
    for _, line in lines:
        if line == "@" + tag:
            return "\n".join(block)
        block.append(line)
    raise place.error(f"the value that starts here has no closing line `@{excerpt(tag)}`")
