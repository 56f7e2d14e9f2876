"""The syntax tree. Runs of one operator are flat, so a long expression is not a deep one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ._values import Scalar


class Constant(NamedTuple):
    value: Scalar


class Name(NamedTuple):
    """`name`, or `.name`, which starts from the outermost ad."""

    name: str
    absolute: bool = False


class Select(NamedTuple):
    base: Node
    name: str


class Subscript(NamedTuple):
    base: Node
    key: Node


class Parentheses(NamedTuple):
    inner: Node


class Unary(NamedTuple):
    operator: str
    operand: Node


class Chain(NamedTuple):
    """Operands joined from the left by operators of one precedence."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


class Conditional(NamedTuple):
    """`a ? b : c ? d : e` has the branches (a, b) and (c, d)."""

    branches: tuple[tuple[Node, Node], ...]
    otherwise: Node


class Call(NamedTuple):
    name: str
    arguments: tuple[Node, ...]


class ListOf(NamedTuple):
    items: tuple[Node, ...]


class Record(NamedTuple):
    attributes: tuple[tuple[str, Node], ...]


Node: TypeAlias = (
    Constant | Name | Select | Subscript | Parentheses | Unary | Chain | Conditional | Call | ListOf | Record
)


def children(node: Node) -> Sequence[Node]:
    match node:
        case Constant() | Name():
            return ()
        case Chain(nodes, _) | Call(_, nodes) | ListOf(nodes):
            return nodes
        case Select(child, _) | Parentheses(child) | Unary(_, child):
            return (child,)
        case Subscript(base, key):
            return (base, key)
        case Conditional(branches, otherwise):
            return [*(part for branch in branches for part in branch), otherwise]
        case Record(attributes):
            return [value for _, value in attributes]


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))


def height(root: Node) -> int:
    """Levels below the root, parentheses aside."""
    levels = -1
    level = [root]
    while level:
        levels += 1
        level = [child for node in level for child in children(without_parentheses(node))]
    return levels


def container_depth(node: Node) -> int:
    """How many lists and ads lie directly inside one another."""
    if not isinstance(node, ListOf | Record):
        return 0
    return 1 + max(map(container_depth, children(node)), default=0)


def without_parentheses(node: Node) -> Node:
    while isinstance(node, Parentheses):
        node = node.inner
    return node
