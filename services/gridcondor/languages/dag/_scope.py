"""The names of one DAG file: the main one, or a splice."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._errors import excerpt
from ._graph import Inline, Node
from ._lines import Words

_SUGGEST_AMONG = 2000


@dataclass
class Scope:
    prefix: str = ""
    folder: str = ""
    nodes: dict[str, Node] = field(default_factory=dict)
    splices: dict[str, "Scope"] = field(default_factory=dict)
    descriptions: dict[str, Inline] = field(default_factory=dict)
    pins: dict[tuple[str, int], list[int]] = field(default_factory=dict)
    # Of a splice: the nodes that have no parents, and no children, inside it.
    first: tuple[int, ...] = ()
    last: tuple[int, ...] = ()

    def find(self, name: str) -> Node | None:
        splice, plus, inner = name.partition("+")
        return self.splices[splice].find(inner) if plus and splice in self.splices else self.nodes.get(name)

    def node(self, name: str, words: Words) -> Node:
        if node := self.find(name):
            return node
        if name in self.splices:
            raise words.error(f"{excerpt(name)} is a splice; only PARENT and CONNECT may name one")
        known = [*self.nodes, *self.splices] if len(self.nodes) <= _SUGGEST_AMONG else []
        close = [one for one in known if one.lower() == name.lower()] or difflib.get_close_matches(
            name, known
        )
        raise words.error(
            f"there is no node {excerpt(name)}" + (f"; did you mean {close[0]}?" if close else "")
        )

    def chosen(self, words: Words) -> Sequence[Node]:
        """The node that comes next, or for ALL_NODES this file's own ordinary ones."""
        if words.take("ALL_NODES"):
            return [node for node in self.nodes.values() if node.kind.is_ordinary]
        return (self.node(words.word("a node"), words),)

    def category(self, name: str) -> str:
        return name if name.startswith("+") else self.prefix + name
