"""A query as the container holds it: checked here, and evaluated by a worker."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from gridcontainer.limits import QUERY_CHARACTERS
from gridcontainer.queries._dialects import Atom, BadQuery, Outline, load_dialect
from gridcontainer.queries._workers import Task, Workers
from gridcontainer.soap import AnyElement, QName

if TYPE_CHECKING:
    from gridcontainer.hosting import Container, Port

_NO_OUTLINE: Outline = MappingProxyType({})


class OutlinedDocument(AnyElement):
    __slots__ = ("outline",)

    def __init__(self, name: QName, xml: str, outline: Outline) -> None:
        super().__init__(name, xml)
        self.outline = outline


class Query:
    """An `Expression` within limits: past one, it raises QueryFailed. A document's root is the context."""

    def __init__(self, workers: Workers, dialect: str, text: str, scope: dict[str, str]) -> None:
        self._expression = load_dialect(dialect)(text, scope)
        self._workers, self._source = workers, (dialect, text, scope)

    @property
    def attributes(self) -> frozenset[str]:
        """The ad attributes that it refers to, in lower case. Empty in a dialect that knows no ads."""
        return self._expression.attributes

    def mentions(self, name: QName, outline: Outline = _NO_OUTLINE) -> bool:
        return self._expression.mentions(name, outline)

    def needs(self, name: QName, outline: Outline = _NO_OUTLINE) -> bool:
        return self._expression.needs(name, outline)

    async def ask(self, service: "Port", outline: Outline) -> Sequence[AnyElement] | None:
        return await self._expression.ask(service, outline)

    async def select(self, document: AnyElement) -> list[AnyElement | Atom]:
        return [
            AnyElement(QName.from_tag(tag[0]), text) if tag else Atom(kind, text)
            for kind, text, *tag in await self._run([document], selects=True)
        ]

    async def holds(self, documents: Sequence[AnyElement]) -> list[bool]:
        """False for a document on which evaluation meets an error."""
        return await self._run(documents, selects=False) if documents else []

    async def _run(self, documents: Sequence[AnyElement], *, selects: bool) -> list[Any]:
        task = Task(*self._source, selects, [(document.xml, _tags(document)) for document in documents])
        return await self._workers.run(task)


def _tags(document: AnyElement) -> dict[str, bool]:
    outline = document.outline if isinstance(document, OutlinedDocument) else _NO_OUTLINE
    return {name.tag: repeats for name, repeats in outline.items()}


def compile_query(container: "Container", dialect: str, text: str, scope: Mapping[str, str]) -> Query:
    """Raises UnknownDialect or BadQuery. `scope` has the namespace of each prefix."""
    load_dialect(dialect := dialect.strip())
    if len(text := text.strip()) > QUERY_CHARACTERS.allowed:
        raise BadQuery(f"the expression is past {QUERY_CHARACTERS}")
    if not text:
        raise BadQuery("the expression is empty")
    # In XPath 1.0 a name without a prefix is in no namespace, whatever the default is.
    prefixes = {prefix: uri for prefix, uri in scope.items() if prefix}
    return Query(container.shared(Workers), dialect, text, prefixes)
