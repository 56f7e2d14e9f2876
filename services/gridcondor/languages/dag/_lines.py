"""A DAG file as commands, and a command as words."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from gridinput.patterns import runs_of

from .._errors import InputError, Place, excerpt
from .._text import BLANKS, with_lookalike
from ._graph import Inline

MAX_LINE_CHARACTERS = 16 * 2**20

DESCRIBING = frozenset({"JOB", "FINAL", "SERVICE", "PROVISIONER", "SUBMIT_DESCRIPTION"})

_QUOTED = "(?:{})".format("|".join(mark + runs_of(rf"[^{mark}\\]++|\\.") + mark for mark in "\"'"))
_WORD = runs_of(rf"""[^ \t"']++|{_QUOTED}""", at_least_one=True)
_CLOSED = re.compile(_WORD)
_TOKEN = re.compile(rf"{_WORD}(?![^ \t])|[^ \t].*")
_ASSIGNMENT = re.compile(rf""" ?([^ ="']++) ?= ?(?![\u2018\u201c\u201d])({_WORD})(?![^ ])""")
_QUOTED_PART = re.compile(_QUOTED)
_ESCAPE = re.compile(r"\\(.)")
_INTEGER = re.compile("[-+]?[0-9]{1,10}")


def keyword(word: str) -> str:
    return word.upper().replace("-", "_")


class Command(NamedTuple):
    keyword: str
    rest: str
    line: int
    inline: Inline | None = None


def commands_of(text: str, source: str) -> Iterator[Command]:
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if _is_blank(line := line.strip(BLANKS)):
            continue
        if line[-1] == "\\":
            line = " ".join(_continued(line, lines))
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                source, number, f"the line is past the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        first, _, rest = line.partition(" ")
        if "\t" in first:
            first, _, rest = line.partition("\t")
        command = Command(sys.intern(keyword(first)), rest.lstrip(BLANKS), number)
        if command.keyword in DESCRIBING and ("{" in line or "@=" in line):
            command = _with_inline(command, lines, Place(source, number))
        yield command


def _is_blank(line: str) -> bool:
    return not line or line.startswith(("#", "//"))


def _continued(line: str, lines: Iterator[tuple[int, str]]) -> Iterator[str]:
    rest = (stripped for _, later in lines if not _is_blank(stripped := later.strip(BLANKS)))
    while line.endswith("\\"):
        yield line[:-1]
        line = next(rest, "")
    yield line


def _with_inline(command: Command, lines: Iterator[tuple[int, str]], place: Place) -> Command:
    if not (opening := re.match(r"(\S+)[ \t]+(\{|@=(\S*))(.*)", command.rest)):
        return command
    if opening[3] == "" or opening[4]:
        raise place.error("an inline description starts on the line after { or @=NAME")
    end, body = f"@{opening[3]}" if opening[3] else "}", list[str]()
    for _, line in lines:
        if (words := line.split(None, 1)) and words[0] == end:
            inline = Inline("\n".join(body) + "\n", place)
            return command._replace(rest=" ".join((opening[1], *words[1:])).strip(BLANKS), inline=inline)
        body.append(line)
    raise place.error(f"the inline description has no closing {end} on a line of its own")


def _unquoted(word: str) -> str:
    if word[0] == word[-1] == '"' and word.count('"') == 2 and "\\" not in word:
        return word[1:-1]
    return _QUOTED_PART.sub(lambda part: _ESCAPE.sub(r"\1", part[0][1:-1]), word)


class Words:
    """What follows a command's keyword, read from left to right."""

    __slots__ = ("_keyword", "_left", "_plain", "_text", "place")

    def __init__(self, command: Command, source: str) -> None:
        self.place = Place(source, command.line)
        self._keyword = command.keyword
        text = self._text = command.rest
        self._plain = text.isascii() and '"' not in text and "'" not in text
        self._left = (text.split() if self._plain else _TOKEN.findall(text))[::-1]

    def error(self, cause: str) -> InputError:
        return self.place.error(with_lookalike(cause, self._text))

    def __bool__(self) -> bool:
        return bool(self._left)

    def word(self, meaning: str) -> str:
        if not self._left:
            raise self.error(f"{self._keyword} needs {meaning}")
        word = self._left.pop()
        if self._plain:
            return word
        if not _CLOSED.fullmatch(word):
            raise self.error(f"a quote is not closed in {excerpt(word)}")
        return _unquoted(word)

    def integer(self, meaning: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
        word = self.word(meaning)
        if not _INTEGER.fullmatch(word) or not least <= int(word) <= most:
            span = f" from {least:,} to {most:,}" if least > -(2**31) else ""
            raise self.error(f"{meaning} must be a whole number{span}, not '{excerpt(word)}'")
        return int(word)

    def take(self, *keywords: str) -> str | None:
        """The next word, if it is one of these."""
        if self._left and (word := keyword(self._left[-1])) in keywords:
            self._left.pop()
            return word
        return None

    def assignments(self) -> Iterator[tuple[str, str]]:
        """One at least, up to the end of the line."""
        text, at = self.rest(), 0
        while at < len(text) or not at:
            if not (found := _ASSIGNMENT.match(text, at)):
                raise self.error(f"expected NAME=\"VALUE\", not '{excerpt(text[at:].lstrip())}'")
            yield found[1], _unquoted(found[2])
            at = found.end()

    def rest(self) -> str:
        """With one blank between words."""
        rest, self._left = " ".join(reversed(self._left)), []
        return rest

    def end(self) -> None:
        if self._left:
            raise self.error(f"{self._keyword} does not take '{excerpt(self.rest())}'")
