"""The grammar of RSL 1.0: text in, a tree out."""

import bisect
import re
from typing import NamedTuple

from gridcondor.limits import RSL_DEPTH
from gridinput.patterns import runs_of

from .._errors import InputError, Place, excerpt
from .._text import name_lookalike

_BLANK = re.compile(runs_of(r"[ \t\n\r\f\v]++|\(\*.*?\*\)"), re.DOTALL)
_NAME = re.compile(r"""[^ \t\n\r\f\v+&|()=<>!"'^#$]++""")
# Globus wants an = quoted. Within a word it can mean nothing else, and people write -Dname=value.
_WORD = re.compile(_NAME.pattern + runs_of(f"=++(?:{_NAME.pattern})?"))
_OPERATOR = re.compile(r"[!<>]=|[=<>]")


class Variable(NamedTuple):
    name: "Text"
    default: "Text | None"
    line: int


class Text(NamedTuple):
    """One value, joined from these."""

    parts: tuple[str | Variable, ...]


class Sequence(NamedTuple):
    values: tuple["Text | Sequence", ...]
    line: int


class Relation(NamedTuple):
    name: str
    operator: str
    values: tuple[Text | Sequence, ...]
    line: int


class Compound(NamedTuple):
    operator: str  # &, | or +
    parts: tuple["Relation | Compound", ...]
    line: int


def parse_rsl(text: str, source: str) -> Compound:
    parser = _Parser(text, source)
    # ARC takes a request that lacks its first &.
    tree = parser.compound("&", 0) if parser.peek() == "(" else parser.specification(0)
    parser.finish()
    return tree if isinstance(tree, Compound) else Compound("&", (tree,), tree.line)


def parse_values(text: str, source: str) -> tuple[Text | Sequence, ...]:
    parser = _Parser(text, source)
    values = parser.values(0)
    parser.finish()
    return values


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self._text, self._source, self._at = text, source, 0
        self._newlines = [found.start() for found in re.finditer("\n", text)]

    @property
    def _line(self) -> int:
        return bisect.bisect_left(self._newlines, self._at) + 1

    def _error(self, cause: str, line: int | None = None) -> InputError:
        line = line or self._line
        if lookalike := name_lookalike(self._text.split("\n", line)[line - 1]):
            cause += f"; {lookalike}"
        return Place(self._source, line).error(cause)

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def peek(self) -> str:
        """The next character that is neither blank nor in a comment."""
        self._take(_BLANK)
        if self._text.startswith("(*", self._at):
            raise self._error("this comment is never closed by *)")
        return self._text[self._at : self._at + 1]

    def _ahead(self) -> str:
        rest = self._text[self._at : self._at + 40].partition("\n")[0]
        return f"'{excerpt(rest)}'" if rest else "the end of the file"

    def finish(self) -> None:
        if self.peek() == ")":
            raise self._error("this ) closes nothing")
        if self.peek():
            advice = "; a comment is written (* so *)" if self.peek() == "#" else ""
            raise self._error(f"expected (NAME = VALUE), and found {self._ahead()}{advice}")

    def _open(self, depth: int) -> int:
        if depth >= RSL_DEPTH.allowed:
            raise self._error(f"parentheses are nested past {RSL_DEPTH}")
        self._at += 1
        return self._line

    def _close(self, opened: int) -> None:
        if (found := self.peek()) == ")":
            self._at += 1
        elif not found:
            raise self._error("this ( is never closed", opened)
        else:
            other = ", or is a ) missing before it?" if _OPERATOR.match(found) else ""
            raise self._error(f"{found} cannot stand here; put a value that holds it in quotes{other}")

    def specification(self, depth: int) -> Relation | Compound:
        if (operator := self.peek()) and operator in "&|+":
            self._at += 1
            return self.compound(operator, depth)
        line = self._line
        if not (name := self._quoted() or self._take(_NAME)):
            raise self._error(f"expected the name of an attribute, and found {self._ahead()}")
        self.peek()
        if not (operator := self._take(_OPERATOR)):
            raise self._error(f"expected = after {excerpt(name)}, and found {self._ahead()}")
        if not (values := self.values(depth)) and self.peek() == ")":
            raise self._error(f'{excerpt(name)} has no value; an empty one is ""')
        if not values and _OPERATOR.match(self.peek()):
            raise self._error(f"{operator}{self.peek()} after {excerpt(name)} is not an operator; write =")
        return Relation(name, operator, values, line)

    def compound(self, operator: str, depth: int) -> Compound:
        line, parts = self._line, []
        while self.peek() == "(":
            opened = self._open(depth)
            parts.append(self.specification(depth + 1))
            self._close(opened)
        if not parts:
            raise self._error(f"expected (NAME = VALUE) after {operator}, and found {self._ahead()}")
        return Compound(operator, tuple(parts), line)

    def values(self, depth: int) -> tuple[Text | Sequence, ...]:
        values: list[Text | Sequence] = []
        while True:
            if self.peek() == "(":
                opened = self._open(depth)
                values.append(Sequence(self.values(depth + 1), opened))
                self._close(opened)
            elif text := self._joined(depth):
                values.append(text)
            else:
                return tuple(values)

    def _joined(self, depth: int) -> Text | None:
        """Parts are joined by #, or by touching a variable."""
        self.peek()
        if (first := self._part(depth)) is None:
            return None
        parts = [first]
        while True:
            touches = isinstance(parts[-1], Variable) or self._text.startswith("$", self._at)
            if not touches or (part := self._part(depth)) is None:
                if self.peek() != "#":
                    return Text(tuple(parts))
                self._at += 1
                self.peek()
                if (part := self._part(depth)) is None:
                    raise self._error(f"expected a value to join after #, and found {self._ahead()}")
            parts.append(part)

    def _part(self, depth: int) -> str | Variable | None:
        if not self._text.startswith("$", self._at):
            quoted = self._quoted()
            return quoted if quoted is not None else self._take(_WORD) or None
        self._at += 1
        if self.peek() != "(":
            raise self._error("a variable is written $(NAME); put a value that holds a $ in quotes")
        opened = self._open(depth)
        if not (name := self._joined(depth + 1)):
            raise self._error("$( needs the name of a variable")
        variable = Variable(name, self._joined(depth + 1), opened)
        self._close(opened)
        return variable

    def _quoted(self) -> str | None:
        """Between quotes, or after ^ between two of any character. Doubled, it stands for itself."""
        opening = self._text[self._at : self._at + 2]
        if opening[:1] not in ('"', "'", "^"):
            return None
        opening = opening if opening[0] == "^" else opening[0]
        mark, start = opening[-1], self._at + len(opening)
        end = self._text.find(mark, start)
        while end >= 0 and self._text.startswith(mark, end + 1):
            end = self._text.find(mark, end + 2)
        if end < 0:
            raise self._error(f"the text that begins with {excerpt(opening)} is never closed")
        self._at = end + 1
        return self._text[start:end].replace(mark * 2, mark)
