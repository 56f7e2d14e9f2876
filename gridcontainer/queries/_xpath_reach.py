"""Which children of the root element an XPath expression can look at, found without evaluating it.

One pass follows each location path as far as its level: the document, the root element, or somewhere
inside one of the root's children. Whatever that cannot vouch for reaches everything.
"""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

_NAME = r"""[^\s\d.\-:/()\[\]@,|+=!<>*$"'][^\s:/()\[\]@,|+=!<>*$"']*"""
_TOKEN = re.compile(
    rf"""\s*(?:
        \*\s*\[\s*local-name\(\s*\)\s*=\s*(?P<quote>["'])(?P<local>{_NAME})(?P=quote)\s*\]
      | (?P<value>"[^"]*"|'[^']*'|\d+\.?\d*|\.\d+)
      | (?P<name>\*|{_NAME}(?::(?:\*|{_NAME}))?)(?=\s*(?P<after>\(|::)?)
      | (?P<symbol>//|::|\.\.|!=|<=|>=|[-/()\[\]@,|+=<>$.])
    )""",
    re.VERBOSE,
)
_NODE_TYPES = ("node", "text", "comment", "processing-instruction")
_OPERATOR_NAMES = ("*", "and", "or", "div", "mod")
_READ_THE_CONTEXT = ("string", "string-length", "normalize-space", "number")


class Kind(Enum):
    VALUE = auto()
    NAME = auto()
    NODE_TYPE = auto()
    FUNCTION = auto()
    AXIS = auto()
    SYMBOL = auto()


class Token(NamedTuple):
    kind: Kind
    text: str


def tokens_of(text: str) -> list[Token]:
    """The idiom `*[local-name()='x']` comes out as the name x."""
    tokens: list[Token] = []
    position, text = 0, text.rstrip()
    while position < len(text):
        if not (found := _TOKEN.match(text, position)):
            raise ValueError(f"unexpected character at position {position + 1}")
        position = found.end()
        if found["local"]:
            tokens.append(Token(Kind.NAME, found["local"]))
        elif found["value"]:
            tokens.append(Token(Kind.VALUE, found["value"]))
        elif found["symbol"]:
            tokens.append(Token(Kind.SYMBOL, found["symbol"]))
        else:
            tokens.append(Token(_kind_of_name(found["name"], found["after"], tokens), found["name"]))
    return tokens


def _kind_of_name(name: str, after: str | None, before: list[Token]) -> Kind:
    if before and (before[-1].kind is not Kind.SYMBOL or before[-1].text in (")", "]", ".", "..")):
        if name not in _OPERATOR_NAMES:
            raise ValueError(f"expected an operator before {name}")
        return Kind.SYMBOL
    if after == "(":
        return Kind.NODE_TYPE if name in _NODE_TYPES else Kind.FUNCTION
    return Kind.AXIS if after else Kind.NAME


class _Level(Enum):
    DOCUMENT = auto()
    ROOT = auto()
    INSIDE = auto()


@dataclass
class Reach:
    """Local names: of the root's children that it steps to, and of those it seeks at any depth."""

    children: set[str] = field(default_factory=set)
    searched: set[str] = field(default_factory=set)
    everything: bool = False

    def step(self, level: _Level, axis: str, test: str) -> _Level:
        if axis not in ("child", "descendant", "self", "attribute", "namespace"):
            self.everything = True
        elif axis == "self" or level is _Level.INSIDE:
            return level
        elif axis == "child" and level is _Level.DOCUMENT:
            return _Level.ROOT
        elif axis in ("child", "descendant"):
            self.everything |= test == "*"
            (self.children if axis == "child" else self.searched).add(test)
        return _Level.INSIDE


def reach_of(tokens: list[Token]) -> Reach:
    reach = Reach()
    contexts = [_Level.ROOT]  # Of the whole expression, and of each open predicate.
    level: _Level | None = None  # Of the path being read.
    axis, descending = "child", False
    pending = [Token(Kind.SYMBOL, "end"), *reversed(tokens)]
    while pending:
        kind, text = pending.pop()
        if kind is Kind.AXIS or text == "@":
            axis = "attribute" if text == "@" else text
        elif kind in (Kind.NAME, Kind.NODE_TYPE) or text in (".", ".."):
            while kind is Kind.NODE_TYPE and pending.pop().text != ")":
                pass
            axis = {".": "self", "..": "parent"}.get(text, axis)
            if descending and level is not _Level.INSIDE:
                axis = "descendant" if axis == "child" else "descendant-or-self"
            test = text.rpartition(":")[2] if kind is Kind.NAME else "*"
            level, axis, descending = reach.step(level or contexts[-1], axis, test), "child", False
        elif text in ("/", "//"):
            level, descending = level or _Level.DOCUMENT, descending or text == "//"
        elif text == "[":
            contexts.append(level or _Level.INSIDE)
            level = None
        elif kind is Kind.FUNCTION:
            reads_root = contexts[-1] is not _Level.INSIDE and pending[-2].text == ")"
            reach.everything |= text == "id" or (reads_root and text in _READ_THE_CONTEXT)
        elif text != "::":
            # A path that ends at the root has the text of the whole document as its value.
            reach.everything |= level in (_Level.DOCUMENT, _Level.ROOT)
            level = contexts.pop() if text == "]" else _Level.INSIDE if text == ")" else None
    return reach
