"""XPath 1.0, with its core functions and no others."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from lxml import etree

from gridcontainer.queries._dialects import Atom, BadQuery, Expression, Outline, QueryFailed
from gridcontainer.queries._xpath_reach import Kind, Token, reach_of, tokens_of
from gridcontainer.soap import Element, QName
from gridinput.text import with_lookalike

_CORE_FUNCTIONS = frozenset(
    {"last", "position", "count", "id", "local-name", "namespace-uri", "name"}
    | {"string", "concat", "starts-with", "contains", "substring-before", "substring-after", "substring"}
    | {"string-length", "normalize-space", "translate", "boolean", "not", "true", "false", "lang"}
    | {"number", "sum", "floor", "ceiling", "round"}
)


class XPath(Expression):
    def __init__(self, text: str, scope: Mapping[str, str]) -> None:
        self._scope = dict(scope)
        try:
            self._value = self._compile(text)
            self._truth = self._compile(f"boolean({text})")
            self._top = self._compile(f"({text})[not(..)]/*")
            tokens = tokens_of(text)
        except (etree.XPathError, ValueError) as error:
            raise BadQuery(with_lookalike(f"not an XPath 1.0 expression: {error}", text)) from None
        for token in tokens:
            self._check(token)
        self._reach = reach_of(tokens)

    def _compile(self, text: str) -> etree.XPath:
        return etree.XPath(text, namespaces=self._scope, regexp=False, smart_strings=False)

    def _check(self, token: Token) -> None:
        """libxml2 finds these only when it gets to them, and would run EXSLT's functions."""
        prefix = token.text.rpartition(":")[0]
        if token.kind is Kind.FUNCTION and token.text not in _CORE_FUNCTIONS:
            raise BadQuery(f"{token.text}() is not a function of XPath 1.0")
        if token.kind is Kind.NAME and prefix not in ("", "xml", *self._scope):
            raise BadQuery(f"the prefix of {token.text} is not declared")
        if token.text == "$":
            raise BadQuery("a query has no variables")

    def select(self, root: Element, outline: Outline) -> Sequence[Element | Atom]:
        try:
            value: Any = self._value(root)
            if value == []:  # lxml leaves out the node above the root element, which is what `/` selects.
                value = self._top(root)
        except etree.XPathError as error:
            _raise_if_out_of_memory(error)
            raise QueryFailed(f"the XPath expression cannot be evaluated: {error}") from None
        return [_item(item) for item in (value if isinstance(value, list) else [value])]

    def holds(self, root: Element, outline: Outline) -> bool:
        try:
            return self._truth(root) is True
        except etree.XPathError as error:
            _raise_if_out_of_memory(error)
            return False

    def mentions(self, name: QName, outline: Outline) -> bool:
        return self._reach.everything or bool(self._reach.searched) or name.local in self._reach.children

    def needs(self, name: QName, outline: Outline) -> bool:
        # People write //x for a child of the root, without meaning to search all the others for it.
        reach = self._reach
        if reach.everything or name.local in reach.children | reach.searched:
            return True
        return not reach.searched <= {child.local for child in outline}


def _raise_if_out_of_memory(error: Any) -> None:
    if "MEMORY" in getattr(error.error_log.last_error, "type_name", ""):
        raise MemoryError


def _item(value: object) -> Element | Atom:
    match value:
        case bool():
            return Atom("boolean", "true" if value else "false")
        case float():
            return Atom("number", _number(value))
        case str(text) | (_, str(text)):  # A pair is a namespace node.
            return Atom("string", text)
    assert isinstance(value, etree._Element)
    return value


def _number(value: float) -> str:
    """As XPath's string() spells it."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return str(int(value)) if value.is_integer() else format(Decimal(repr(value)), "f")
