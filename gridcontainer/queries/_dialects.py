"""What a query language has to provide, and where the languages are found."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast

from gridcontainer.soap import AnyElement, Element, QName

if TYPE_CHECKING:
    from gridcontainer.hosting import Port

XPATH = "http://www.w3.org/TR/1999/REC-xpath-19991116"

# The children that a document may have, and whether each can repeat. Its XML alone cannot tell a list of
# one from a single value, nor an empty list from a misspelt name.
Outline: TypeAlias = Mapping[QName, bool]


class UnknownDialect(Exception):
    pass


class BadQuery(Exception):
    """The text is not an expression of its dialect."""


class QueryFailed(Exception):
    """Evaluation met an error, or passed a limit."""


class Atom(NamedTuple):
    """A result that is not an element."""

    type: Literal["boolean", "number", "string", "expression"]
    text: str


class Expression(ABC):
    """A dialect is a subclass, made from the text and the prefixes in scope. A bad text raises BadQuery.

    The container makes one to check and analyse the text. Only a worker calls `select` and `holds`.
    """

    attributes: frozenset[str] = frozenset()

    @abstractmethod
    def select(self, root: Element, outline: Outline) -> Sequence[Element | Atom]: ...

    @abstractmethod
    def holds(self, root: Element, outline: Outline) -> bool:
        """An error in evaluating counts as false."""

    @abstractmethod
    def mentions(self, name: QName, outline: Outline) -> bool:
        """False only if the root's children of this name cannot change the result."""

    def needs(self, name: QName, outline: Outline) -> bool:
        """Whether a result would mislead if they were left out."""
        return self.mentions(name, outline)

    async def ask(self, service: "Port", outline: Outline) -> Sequence[AnyElement] | None:
        """The result of `select`, if the service has an operation that finds it without the document."""
        return None


Dialect: TypeAlias = Callable[[str, Mapping[str, str]], Expression]


@cache
def dialects() -> tuple[str, ...]:
    """XPath, and the entry points of `gridcontainer.dialects`, each of which is named by its URI."""
    from gridcontainer.plugins import installed

    return (XPATH, *sorted(installed("dialects")))


@cache
def load_dialect(uri: str) -> Dialect:
    if uri == XPATH:
        from gridcontainer.queries._xpath import XPath

        return XPath
    if uri not in dialects():
        raise UnknownDialect(f"the dialect {uri[:200]!r} is not one of {', '.join(dialects())}")
    from gridcontainer.plugins import installed

    return cast(Dialect, installed("dialects")[uri].load())
